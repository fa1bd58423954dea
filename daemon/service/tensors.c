/* A request's inputs and the outputs that it wants, matched to its function's signature. */
#include <inttypes.h>

#include "common/name_index.h"
#include "daemon/service/contents.h"
#include "daemon/service/invocation.h"

typedef Inference__ModelInferRequest__InferInputTensor WireInput;
typedef Inference__ModelInferRequest__InferRequestedOutputTensor WantedOutput;

static NameIndex index_parameters(Arena *arena, const Parameter *parameters, int count)
{
    NameIndex names = {0};
    for (int i = 0; i < count; i++)
        name_index_add(arena, &names, parameters[i].name, i);
    return names;
}

static Status no_such_tensor(Arena *arena, const Parameter *parameters, int count)
{
    Text names = {.arena = arena};
    for (int i = 0; i < count; i++)
        text_format(&names, "%s\"%s\"", i ? ", " : "", parameters[i].name);
    return status_error(STATUS_INVALID_ARGUMENT, "no such name (it has %s)",
                        count ? text_string(&names) : "none");
}

/* "f32[batch, 3, ?]" */
static const char *expected_type(Arena *arena, const Parameter *parameter)
{
    if (parameter->text)
        return parameter->text;
    Text text = {.arena = arena};
    text_format(&text, "%s[%s", parameter->any_type ? "any" : dtype_name(parameter->type),
                parameter->rank == ANY_RANK ? "..." : "");
    for (int axis = 0; axis < parameter->rank; axis++) {
        const char *separator = axis ? ", " : "", *name = parameter->size_names[axis];
        if (parameter->shape[axis] == ANY_SIZE)
            text_format(&text, "%s%s", separator, name ? name : "?");
        else
            text_format(&text, "%s%" PRId64, separator, parameter->shape[axis]);
    }
    text_format(&text, "]");
    return text_string(&text);
}

/* How sizes relate to one another is the compiler's to judge. */
static bool fits(const Parameter *parameter, const Tensor *tensor)
{
    bool fit = (parameter->any_type || parameter->type == tensor->type) &&
               (parameter->rank == ANY_RANK || parameter->rank == tensor->rank);
    for (int axis = 0; fit && axis < parameter->rank; axis++)
        fit = parameter->shape[axis] == ANY_SIZE || parameter->shape[axis] == tensor->shape[axis];
    return fit;
}

static Status wrong_type(Arena *arena, const Parameter *parameter, const Tensor *tensor)
{
    return status_error(STATUS_INVALID_ARGUMENT, "expected %s, got %s", expected_type(arena, parameter),
                        tensor_type_string(arena, tensor));
}

static Status read_type(Arena *arena, const WireInput *input, const Parameter *parameter, Tensor *tensor)
{
    if (!dtype_from_wire_name(input->datatype, &tensor->type))
        return status_error(STATUS_INVALID_ARGUMENT, "expected %s, got the datatype \"%s\"",
                            expected_type(arena, parameter), input->datatype);
    if (input->n_shape > MAX_RANK)
        return status_error(STATUS_INVALID_ARGUMENT, "expected %s, got %zu axes, and at most %d are allowed",
                            expected_type(arena, parameter), input->n_shape, MAX_RANK);
    bool is_negative = false;
    tensor->rank = (int)input->n_shape;
    for (int axis = 0; axis < tensor->rank; axis++) {
        tensor->shape[axis] = input->shape[axis];
        is_negative |= input->shape[axis] < 0;
    }
    if (is_negative || !fits(parameter, tensor))
        return wrong_type(arena, parameter, tensor);
    if (tensor_bytes(tensor) < 0)
        return status_error(STATUS_INVALID_ARGUMENT, "%s has too many elements",
                            tensor_type_string(arena, tensor));
    return OK;
}

static Status wrong_size(Arena *arena, const Tensor *tensor, size_t given)
{
    return status_error(STATUS_INVALID_ARGUMENT, "expected %" PRId64 " bytes for %s, got %zu",
                        tensor_bytes(tensor), tensor_type_string(arena, tensor), given);
}

/* `raw` is NULL if the request has no raw contents. */
static Status read_data(Arena *arena, const WireInput *input, const RpcSpan *raw, DataNeed need,
                        Tensor *tensor)
{
    bool is_typed = contents_are_present(input->contents);
    if (is_typed && raw)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "it has typed contents, but the request has raw ones too");
    if (is_typed)
        return contents_convert(arena, input->contents, tensor);

    size_t needed = (size_t)tensor_bytes(tensor), given = raw ? raw->size : 0;
    if (given != needed && (given > 0 || need == DATA_REQUIRED))
        return wrong_size(arena, tensor, given);
    if (needed <= SMALL_TENSOR_BYTES) {
        tensor->data = arena_alloc(arena, needed);
        if (raw)
            rpc_span_copy(*raw, tensor->data);
    }
    return OK;
}

/* A small one is read now, and never again, since a plan may rest on its values. */
static Status read_shared_data(Arena *arena, const WireInput *input, Route route, Invocation *invocation)
{
    Tensor *tensor = &invocation->inputs[route.place];
    if (contents_are_present(input->contents))
        return status_error(STATUS_INVALID_ARGUMENT, "it has contents, but is in shared memory too");
    if (route.size != tensor_bytes(tensor))
        return status_context(wrong_size(arena, tensor, (size_t)route.size), REGION_SIZE_PARAMETER);
    if (route.size > SMALL_TENSOR_BYTES) {
        LIST_PUSH(arena, invocation->routes.inputs, route);
        return OK;
    }
    Loan *loan;
    TRY(routes_retain_loan(&invocation->routes, &route, &loan));
    tensor->data = arena_alloc(arena, (size_t)route.size);
    Status failure = loan_read(loan, route.offset, route.size, tensor->data);
    loan_release(loan);
    return failure;
}

static Status claim_input(Arena *arena, const char *name, Invocation *invocation, int *out_place)
{
    const Signature *signature = &invocation->signature;
    int place = name_index_find(&invocation->input_names, name);
    if (place < 0)
        return no_such_tensor(arena, signature->inputs.items, signature->inputs.count);
    if (invocation->inputs[place].name)
        return status_error(STATUS_INVALID_ARGUMENT, "it is given twice");
    invocation->inputs[place].name = name;
    *out_place = place;
    return OK;
}

static Status read_kept_input(Arena *arena, InputHandle *given, Invocation *invocation)
{
    TRY(claim_input(arena, given->input, invocation, &given->place));
    const Parameter *parameter = &invocation->signature.inputs.items[given->place];
    Tensor *tensor = &invocation->inputs[given->place];
    *tensor = given->tensor->value;
    tensor->name = given->input;
    if (tensor->data)
        tensor->data = arena_copy(arena, tensor->data, (size_t)tensor_bytes(tensor));
    return fits(parameter, tensor) ? OK : wrong_type(arena, parameter, tensor);
}

static Status read_input(Arena *arena, const WireInput *input, const RpcSpan *raw, DataNeed need,
                         Invocation *invocation)
{
    const Signature *signature = &invocation->signature;
    int place = 0;
    TRY(claim_input(arena, input->name, invocation, &place));
    Tensor *tensor = &invocation->inputs[place];
    if (raw)
        invocation->raw[place] = *raw;
    TRY(read_type(arena, input, &signature->inputs.items[place], tensor));
    Route route = {.place = place};
    TRY(routes_read(&invocation->routes, input->parameters, input->n_parameters, &route));
    return route.loan ? read_shared_data(arena, input, route, invocation)
                      : read_data(arena, input, raw, need, tensor);
}

static bool takes_raw_slot(const WireInput *input)
{
    return !routes_name_loan(input->parameters, input->n_parameters);
}

Status invocation_read_inputs(Arena *arena, const RpcSpans *raw, DataNeed need, Invocation *invocation)
{
    const InferRequest *message = invocation->message;
    const Signature *signature = &invocation->signature;
    int slots = 0, next_slot = 0;
    for (size_t i = 0; i < message->n_inputs; i++)
        slots += takes_raw_slot(message->inputs[i]);
    if (raw->count > 0 && raw->count != slots)
        return status_error(STATUS_INVALID_ARGUMENT, "expected raw contents for each of %d inputs%s, got %d",
                            slots, (size_t)slots < message->n_inputs ? " outside shared memory" : "",
                            raw->count);

    invocation->inputs = NEW_ARRAY(arena, Tensor, signature->inputs.count + signature->attributes.count);
    invocation->input_names = index_parameters(arena, signature->inputs.items, signature->inputs.count);
    invocation->raw = NEW_ARRAY(arena, RpcSpan, signature->inputs.count);
    for (size_t i = 0; i < message->n_inputs; i++) {
        const WireInput *input = message->inputs[i];
        const RpcSpan *span = raw->count && takes_raw_slot(input) ? &raw->items[next_slot++] : NULL;
        Status failure = read_input(arena, input, span, need, invocation);
        TRY(status_context(failure, "input \"%s\" of %s", input->name, signature->name));
    }
    FOR_EACH (given, invocation->handles)
        TRY(status_context(read_kept_input(arena, given, invocation), "input \"%s\" of %s", given->input,
                           signature->name));
    for (int i = 0; i < signature->inputs.count; i++) {
        const Parameter *parameter = &signature->inputs.items[i];
        if (!invocation->inputs[i].name)
            return status_error(STATUS_INVALID_ARGUMENT, "input \"%s\" of %s: expected %s, got nothing",
                                parameter->name, signature->name, expected_type(arena, parameter));
    }
    return OK;
}

bool invocation_keeps(const Invocation *invocation, int place)
{
    return invocation->keeps.count > 0 && invocation->is_kept[place];
}

typedef struct {
    NameIndex names;
    bool *is_wanted; /* by place */
} Outputs;

/* The last choice for all holds, but for an output that has one of its own. */
static void choose_kept(const Outputs *outputs, Invocation *invocation)
{
    bool keeps_all = false;
    FOR_EACH (choice, invocation->keeps)
        keeps_all = choice->output ? keeps_all : choice->keep;
    for (int i = 0; i < invocation->signature.outputs.count; i++)
        invocation->is_kept[i] = keeps_all;
    for (int i = invocation->keeps.count - 1; i >= 0; i--) {
        const KeepChoice *choice = &invocation->keeps.items[i];
        int place = choice->output ? name_index_find(&outputs->names, choice->output) : -1;
        if (place >= 0)
            invocation->is_kept[place] = choice->keep;
    }
}

static Status check_keep(Arena *arena, const KeepChoice *choice, const Outputs *outputs,
                         const Signature *signature)
{
    int place = name_index_find(&outputs->names, choice->output);
    if (place < 0)
        return no_such_tensor(arena, signature->outputs.items, signature->outputs.count);
    if (choice->keep && !outputs->is_wanted[place])
        return status_error(STATUS_INVALID_ARGUMENT, "it is to be kept, but is not among those asked for");
    return OK;
}

static Status want_output(Arena *arena, const WantedOutput *output, Outputs *outputs, Invocation *invocation)
{
    const Signature *signature = &invocation->signature;
    int place = name_index_find(&outputs->names, output->name);
    if (place < 0)
        return no_such_tensor(arena, signature->outputs.items, signature->outputs.count);
    if (outputs->is_wanted[place])
        return status_error(STATUS_INVALID_ARGUMENT, "it is asked for twice");
    outputs->is_wanted[place] = true;
    LIST_PUSH(arena, invocation->outputs, place);
    Route route = {.place = place};
    TRY(routes_read(&invocation->routes, output->parameters, output->n_parameters, &route));
    if (!route.loan && !route.classes)
        return OK;
    if (invocation_keeps(invocation, place))
        return status_error(STATUS_INVALID_ARGUMENT, "it is to be kept, so it cannot be %s too",
                            route.loan ? "put in shared memory" : "classified");
    LIST_PUSH(arena, invocation->routes.outputs, route);
    return OK;
}

Status invocation_read_outputs(Arena *arena, Invocation *invocation)
{
    const InferRequest *message = invocation->message;
    const Signature *signature = &invocation->signature;
    int count = signature->outputs.count;
    Outputs outputs = {index_parameters(arena, signature->outputs.items, count),
                       NEW_ARRAY(arena, bool, count)};
    invocation->is_kept = NEW_ARRAY(arena, bool, count);
    choose_kept(&outputs, invocation);
    for (size_t i = 0; i < message->n_outputs; i++)
        TRY(status_context(want_output(arena, message->outputs[i], &outputs, invocation),
                           "output \"%s\" of %s", message->outputs[i]->name, signature->name));
    for (int i = 0; i < count; i++) {
        if (message->n_outputs == 0)
            LIST_PUSH(arena, invocation->outputs, i);
        outputs.is_wanted[i] |= message->n_outputs == 0;
        invocation->is_kept[i] &= outputs.is_wanted[i];
    }
    FOR_EACH (choice, invocation->keeps)
        if (choice->output)
            TRY(status_context(check_keep(arena, choice, &outputs, signature), "output \"%s\" of %s",
                               choice->output, signature->name));
    return OK;
}
