#include "daemon/repository/config_json.h"

#include <ctype.h>
#include <jansson.h>
#include <string.h>

#include "proto/inference.pb-c.h"
#include "proto/text_format.h"

static void put_fields(Text *text, json_t *object, const ProtobufCMessageDescriptor *type);

static void put_string(Text *text, const char *string)
{
    text_format(text, "\"");
    for (; *string; string++)
        text_format(text, isalnum((unsigned char)*string) ? "%c" : "\\%03o", (unsigned char)*string);
    text_format(text, "\"");
}

/* In JSON a field's name may be in camel case. */
static const char *field_name(Arena *arena, const char *key)
{
    Text name = {.arena = arena};
    for (const unsigned char *at = (const unsigned char *)key; *at; at++)
        text_format(&name, isupper(*at) ? "_%c" : "%c", isalnum(*at) ? tolower(*at) : '_');
    return text_string(&name);
}

/* JSON quotes enums and 64-bit integers. */
static void put_quoted(Text *text, const char *string, const ProtobufCFieldDescriptor *field)
{
    bool is_word = field->type != PROTOBUF_C_TYPE_STRING && string[0];
    for (const char *at = string; *at; at++)
        is_word &= isalnum((unsigned char)*at) || *at == '_' || *at == '-';
    if (is_word)
        text_format(text, "%s", string);
    else
        put_string(text, string);
}

static void put_value(Text *text, json_t *value, const ProtobufCFieldDescriptor *field)
{
    text_format(text, " %s: ", field->name);
    if (json_is_string(value)) {
        put_quoted(text, json_string_value(value), field);
    } else if (json_is_integer(value)) {
        text_format(text, "%lld", json_integer_value(value));
    } else if (json_is_real(value)) {
        text_format(text, "%.17g", json_real_value(value));
    } else if (json_is_object(value)) {
        text_format(text, "{");
        if (field->type == PROTOBUF_C_TYPE_MESSAGE)
            put_fields(text, value, field->descriptor);
        text_format(text, "}");
    } else {
        text_format(text, "%s", json_is_true(value) ? "true" : json_is_false(value) ? "false" : "null");
    }
}

/* NULL unless the field is a map. */
static const ProtobufCFieldDescriptor *map_value(const ProtobufCFieldDescriptor *field)
{
    return field->type == PROTOBUF_C_TYPE_MESSAGE
               ? protobuf_c_message_descriptor_get_field_by_name(field->descriptor, "value")
               : NULL;
}

static void put_map(Text *text, json_t *map, const ProtobufCFieldDescriptor *field)
{
    const char *key;
    json_t *value;
    json_object_foreach (map, key, value) {
        text_format(text, " %s { key: ", field->name);
        put_string(text, key);
        put_value(text, value, map_value(field));
        text_format(text, "}");
    }
}

static void put_field(Text *text, json_t *value, const ProtobufCFieldDescriptor *field)
{
    if (json_is_object(value) && map_value(field))
        put_map(text, value, field);
    else if (!json_is_array(value))
        put_value(text, value, field);
    for (size_t i = 0; i < json_array_size(value); i++)
        put_value(text, json_array_get(value, i), field);
}

static void put_fields(Text *text, json_t *object, const ProtobufCMessageDescriptor *type)
{
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value) {
        const char *name = field_name(text->arena, key);
        const ProtobufCFieldDescriptor *field = protobuf_c_message_descriptor_get_field_by_name(type, name);
        if (json_is_null(value) || (json_is_array(value) && json_array_size(value) == 0))
            continue;
        if (field)
            put_field(text, value, field);
        else
            text_format(text, " %s {}", name);
    }
}

Status config_text_from_json(Arena *arena, const char *json, Bytes *out_text)
{
    if (strlen(json) > TEXT_FORMAT_MAX_BYTES)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "parameter \"config\": expected at most %d bytes",
                            TEXT_FORMAT_MAX_BYTES);
    json_error_t error;
    json_t *root = json_loads(json, 0, &error);
    bool is_object = json_is_object(root);
    Status failure =
        is_object ? OK
                  : status_error(STATUS_INVALID_ARGUMENT, "parameter \"config\": expected a JSON object: %s",
                                 root ? "got a list" : error.text);
    Text text = {.arena = arena};
    if (is_object)
        put_fields(&text, root, &inference__model_config__descriptor);
    json_decref(root);
    *out_text = (Bytes){text_string(&text), text.length};
    return failure;
}
