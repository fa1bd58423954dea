/* The least that a gRPC server can do: one thread that sends each message straight back, one call at a time.
 * Usage: echo_server ADDRESS. It runs until it is killed. */
#include <grpc/grpc.h>
#include <grpc/grpc_security.h>
#include <stdio.h>
#include <stdlib.h>

#include "tests/bench/echo.h"

static void await(grpc_completion_queue *queue)
{
    if (grpc_completion_queue_next(queue, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL).type != GRPC_OP_COMPLETE)
        exit(EXIT_FAILURE);
}

static void echo_one(grpc_server *server, void *method, grpc_completion_queue *queue)
{
    grpc_call *call = NULL;
    gpr_timespec deadline;
    grpc_metadata_array headers = {0};
    grpc_byte_buffer *message = NULL;
    grpc_server_request_registered_call(server, method, &call, &deadline, &headers, &message, queue, queue,
                                        NULL);
    await(queue);

    int cancelled = 0;
    grpc_op reply[] = {
        {.op = GRPC_OP_SEND_INITIAL_METADATA},
        {.op = GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = message},
        {.op = GRPC_OP_SEND_STATUS_FROM_SERVER},
        {.op = GRPC_OP_RECV_CLOSE_ON_SERVER, .data.recv_close_on_server.cancelled = &cancelled},
    };
    if (grpc_call_start_batch(call, reply, sizeof reply / sizeof *reply, NULL, NULL) == GRPC_CALL_OK)
        await(queue);
    grpc_byte_buffer_destroy(message);
    grpc_metadata_array_destroy(&headers);
    grpc_call_unref(call);
}

int main(int argc, char **argv)
{
    grpc_init();
    grpc_server *server = grpc_server_create(NULL, NULL);
    grpc_completion_queue *queue = grpc_completion_queue_create_for_next(NULL);
    grpc_server_register_completion_queue(server, queue, NULL);
    void *method =
        grpc_server_register_method(server, ECHO_METHOD, NULL, GRPC_SRM_PAYLOAD_READ_INITIAL_BYTE_BUFFER, 0);
    if (argc != 2 ||
        !grpc_server_add_http2_port(server, argv[1], grpc_insecure_server_credentials_create())) {
        fputs("usage: echo_server ADDRESS, where it can listen\n", stderr);
        return EXIT_FAILURE;
    }
    grpc_server_start(server);
    for (;;)
        echo_one(server, method, queue);
}
