#include "daemon/http/triton_json.h"

#include <string.h>

#include "daemon/service/wire.h"
#include "proto/message_json.h"

typedef ProtobufCFieldDescriptor Field;
typedef ProtobufCMessageDescriptor Descriptor;

#define MEMBER(Type, message, offset) (*(Type *)((char *)(message) + (offset)))

static bool is_named(const Descriptor *type, const char *suffix)
{
    size_t length = strlen(type->short_name);
    return length >= strlen(suffix) && strcmp(type->short_name + length - strlen(suffix), suffix) == 0;
}

static bool is_choice(const Field *field)
{
    return field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF;
}

static bool is_parameter(const Descriptor *type)
{
    return is_named(type, "Parameter") && is_choice(&type->fields[0]);
}

static bool is_map(const Field *field)
{
    const Descriptor *entry = field->descriptor;
    return field->label == PROTOBUF_C_LABEL_REPEATED && field->type == PROTOBUF_C_TYPE_MESSAGE &&
           is_named(entry, "Entry") && entry->fields[0].type == PROTOBUF_C_TYPE_STRING;
}

static size_t value_size(const Field *field)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_MESSAGE: return sizeof(void *);
    case PROTOBUF_C_TYPE_INT64:
    case PROTOBUF_C_TYPE_UINT64:
    case PROTOBUF_C_TYPE_DOUBLE: return 8;
    default: return 4;
    }
}

/* ---- Reading ---- */

Status triton_json_parse(const char *text, size_t size, json_t **out_object)
{
    if (size > MAX_JSON_BYTES)
        return status_error(STATUS_OUT_OF_RANGE, "the request's JSON is over %d bytes, tensors' data aside",
                            MAX_JSON_BYTES);
    json_error_t error;
    json_t *root = json_loadb(text, size, JSON_REJECT_DUPLICATES, &error);
    if (!root)
        return status_error(STATUS_INVALID_ARGUMENT, "the request is not valid JSON: %s", error.text);
    if (!json_is_object(root)) {
        json_decref(root);
        return status_error(STATUS_INVALID_ARGUMENT, "expected the request to be a JSON object");
    }
    *out_object = root;
    return OK;
}

static Status expect(bool holds, const char *what)
{
    return holds ? OK : status_error(STATUS_INVALID_ARGUMENT, "expected %s", what);
}

static Status read_value(Arena *arena, json_t *value, const Field *field, void *out)
{
    switch (field->type) {
    case PROTOBUF_C_TYPE_BOOL:
        *(protobuf_c_boolean *)out = json_is_true(value);
        return expect(json_is_boolean(value), "true or false");
    case PROTOBUF_C_TYPE_INT64:
        *(int64_t *)out = json_integer_value(value);
        return expect(json_is_integer(value), "an integer");
    case PROTOBUF_C_TYPE_UINT64:
        *(uint64_t *)out = (uint64_t)json_integer_value(value);
        return expect(json_is_integer(value) && json_integer_value(value) >= 0, "an integer from 0 up");
    case PROTOBUF_C_TYPE_DOUBLE:
        *(double *)out = json_number_value(value);
        return expect(json_is_number(value), "a number");
    case PROTOBUF_C_TYPE_STRING:
        TRY(expect(json_is_string(value), "a string"));
        *(char **)out = arena_duplicate(arena, json_string_value(value));
        return OK;
    case PROTOBUF_C_TYPE_MESSAGE:
        *(void **)out = wire_message(arena, field->descriptor);
        return triton_json_read(arena, value, *(void **)out);
    default: return status_error(STATUS_INVALID_ARGUMENT, "this cannot be sent as JSON");
    }
}

static Status read_map(Arena *arena, json_t *object, const Field *field, ProtobufCMessage *message)
{
    TRY(expect(json_is_object(object), "an object"));
    const Descriptor *type = field->descriptor;
    void **entry = MEMBER(void **, message, field->offset) =
        wire_messages(arena, type, json_object_size(object));
    MEMBER(size_t, message, field->quantifier_offset) = json_object_size(object);
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at), entry++) {
        const char *key = json_object_iter_key(at);
        MEMBER(char *, *entry, type->fields[0].offset) = arena_duplicate(arena, key);
        void *place = &MEMBER(char, *entry, type->fields[1].offset);
        TRY(status_context(read_value(arena, json_object_iter_value(at), &type->fields[1], place), "%s",
                           key));
    }
    return OK;
}

static Status read_field(Arena *arena, json_t *value, const Field *field, ProtobufCMessage *message)
{
    if (is_map(field))
        return read_map(arena, value, field, message);
    if (is_choice(field))
        MEMBER(uint32_t, message, field->quantifier_offset) = field->id;
    if (field->label != PROTOBUF_C_LABEL_REPEATED)
        return read_value(arena, value, field, &MEMBER(char, message, field->offset));
    TRY(expect(json_is_array(value), "an array"));
    size_t count = MEMBER(size_t, message, field->quantifier_offset) = json_array_size(value);
    char *items = MEMBER(char *, message, field->offset) = arena_alloc(arena, count * value_size(field));
    for (size_t i = 0; i < count; i++)
        TRY(status_context(read_value(arena, json_array_get(value, i), field, items + i * value_size(field)),
                           "item %zu", i));
    return OK;
}

static Status read_parameter(Arena *arena, json_t *value, ProtobufCMessage *message)
{
    const char *name = json_is_boolean(value)   ? "bool_param"
                       : json_is_integer(value) ? "int64_param"
                       : json_is_real(value)    ? "double_param"
                                                : "string_param";
    const Field *field = protobuf_c_message_descriptor_get_field_by_name(message->descriptor, name);
    TRY(expect(field && (json_is_boolean(value) || json_is_number(value) || json_is_string(value)),
               "a string, a number, true or false"));
    return read_field(arena, value, field, message);
}

Status triton_json_read(Arena *arena, json_t *object, ProtobufCMessage *message)
{
    const Descriptor *type = message->descriptor;
    if (is_parameter(type))
        return read_parameter(arena, object, message);
    TRY(expect(json_is_object(object), "an object"));
    for (unsigned i = 0; i < type->n_fields; i++) {
        const Field *field = &type->fields[i];
        json_t *value = json_object_get(object, field->name);
        if (value && !json_is_null(value) && field->type != PROTOBUF_C_TYPE_BYTES)
            TRY(status_context(read_field(arena, value, field, message), "%s", field->name));
    }
    return OK;
}

/* ---- Writing ---- */

static json_t *restyle(const Descriptor *type, json_t *object);

/* These borrow what `message_to_json` gave, and give a new reference. */
static json_t *restyle_field(const Field *field, json_t *value)
{
    if (field->type != PROTOBUF_C_TYPE_MESSAGE || json_is_null(value))
        return json_incref(value);
    if (field->label != PROTOBUF_C_LABEL_REPEATED)
        return restyle(field->descriptor, value);
    json_t *all = is_map(field) ? json_object() : json_array();
    for (size_t i = 0; i < json_array_size(value); i++) {
        json_t *item = restyle(field->descriptor, json_array_get(value, i));
        if (is_map(field))
            json_object_set(all, json_string_value(json_object_get(item, "key")),
                            json_object_get(item, "value"));
        else
            json_array_append(all, item);
        json_decref(item);
    }
    return all;
}

static json_t *restyle(const Descriptor *type, json_t *object)
{
    if (is_parameter(type))
        return json_incref(json_object_iter_value(json_object_iter(object)));
    json_t *restyled = json_object();
    for (unsigned i = 0; i < type->n_fields; i++) {
        const Field *field = &type->fields[i];
        json_t *value = json_object_get(object, field->name);
        if (value && !json_is_null(value) && field->type != PROTOBUF_C_TYPE_BYTES)
            json_object_set_new(restyled, field->name, restyle_field(field, value));
    }
    return restyled;
}

json_t *triton_json_write(const ProtobufCMessage *message)
{
    json_t *plain = message_to_json(message), *restyled = restyle(message->descriptor, plain);
    json_decref(plain);
    return restyled;
}
