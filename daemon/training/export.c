/* The file is spliced, and never unpacked and packed again, so fields that we do not know survive. The result
 * is first a list of pieces: runs of the old file, new elements, and the lengths of what holds those. */
#include "daemon/training/export.h"

#include <string.h>

#include "common/bundle.h"
#include "proto/field.h"
#include "proto/onnx_external.h"
#include "proto/onnx_tensor.h"
#include "proto/outline.h"

enum { INITIALIZERS = 5, SPARSE_VALUES = 1, DIMS = 1, RAW_DATA = 9 }; /* field numbers */
enum { MAIN_GRAPH_DEPTH = 1, MAX_DEPTH = 64 };

typedef struct {
    Arena arena;
    Bundle bundle;
    const TrainingState *state;
    bool *is_written; /* for each of the state's tensors */
    LIST(Bytes) pieces;
    size_t size; /* of the pieces */
    int changes;
} Export;

static Status damaged(void)
{
    return status_error(STATUS_INVALID_ARGUMENT, "not an ONNX model, or one that is cut short or damaged");
}

static Bytes bytes_of(FieldReader reader)
{
    return (Bytes){reader.at, field_reader_size(reader)};
}

static void add(Export *export, Bytes piece)
{
    LIST_PUSH(&export->arena, export->pieces, piece);
    export->size += piece.size;
}

static uint8_t *put_varint(uint8_t *place, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        *place++ = (uint8_t)(value | 0x80);
    *place = (uint8_t)value;
    return place + 1;
}

/* A tag, and then a number or a length. */
static Bytes heading(Export *export, uint32_t number, ProtobufCWireType wire_type, uint64_t value)
{
    uint8_t bytes[2 * (sizeof value + 2)];
    size_t size =
        (size_t)(put_varint(put_varint(bytes, number << WIRE_TYPE_BITS | wire_type), value) - bytes);
    return (Bytes){arena_copy(&export->arena, bytes, size), size};
}

/* ---- Tensors ---- */

static bool is_exported(const StateTensor *entry)
{
    return entry->role == STATE_WEIGHT || entry->role == STATE_STATISTIC;
}

/* NULL unless it was trained. */
static const Tensor *find_trained(Export *export, const char *name)
{
    FOR_EACH (entry, export->state->tensors) {
        if (is_exported(entry) && !strcmp(entry->tensor.name, name)) {
            export->is_written[entry - export->state->tensors.items] = true;
            return &entry->tensor;
        }
    }
    return NULL;
}

static Bytes converted(Arena *arena, const Tensor *trained, DType type)
{
    size_t count = (size_t)tensor_count(trained), size = count * (size_t)dtype_size(type);
    void *elements = type == DTYPE_F32 ? trained->data : arena_alloc(arena, size);
    for (size_t index = 0; index < count && type != DTYPE_F32; index++) {
        float value;
        memcpy(&value, (const char *)trained->data + index * sizeof value, sizeof value);
        if (type == DTYPE_F64)
            ((double *)elements)[index] = value;
        else
            ((uint16_t *)elements)[index] =
                type == DTYPE_F16 ? f16_from_float(value) : bf16_from_float(value);
    }
    return (Bytes){elements, size};
}

static Status trained_elements(Export *export, const Onnx__Tensor *stored, const Tensor *trained,
                               bool is_sparse, Bytes *out_elements)
{
    Tensor old;
    TRY(onnx_tensor_describe(stored, &old));
    bool has_same_shape =
        old.rank == trained->rank && !memcmp(old.shape, trained->shape, sizeof *old.shape * (size_t)old.rank);
    if (!dtype_is_float(old.type) || (!is_sparse && !has_same_shape))
        return status_error(STATUS_INVALID_ARGUMENT, "it was trained with another type or shape");
    *out_elements = converted(&export->arena, trained, old.type);
    return OK;
}

static Status external_elements(const Export *export, const Onnx__Tensor *stored, Bytes *out_elements)
{
    ExternalPlace place;
    TRY(onnx_external_place(stored, &place));
    if (!place.length) {
        Tensor tensor;
        TRY(onnx_tensor_describe(stored, &tensor));
        place.length = tensor_bytes(&tensor);
    }
    const BundleEntry *file = bundle_find(&export->bundle, place.location);
    if (!file || place.offset > file->size || place.length > file->size - place.offset)
        return status_error(STATUS_INVALID_ARGUMENT, "%s is missing or cut short", place.location);
    *out_elements =
        (Bytes){(const char *)export->bundle.first.data + file->offset + place.offset, (size_t)place.length};
    return OK;
}

/* Whether that field of a Tensor holds its elements, or says where they are. */
static bool is_storage(uint32_t number)
{
    const ProtobufCFieldDescriptor *field =
        protobuf_c_message_descriptor_get_field(&onnx__tensor__descriptor, number);
    return field && (strstr(field->name, "_data") || !strcmp(field->name, "is_external"));
}

/* With a `dense` tensor, it takes that shape too. */
static void add_with_elements(Export *export, FieldReader reader, const Tensor *dense, Bytes elements)
{
    for (int axis = 0; dense && axis < dense->rank; axis++)
        add(export, heading(export, DIMS, PROTOBUF_C_WIRE_TYPE_VARINT, (uint64_t)dense->shape[axis]));
    for (Field field; field_read(&reader, &field);)
        if (!is_storage(field.number) && !(dense && field.number == DIMS))
            add(export, bytes_of(field.whole));
    add(export, heading(export, RAW_DATA, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED, elements.size));
    add(export, elements);
    export->changes++;
}

/* These add a message's new contents. If they count no change, what they added is dropped. */

static Status rewrite_tensor(Export *export, FieldReader reader, bool is_initializer)
{
    Onnx__Tensor *stored = NULL;
    TRY(outline_unpack_tensor(&export->arena, bytes_of(reader), &stored));
    const Tensor *trained = is_initializer ? find_trained(export, stored->name) : NULL;
    if (!trained && !stored->is_external)
        return OK;
    Bytes elements = {0};
    TRY(status_context(trained ? trained_elements(export, stored, trained, false, &elements)
                               : external_elements(export, stored, &elements),
                       "tensor \"%s\"", stored->name));
    add_with_elements(export, reader, NULL, elements);
    return OK;
}

/* Training fills in a sparse initializer, so its `values` become an ordinary one. */
static Status rewrite_as_dense(Export *export, FieldReader reader)
{
    Field values = {0};
    while (values.number != SPARSE_VALUES)
        if (!field_read(&reader, &values))
            return damaged();
    Onnx__Tensor *stored = NULL;
    TRY(outline_unpack_tensor(&export->arena, bytes_of(values.contents), &stored));
    const Tensor *trained = find_trained(export, stored->name);
    if (!trained)
        return OK;
    Bytes elements = {0};
    TRY(status_context(trained_elements(export, stored, trained, true, &elements), "tensor \"%s\"",
                       stored->name));
    add_with_elements(export, values.contents, trained, elements);
    return OK;
}

/* ---- What holds them ---- */

static Status rewrite_message(Export *export, const ProtobufCMessageDescriptor *type, FieldReader reader,
                              int depth);

/* `depth` is that of the message which has the field. The field's number may change. */
static Status rewrite_contents(Export *export, const ProtobufCMessageDescriptor *type, Field *field,
                               int depth)
{
    if (type == &onnx__tensor__descriptor)
        return rewrite_tensor(export, field->contents, depth == MAIN_GRAPH_DEPTH);
    if (type == &onnx__sparse_tensor__descriptor && depth == MAIN_GRAPH_DEPTH) {
        int changes = export->changes;
        TRY(rewrite_as_dense(export, field->contents));
        if (export->changes > changes) {
            field->number = INITIALIZERS;
            return OK;
        }
    }
    return rewrite_message(export, type, field->contents, depth + 1);
}

static Status add_nested(Export *export, const ProtobufCMessageDescriptor *type, Field field, int depth)
{
    int first = export->pieces.count, changes = export->changes;
    size_t start = export->size;
    add(export, (Bytes){0});
    TRY(rewrite_contents(export, type, &field, depth));
    if (export->changes == changes) {
        export->pieces.count = first;
        export->size = start;
        add(export, bytes_of(field.whole));
        return OK;
    }
    export->pieces.items[first] =
        heading(export, field.number, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED, export->size - start);
    export->size += export->pieces.items[first].size;
    return OK;
}

static Status rewrite_message(Export *export, const ProtobufCMessageDescriptor *type, FieldReader reader,
                              int depth)
{
    while (reader.at < reader.end) {
        Field field;
        if (depth > MAX_DEPTH || !field_read(&reader, &field))
            return damaged();
        const ProtobufCFieldDescriptor *known = protobuf_c_message_descriptor_get_field(type, field.number);
        if (known && known->type == PROTOBUF_C_TYPE_MESSAGE && known->descriptor != &onnx__span__descriptor)
            TRY(add_nested(export, known->descriptor, field, depth));
        else
            add(export, bytes_of(field.whole));
    }
    return OK;
}

static Status list_pieces(Export *export, Bytes snapshot)
{
    TRY(bundle_open(&export->arena, snapshot, &export->bundle));
    const char *model = export->bundle.first.data;
    TRY(rewrite_message(export, &onnx__model__descriptor,
                        (FieldReader){model, model + export->bundle.first.size}, 0));
    FOR_EACH (entry, export->state->tensors)
        if (is_exported(entry) && !export->is_written[entry - export->state->tensors.items])
            return status_error(STATUS_INVALID_ARGUMENT, "the model has no initializer \"%s\"",
                                entry->tensor.name);
    if (export->size > INT32_MAX)
        return status_error(STATUS_RESOURCE_EXHAUSTED,
                            "the trained model has %zu bytes, and one ONNX file holds 2 GiB", export->size);
    return OK;
}

Status export_model(Text *out, Bytes snapshot, const TrainingState *state)
{
    Export export = {.state = state};
    export.is_written = NEW_ARRAY(&export.arena, bool, state->tensors.count);
    Status status = list_pieces(&export, snapshot);
    FOR_EACH (piece, export.pieces)
        if (!status && piece->size)
            text_append(out, piece->data, piece->size);
    arena_free(&export.arena);
    return status;
}
