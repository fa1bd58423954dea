#include "proto/text_format.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/utf8.h"
#include "proto/text_tokens.h"

enum { MAX_DEPTH = 32, MAX_SKIPPED = 256 };

typedef ProtobufCFieldDescriptor Descriptor;

typedef struct {
    TextTokens tokens;
    TextMessage *result;
    const char *path[MAX_DEPTH + 1]; /* the names of the fields that are being read */
    int depth;
} Reader;

static bool is_at(const Reader *reader, char mark)
{
    return reader->tokens.kind == TEXT_MARK && reader->tokens.token[0] == mark;
}

static Status advance(Reader *reader)
{
    return text_tokens_next(&reader->tokens);
}

static Status expected(const Reader *reader, const char *wanted)
{
    const TextTokens *tokens = &reader->tokens;
    const char *field = reader->path[reader->depth], *got = tokens->token;
    if (tokens->kind == TEXT_END || tokens->kind == TEXT_STRING)
        got = tokens->kind == TEXT_END ? "the end of the file" : "a quoted string";
    return text_tokens_error(tokens, "%.64s%sexpected %s, got %.64s", field ? field : "", field ? ": " : "",
                             wanted, got);
}

/* ---- Scalars ---- */

static bool is_integer(const TextTokens *tokens, int64_t least, int64_t most, int64_t *out_value)
{
    char *end;
    errno = 0;
    *out_value = strtoll(tokens->token, &end, 0);
    return tokens->kind == TEXT_WORD && !errno && !*end && *out_value >= least && *out_value <= most;
}

static Status read_integer(Reader *reader, ProtobufCType type, void *place)
{
    int64_t value, most = type == PROTOBUF_C_TYPE_INT64 ? INT64_MAX : INT32_MAX;
    bool is_unsigned = type == PROTOBUF_C_TYPE_UINT32;
    if (!is_integer(&reader->tokens, is_unsigned ? 0 : -most, most, &value))
        return expected(reader, arena_format(reader->tokens.arena, "an integer %sup to %" PRId64,
                                             is_unsigned ? "from 0 " : "", most));
    if (type == PROTOBUF_C_TYPE_INT64)
        *(int64_t *)place = value;
    else
        *(int32_t *)place = (int32_t)value;
    return OK;
}

static Status read_bool(Reader *reader, protobuf_c_boolean *place)
{
    static const char *const words[] = {"false", "true", "False", "True", "f", "t", "0", "1"};
    for (int i = 0; i < COUNT_OF(words); i++) {
        *place = i % 2;
        if (reader->tokens.kind == TEXT_WORD && strcmp(reader->tokens.token, words[i]) == 0)
            return OK;
    }
    return expected(reader, "true or false");
}

static Status read_enum(Reader *reader, const ProtobufCEnumDescriptor *type, int *place)
{
    const TextTokens *tokens = &reader->tokens;
    const ProtobufCEnumValue *value = NULL;
    int64_t number;
    if (is_integer(tokens, 0, INT32_MAX, &number))
        value = protobuf_c_enum_descriptor_get_value(type, (int)number);
    else if (tokens->kind == TEXT_WORD)
        value = protobuf_c_enum_descriptor_get_value_by_name(type, tokens->token);
    if (value) {
        *place = value->value;
        return OK;
    }
    Text names = {.arena = tokens->arena};
    for (unsigned i = 0; i < type->n_values; i++)
        text_format(&names, "%s%s", i ? ", " : "one of ", type->values[i].name);
    return expected(reader, text_string(&names));
}

static Status read_string(Reader *reader, const char **place)
{
    const TextTokens *tokens = &reader->tokens;
    if (tokens->kind != TEXT_STRING)
        return expected(reader, "a string in quotes");
    for (size_t at = 0, length; at < tokens->length; at += length)
        if (!tokens->token[at] || !(length = utf8_character_length(tokens->token + at)))
            return text_tokens_error(tokens, "%s: expected UTF-8 with no NUL", reader->path[reader->depth]);
    *place = tokens->token;
    return OK;
}

static Status read_scalar(Reader *reader, const Descriptor *field, void *place)
{
    if (!field)
        return reader->tokens.kind == TEXT_WORD || reader->tokens.kind == TEXT_STRING
                   ? OK
                   : expected(reader, "a value");
    switch (field->type) {
    case PROTOBUF_C_TYPE_INT32:
    case PROTOBUF_C_TYPE_UINT32:
    case PROTOBUF_C_TYPE_INT64: return read_integer(reader, field->type, place);
    case PROTOBUF_C_TYPE_BOOL: return read_bool(reader, place);
    case PROTOBUF_C_TYPE_ENUM: return read_enum(reader, field->descriptor, place);
    case PROTOBUF_C_TYPE_STRING: return read_string(reader, place);
    default: return status_error(STATUS_INTERNAL, "the type of %s cannot be read from text", field->name);
    }
}

/* ---- Messages. A NULL field or message is one that is being skipped. ---- */

static void *new_message(Arena *arena, const ProtobufCMessageDescriptor *type)
{
    void *message = arena_alloc(arena, type->sizeof_message);
    protobuf_c_message_init(type, message);
    return message;
}

/* Where the field's next value goes. A list is full whenever its length is a power of two. */
static void *make_place(Arena *arena, ProtobufCMessage *message, const Descriptor *field)
{
    void *member = (char *)message + field->offset;
    if (field->label != PROTOBUF_C_LABEL_REPEATED)
        return member;
    bool is_pointer = field->type == PROTOBUF_C_TYPE_MESSAGE || field->type == PROTOBUF_C_TYPE_STRING;
    size_t size = is_pointer ? sizeof(void *) : field->type == PROTOBUF_C_TYPE_INT64 ? 8 : 4;
    size_t *count = (size_t *)((char *)message + field->quantifier_offset);
    char **items = member;
    if (*count == 0)
        *items = arena_alloc(arena, size);
    else if ((*count & (*count - 1)) == 0)
        *items = memcpy(arena_alloc(arena, 2 * *count * size), *items, *count * size);
    return *items + (*count)++ * size;
}

static Status read_fields(Reader *reader, ProtobufCMessage *message);

static Status read_nested(Reader *reader, ProtobufCMessage *message)
{
    if (!is_at(reader, '{') && !is_at(reader, '<'))
        return expected(reader, "{");
    char closer = is_at(reader, '{') ? '}' : '>';
    int line = reader->tokens.line;
    if (reader->depth == MAX_DEPTH)
        return text_tokens_error(&reader->tokens, "messages may nest at most %d deep", MAX_DEPTH);
    reader->depth++;
    TRY(advance(reader));
    TRY(read_fields(reader, message));
    reader->depth--;
    if (is_at(reader, closer))
        return OK;
    return expected(
        reader, arena_format(reader->tokens.arena, "a field, or the %c that closes line %d", closer, line));
}

static Status read_value(Reader *reader, ProtobufCMessage *message, const Descriptor *field)
{
    Arena *arena = reader->tokens.arena;
    void *place = field ? make_place(arena, message, field) : NULL;
    if (field && field->type == PROTOBUF_C_TYPE_MESSAGE)
        TRY(read_nested(reader, *(void **)place = new_message(arena, field->descriptor)));
    else if (!field && (is_at(reader, '{') || is_at(reader, '<')))
        TRY(read_nested(reader, NULL));
    else
        TRY(read_scalar(reader, field, place));
    return advance(reader);
}

static Status read_list(Reader *reader, ProtobufCMessage *message, const Descriptor *field)
{
    if (field && field->label != PROTOBUF_C_LABEL_REPEATED)
        return expected(reader, "one value and not a list");
    TRY(advance(reader));
    while (!is_at(reader, ']')) {
        TRY(read_value(reader, message, field));
        if (is_at(reader, ','))
            TRY(advance(reader));
        else if (!is_at(reader, ']'))
            return expected(reader, "a comma or ]");
    }
    return advance(reader);
}

static void note_skipped(Reader *reader)
{
    TextMessage *result = reader->result;
    Arena scratch = {0};
    Text path = {.arena = &scratch};
    for (int i = 0; i <= reader->depth; i++)
        text_format(&path, "%s%.64s", i ? "." : "", reader->path[i]);
    bool is_new = result->skipped.count < MAX_SKIPPED;
    FOR_EACH (noted, result->skipped)
        is_new = is_new && strcmp(*noted, text_string(&path)) != 0;
    if (is_new)
        LIST_PUSH(reader->tokens.arena, result->skipped,
                  arena_string(reader->tokens.arena, path.data, path.length));
    arena_free(&scratch);
}

static Status claim_field(Reader *reader, ProtobufCMessage *message, const Descriptor *field, uint64_t *seen)
{
    uint64_t bit = (uint64_t)1 << (field - message->descriptor->fields);
    if (*seen & bit && field->label != PROTOBUF_C_LABEL_REPEATED)
        return text_tokens_error(&reader->tokens, "%s is given twice", field->name);
    *seen |= bit;
    if (!(field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF))
        return OK;
    uint32_t *choice = (uint32_t *)((char *)message + field->quantifier_offset);
    if (*choice)
        return text_tokens_error(&reader->tokens, "give %s or %s, and not both", field->name,
                                 protobuf_c_message_descriptor_get_field(message->descriptor, *choice)->name);
    *choice = field->id;
    return OK;
}

static Status read_field(Reader *reader, ProtobufCMessage *message, uint64_t *seen)
{
    const char *name = reader->path[reader->depth] = reader->tokens.token;
    const Descriptor *field =
        message ? protobuf_c_message_descriptor_get_field_by_name(message->descriptor, name) : NULL;
    if (field)
        TRY(claim_field(reader, message, field, seen));
    else if (message)
        note_skipped(reader);
    TRY(advance(reader));
    if (is_at(reader, ':'))
        TRY(advance(reader));
    else if (reader->tokens.kind != TEXT_MARK)
        return expected(reader, "a colon");
    TRY(is_at(reader, '[') ? read_list(reader, message, field) : read_value(reader, message, field));
    return is_at(reader, ',') || is_at(reader, ';') ? advance(reader) : OK;
}

static Status read_fields(Reader *reader, ProtobufCMessage *message)
{
    uint64_t seen = 0;
    while (reader->tokens.kind == TEXT_WORD && isalpha((unsigned char)reader->tokens.token[0]))
        TRY(read_field(reader, message, &seen));
    reader->path[reader->depth] = NULL;
    return OK;
}

Status text_format_read(Arena *arena, const char *file_name, Bytes text,
                        const ProtobufCMessageDescriptor *type, TextMessage *out_message)
{
    if (text.size > TEXT_FORMAT_MAX_BYTES)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "%s may have at most %d bytes", file_name,
                            TEXT_FORMAT_MAX_BYTES);
    const char *start = text.size ? text.data : "";
    *out_message = (TextMessage){.message = new_message(arena, type)};
    Reader reader = {{arena, file_name, start + utf8_mark_length(start, text.size), .end = start + text.size},
                     .result = out_message};
    TRY(advance(&reader));
    TRY(read_fields(&reader, out_message->message));
    return reader.tokens.kind == TEXT_END ? OK : expected(&reader, "a field's name");
}
