#include "daemon/http/infer_json.h"

#include <inttypes.h>
#include <string.h>

#include "common/text.h"
#include "daemon/http/tensor_json.h"
#include "daemon/http/triton_json.h"
#include "daemon/service/wire.h"

typedef Inference__ModelInferRequest Request;
typedef Inference__ModelInferRequest__InferInputTensor Input;
typedef Inference__ModelInferResponse__InferOutputTensor Output;

#define FIND_PARAMETER(message, key) find_parameter((message)->parameters, (message)->n_parameters, key)
#define IS_KIND(parameter, KIND) \
    ((parameter)->parameter_choice_case == INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_##KIND##_PARAM)

static const Inference__InferParameter *find_parameter(Inference__InferParameterEntry *const *entries,
                                                       size_t count, const char *key)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(entries[i]->key, key) == 0)
            return entries[i]->value;
    return NULL;
}

/* ---- Lifting the inputs' data out of the JSON, so that Jansson sees only the rest ---- */

enum { REQUEST_DEPTH = 1, INPUT_DEPTH = 3 };

typedef struct {
    Text rest;
    LIST(HttpBytes) data; /* for each input; empty if it has none */
} Outline;

/* These give the place after what starts at `at`, or `end` if it is never closed. */
static const char *skip_string(const char *at, const char *end)
{
    for (at++; at < end && *at != '"';)
        at += *at == '\\' && at + 1 < end ? 2 : 1;
    return at < end ? at + 1 : end;
}

static const char *skip_array(const char *at, const char *end)
{
    for (size_t depth = 0; at < end;) {
        depth += (size_t)(*at == '[') - (size_t)(*at == ']');
        at = *at == '"' ? skip_string(at, end) : at + 1;
        if (depth == 0)
            break;
    }
    return at;
}

static bool is_key(HttpBytes string, const char *quoted)
{
    return string.size == strlen(quoted) && memcmp(string.data, quoted, string.size) == 0;
}

/* It checks nothing. An array that is never closed leaves the rest unfinished, which Jansson then reports. */
static Outline lift_data(Arena *arena, HttpBytes json)
{
    Outline outline = {.rest.arena = arena};
    HttpBytes string = {0}; /* the latest, which before an array is its key */
    bool is_in_inputs = false;
    int depth = 0;
    const char *end = json.data + json.size;
    for (const char *at = json.data, *next; at < end && outline.rest.length <= MAX_JSON_BYTES; at = next) {
        next = *at == '"' ? skip_string(at, end) : at + 1;
        if (*at == '[' && is_in_inputs && depth == INPUT_DEPTH && outline.data.count > 0 &&
            is_key(string, "\"data\"")) {
            next = skip_array(at, end);
            outline.data.items[outline.data.count - 1] = (HttpBytes){at, (size_t)(next - at)};
            text_append(&outline.rest, "[]", 2);
            continue;
        }
        if (*at == '"')
            string = (HttpBytes){at, (size_t)(next - at)};
        else if (depth == REQUEST_DEPTH)
            is_in_inputs = *at == '[' && is_key(string, "\"inputs\"");
        else if (*at == '{' && is_in_inputs && depth == INPUT_DEPTH - 1)
            LIST_PUSH(arena, outline.data, (HttpBytes){0});
        depth += (*at == '[' || *at == '{') - (*at == ']' || *at == '}');
        text_append(&outline.rest, at, next - at > MAX_JSON_BYTES ? MAX_JSON_BYTES + 1 : (size_t)(next - at));
    }
    return outline;
}

/* ---- The request ---- */

static Status take_binary(const Inference__InferParameter *size, HttpBytes *binary,
                          ProtobufCBinaryData *out_raw)
{
    if (!IS_KIND(size, INT64) || size->int64_param < 0)
        return status_error(STATUS_INVALID_ARGUMENT, "expected binary_data_size to be an integer from 0 up");
    if ((uint64_t)size->int64_param > binary->size)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "binary_data_size is %" PRId64
                            ", but the body has %zu bytes left; check Inference-Header-Content-Length",
                            size->int64_param, binary->size);
    *out_raw = (ProtobufCBinaryData){(size_t)size->int64_param, (uint8_t *)binary->data};
    *binary = (HttpBytes){binary->data + out_raw->len, binary->size - out_raw->len};
    return OK;
}

/* The handler reports a bad type or shape, as it does for gRPC, and after it has found the function. */
static Status convert_data(Arena *scratch, const Input *input, HttpBytes data, ProtobufCBinaryData *out_raw)
{
    Tensor tensor = {0};
    Status unreadable = wire_read_type(input->datatype, input->shape, input->n_shape, &tensor);
    status_free(unreadable);
    if (unreadable)
        return OK;
    TRY(tensor_from_json(scratch, data, &tensor));
    *out_raw = (ProtobufCBinaryData){(size_t)tensor_bytes(&tensor), tensor.data};
    return OK;
}

static Status add_contents(Arena *scratch, const Input *input, HttpBytes data, HttpBytes *binary,
                           Request *request)
{
    const Inference__InferParameter *size = FIND_PARAMETER(input, "binary_data_size");
    bool is_shared = FIND_PARAMETER(input, "shared_memory_region");
    if ((data.size > 0) + (size != NULL) + is_shared != 1)
        return status_error(STATUS_INVALID_ARGUMENT, "expected exactly one of an array `data` and the "
                                                     "parameters binary_data_size and shared_memory_region");
    if (is_shared)
        return OK;
    ProtobufCBinaryData *raw = &request->raw_input_contents[request->n_raw_input_contents++];
    return size ? take_binary(size, binary, raw) : convert_data(scratch, input, data, raw);
}

static Status check_flag(const Inference__InferParameter *flag, const char *name)
{
    return !flag || IS_KIND(flag, BOOL)
               ? OK
               : status_error(STATUS_INVALID_ARGUMENT, "expected %s to be true or false", name);
}

static Status read_fields(Arena *arena, const Outline *outline, Request *request)
{
    json_t *object = NULL;
    TRY(triton_json_parse(text_string(&outline->rest), outline->rest.length, &object));
    Status failure = triton_json_read(arena, object, &request->base);
    json_decref(object);
    TRY(failure);
    for (size_t i = 0; i < request->n_outputs; i++)
        TRY(check_flag(FIND_PARAMETER(request->outputs[i], "binary_data"), "binary_data"));
    return check_flag(FIND_PARAMETER(request, "binary_data_output"), "binary_data_output");
}

Status infer_from_json(Arena *arena, Arena *scratch, HttpBody body, ProtobufCMessage *message)
{
    Request *request = (Request *)message;
    size_t json_size = body.json_size == ALL_JSON ? body.bytes.size : body.json_size;
    if (json_size == 0 || json_size > body.bytes.size)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "expected JSON that names the inputs, and then any binary data; got %zu bytes, "
                            "of which %zu are said to be JSON",
                            body.bytes.size, json_size);
    Outline outline = lift_data(scratch, (HttpBytes){body.bytes.data, json_size});
    TRY(read_fields(arena, &outline, request));

    HttpBytes binary = {body.bytes.data + json_size, body.bytes.size - json_size};
    request->raw_input_contents = NEW_ARRAY(arena, ProtobufCBinaryData, request->n_inputs);
    for (size_t i = 0; i < request->n_inputs; i++) {
        HttpBytes data = i < (size_t)outline.data.count ? outline.data.items[i] : (HttpBytes){0};
        TRY(status_context(add_contents(scratch, request->inputs[i], data, &binary, request), "input \"%s\"",
                           request->inputs[i]->name));
    }
    if (binary.size > 0)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "the body ends with %zu bytes that no input's binary_data_size accounts for",
                            binary.size);
    return OK;
}

/* ---- The response ---- */

typedef enum { SENT_AS_JSON, SENT_AS_BINARY, SENT_ELSEWHERE } Delivery;

static Delivery delivery_of(const Request *request, const Output *output, size_t size)
{
    const Inference__InferParameter *is_binary = FIND_PARAMETER(request, "binary_data_output");
    for (size_t i = 0; i < request->n_outputs; i++) {
        if (strcmp(request->outputs[i]->name, output->name) != 0)
            continue;
        if (FIND_PARAMETER(request->outputs[i], "shared_memory_region"))
            return SENT_ELSEWHERE;
        const Inference__InferParameter *own = FIND_PARAMETER(request->outputs[i], "binary_data");
        is_binary = own ? own : is_binary;
    }
    bool is_empty = false;
    for (size_t axis = 0; axis < output->n_shape; axis++)
        is_empty |= output->shape[axis] == 0;
    if (size == 0 && !is_empty) /* it is kept on its device */
        return SENT_ELSEWHERE;
    return is_binary && is_binary->bool_param ? SENT_AS_BINARY : SENT_AS_JSON;
}

static Status write_data(const Output *output, ProtobufCBinaryData raw, HttpReply *reply)
{
    reply_write_text(reply, ",\"data\":");
    if (strcmp(output->datatype, "BYTES") == 0)
        return tensor_strings_to_json((HttpBytes){(char *)raw.data, raw.len}, reply);
    Tensor tensor = {.data = raw.data};
    TRY(wire_read_type(output->datatype, output->shape, output->n_shape, &tensor));
    if ((size_t)tensor_bytes(&tensor) != raw.len)
        return status_error(STATUS_INTERNAL, "output \"%s\" has the wrong number of bytes", output->name);
    return tensor_to_json(&tensor, reply);
}

static Status write_output(const Output *output, ProtobufCBinaryData raw, Delivery delivery, HttpReply *reply)
{
    json_t *object = triton_json_write(&output->base), *parameters = json_object_get(object, "parameters");
    if (delivery == SENT_AS_BINARY)
        json_object_set_new(parameters, "binary_data_size", json_integer((json_int_t)raw.len));
    if (json_object_size(parameters) == 0)
        json_object_del(object, "parameters");
    reply_write_text(reply, "{");
    reply_write_json(reply, object, JSON_EMBED);
    if (delivery == SENT_AS_JSON)
        TRY(write_data(output, raw, reply));
    reply_write_text(reply, "}");
    return OK;
}

static void write_heading(Inference__ModelInferResponse response, HttpReply *reply)
{
    response.n_outputs = response.n_raw_output_contents = 0;
    json_t *object = triton_json_write(&response.base);
    json_object_del(object, "outputs");
    if (!*response.id)
        json_object_del(object, "id");
    reply_write_text(reply, "{");
    reply_write_json(reply, object, JSON_EMBED);
}

Status infer_to_json(const ProtobufCMessage *request, const ProtobufCMessage *message, HttpReply *reply)
{
    const Inference__ModelInferResponse *response = (const Inference__ModelInferResponse *)message;
    LIST(ProtobufCBinaryData) binaries = {0};
    write_heading(*response, reply);
    reply_write_text(reply, ",\"outputs\":[");
    for (size_t i = 0; i < response->n_outputs; i++) {
        ProtobufCBinaryData raw = response->raw_output_contents[i];
        Delivery delivery = delivery_of((const Request *)request, response->outputs[i], raw.len);
        reply_write_text(reply, i ? "," : "");
        TRY(write_output(response->outputs[i], raw, delivery, reply));
        if (delivery == SENT_AS_BINARY)
            LIST_PUSH(reply->arena, binaries, raw);
    }
    reply_write_text(reply, "]}");
    if (binaries.count > 0) {
        reply->json_size = reply->size;
        reply->content_type = "application/octet-stream";
    }
    FOR_EACH (raw, binaries)
        reply_lend(reply, raw->data, raw->len);
    return OK;
}
