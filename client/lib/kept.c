/* Putting, getting, renewing and freeing the tensors that are kept on a device. */
#include <stdio.h>
#include <string.h>

#include "client/lib/client.h"
#include "client/lib/error.h"
#include "client/lib/request.h"
#include "client/lib/result.h"
#include "proto/compute.pb-c.h"

enum { PUT_PART_BYTES = 256 << 10, GET_PART_BYTES = 4 << 20 };

static Status put(Arena *arena, ComputeClient *client, const char *device, Tensor *tensor, char *out_handle)
{
    size_t size = (size_t)tensor_bytes(tensor), count = size ? (size - 1) / PUT_PART_BYTES + 1 : 1;
    if (size && !tensor->data)
        return status_error(STATUS_INVALID_ARGUMENT, "the tensor has no data");
    Compute__V1__PutTensorRequest *parts = NEW_ARRAY(arena, Compute__V1__PutTensorRequest, count);
    for (size_t index = 0, offset = 0; index < count; index++, offset += PUT_PART_BYTES) {
        compute__v1__put_tensor_request__init(&parts[index]);
        parts[index].data.len = index + 1 < count ? PUT_PART_BYTES : size - offset;
        parts[index].data.data = size ? (uint8_t *)tensor->data + offset : NULL;
    }
    parts->datatype = (char *)dtype_wire_name(tensor->type);
    parts->n_shape = (size_t)tensor->rank;
    parts->shape = tensor->shape;
    parts->device = (char *)device;

    void *answer = NULL;
    TRY(client_call(client,
                    &(Rpc){METHOD_PUT_TENSOR, parts, count, &compute__v1__put_tensor_response__descriptor},
                    arena, &answer));
    const Compute__V1__PutTensorResponse *response = answer;
    if (!response->tensor || strlen(response->tensor->handle) >= COMPUTE_HANDLE_SIZE)
        return status_error(STATUS_INTERNAL, "the reply has no handle that this client can hold");
    snprintf(out_handle, COMPUTE_HANDLE_SIZE, "%s", response->tensor->handle);
    leases_add(client_leases(client), out_handle, response->lease_seconds);
    return OK;
}

ComputeError *compute_put_tensor(ComputeClient *client, const char *device, const char *type, int rank,
                                 const int64_t *shape, const void *data, char out_handle[COMPUTE_HANDLE_SIZE])
{
    Arena arena = {0};
    Tensor tensor = {.data = (void *)data};
    out_handle[0] = '\0';
    Status status = request_describe_tensor(&tensor, type, rank, shape);
    if (!status)
        status = put(&arena, client, device, &tensor, out_handle);
    arena_free(&arena);
    return error_from_status(status);
}

static Status make_output(ComputeResult *result, const Compute__V1__KeptTensor *kept)
{
    Tensor *tensor = &result->outputs->value;
    if (!kept)
        return status_error(STATUS_INTERNAL, "the reply does not describe the tensor");
    TRY(result_read_type(tensor, kept->datatype, kept->shape, kept->n_shape));
    result->device = arena_format(&result->arena, "%s", kept->device);
    tensor->data = arena_alloc(&result->arena, (size_t)tensor_bytes(tensor));
    return OK;
}

/* Adds the part that starts at `*offset` to the result's output, which is named by its handle. */
static Status get_part(Arena *arena, ComputeClient *client, ComputeResult *result, size_t *offset)
{
    const Tensor *tensor = &result->outputs->value;
    Compute__V1__GetTensorRequest request = COMPUTE__V1__GET_TENSOR_REQUEST__INIT;
    request.handle = (char *)tensor->name;
    request.offset = *offset;
    request.max_bytes = GET_PART_BYTES;
    void *answer = NULL;
    TRY(client_call(client,
                    &(Rpc){METHOD_GET_TENSOR, &request, 1, &compute__v1__get_tensor_response__descriptor},
                    arena, &answer));
    const Compute__V1__GetTensorResponse *response = answer;
    if (*offset == 0)
        TRY(make_output(result, response->tensor));
    size_t size = response->data.len, left = (size_t)tensor_bytes(tensor) - *offset;
    if (size > left || (size == 0 && left > 0))
        return status_error(STATUS_INTERNAL, "the reply has %zu bytes, where %zu were left", size, left);
    if (size > 0)
        memcpy((char *)tensor->data + *offset, response->data.data, size);
    *offset += size;
    return OK;
}

ComputeError *compute_get_tensor(ComputeClient *client, const char *handle, ComputeResult **out_result)
{
    ComputeResult *result = result_new();
    result->output_count = 1;
    result->outputs = NEW(&result->arena, ComputeTensor);
    result->outputs->value.name = arena_format(&result->arena, "%s", handle);
    Status status;
    size_t offset = 0;
    do {
        Arena arena = {0};
        status = get_part(&arena, client, result, &offset);
        arena_free(&arena);
    } while (!status && offset < compute_tensor_bytes(result->outputs));
    return result_finish(result, status, out_result);
}

static Status renew(Arena *arena, ComputeClient *client, const char *handle)
{
    Compute__V1__RenewTensorsRequest request = COMPUTE__V1__RENEW_TENSORS_REQUEST__INIT;
    request.n_handles = 1;
    request.handles = (char **)&handle;
    void *answer = NULL;
    Rpc rpc = {METHOD_RENEW_TENSORS, &request, 1, &compute__v1__renew_tensors_response__descriptor};
    TRY(client_call(client, &rpc, arena, &answer));
    const Compute__V1__RenewTensorsResponse *response = answer;
    if (response->n_not_found > 0)
        return status_error(STATUS_NOT_FOUND, "no kept tensor \"%s\"", handle);
    leases_add(client_leases(client), handle, response->lease_seconds);
    return OK;
}

ComputeError *compute_renew_tensor(ComputeClient *client, const char *handle)
{
    Arena arena = {0};
    Status status = renew(&arena, client, handle);
    arena_free(&arena);
    return error_from_status(status);
}

ComputeError *compute_free_tensor(ComputeClient *client, const char *handle)
{
    leases_remove(client_leases(client), handle);
    Arena arena = {0};
    Compute__V1__FreeTensorRequest request = COMPUTE__V1__FREE_TENSOR_REQUEST__INIT;
    request.handle = (char *)handle;
    void *response = NULL;
    Rpc rpc = {METHOD_FREE_TENSOR, &request, 1, &compute__v1__free_tensor_response__descriptor};
    Status status = client_call(client, &rpc, &arena, &response);
    arena_free(&arena);
    return error_from_status(status);
}
