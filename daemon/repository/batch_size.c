#include "daemon/repository/batch_size.h"

#include <inttypes.h>
#include <string.h>

enum { TRITONS_DEFAULT = 4 };

#define invalid(...) status_error(STATUS_INVALID_ARGUMENT, __VA_ARGS__)

/* Triton asks only that each first axis be open, and so takes a vector, or a matrix product, for a batch.
 * Exporters make up names for the outputs' sizes, so those are not compared: `size_name` is NULL. */
static bool have_rows(const Parameter *parameters, int count, const char **size_name)
{
    for (const Parameter *parameter = parameters; parameter < parameters + count; parameter++) {
        const char *own = parameter->size_names[0];
        if (parameter->rank < 2 || parameter->shape[0] != ANY_SIZE)
            return false;
        if (own && size_name && *size_name && strcmp(own, *size_name) != 0)
            return false;
        if (own && size_name)
            *size_name = own;
    }
    return true;
}

int batch_size_shown(const Function *function)
{
    const Model *model = function->model;
    if (model && (model_batches(model) || model->config->n_input || model->config->n_output))
        return model->config->max_batch_size;
    const Signature *signature = &function->signature;
    const char *size_name = NULL;
    bool is_in_folder = function->kind == FUNCTION_ONNX && strchr(function->snapshot->file_name, '/');
    bool batches = is_in_folder && have_rows(signature->inputs.items, signature->inputs.count, &size_name) &&
                   have_rows(signature->outputs.items, signature->outputs.count, NULL);
    return batches ? TRITONS_DEFAULT : 0;
}

Status batch_size_check(const Model *model, const Tensor *inputs, int count)
{
    for (int i = 0; model_batches(model) && i < count; i++) {
        if (inputs[i].rank == 0 || inputs[i].shape[0] != inputs[0].shape[0])
            return invalid("input \"%s\": every input's first axis must have the batch's size",
                           inputs[i].name);
        if (inputs[i].shape[0] > model->config->max_batch_size)
            return invalid("input \"%s\": its batch size is %" PRId64 ", and max_batch_size is %d",
                           inputs[i].name, inputs[i].shape[0], model->config->max_batch_size);
    }
    return OK;
}
