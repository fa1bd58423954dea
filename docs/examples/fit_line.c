/* Trains the served model "line" to give 2x + 1, and uploads the result as "fitted". */
#include <compute.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS = 4, STEPS = 200, AHEAD = 2 };

static void check(ComputeError *error)
{
    if (error) {
        fprintf(stderr, "%s\n", compute_error_message(error));
        exit(EXIT_FAILURE);
    }
}

int main(void)
{
    ComputeClient *client;
    check(compute_connect(NULL, 0, &client));

    const float x[ROWS] = {-1, 0, 1, 2}, y[ROWS] = {-1, 1, 3, 5};
    ComputeRequest *request = compute_request_new("line");
    compute_request_set_string(request, "optimizer", "sgd");
    compute_request_set_string(request, "loss", "mse");
    compute_request_set_float(request, "learning_rate", 0.1);
    check(compute_request_set_input(request, "x", "f32", 2, (int64_t[]){ROWS, 1}, x));
    check(compute_request_set_labels(request, "f32", 2, (int64_t[]){ROWS, 1}, y));

    ComputeTraining *training;
    check(compute_training_start(client, request, NULL, 0, &training, NULL));
    for (int step = 0; step < STEPS + AHEAD; step++) {
        if (step < STEPS)
            check(compute_training_send(training, request, 0, 0));
        if (step >= AHEAD)
            check(compute_training_receive(training, NULL));
    }
    printf("loss %.3f\n", compute_training_step(training, 0)->loss);

    const void *model;
    size_t size;
    check(compute_training_get_model(training, &model, &size));
    check(compute_load(client, "fitted.onnx", model, size, NULL, 0, NULL));

    compute_training_free(training);
    compute_request_free(request);
    compute_disconnect(client);
    return EXIT_SUCCESS;
}
