#include "proto/message_json.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "proto/json_text.h"

static json_t *real_or_null(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

static json_t *enum_to_json(const ProtobufCEnumDescriptor *type, int number)
{
    const ProtobufCEnumValue *value = protobuf_c_enum_descriptor_get_value(type, number);
    return value ? json_string(value->name) : json_integer(number);
}

/* Converts the value at `*cursor`, and steps past it. */
static json_t *next_value(const ProtobufCFieldDescriptor *field, const char **cursor)
{
#define TAKE(Type) (*cursor += sizeof(Type), ((Type const *)*cursor)[-1])
    switch (field->type) {
    case PROTOBUF_C_TYPE_INT32:
    case PROTOBUF_C_TYPE_SINT32:
    case PROTOBUF_C_TYPE_SFIXED32: return json_integer(TAKE(int32_t));
    case PROTOBUF_C_TYPE_UINT32:
    case PROTOBUF_C_TYPE_FIXED32: return json_integer(TAKE(uint32_t));
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_SINT64:
    case PROTOBUF_C_TYPE_SFIXED64: return json_integer(TAKE(int64_t));
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_FIXED64: {
        uint64_t value = TAKE(uint64_t);
        return json_integer(value > INT64_MAX ? INT64_MAX : (int64_t)value);
    }
    case PROTOBUF_C_TYPE_FLOAT: return real_or_null(TAKE(float));
    case PROTOBUF_C_TYPE_DOUBLE: return real_or_null(TAKE(double));
    case PROTOBUF_C_TYPE_BOOL: return json_boolean(TAKE(protobuf_c_boolean));
    case PROTOBUF_C_TYPE_ENUM: return enum_to_json(field->descriptor, TAKE(int));
    case PROTOBUF_C_TYPE_STRING: {
        const char *text = TAKE(char *);
        return json_c_string(text);
    }
    case PROTOBUF_C_TYPE_BYTES: {
        ProtobufCBinaryData bytes = TAKE(ProtobufCBinaryData);
        return json_text(bytes.len ? (const char *)bytes.data : "", bytes.len);
    }
    case PROTOBUF_C_TYPE_MESSAGE: return message_to_json(TAKE(ProtobufCMessage *));
    }
#undef TAKE
    return json_null();
}

static json_t *field_to_json(const char *message, const ProtobufCFieldDescriptor *field)
{
    const char *cursor = message + field->offset;
    if (field->label != PROTOBUF_C_LABEL_REPEATED)
        return next_value(field, &cursor);
    json_t *array = json_array();
    cursor = *(const char *const *)cursor;
    for (size_t left = *(const size_t *)(message + field->quantifier_offset); left; left--)
        json_array_append_new(array, next_value(field, &cursor));
    return array;
}

static bool is_unchosen(const char *message, const ProtobufCFieldDescriptor *field)
{
    return field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF &&
           *(const uint32_t *)(message + field->quantifier_offset) != field->id;
}

json_t *message_to_json(const ProtobufCMessage *message)
{
    if (!message)
        return json_null();
    json_t *object = json_object();
    for (unsigned index = 0; index < message->descriptor->n_fields; index++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[index];
        if (!is_unchosen((const char *)message, field))
            json_object_set_new(object, field->name, field_to_json((const char *)message, field));
    }
    return object;
}
