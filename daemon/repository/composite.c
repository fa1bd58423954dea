#include "daemon/repository/composite.h"

#include <string.h>

#include "common/bundle.h"
#include "common/file.h"
#include "common/machine.h"
#include "compiler/onnx/model/members.h"
#include "daemon/repository/batch_size.h"
#include "daemon/repository/graph_writer.h"
#include "daemon/repository/interface.h"

#define invalid(...) status_error(STATUS_INVALID_ARGUMENT, __VA_ARGS__)

typedef Inference__ModelEnsembling__Step Step;
typedef Inference__ModelEnsembling__MapEntry MapEntry;

/* One of the ensemble's tensors, as its maker declares it. */
typedef struct {
    Parameter type; /* under the ensemble's name for it */
    const char *value;
    bool has_batch;
} Wire;

typedef struct {
    GraphWriter writer;
    Composite *composite;
    LIST(Wire) wires;
} Composer;

static const Wire *find_wire(const Composer *composer, const char *name)
{
    FOR_EACH (wire, composer->wires)
        if (strcmp(wire->type.name, name) == 0)
            return wire;
    return NULL;
}

static Status add_wire(Composer *composer, const char *name, Wire wire)
{
    if (find_wire(composer, name))
        return invalid("the tensor \"%s\" has two sources; give each output a name of its own", name);
    wire.type.name = name;
    LIST_PUSH(composer->writer.arena, composer->wires, wire);
    return OK;
}

static Parameter without_batch(Parameter parameter, bool has_batch)
{
    if (has_batch && parameter.rank > 0)
        memmove(parameter.shape, parameter.shape + 1, (size_t)--parameter.rank * sizeof *parameter.shape);
    return parameter;
}

/* Between a model that batches and one that does not, a batch of one gains or loses its axis. */
static Status connect(Composer *composer, const Wire *wire, const Parameter *wanted, bool has_batch,
                      const char **out_value)
{
    Arena *arena = composer->writer.arena;
    Parameter given_row = without_batch(wire->type, wire->has_batch), row = without_batch(*wanted, has_batch);
    *out_value = wire->value;
    if (parameters_agree(&wire->type, wanted))
        return OK;
    if (!parameters_agree(&given_row, &row) || wire->has_batch == has_batch)
        return invalid("expected %s, but the tensor \"%s\" is %s", parameter_text(arena, wanted),
                       wire->type.name, parameter_text(arena, &wire->type));
    Parameter target = given_row;
    if (has_batch) {
        memmove(target.shape + 1, target.shape, (size_t)target.rank++ * sizeof *target.shape);
        target.shape[0] = 1;
    }
    *out_value = graph_writer_reshape(&composer->writer, wire->value, &wire->type, &target);
    return OK;
}

/* ---- The edges ---- */

static const char *add_input(Composer *composer, const Model *model, const Port *port)
{
    graph_writer_input(&composer->writer, &port->outer, model_batches(model));
    return port->is_reshaped
               ? graph_writer_reshape(&composer->writer, port->outer.name, &port->outer, &port->inner)
               : port->outer.name;
}

static void add_output(Composer *composer, const Model *model, const Port *port, const char *value)
{
    if (port->is_reshaped)
        value = graph_writer_reshape(&composer->writer, value, &port->inner, &port->outer);
    graph_writer_output(&composer->writer, &port->outer, model_batches(model), value);
}

static const char *member_name(Arena *arena, int place)
{
    return arena_format(arena, "member%d", place);
}

/* Gives its outputs' values. */
static Names add_call(Composer *composer, const char *name, Function *function, Names inputs)
{
    Arena *arena = composer->writer.arena;
    Snapshots *members = &composer->composite->members;
    int count = function->signature.outputs.count;
    Names outputs = {NEW_ARRAY(arena, const char *, count), count, count};
    for (int i = 0; i < count; i++)
        outputs.items[i] = graph_writer_name(&composer->writer, name);
    Onnx__Node *node = graph_writer_node(&composer->writer, function->signature.name, inputs, outputs);
    node->name = (char *)name;
    node->domain = function->kind == FUNCTION_OP ? OP_DOMAIN : MEMBER_DOMAIN;
    if (function->kind == FUNCTION_OP)
        return outputs;
    int place = 0;
    while (place < members->count && members->items[place] != function->snapshot)
        place++;
    if (place == members->count)
        LIST_PUSH(arena, *members, snapshot_retain(function->snapshot));
    node->op_type = (char *)member_name(arena, place);
    return outputs;
}

Status composite_of_model(Arena *arena, const Model *model, const Interface *interface, Function *function,
                          Composite *composite)
{
    Composer composer = {.writer.arena = arena, .composite = composite};
    Signature *own = &function->signature;
    Names inputs = {0};
    FOR_EACH (input, own->inputs)
        LIST_PUSH(arena, inputs, add_input(&composer, model, ports_find(interface->inputs, input->name)));
    Names outputs = add_call(&composer, "model", function, inputs);
    FOR_EACH (port, interface->outputs) {
        const Parameter *output = parameter_find(own->outputs.items, own->outputs.count, port->outer.name);
        add_output(&composer, model, port, outputs.items[output - own->outputs.items]);
    }
    composite->graph = graph_writer_finish(&composer.writer);
    return OK;
}

/* ---- Steps ---- */

static Status check_keys(const char *role, MapEntry *const *map, size_t count, Parameter *parameters,
                         int parameter_count)
{
    for (size_t i = 0; i < count; i++)
        if (!parameter_find(parameters, parameter_count, map[i]->key))
            return invalid("%s_map has the key \"%s\", but the model has no such %s", role, map[i]->key,
                           role);
    return OK;
}

static Status check_step(const Model *model, const Step *step, Function *function)
{
    Signature *own = &function->signature;
    TRY(check_keys("input", step->input_map, step->n_input_map, own->inputs.items, own->inputs.count));
    TRY(check_keys("output", step->output_map, step->n_output_map, own->outputs.items, own->outputs.count));
    FOR_EACH (attribute, own->attributes)
        if (attribute->is_required)
            return invalid("a step cannot set the op's attribute %s; give it a default", attribute->name);
    if (model_batches(function->model) &&
        function->model->config->max_batch_size < model->config->max_batch_size)
        return invalid("its max_batch_size is %d, which is less than the ensemble's",
                       function->model->config->max_batch_size);
    return OK;
}

static Status map_input(Composer *composer, const Step *step, const Function *function,
                        const Parameter *input, const char **out_value)
{
    const char *tensor = NULL;
    int count = 0;
    for (size_t i = 0; i < step->n_input_map; i++)
        if (strcmp(step->input_map[i]->key, input->name) == 0 && ++count == 1)
            tensor = step->input_map[i]->value;
    if (count != 1)
        return invalid("expected one entry for it in input_map, got %d", count);
    return connect(composer, find_wire(composer, tensor), input, batch_size_shown(function) > 0, out_value);
}

/* Its nodes are named after its number, since a client may not be allowed to know its model's name. */
static Status add_step(Composer *composer, const Step *step, int number, Function *function)
{
    Arena *arena = composer->writer.arena;
    Signature *own = &function->signature;
    Names inputs = {0};
    FOR_EACH (input, own->inputs) {
        const char *value = NULL;
        TRY(status_context(map_input(composer, step, function, input, &value), "input \"%s\"", input->name));
        LIST_PUSH(arena, inputs, value);
    }
    Names outputs = add_call(composer, arena_format(arena, "step%d", number), function, inputs);
    for (size_t i = 0; i < step->n_output_map; i++) {
        const Parameter *output =
            parameter_find(own->outputs.items, own->outputs.count, step->output_map[i]->key);
        Wire wire = {*output, outputs.items[output - own->outputs.items], batch_size_shown(function) > 0};
        TRY(add_wire(composer, step->output_map[i]->value, wire));
    }
    return OK;
}

/* NULL once all its inputs have been made. */
static const char *awaited_tensor(const Composer *composer, const Step *step)
{
    for (size_t i = 0; i < step->n_input_map; i++)
        if (!find_wire(composer, step->input_map[i]->value))
            return step->input_map[i]->value;
    return NULL;
}

static bool is_made_by_a_step(const Inference__ModelEnsembling *ensemble, const char *tensor)
{
    for (size_t i = 0; i < ensemble->n_step; i++)
        for (size_t k = 0; k < ensemble->step[i]->n_output_map; k++)
            if (strcmp(ensemble->step[i]->output_map[k]->value, tensor) == 0)
                return true;
    return false;
}

static Status explain_stuck(const Composer *composer, const Inference__ModelEnsembling *ensemble)
{
    Status failure = OK;
    for (int i = (int)ensemble->n_step - 1; i >= 0; i--) {
        const char *tensor = awaited_tensor(composer, ensemble->step[i]);
        if (!tensor)
            continue;
        status_free(failure);
        bool is_cycle = is_made_by_a_step(ensemble, tensor);
        failure = composite_step_context(
            invalid(is_cycle
                        ? "it waits for the tensor \"%s\" for ever, as the steps form a cycle"
                        : "the tensor \"%s\" is neither an input of the ensemble nor an output of a step",
                    tensor),
            ensemble, i);
        if (!is_cycle)
            break;
    }
    return failure;
}

/* Steps may be listed in any order. */
static Status add_steps(Composer *composer, const Model *model, Functions steps)
{
    const Inference__ModelEnsembling *ensemble = model->config->ensemble_scheduling;
    bool *is_added = NEW_ARRAY(composer->writer.arena, bool, steps.count);
    for (bool has_added = true; has_added;) {
        has_added = false;
        for (int i = 0; i < steps.count; i++) {
            if (is_added[i] || awaited_tensor(composer, ensemble->step[i]))
                continue;
            TRY(composite_step_context(add_step(composer, ensemble->step[i], i + 1, steps.items[i]), ensemble,
                                       i));
            has_added = is_added[i] = true;
        }
    }
    return explain_stuck(composer, ensemble);
}

Status composite_step_context(Status failure, const Inference__ModelEnsembling *ensemble, int place)
{
    return status_context(failure, "step %d (%s)", place + 1, ensemble->step[place]->model_name);
}

Status composite_of_ensemble(Arena *arena, const Model *model, Functions steps, Composite *composite)
{
    const Inference__ModelEnsembling *ensemble = model->config->ensemble_scheduling;
    Composer composer = {.writer.arena = arena, .composite = composite};
    for (int i = 0; i < steps.count; i++)
        TRY(composite_step_context(check_step(model, ensemble->step[i], steps.items[i]), ensemble, i));
    FOR_EACH (port, model->declared.inputs)
        TRY(add_wire(&composer, port->outer.name,
                     (Wire){port->inner, add_input(&composer, model, port), model_batches(model)}));
    TRY(add_steps(&composer, model, steps));
    FOR_EACH (port, model->declared.outputs) {
        const Wire *wire = find_wire(&composer, port->outer.name);
        const char *value = NULL;
        Status failure = wire ? connect(&composer, wire, &port->inner, model_batches(model), &value)
                              : invalid("no step's output_map gives it");
        TRY(status_context(failure, "output \"%s\"", port->outer.name));
        add_output(&composer, model, port, value);
    }
    composite->graph = graph_writer_finish(&composer.writer);
    return OK;
}

/* ---- The file ---- */

static Status append_member(BundleWriter *writer, int place, const Snapshot *member)
{
    SharedMemory bytes = {0};
    TRY(bundle_begin_file(writer, member_name(writer->arena, place)));
    TRY(shared_memory_map(member->memfd, false, &bytes));
    Status failure = file_write_open(writer->file, "shared memory", (Bytes){bytes.data, bytes.size});
    shared_memory_close(&bytes);
    return failure;
}

static Status write_bundle(BundleWriter *writer, const Composite *composite)
{
    int64_t left = machine_limits().memory_available;
    FOR_EACH (member, composite->members)
        if ((left -= (*member)->size) < 0)
            return status_error(STATUS_RESOURCE_EXHAUSTED, "a copy of its weights does not fit in memory");
    TRY(file_write_open(writer->file, "shared memory", composite->graph));
    for (int i = 0; i < composite->members.count; i++)
        TRY(append_member(writer, i, composite->members.items[i]));
    TRY(bundle_finish(writer));
    return shared_memory_seal(writer->file);
}

Status composite_write(const Composite *composite, int *out_memfd)
{
    TRY(shared_memory_begin("file", out_memfd));
    Arena arena = {0};
    Status failure = write_bundle(&(BundleWriter){.arena = &arena, .file = *out_memfd}, composite);
    arena_free(&arena);
    return failure;
}

void composite_release(Composite *composite)
{
    FOR_EACH (member, composite->members)
        snapshot_release(*member);
    *composite = (Composite){0};
}
