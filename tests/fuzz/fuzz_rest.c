/* A REST request. An input is a line "VERB PATH [JSON_BYTES [deflate]]", and then the body. */
#include <stdlib.h>
#include <string.h>

#include "daemon/http/body.h"
#include "daemon/http/routes.h"
#include "daemon/http/tensor_json.h"
#include "daemon/http/triton_json.h"
#include "daemon/service/methods.h"
#include "daemon/service/wire.h"
#include "tests/fuzz/fuzz.h"

enum { MAX_REQUEST = 1 << 20 };

static Status write_tensors(Arena *arena, const Inference__ModelInferRequest *request)
{
    atomic_size_t all_text = 0;
    HttpReply reply = {arena, &all_text, .most_text = MAX_REQUEST};
    for (size_t i = 0; i < request->n_raw_input_contents && i < request->n_inputs; i++) {
        const Inference__ModelInferRequest__InferInputTensor *input = request->inputs[i];
        Tensor tensor = {.data = request->raw_input_contents[i].data};
        TRY(wire_read_type(input->datatype, input->shape, input->n_shape, &tensor));
        if ((size_t)tensor_bytes(&tensor) == request->raw_input_contents[i].len)
            TRY(tensor_to_json(&tensor, &reply));
    }
    return OK;
}

/* What has been read is packed, as for its handler, and written as JSON again. */
static Status decode(Arena *arena, const HttpRoute *route, const char *path, HttpBody body)
{
    const ProtobufCMessageDescriptor *type = service_find_method(route->method)->request.descriptor;
    ProtobufCMessage *message = wire_message(arena, type);
    TRY(route_decode(arena, arena, route, path, body, message));
    protobuf_c_message_pack(message, arena_alloc(arena, protobuf_c_message_get_packed_size(message)));
    json_decref(triton_json_write(message));
    return type == &inference__model_infer_request__descriptor ? write_tensors(arena, (void *)message) : OK;
}

static Status run(Arena *arena, Bytes input)
{
    const char *start = input.data, *end = input.size ? memchr(start, '\n', input.size) : NULL;
    char *line = arena_string(arena, start, end ? (size_t)(end - start) : 0);
    const char *verb = strsep(&line, " "), *path = strsep(&line, " "), *json_size = strsep(&line, " ");
    const HttpRoute *route = path ? route_find(verb, path) : NULL;
    if (!route)
        return status_error(STATUS_NOT_FOUND, "no such path");

    BodyBuffer buffer = {.limit = MAX_REQUEST};
    Status failure = body_append(&buffer, end + 1, input.size - (size_t)(end + 1 - start));
    if (!failure && line)
        failure = body_inflate(&buffer);
    HttpBody body = {{arena_copy(arena, buffer.data, buffer.size), buffer.size},
                     json_size ? strtoull(json_size, NULL, 10) : ALL_JSON};
    body_free(&buffer);
    return failure ? failure : decode(arena, route, path, body);
}

const FuzzTarget fuzz_target = {.run = run};
