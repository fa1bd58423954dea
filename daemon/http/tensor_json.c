#include "daemon/http/tensor_json.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/float_element.h"
#include "proto/json_text.h"

enum { LONGEST_NUMBER = 32, LONGEST_QUOTE = 40 };

/* ---- Reading. Like the wire, we are little-endian. ---- */

static bool is_word(HttpBytes token, const char *word)
{
    return token.size == strlen(word) && memcmp(token.data, word, token.size) == 0;
}

/* `strtod` takes more than JSON has, such as "0x10" and "inf". */
static bool is_decimal(HttpBytes token)
{
    return isdigit((unsigned char)token.data[token.data[0] == '-']) &&
           strspn(token.data, "0123456789+-.eE") == token.size;
}

static bool read_bool(HttpBytes token, void *out)
{
    *(uint8_t *)out = is_word(token, "true");
    return *(uint8_t *)out || is_word(token, "false");
}

static bool read_integer(HttpBytes token, DType type, void *out)
{
    if (!is_decimal(token))
        return false;
    bool is_negative = token.data[0] == '-', is_signed = dtype_kind(type) == NUMBER_SIGNED;
    char *end;
    errno = 0;
    uint64_t magnitude = strtoull(token.data + is_negative, &end, 10);
    uint64_t greatest = UINT64_MAX >> (64 - 8 * dtype_size(type) + is_signed);
    uint64_t limit = !is_negative ? greatest : is_signed ? greatest + 1 : 0;
    uint64_t bits = is_negative ? -magnitude : magnitude;
    memcpy(out, &bits, (size_t)dtype_size(type));
    return errno == 0 && end == token.data + token.size && magnitude <= limit;
}

static bool read_special(HttpBytes token, double *out_value)
{
    if (token.size > 2 && token.data[0] == '"' && token.data[token.size - 1] == '"')
        token = (HttpBytes){token.data + 1, token.size - 2};
    *out_value = is_word(token, "NaN")         ? NAN
                 : is_word(token, "Infinity")  ? INFINITY
                 : is_word(token, "-Infinity") ? -INFINITY
                                               : 0;
    return !isfinite(*out_value);
}

static void store_float(double value, DType type, void *out)
{
    float single = (float)value;
    uint16_t half = type == DTYPE_F16 ? f16_from_float(single) : bf16_from_float(single);
    const void *bits = type == DTYPE_F64   ? (void *)&value
                       : type == DTYPE_F32 ? (void *)&single
                                           : (void *)&half;
    memcpy(out, bits, (size_t)dtype_size(type));
}

static bool read_float(HttpBytes token, DType type, void *out)
{
    char *end;
    double value;
    if (!is_decimal(token)) {
        bool is_special = read_special(token, &value);
        store_float(value, type, out);
        return is_special;
    }
    store_float(strtod(token.data, &end), type, out);
    return end == token.data + token.size && isfinite(float_element_at(type, out, 0));
}

static Status read_element(HttpBytes token, const Tensor *tensor, int64_t index)
{
    DType type = tensor->type;
    char *out = (char *)tensor->data + index * dtype_size(type);
    if (type == DTYPE_BOOL     ? read_bool(token, out)
        : dtype_is_float(type) ? read_float(token, type, out)
                               : read_integer(token, type, out))
        return OK;
    return status_error(STATUS_INVALID_ARGUMENT, "element %" PRId64 " is %.*s, which is not a value of %s",
                        index, (int)(token.size < LONGEST_QUOTE ? token.size : LONGEST_QUOTE), token.data,
                        dtype_wire_name(type));
}

static bool is_space(char c)
{
    return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

static HttpBytes token_at(const char *start)
{
    const char *end = start;
    while (*end != ',' && *end != ']' && *end != '[' && !is_space(*end))
        end++;
    return (HttpBytes){start, end == start ? 1 : (size_t)(end - start)};
}

/* `previous` is '[', ',', or ']' for any value. */
static bool may_follow(char previous, char next)
{
    return next == ',' ? previous == ']' : next == ']' ? previous != ',' : previous != ']';
}

/* It counts every element, and reads those that there is room for. */
static Status read_elements(HttpBytes text, const Tensor *tensor, int64_t room, int64_t *out_count)
{
    char previous = ',';
    for (const char *at = text.data; at < text.data + text.size;) {
        if (is_space(*at)) {
            at++;
            continue;
        }
        if (!may_follow(previous, *at))
            return status_error(STATUS_INVALID_ARGUMENT,
                                "`data` is not valid JSON after %" PRId64 " elements", *out_count);
        HttpBytes token = token_at(at);
        bool is_element = *at != ',' && *at != '[' && *at != ']';
        if (is_element && *out_count < room)
            TRY(read_element(token, tensor, *out_count));
        *out_count += is_element;
        previous = (char)(is_element ? ']' : *at);
        at += token.size;
    }
    return OK;
}

Status tensor_from_json(Arena *arena, HttpBytes text, Tensor *tensor)
{
    /* Each takes two characters, so a shape alone cannot make us allocate. */
    int64_t expected = tensor_count(tensor), count = 0;
    int64_t room = expected <= (int64_t)text.size / 2 ? expected : 0;
    tensor->data = arena_alloc(arena, (size_t)(room * dtype_size(tensor->type)));
    TRY(read_elements(text, tensor, room, &count));
    if (count != expected)
        return status_error(STATUS_INVALID_ARGUMENT, "expected %" PRId64 " values in `data`, got %" PRId64,
                            expected, count);
    return OK;
}

/* ---- Writing ---- */

static const char *format_float(double value, DType type, char text[LONGEST_NUMBER])
{
    if (!isfinite(value))
        return isnan(value) ? "\"NaN\"" : value > 0 ? "\"Infinity\"" : "\"-Infinity\"";
    int length = snprintf(text, LONGEST_NUMBER, "%.*g", type == DTYPE_F64 ? 17 : 9, value);
    if (!strpbrk(text, ".e")) /* or a reader would take it for an integer, and lose the sign of a zero */
        memcpy(text + length, ".0", sizeof ".0");
    return text;
}

static const char *format_element(const Tensor *tensor, int64_t index, char text[LONGEST_NUMBER])
{
    DType type = tensor->type;
    if (dtype_is_float(type))
        return format_float(float_element_at(type, tensor->data, index), type, text);
    uint64_t bits = 0;
    int size = dtype_size(type), unused = 64 - 8 * size;
    memcpy(&bits, (char *)tensor->data + index * size, (size_t)size);
    if (type == DTYPE_BOOL)
        return bits ? "true" : "false";
    if (dtype_kind(type) == NUMBER_SIGNED)
        snprintf(text, LONGEST_NUMBER, "%" PRId64, (int64_t)(bits << unused) >> unused);
    else
        snprintf(text, LONGEST_NUMBER, "%" PRIu64, bits);
    return text;
}

static Status start_element(HttpReply *reply, bool is_first)
{
    TRY(reply_check_room(reply));
    reply_write(reply, ",", is_first ? 0 : 1);
    return OK;
}

Status tensor_to_json(const Tensor *tensor, HttpReply *reply)
{
    reply_write_text(reply, "[");
    for (int64_t i = 0, count = tensor_count(tensor); i < count; i++) {
        char text[LONGEST_NUMBER];
        TRY(start_element(reply, i == 0));
        reply_write_text(reply, format_element(tensor, i, text));
    }
    reply_write_text(reply, "]");
    return OK;
}

Status tensor_strings_to_json(HttpBytes data, HttpReply *reply)
{
    reply_write_text(reply, "[");
    uint32_t length;
    for (size_t at = 0; at + sizeof length <= data.size; at += length) {
        TRY(start_element(reply, at == 0));
        memcpy(&length, data.data + at, sizeof length);
        at += sizeof length;
        if (length > data.size - at)
            return status_error(STATUS_INTERNAL, "a string runs past the end of its tensor");
        reply_write_json(reply, json_text(data.data + at, length), 0);
    }
    reply_write_text(reply, "]");
    return OK;
}
