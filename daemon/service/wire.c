#include "daemon/service/wire.h"

#define CHOICE(KIND) INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_##KIND##_PARAM

void *wire_message(Arena *arena, const ProtobufCMessageDescriptor *descriptor)
{
    void *message = arena_alloc(arena, descriptor->sizeof_message);
    protobuf_c_message_init(descriptor, message);
    return message;
}

void *wire_messages(Arena *arena, const ProtobufCMessageDescriptor *descriptor, size_t count)
{
    void **messages = NEW_ARRAY(arena, void *, count);
    for (size_t i = 0; i < count; i++)
        messages[i] = wire_message(arena, descriptor);
    return messages;
}

char *wire_reason(Arena *arena, Status status)
{
    return utf8_for_reply(arena, status ? status_message(status) : "");
}

static Inference__InferParameter *set_entry(Arena *arena, Inference__InferParameterEntry *entry,
                                            const char *key,
                                            Inference__InferParameter__ParameterChoiceCase choice)
{
    entry->key = wire_text(key);
    entry->value = wire_message(arena, &inference__infer_parameter__descriptor);
    entry->value->parameter_choice_case = choice;
    return entry->value;
}

void wire_set_string(Arena *arena, Inference__InferParameterEntry *entry, const char *key, const char *value)
{
    set_entry(arena, entry, key, CHOICE(STRING))->string_param = wire_text(value);
}

void wire_set_integer(Arena *arena, Inference__InferParameterEntry *entry, const char *key, int64_t value)
{
    set_entry(arena, entry, key, CHOICE(INT64))->int64_param = value;
}

void wire_set_double(Arena *arena, Inference__InferParameterEntry *entry, const char *key, double value)
{
    set_entry(arena, entry, key, CHOICE(DOUBLE))->double_param = value;
}

void wire_set_bool(Arena *arena, Inference__InferParameterEntry *entry, const char *key, bool value)
{
    set_entry(arena, entry, key, CHOICE(BOOL))->bool_param = value;
}

Status wire_read_type(const char *datatype, const int64_t *shape, size_t rank, Tensor *tensor)
{
    if (!dtype_from_wire_name(datatype, &tensor->type))
        return status_error(STATUS_INVALID_ARGUMENT, "expected a datatype such as FP32, got \"%s\"",
                            datatype);
    if (rank > MAX_RANK)
        return status_error(STATUS_INVALID_ARGUMENT, "expected at most %d axes, got %zu", MAX_RANK, rank);
    tensor->rank = (int)rank;
    for (int axis = 0; axis < tensor->rank; axis++)
        tensor->shape[axis] = shape[axis];
    if (tensor_bytes(tensor) < 0)
        return status_error(STATUS_INVALID_ARGUMENT, "a size is negative, or the sizes are too large");
    return OK;
}
