#include "compiler/onnx/model/sparse.h"

#include <inttypes.h>
#include <string.h>

#include "proto/onnx_tensor.h"
#include "proto/outline.h"

/* They lie in no file, so each plan carries them. */
enum { MAX_DENSE_MIB = 128 };

typedef struct {
    Arena *arena;
    Bytes file;
    int64_t bytes_left;
} Filler;

static int64_t index_at(const Tensor *indices, int64_t place)
{
    int size = dtype_size(indices->type), spare_bits = 64 - 8 * size;
    uint64_t bits = 0;
    memcpy(&bits, (const char *)indices->data + place * size, (size_t)size);
    return (int64_t)(bits << spare_bits) >> spare_bits;
}

/* An index is either a position in row-major order, or a row of coordinates. */
static Status find_position(const Tensor *dense, const Tensor *indices, int64_t value, int64_t *out_position)
{
    int axes = indices->rank == 1 ? 1 : dense->rank;
    *out_position = 0;
    for (int axis = 0; axis < axes; axis++) {
        int64_t size = indices->rank == 1 ? tensor_count(dense) : dense->shape[axis];
        int64_t index = index_at(indices, value * axes + axis);
        if (index < 0 || index >= size)
            return status_error(STATUS_INVALID_ARGUMENT,
                                "index %" PRId64 " is out of range for a size of %" PRId64, index, size);
        *out_position = *out_position * size + index;
    }
    return OK;
}

static Status read_indices(const Filler *filler, const Onnx__SparseTensor *sparse, int64_t count,
                           Tensor *out_indices)
{
    if (!sparse->indices)
        return status_error(STATUS_INVALID_ARGUMENT, "it has values but no indices");
    TRY(onnx_tensor_read(filler->arena, filler->file, sparse->indices, out_indices));
    const Tensor *indices = out_indices;
    bool has_rows = indices->rank == 2 && indices->shape[1] == (int64_t)sparse->n_dims;
    if (dtype_kind(indices->type) == NUMBER_SIGNED && (indices->rank == 1 || has_rows) &&
        indices->shape[0] == count)
        return OK;
    return status_error(STATUS_INVALID_ARGUMENT,
                        "expected indices of i64[%" PRId64 "] or i64[%" PRId64 ", %zu]", count, count,
                        sparse->n_dims);
}

static Status fill(Filler *filler, const Onnx__SparseTensor *sparse, Onnx__Tensor *stored)
{
    Tensor dense, values, indices = {0};
    TRY(onnx_tensor_describe(stored, &dense));
    TRY(onnx_tensor_read(filler->arena, filler->file, sparse->values, &values));
    int64_t count = tensor_count(&values), size = dtype_size(dense.type);
    if (count > 0)
        TRY(read_indices(filler, sparse, count, &indices));
    if ((filler->bytes_left -= tensor_bytes(&dense)) < 0)
        return status_error(STATUS_RESOURCE_EXHAUSTED,
                            "a model's sparse tensors may fill %d MiB; save them as dense ones",
                            MAX_DENSE_MIB);
    stored->has_dense_data = true;
    stored->dense_data.len = (size_t)tensor_bytes(&dense);
    stored->dense_data.data = arena_alloc(filler->arena, stored->dense_data.len);
    for (int64_t value = 0, position; value < count; value++) {
        TRY(find_position(&dense, &indices, value, &position));
        memcpy(stored->dense_data.data + position * size, (const char *)values.data + value * size,
               (size_t)size);
    }
    return OK;
}

static Status make_dense(Filler *filler, const Onnx__SparseTensor *sparse, Onnx__Tensor **out_stored)
{
    if (!sparse->values)
        return status_error(STATUS_INVALID_ARGUMENT, "a sparse tensor has no values");
    Onnx__Tensor *stored = *out_stored = NEW(filler->arena, Onnx__Tensor);
    onnx__tensor__init(stored);
    stored->name = sparse->values->name;
    stored->element_type = sparse->values->element_type;
    stored->dims = sparse->dims;
    stored->n_dims = sparse->n_dims;
    return status_context(fill(filler, sparse, stored), "sparse tensor \"%s\"", stored->name);
}

static Status visit_graph(void *context, void *message)
{
    Filler *filler = context;
    Onnx__Graph *graph = message;
    if (graph->n_sparse_initializers == 0)
        return OK;
    Onnx__Tensor **all =
        NEW_ARRAY(filler->arena, Onnx__Tensor *, graph->n_initializers + graph->n_sparse_initializers);
    for (size_t i = 0; i < graph->n_initializers; i++)
        all[i] = graph->initializers[i];
    for (size_t i = 0; i < graph->n_sparse_initializers; i++)
        TRY(make_dense(filler, graph->sparse_initializers[i], &all[graph->n_initializers + i]));
    graph->initializers = all;
    graph->n_initializers += graph->n_sparse_initializers;
    graph->n_sparse_initializers = 0;
    return OK;
}

static Status visit_attribute(void *context, void *message)
{
    Filler *filler = context;
    Onnx__Attribute *attribute = message;
    if (!attribute->sparse_tensor || strcmp(attribute->name, "sparse_value") != 0)
        return OK;
    attribute->name = arena_format(filler->arena, "value");
    attribute->kind = ONNX__ATTRIBUTE__KIND__TENSOR;
    return make_dense(filler, attribute->sparse_tensor, &attribute->tensor);
}

Status sparse_make_dense(Arena *arena, Bytes file, Onnx__Model *model)
{
    Filler filler = {arena, file, MAX_DENSE_MIB << 20};
    TRY(outline_visit(&model->base, &onnx__graph__descriptor, visit_graph, &filler));
    return outline_visit(&model->base, &onnx__attribute__descriptor, visit_attribute, &filler);
}
