#include "common/log_line.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#include "common/clock.h"
#include "common/utf8.h"

/* Kept free for a key, and for what closes a value and the line. */
enum { RESERVE = 64 };

static bool has_room(const LogLine *line)
{
    return line->length + RESERVE < sizeof line->text;
}

static void put(LogLine *line, const char *text, size_t length)
{
    memcpy(line->text + line->length, text, length);
    line->length += length;
}

static void put_text(LogLine *line, const char *text)
{
    put(line, text, strlen(text));
}

static void put_bare(LogLine *line, const char *text)
{
    while (*text && has_room(line)) {
        Utf8Character character = utf8_read(text);
        put(line, character.is_plain ? text : " ", character.is_plain ? character.length : 1);
        text += character.length;
    }
}

/* As a JSON string, which readers of logfmt take too. */
static void put_quoted(LogLine *line, const char *text)
{
    put_text(line, "\"");
    while (*text && has_room(line)) {
        Utf8Character character = utf8_read(text);
        char escape[16];
        if (*text == '"' || *text == '\\')
            put_text(line, "\\");
        if (character.is_plain)
            put(line, text, character.length);
        else
            put(line, escape, (size_t)snprintf(escape, sizeof escape, "\\u%04x", (unsigned)character.code));
        text += character.length;
    }
    put_text(line, "\"");
}

static bool needs_quotes(const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++)
        if (*at <= ' ' || *at > '~' || strchr("\"\\=", *at))
            return true;
    return !*text;
}

static void put_field(LogLine *line, LogFormat format, bool is_first, LogField field)
{
    if (!field.value || !has_room(line))
        return;
    bool is_json = format == LOG_JSON;
    put_text(line, is_json ? (is_first ? "{\"" : ",\"") : (is_first ? "" : " "));
    put_text(line, field.key);
    put_text(line, is_json ? "\":" : "=");
    (is_json || needs_quotes(field.value) ? put_quoted : put_bare)(line, field.value);
}

static void spell_time(int64_t time, char *text, size_t size)
{
    time_t seconds = time / SECOND;
    struct tm calendar;
    size_t length = strftime(text, size, "%FT%T", gmtime_r(&seconds, &calendar));
    snprintf(text + length, size - length, ".%03dZ", (int)(time % SECOND / MILLISECOND));
}

void log_line_spell(const LogEntry *entry, LogLine *out_line)
{
    static const struct {
        const char *name, *priority;
    } levels[] = {[LOG_LEVEL_INFO] = {"info", "<6>"},
                  [LOG_LEVEL_WARNING] = {"warning", "<4>"},
                  [LOG_LEVEL_ERROR] = {"error", "<3>"}};
    const char *level = levels[entry->level].name;
    char time[48];
    spell_time(entry->time, time, sizeof time);

    out_line->length = 0;
    put_text(out_line, entry->is_for_journal ? levels[entry->level].priority : "");
    if (entry->format == LOG_TEXT) {
        put_text(out_line, entry->is_for_journal ? "" : time);
        put_text(out_line, entry->is_for_journal ? "" : " ");
        put_text(out_line, level);
        put_text(out_line, ": ");
        put_bare(out_line, entry->message);
    } else {
        put_field(out_line, entry->format, true, (LogField){"time", time});
        put_field(out_line, entry->format, false, (LogField){"level", level});
        put_field(out_line, entry->format, false, (LogField){"msg", entry->message});
    }
    for (int i = 0; i < entry->field_count; i++)
        put_field(out_line, entry->format, false, entry->fields[i]);
    put_text(out_line, entry->format == LOG_JSON ? "}\n" : "\n");
}
