#include "daemon/repository/model.h"

#include <string.h>

#include "daemon/owned.h"

Model *model_retain(Model *model)
{
    if (model)
        model->references++;
    return model;
}

void model_release(Model *model)
{
    if (model && --model->references == 0)
        owned_free(model);
}

bool model_batches(const Model *model)
{
    return model && model->config->max_batch_size > 0;
}

Names model_labels(const Model *model, const char *output)
{
    for (size_t i = 0; model && i < model->config->n_output; i++)
        if (strcmp(model->config->output[i]->name, output) == 0)
            return model->labels[i];
    return (Names){0};
}

bool model_is_ensemble(const Model *model)
{
    return model && model->config->ensemble_scheduling;
}
