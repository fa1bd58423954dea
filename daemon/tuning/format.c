#include "daemon/tuning/format.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "common/utf8.h"

#define FORMAT_NAME "computed tuning records"

enum { VERSION = 1, KEY_DIGITS = 16, LONGEST_TEXT = 512 };

static json_t *key_to_json(uint64_t key)
{
    return json_sprintf("%016" PRIx64, key);
}

static json_t *record_to_json(const TunedRecord *record)
{
    json_t *picks = json_object(), *calls = json_array();
    FOR_EACH (pick, record->picks)
        json_object_set_new(picks, pick->decision, json_string(pick->value));
    FOR_EACH (call, record->calls)
        json_array_append_new(calls, key_to_json(*call));
    return json_pack("{ss so ss so sf so}", "target", record->target, "op", key_to_json(record->subject.op),
                     "shape", record->subject.shape, "picks", picks, "speedup", record->speedup, "calls",
                     calls);
}

static int append_piece(const char *piece, size_t size, void *text)
{
    text_append(text, piece, size);
    return 0;
}

/* A record to a line, so that files can be searched and compared. */
Bytes records_print(Arena *arena, TunedRecords records)
{
    Text text = {.arena = arena};
    text_format(&text, "{\"format\": \"" FORMAT_NAME "\", \"version\": %d, \"records\": [", VERSION);
    FOR_EACH (record, records) {
        json_t *object = record_to_json(record);
        text_format(&text, "%s\n  ", record == records.items ? "" : ",");
        json_dump_callback(object, append_piece, &text, JSON_REAL_PRECISION(4));
        json_decref(object);
    }
    text_format(&text, "\n]}\n");
    return bytes_of_text(&text);
}

/* These end up in `explain`'s comments, which a line break would end. */
static Status read_text(Arena *arena, const char *text, const char *what, const char **out_text)
{
    size_t length = 0;
    while (text && text[length] >= ' ' && text[length] <= '~')
        length++;
    if (length == 0 || length > LONGEST_TEXT || text[length])
        return status_error(STATUS_INVALID_ARGUMENT,
                            "%s must be a string of 1 to %d printable ASCII characters", what, LONGEST_TEXT);
    *out_text = arena_string(arena, text, length);
    return OK;
}

static Status read_key(const json_t *value, const char *what, uint64_t *out_key)
{
    const char *text = json_string_value(value);
    if (!text || strspn(text, "0123456789abcdefABCDEF") != KEY_DIGITS || text[KEY_DIGITS])
        return status_error(STATUS_INVALID_ARGUMENT, "%s must be a string of %d hexadecimal digits", what,
                            KEY_DIGITS);
    *out_key = strtoull(text, NULL, 16);
    return OK;
}

static Status read_picks(Arena *arena, json_t *object, Picks *picks)
{
    if (json_object_size(object) == 0 || json_object_size(object) > MOST_PICKS)
        return status_error(STATUS_INVALID_ARGUMENT, "\"picks\" must be an object with 1 to %d members",
                            MOST_PICKS);
    const char *decision;
    json_t *value;
    json_object_foreach (object, decision, value) {
        Pick pick;
        TRY(read_text(arena, decision, "a pick's name", &pick.decision));
        TRY(read_text(arena, json_string_value(value), "a pick's value", &pick.value));
        LIST_PUSH(arena, *picks, pick);
    }
    return OK;
}

static Status read_calls(Arena *arena, const json_t *array, CallKeys *calls)
{
    if (array && (!json_is_array(array) || json_array_size(array) > MOST_CALLS))
        return status_error(STATUS_INVALID_ARGUMENT, "\"calls\" must be a list of at most %d", MOST_CALLS);
    for (size_t i = 0; i < json_array_size(array); i++) {
        uint64_t call = 0;
        TRY(read_key(json_array_get(array, i), "a call", &call));
        LIST_PUSH(arena, *calls, call);
    }
    return OK;
}

static Status read_record(Arena *arena, json_t *object, TunedRecord *record)
{
    TRY(read_text(arena, json_string_value(json_object_get(object, "target")), "\"target\"",
                  &record->target));
    TRY(read_key(json_object_get(object, "op"), "\"op\"", &record->subject.op));
    TRY(read_text(arena, json_string_value(json_object_get(object, "shape")), "\"shape\"",
                  &record->subject.shape));
    TRY(read_picks(arena, json_object_get(object, "picks"), &record->picks));
    double speedup = json_number_value(json_object_get(object, "speedup"));
    record->speedup = speedup > 0 && speedup < 1e6 ? speedup : 1;
    return read_calls(arena, json_object_get(object, "calls"), &record->calls);
}

static Status read_file(Arena *arena, const json_t *file, TunedRecords *records)
{
    const char *format = json_string_value(json_object_get(file, "format"));
    double version = json_number_value(json_object_get(file, "version"));
    const json_t *list = json_object_get(file, "records");
    if (!format || strcmp(format, FORMAT_NAME) != 0 || version < 1)
        return status_error(
            STATUS_INVALID_ARGUMENT,
            "expected a file from `computectl records export`, with its \"format\" and \"version\"");
    if (version > VERSION)
        return status_error(STATUS_FAILED_PRECONDITION,
                            "the records are of version %g, and this daemon reads up to %d; upgrade it",
                            version, VERSION);
    if (!json_is_array(list))
        return status_error(STATUS_INVALID_ARGUMENT, "\"records\" must be a list");
    for (size_t i = 0; i < json_array_size(list); i++) {
        TunedRecord record = {0};
        TRY(status_context(read_record(arena, json_array_get(list, i), &record), "record %zu", i + 1));
        LIST_PUSH(arena, *records, record);
    }
    return OK;
}

Status records_parse(Arena *arena, Bytes bytes, TunedRecords *out_records)
{
    *out_records = (TunedRecords){0};
    if (bytes.size > MOST_RECORD_FILE_BYTES)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "a file of records may have %d MiB",
                            MOST_RECORD_FILE_BYTES >> 20);
    const char *text = bytes.size ? bytes.data : "";
    size_t start = utf8_mark_length(text, bytes.size);
    json_error_t problem;
    json_t *file = json_loadb(text + start, bytes.size - start, JSON_REJECT_DUPLICATES, &problem);
    if (!file)
        return status_error(STATUS_INVALID_ARGUMENT, "line %d: expected JSON in UTF-8: %s", problem.line,
                            problem.text);
    Status failure = read_file(arena, file, out_records);
    json_decref(file);
    return failure;
}
