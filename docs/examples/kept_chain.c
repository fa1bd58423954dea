/* Squares a vector three times without its leaving the device, and prints the result: 1 256 6561. */
#include <compute.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char SOURCE[] = "op square(x: T[n]) -> (y: T[n]) { y[i] = x[i] * x[i] }";

static void check(ComputeError *error)
{
    if (error) {
        fprintf(stderr, "%s\n", compute_error_message(error));
        compute_error_free(error);
        exit(EXIT_FAILURE);
    }
}

int main(void)
{
    ComputeClient *client;
    check(compute_connect(NULL, 0, &client));
    check(compute_load(client, "square.op", SOURCE, strlen(SOURCE), NULL, 0, NULL));

    char handle[COMPUTE_HANDLE_SIZE];
    check(compute_put_tensor(client, NULL, "f32", 1, (int64_t[]){3}, (float[]){1, 2, 3}, handle));

    ComputeResult *result;
    ComputeRequest *request = compute_request_new("square");
    compute_request_keep_output(request, "y", true);
    for (int step = 0; step < 3; step++) {
        compute_request_set_kept_input(request, "x", handle);
        check(compute_run(client, request, &result));
        check(compute_free_tensor(client, handle));
        snprintf(handle, sizeof handle, "%s", compute_tensor_handle(compute_result_find(result, "y")));
        compute_result_free(result);
    }

    check(compute_get_tensor(client, handle, &result));
    const float *y = compute_tensor_data(compute_result_output(result, 0));
    printf("%g %g %g\n", y[0], y[1], y[2]);

    check(compute_free_tensor(client, handle));
    compute_result_free(result);
    compute_request_free(request);
    compute_disconnect(client);
    return EXIT_SUCCESS;
}
