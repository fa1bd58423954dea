/* Uploads an op, runs it, and prints the result: 6 15 24. */
#include <compute.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char SOURCE[] = "op row_sum(a: T[n, m]) -> (b: T[n]) { b[i] = sum[k < m](a[i, k]) }";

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
    check(compute_load(client, "row_sum.op", SOURCE, strlen(SOURCE), NULL, 0, NULL));

    const float a[3][3] = {{1, 2, 3}, {4, 5, 6}, {7, 8, 9}};
    ComputeRequest *request = compute_request_new("row_sum");
    check(compute_request_set_input(request, "a", "f32", 2, (int64_t[]){3, 3}, a));

    ComputeResult *result;
    check(compute_run(client, request, &result));
    const float *b = compute_tensor_data(compute_result_find(result, "b"));
    printf("%g %g %g\n", b[0], b[1], b[2]);

    compute_result_free(result);
    compute_request_free(request);
    compute_disconnect(client);
    return EXIT_SUCCESS;
}
