#include "client/computectl/call.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "client/computectl/function_file.h"
#include "client/computectl/input.h"
#include "client/computectl/tensor_file.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/priority.h"
#include "common/quantity.h"
#include "proto/parameters.h"

/* Even where only shapes are needed, a small input's values may decide a size. */
enum { SMALL_INPUT = 4096, LARGEST_SCHEDULE = 64 << 20 };

typedef LIST(Input) Inputs;

static Status check_new(Inputs inputs, const char *name)
{
    FOR_EACH (input, inputs)
        if (input->name && !strcmp(input->name, name))
            return status_error(STATUS_INVALID_ARGUMENT, "\"%s\" is given twice", name);
    return OK;
}

static Status parse_inputs(Session *session, Inputs *inputs)
{
    for (int index = 1; index < session->arguments.operands.count; index++) {
        Input input;
        TRY(input_parse(session->arena, session->arguments.operands.items[index], &input));
        if (input.name)
            TRY(check_new(*inputs, input.name));
        LIST_PUSH(session->arena, *inputs, input);
    }
    return OK;
}

static Status set_tensor(ComputeRequest *request, const Tensor *tensor)
{
    return status_from_client(compute_request_set_input(request, tensor->name, dtype_name(tensor->type),
                                                        tensor->rank, tensor->shape, tensor->data));
}

static Status add_tensor(Arena *arena, ComputeRequest *request, const Input *input, CallNeeds needs)
{
    Tensor tensor;
    TRY(input_tensor(arena, input, needs == CALL_WITH_DATA ? INT32_MAX : SMALL_INPUT, &tensor));
    if (needs == CALL_WITH_DATA && !tensor.data)
        return status_error(STATUS_RESOURCE_EXHAUSTED,
                            "input \"%s\" has %" PRId64 " bytes; a request holds 2 GiB", tensor.name,
                            tensor_bytes(&tensor));
    return set_tensor(request, &tensor);
}

static Status add_named_tensors(Arena *arena, ComputeRequest *request, const char *path, Inputs *given)
{
    Tensors tensors;
    TRY(tensor_file_read_all(arena, path, &tensors));
    FOR_EACH (tensor, tensors) {
        TRY(status_context(check_new(*given, tensor->name), "%s", path));
        LIST_PUSH(arena, *given, (Input){.kind = INPUT_FILE, .name = tensor->name, .path = path});
        TRY(set_tensor(request, tensor));
    }
    return OK;
}

static Status add_inputs(Arena *arena, ComputeRequest *request, Inputs inputs, CallNeeds needs)
{
    Inputs given = inputs; /* and then those that files name */
    FOR_EACH (input, inputs) {
        switch (input->kind) {
        case INPUT_BOOL: compute_request_set_bool(request, input->name, input->truth); break;
        case INPUT_INTEGER: compute_request_set_integer(request, input->name, input->integer); break;
        case INPUT_FLOAT: compute_request_set_float(request, input->name, input->real); break;
        case INPUT_FILE:
        case INPUT_RANDOM: TRY(add_tensor(arena, request, input, needs)); break;
        case INPUT_NAMED_TENSORS: TRY(add_named_tensors(arena, request, input->path, &given)); break;
        }
    }
    return OK;
}

static Status add_schedule(Arena *arena, ComputeRequest *request, const char *path)
{
    Bytes text;
    TRY(file_read(arena, path, LARGEST_SCHEDULE, &text));
    if (strlen(text.data) != text.size)
        return status_error(STATUS_INVALID_ARGUMENT, "%s is not text; a schedule is UTF-8", path);
    compute_request_set_string(request, "compute_schedule", text.data);
    compute_request_set_string(request, "compute_schedule_name", path);
    return OK;
}

static Status add_priority(ComputeRequest *request, const char *name)
{
    for (Priority priority = 0; priority < PRIORITY_COUNT; priority++) {
        if (!strcasecmp(name, priority_name(priority))) {
            compute_request_set_integer(request, "priority", priority + 1); /* 0 is the client's own */
            return OK;
        }
    }
    return status_error(STATUS_INVALID_ARGUMENT, "--priority needs high, normal or low, got \"%s\"", name);
}

static Status add_timeout(ComputeRequest *request, const char *text)
{
    int64_t time;
    if (!quantity_parse(text, QUANTITY_TIME, &time))
        return status_error(STATUS_INVALID_ARGUMENT, "--timeout needs a time such as 500ms or 2m, got \"%s\"",
                            text);
    compute_request_set_integer(request, "timeout", (time + MICROSECOND - 1) / MICROSECOND);
    return OK;
}

static Status add_pins(Session *session, ComputeRequest *request)
{
    Text lines = {.arena = session->arena};
    FOR_EACH (pin, session->arguments.values[OPTION_PLACE]) {
        const char *equals = strrchr(*pin, '=');
        if (!equals || equals == *pin || !equals[1] || strchr(*pin, '\n'))
            return status_error(STATUS_INVALID_ARGUMENT,
                                "--place needs GLOB=DEVICE, such as 'conv*=cpu:1', got \"%s\"", *pin);
        text_format(&lines, "%s\n", *pin);
    }
    compute_request_set_string(request, PLACE_PARAMETER, text_string(&lines));
    return OK;
}

static void add_gradients(Session *session, ComputeRequest *request)
{
    FOR_EACH (list, session->arguments.values[OPTION_GRAD])
        for (char *rest = arena_format(session->arena, "%s", *list); rest;)
            compute_request_add_gradient(request, strsep(&rest, ","));
}

static Status add_options(Session *session, ComputeRequest *request)
{
    const char *const *options = session->arguments.options;
    if (options[OPTION_DEVICE])
        compute_request_set_string(request, "device", options[OPTION_DEVICE]);
    if (options[OPTION_SOFT_PLACEMENT])
        compute_request_set_bool(request, "soft_placement", true);
    if (options[OPTION_PLACE])
        TRY(session_misuse(session, add_pins(session, request)));
    if (options[OPTION_LOG_PLACEMENT])
        compute_request_set_bool(request, LOG_PLACEMENT_PARAMETER, true);
    if (options[OPTION_PRIORITY])
        TRY(session_misuse(session, add_priority(request, options[OPTION_PRIORITY])));
    if (options[OPTION_TIMEOUT])
        TRY(session_misuse(session, add_timeout(request, options[OPTION_TIMEOUT])));
    if (options[OPTION_GUARD])
        compute_request_set_bool(request, GUARD_PARAMETER, true);
    if (options[OPTION_CHECK_NUMERICS])
        compute_request_set_bool(request, CHECK_NUMERICS_PARAMETER, true);
    if (options[OPTION_PRECISION])
        compute_request_set_string(request, "precision", options[OPTION_PRECISION]);
    if (options[OPTION_GRAD])
        add_gradients(session, request);
    if (options[OPTION_NO_FUSE])
        compute_request_set_bool(request, "fuse", false);
    if (options[OPTION_NO_AUTO_SCHEDULE])
        compute_request_set_bool(request, "compute_automatic_schedule", false);
    return options[OPTION_SCHEDULE] ? add_schedule(session->arena, request, options[OPTION_SCHEDULE]) : OK;
}

static Status call_function(Session *session, const char *function, Inputs inputs, CallNeeds needs,
                            CallAction *action)
{
    ComputeRequest *request = compute_request_new(function);
    Status status = add_inputs(session->arena, request, inputs, needs);
    if (!status)
        status = add_options(session, request);
    if (!status)
        status = action(session, request);
    compute_request_free(request);
    return status;
}

static Status refuse_choice(Session *session, FunctionFile file, const json_t *upload)
{
    Text names = {.arena = session->arena};
    const json_t *function;
    FOR_EACH_JSON (function, upload, "functions")
        text_format(&names, " %s", field_text(function, "declared_name"));
    if (!names.length)
        return status_error(STATUS_INVALID_ARGUMENT, "%s has no op", file.path);
    return status_error(STATUS_INVALID_ARGUMENT, "%s has several ops; write %s:NAME with one of:%s",
                        file.path, file.path, text_string(&names));
}

Status call_perform(Session *session, CallNeeds needs, CallAction *action)
{
    Inputs inputs = {0};
    TRY(session_misuse(session, parse_inputs(session, &inputs)));
    const char *operand = session->arguments.operands.items[0];
    FunctionFile file;
    if (!function_file_parse(session->arena, operand, &file))
        return call_function(session, operand, inputs, needs, action);

    json_t *upload = NULL;
    TRY(function_file_upload(session, file, COMPUTE_LOAD_TEMPORARY, &upload));
    const json_t *functions = json_object_get(upload, "functions"), *function = json_array_get(functions, 0);
    Status status = json_array_size(functions) == 1
                        ? call_function(session, field_text(function, "name"), inputs, needs, action)
                        : refuse_choice(session, file, upload);
    /* One that cannot be unloaded expires by itself. */
    FOR_EACH_JSON (function, upload, "functions")
        compute_error_free(compute_unload(session->client, field_text(function, "name")));
    return status;
}
