/* For each line that it reads, sends COUNT floats to `relu`, and prints the last that comes back.
 * Usage: caller COUNT */
#include <stdio.h>
#include <stdlib.h>

#include "client/compute.h"

static void check(ComputeError *error)
{
    if (error) {
        fprintf(stderr, "caller: %s\n", compute_error_message(error));
        exit(EXIT_FAILURE);
    }
}

int main(int argc, char **argv)
{
    int64_t count = argc == 2 ? strtoll(argv[1], NULL, 10) : 1;
    ComputeClient *client = NULL;
    check(compute_connect(NULL, 0, &client));
    float *values = calloc((size_t)count, sizeof *values);
    ComputeRequest *request = compute_request_new("relu");
    check(compute_request_set_input(request, "x", "f32", 1, &count, values));
    for (char line[32]; fgets(line, sizeof line, stdin);) {
        ComputeResult *result = NULL;
        values[count - 1] = strtof(line, NULL);
        check(compute_run(client, request, &result));
        float last = ((const float *)compute_tensor_data(compute_result_output(result, 0)))[count - 1];
        compute_result_free(result);
        printf("%g\n", last);
        fflush(stdout);
    }
    compute_request_free(request);
    compute_disconnect(client);
    free(values);
    return EXIT_SUCCESS;
}
