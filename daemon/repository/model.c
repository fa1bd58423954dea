#include "daemon/repository/model.h"

#include <string.h>

#include "daemon/owned.h"

const Port *ports_find(Ports ports, const char *name)
{
    FOR_EACH (port, ports)
        if (strcmp(port->outer.name, name) == 0)
            return port;
    return NULL;
}

const WarmUpInput *warm_up_find(const WarmUp *sample, const char *name)
{
    FOR_EACH (input, sample->inputs)
        if (strcmp(input->tensor.name, name) == 0)
            return input;
    return NULL;
}

bool model_read_type(Inference__DataType type, DType *out_type)
{
    const char *name =
        protobuf_c_enum_descriptor_get_value(&inference__data_type__descriptor, (int)type)->name;
    return dtype_from_wire_name(name + strlen("TYPE_"), out_type);
}

Model *model_retain(Model *model)
{
    if (model)
        model->references++;
    return model;
}

void model_release(Model *model)
{
    if (!model || --model->references > 0)
        return;
    FOR_EACH (lender, model->lenders)
        model_release(*lender);
    owned_free(model);
}

bool model_batches(const Model *model)
{
    return model && model->config->max_batch_size > 0;
}

static Names *find_labels(const Model *model, const char *output)
{
    for (size_t i = 0; model && i < model->config->n_output; i++)
        if (strcmp(model->config->output[i]->name, output) == 0)
            return &model->labels[i];
    return NULL;
}

Names model_labels(const Model *model, const char *output)
{
    const Names *labels = find_labels(model, output);
    return labels ? *labels : (Names){0};
}

void model_borrow_labels(Model *ensemble, const char *output, Model *step, const char *step_output)
{
    Names *own = find_labels(ensemble, output), lent = model_labels(step, step_output);
    if (!own || own->count > 0 || lent.count == 0)
        return;
    *own = lent;
    ensemble->hash = hash_extend(ensemble->hash, &step->hash, sizeof step->hash);
    LIST_PUSH(&ensemble->arena, ensemble->lenders, model_retain(step));
}

bool model_is_ensemble(const Model *model)
{
    return model && model->config->ensemble_scheduling;
}
