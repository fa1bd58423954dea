#include "client/lib/result.h"

#include <string.h>

#include "client/lib/error.h"
#include "common/spares.h"

ComputeResult *result_new(void)
{
    Arena arena = {0};
    ComputeResult *result = NEW(&arena, ComputeResult);
    result->arena = arena;
    result->device = "";
    return result;
}

ComputeError *result_finish(ComputeResult *result, Status status, ComputeResult **out_result)
{
    if (status)
        compute_result_free(result);
    *out_result = status ? NULL : result;
    return error_from_status(status);
}

Status result_read_type(Tensor *tensor, const char *datatype, const int64_t *shape, size_t rank)
{
    if (!dtype_from_wire_name(datatype, &tensor->type) || rank > MAX_RANK)
        return status_error(STATUS_UNIMPLEMENTED,
                            "output \"%s\" is %s of rank %zu, which this client cannot hold", tensor->name,
                            datatype, rank);
    tensor->rank = (int)rank;
    for (int axis = 0; axis < tensor->rank; axis++)
        tensor->shape[axis] = shape[axis];
    if (tensor_bytes(tensor) < 0)
        return status_error(STATUS_INTERNAL, "output \"%s\" came with an impossible shape", tensor->name);
    return OK;
}

void compute_result_free(ComputeResult *result)
{
    if (!result)
        return;
    spare_give_back(result->block);
    arena_free(&result->reply_arena);
    Arena arena = result->arena;
    arena_free(&arena);
}

const char *compute_result_device(const ComputeResult *result)
{
    return result->device;
}

int64_t compute_result_launches(const ComputeResult *result)
{
    return result->launches;
}

size_t compute_result_node_count(const ComputeResult *result)
{
    return (size_t)result->nodes.count;
}

const char *compute_result_node_name(const ComputeResult *result, size_t index)
{
    return index < (size_t)result->nodes.count ? result->nodes.items[index].name : NULL;
}

const char *compute_result_node_device(const ComputeResult *result, size_t index)
{
    return index < (size_t)result->nodes.count ? result->nodes.items[index].device : NULL;
}

size_t compute_result_output_count(const ComputeResult *result)
{
    return result->output_count;
}

const ComputeTensor *compute_result_output(const ComputeResult *result, size_t index)
{
    return index < result->output_count ? &result->outputs[index] : NULL;
}

const ComputeTensor *compute_result_find(const ComputeResult *result, const char *name)
{
    for (size_t index = 0; index < result->output_count; index++)
        if (!strcmp(result->outputs[index].value.name, name))
            return &result->outputs[index];
    return NULL;
}

const char *compute_tensor_name(const ComputeTensor *tensor)
{
    return tensor->value.name;
}

const char *compute_tensor_type(const ComputeTensor *tensor)
{
    return dtype_name(tensor->value.type);
}

int compute_tensor_rank(const ComputeTensor *tensor)
{
    return tensor->value.rank;
}

const int64_t *compute_tensor_shape(const ComputeTensor *tensor)
{
    return tensor->value.shape;
}

size_t compute_tensor_bytes(const ComputeTensor *tensor)
{
    return (size_t)tensor_bytes(&tensor->value);
}

const void *compute_tensor_data(const ComputeTensor *tensor)
{
    return tensor->value.data;
}

const char *compute_tensor_handle(const ComputeTensor *tensor)
{
    return tensor->handle;
}
