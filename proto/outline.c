/* protobuf-c copies every field that it meets, and bounds neither memory nor recursion. So it is given an
 * outline of the file, in which weights are replaced by their positions and fields that we do not read are
 * left out. Making the outline checks the depth, and the allocator keeps the budget. */
#include "proto/outline.h"

#include <string.h>

#include "proto/field.h"

enum {
    MAX_NESTING = 64,
    BASE_BUDGET = 32 << 20,
    BUDGET_PER_FILE_BYTE = 8, /* a one-byte varint unpacks to an int64 */
    LENGTH_BYTES = 5,         /* the longest length that protobuf-c reads */
};

typedef struct {
    const char *file;
    const char *noun; /* for what the file should hold */
    size_t limit;
    Text bytes;
} Outline;

typedef struct {
    Arena *arena;
    size_t left;
    bool is_spent;
} Budget;

static Status not_a(const char *noun)
{
    return status_error(STATUS_INVALID_ARGUMENT, "not an ONNX %s, or one that is cut short or damaged", noun);
}

static Status over_budget(void)
{
    return status_error(STATUS_RESOURCE_EXHAUSTED, "the model has too many parts for a file of its size");
}

/* Padded to a fixed width, so that a message's length can be filled in after its contents. */
static void encode_varint(char out_bytes[LENGTH_BYTES], uint64_t value)
{
    for (int i = 0; i < LENGTH_BYTES; i++, value >>= 7)
        out_bytes[i] = (char)((value & 0x7f) | (i + 1 < LENGTH_BYTES ? 0x80 : 0));
}

static void write_varint(Outline *outline, uint64_t value)
{
    char bytes[LENGTH_BYTES];
    encode_varint(bytes, value);
    text_append(&outline->bytes, bytes, sizeof bytes);
}

static void write_span(Outline *outline, FieldReader contents)
{
    Onnx__Span span = ONNX__SPAN__INIT;
    span.has_offset = span.has_size = true;
    span.offset = (uint64_t)(contents.at - outline->file);
    span.size = field_reader_size(contents);
    uint8_t bytes[2 * (1 + sizeof(uint64_t))];
    text_append(&outline->bytes, bytes, onnx__span__pack(&span, bytes));
}

static Status outline_message(Outline *outline, const ProtobufCMessageDescriptor *type, FieldReader reader,
                              int depth);

static Status outline_nested(Outline *outline, const ProtobufCMessageDescriptor *type, const Field *field,
                             int depth)
{
    write_varint(outline, field->number << WIRE_TYPE_BITS | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
    write_varint(outline, 0);
    size_t start = outline->bytes.length;
    if (type == &onnx__span__descriptor)
        write_span(outline, field->contents);
    else if (field->wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED)
        TRY(outline_message(outline, type, field->contents, depth + 1));
    else
        return not_a(outline->noun);
    encode_varint(outline->bytes.data + start - LENGTH_BYTES, outline->bytes.length - start);
    return OK;
}

static Status outline_message(Outline *outline, const ProtobufCMessageDescriptor *type, FieldReader reader,
                              int depth)
{
    if (depth > MAX_NESTING)
        return status_error(STATUS_INVALID_ARGUMENT, "the model's graphs are nested too deeply");
    while (reader.at < reader.end) {
        Field field;
        if (!field_read(&reader, &field))
            return not_a(outline->noun);
        const ProtobufCFieldDescriptor *known = protobuf_c_message_descriptor_get_field(type, field.number);
        if (!known)
            continue;
        if (known->type == PROTOBUF_C_TYPE_STRING &&
            memchr(field.contents.at, 0, field_reader_size(field.contents)))
            return status_error(STATUS_INVALID_ARGUMENT, "a name in the model holds a NUL byte");
        if (known->type == PROTOBUF_C_TYPE_MESSAGE)
            TRY(outline_nested(outline, known->descriptor, &field, depth));
        else
            text_append(&outline->bytes, field.whole.at, field_reader_size(field.whole));
        if (outline->bytes.length > outline->limit)
            return over_budget();
    }
    return OK;
}

static void *budget_alloc(void *context, size_t size)
{
    Budget *budget = context;
    size_t cost = size + sizeof(max_align_t);
    budget->is_spent |= cost > budget->left;
    if (budget->is_spent)
        return NULL;
    budget->left -= cost;
    return arena_alloc(budget->arena, size);
}

static void budget_free(void *context, void *memory)
{
    (void)context;
    (void)memory;
}

static Status unpack_outline(Arena *arena, const ProtobufCMessageDescriptor *type, size_t file_size,
                             const Outline *outline, ProtobufCMessage **out_message)
{
    Budget budget = {.arena = arena, .left = BASE_BUDGET + BUDGET_PER_FILE_BYTE * file_size};
    ProtobufCAllocator allocator = {budget_alloc, budget_free, &budget};
    *out_message = protobuf_c_message_unpack(type, &allocator, outline->bytes.length,
                                             (const uint8_t *)text_string(&outline->bytes));
    if (budget.is_spent)
        return over_budget();
    return *out_message ? OK : not_a(outline->noun);
}

static Status unpack(Arena *arena, const ProtobufCMessageDescriptor *type, const char *noun, Bytes file,
                     ProtobufCMessage **out_message)
{
    if (file.size == 0)
        return not_a(noun);
    Arena scratch = {0};
    Outline outline = {file.data, noun, .limit = BASE_BUDGET + file.size, .bytes = {.arena = &scratch}};
    Status status = outline_message(&outline, type, (FieldReader){outline.file, outline.file + file.size}, 0);
    if (!status)
        status = unpack_outline(arena, type, file.size, &outline, out_message);
    arena_free(&scratch);
    return status;
}

Status outline_unpack_model(Arena *arena, Bytes file, Onnx__Model **out_model)
{
    ProtobufCMessage *message = NULL;
    TRY(unpack(arena, &onnx__model__descriptor, "model", file, &message));
    *out_model = (Onnx__Model *)message;
    return (*out_model)->graph ? OK : not_a("model");
}

Status outline_unpack_tensor(Arena *arena, Bytes file, Onnx__Tensor **out_tensor)
{
    ProtobufCMessage *message = NULL;
    TRY(unpack(arena, &onnx__tensor__descriptor, "tensor", file, &message));
    *out_tensor = (Onnx__Tensor *)message;
    return (*out_tensor)->has_element_type ? OK : not_a("tensor");
}

Status outline_visit(ProtobufCMessage *root, const ProtobufCMessageDescriptor *type, OutlineVisitor *visitor,
                     void *context)
{
    if (root->descriptor == type)
        TRY(visitor(context, root));
    for (unsigned i = 0; i < root->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &root->descriptor->fields[i];
        if (field->type != PROTOBUF_C_TYPE_MESSAGE)
            continue;
        void *member = (char *)root + field->offset;
        bool is_list = field->label == PROTOBUF_C_LABEL_REPEATED;
        ProtobufCMessage **children = is_list ? *(ProtobufCMessage ***)member : member;
        size_t count = is_list ? *(size_t *)((char *)root + field->quantifier_offset) : *children != NULL;
        for (size_t k = 0; k < count; k++)
            TRY(outline_visit(children[k], type, visitor, context));
    }
    return OK;
}
