#include "compiler/onnx/model/narrow.h"

#include <stdlib.h>
#include <string.h>

#include "proto/onnx_tensor.h"
#include "proto/outline.h"

enum { U8_CODE = 2, I8_CODE = 3 };

typedef struct {
    int code, bits, widened_code;
} NarrowType;

static const NarrowType narrow_types[] = {
    {21, 4, U8_CODE}, {22, 4, I8_CODE}, {25, 2, U8_CODE}, {26, 2, I8_CODE}};

/* The values that are an output, or that something other than DequantizeLinear reads. */
typedef struct {
    Arena *arena;
    Bytes file;
    LIST(const char *) exposed;
} Widener;

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static Status note_exposed(void *context, void *message)
{
    Widener *widener = context;
    const Onnx__Graph *graph = message;
    for (size_t i = 0; i < graph->n_outputs; i++)
        LIST_PUSH(widener->arena, widener->exposed, graph->outputs[i]->name);
    for (size_t i = 0; i < graph->n_nodes; i++) {
        const Onnx__Node *node = graph->nodes[i];
        for (size_t k = 0; k < node->n_inputs && strcmp(node->op_type, "DequantizeLinear") != 0; k++)
            LIST_PUSH(widener->arena, widener->exposed, node->inputs[k]);
    }
    return OK;
}

static bool is_exposed(const Widener *widener, const char *name)
{
    return widener->exposed.count &&
           bsearch(&name, widener->exposed.items, (size_t)widener->exposed.count, sizeof name, compare_names);
}

/* The first element of a byte is in its lowest bits. */
static uint8_t element_of(const NarrowType *type, const uint8_t *packed, int64_t position)
{
    int in_a_byte = 8 / type->bits, values = 1 << type->bits;
    int value = (packed[position / in_a_byte] >> (position % in_a_byte * type->bits)) % values;
    return (uint8_t)(type->widened_code == I8_CODE && value >= values / 2 ? value - values : value);
}

static Status widen(const Widener *widener, const NarrowType *type, Onnx__Tensor *stored)
{
    Tensor wide, packed;
    stored->element_type = type->widened_code;
    TRY(onnx_tensor_describe(stored, &wide));
    int64_t count = tensor_bytes(&wide), in_a_byte = 8 / type->bits;
    int64_t packed_count = count / in_a_byte + (count % in_a_byte > 0);
    Onnx__Tensor as_bytes = *stored;
    as_bytes.n_dims = 1;
    as_bytes.dims = &packed_count;
    TRY(onnx_tensor_read(widener->arena, widener->file, &as_bytes, &packed));

    uint8_t *elements = arena_alloc(widener->arena, (size_t)count);
    for (int64_t i = 0; i < count; i++)
        elements[i] = element_of(type, packed.data, i);
    stored->has_dense_data = true;
    stored->dense_data = (ProtobufCBinaryData){(size_t)count, elements};
    return OK;
}

static Status widen_initializers(void *context, void *message)
{
    const Onnx__Graph *graph = message;
    for (size_t i = 0; i < graph->n_initializers; i++) {
        Onnx__Tensor *stored = graph->initializers[i];
        for (int k = 0; k < COUNT_OF(narrow_types); k++)
            if (stored->element_type == narrow_types[k].code && !is_exposed(context, stored->name))
                TRY(status_context(widen(context, &narrow_types[k], stored), "initializer \"%s\"",
                                   stored->name));
    }
    return OK;
}

Status narrow_widen_weights(Arena *arena, Bytes file, Onnx__Model *model)
{
    Widener widener = {.arena = arena, .file = file};
    TRY(outline_visit(&model->base, &onnx__graph__descriptor, note_exposed, &widener));
    if (widener.exposed.count)
        qsort(widener.exposed.items, (size_t)widener.exposed.count, sizeof(const char *), compare_names);
    return outline_visit(&model->base, &onnx__graph__descriptor, widen_initializers, &widener);
}
