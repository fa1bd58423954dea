#include "daemon/repository/interface.h"

#include <inttypes.h>
#include <string.h>

#define invalid(...) status_error(STATUS_INVALID_ARGUMENT, __VA_ARGS__)

bool parameters_agree(const Parameter *a, const Parameter *b)
{
    if (!a->any_type && !b->any_type && a->type != b->type)
        return false;
    if (a->rank == ANY_RANK || b->rank == ANY_RANK)
        return true;
    bool agree = a->rank == b->rank;
    for (int axis = 0; agree && axis < a->rank; axis++)
        agree = a->shape[axis] == b->shape[axis] || a->shape[axis] == ANY_SIZE || b->shape[axis] == ANY_SIZE;
    return agree;
}

const char *parameter_text(Arena *arena, const Parameter *parameter)
{
    Text text = {.arena = arena};
    text_format(&text, "%s[%s", parameter->any_type ? "any" : dtype_name(parameter->type),
                parameter->rank == ANY_RANK ? "..." : "");
    for (int axis = 0; axis < parameter->rank; axis++)
        text_format(&text, "%s%" PRId64, axis ? ", " : "", parameter->shape[axis]);
    return arena_format(arena, "%s]", text_string(&text));
}

Parameter *parameter_find(Parameter *parameters, int count, const char *name)
{
    for (int i = 0; i < count; i++)
        if (strcmp(parameters[i].name, name) == 0)
            return &parameters[i];
    return NULL;
}

/* They must agree. */
static void narrow(Parameter *parameter, const Parameter *other)
{
    if (parameter->any_type && !other->any_type) {
        parameter->any_type = false;
        parameter->type = other->type;
    }
    for (int axis = 0; axis < other->rank; axis++)
        if (parameter->rank == ANY_RANK || parameter->shape[axis] == ANY_SIZE)
            parameter->shape[axis] = other->shape[axis];
    if (parameter->rank == ANY_RANK)
        parameter->rank = other->rank;
}

static Status check_batch_axis(Arena *arena, const Model *model, const Parameter *own)
{
    if (!model_batches(model) || own->rank == ANY_RANK)
        return OK;
    int most = model->config->max_batch_size;
    if (own->rank > 0 && (own->shape[0] == ANY_SIZE || (own->shape[0] == 1 && most == 1)))
        return OK;
    return invalid("max_batch_size is %d, but the model's %s has no open first axis; make it 0", most,
                   parameter_text(arena, own));
}

static const char *advise_on_batch(const Model *model, const Parameter *given, const Parameter *own)
{
    bool lacks_axis = own->rank > 0 && given->rank == own->rank - 1 && own->shape[0] == ANY_SIZE;
    return lacks_axis && !model_batches(model) ? "; if its first axis is a batch, set max_batch_size" : "";
}

/* A configuration gives a scalar the dims [1]. */
static Status match_port(Arena *arena, const Model *model, const Parameter *own, Port *port)
{
    TRY(check_batch_axis(arena, model, own));
    if (!port->is_reshaped && own->rank == 0 && port->outer.rank == 1 && port->outer.shape[0] == 1) {
        port->is_reshaped = true;
        port->inner.rank = 0;
    }
    if (!parameters_agree(&port->inner, own))
        return invalid("the configuration has %s%s, but the model has %s%s",
                       parameter_text(arena, &port->inner),
                       model_batches(model) ? " with its batch axis" : "", parameter_text(arena, own),
                       advise_on_batch(model, &port->inner, own));
    narrow(&port->inner, own);
    Parameter shown = port->inner;
    if (port->is_reshaped)
        shown.rank = ANY_RANK;
    narrow(&port->outer, &shown);
    return OK;
}

static Status match_ports(Arena *arena, const Model *model, const char *role, Ports declared, Parameter *own,
                          int count, Ports *ports)
{
    FOR_EACH (port, declared)
        LIST_PUSH(arena, *ports, *port);
    for (int i = 0; declared.count == 0 && i < count; i++)
        LIST_PUSH(arena, *ports, (Port){own[i], own[i], false});
    FOR_EACH (port, *ports) {
        const Parameter *parameter = parameter_find(own, count, port->outer.name);
        Status failure = parameter ? match_port(arena, model, parameter, port)
                                   : invalid("the model has no %s of that name", role);
        TRY(status_context(failure, "%s \"%s\"", role, port->outer.name));
    }
    return OK;
}

Status interface_match(Arena *arena, const Model *model, const Signature *own, Interface *out_interface)
{
    *out_interface = (Interface){0};
    TRY(match_ports(arena, model, "input", model->declared.inputs, own->inputs.items, own->inputs.count,
                    &out_interface->inputs));
    FOR_EACH (input, own->inputs)
        if (!ports_find(out_interface->inputs, input->name))
            return invalid("the model's input \"%s\" is not listed; list all its inputs, or none",
                           input->name);
    return match_ports(arena, model, "output", model->declared.outputs, own->outputs.items,
                       own->outputs.count, &out_interface->outputs);
}

static bool any_is_reshaped(Ports ports)
{
    FOR_EACH (port, ports)
        if (port->is_reshaped)
            return true;
    return false;
}

bool interface_needs_graph(const Interface *interface, const Signature *own)
{
    return any_is_reshaped(interface->inputs) || any_is_reshaped(interface->outputs) ||
           interface->outputs.count < own->outputs.count;
}

void interface_narrow(const Interface *interface, Signature *signature)
{
    FOR_EACH (input, signature->inputs)
        narrow(input, &ports_find(interface->inputs, input->name)->outer);
    FOR_EACH (output, signature->outputs)
        narrow(output, &ports_find(interface->outputs, output->name)->outer);
}

static Status check_warm_up(Arena *arena, const WarmUp *sample, Ports inputs)
{
    FOR_EACH (port, inputs) {
        const WarmUpInput *input = warm_up_find(sample, port->outer.name);
        if (!input)
            return invalid("it lacks the input \"%s\"", port->outer.name);
        Parameter given = {.type = input->tensor.type, .rank = input->tensor.rank};
        memcpy(given.shape, input->tensor.shape, sizeof given.shape);
        if (!parameters_agree(&given, &port->outer))
            return invalid("input \"%s\": expected %s, got %s", port->outer.name,
                           parameter_text(arena, &port->outer), parameter_text(arena, &given));
    }
    return sample->inputs.count == inputs.count ? OK : invalid("it has more inputs than the model");
}

Status interface_check_warm_ups(Arena *arena, const Model *model, const Interface *interface)
{
    FOR_EACH (sample, model->warm_ups)
        TRY(status_context(check_warm_up(arena, sample, interface->inputs), "model_warmup \"%s\"",
                           sample->name));
    return OK;
}
