/* Errors that point into a source file. */
#include <string.h>

#include "common/utf8.h"

#include "compiler/schedule/directive.h"

/* Bytes shown on each side of the caret, so that one huge line cannot crowd the cause out of a reply. */
enum { EXCERPT_REACH = 80 };

size_t source_start(const SourceFile *file)
{
    return utf8_mark_length(file->bytes, file->size);
}

/* A line ends with LF, CRLF or CR. */
static bool ends_line(const SourceFile *file, size_t at)
{
    bool before_feed = at + 1 < file->size && file->bytes[at + 1] == '\n';
    return file->bytes[at] == '\n' || (file->bytes[at] == '\r' && !before_feed);
}

int source_line(SourcePlace place)
{
    int line = 1;
    for (size_t at = 0; at < place.offset; at++)
        line += ends_line(place.file, at);
    return line;
}

static bool continues_character(char byte)
{
    return (byte & 0xc0) == 0x80;
}

static size_t line_start(SourcePlace place)
{
    size_t first = source_start(place.file), at = place.offset;
    while (at > first && !ends_line(place.file, at - 1))
        at--;
    return at;
}

int source_column(SourcePlace place)
{
    int column = 1;
    for (size_t at = line_start(place); at < place.offset; at++)
        column += !continues_character(place.file->bytes[at]);
    return column;
}

/* The file may hold anything, so all but printable ASCII shows as `?`. Tabs are repeated in the caret's line,
 * which keeps it aligned at any tab width. */
static void print_excerpt(Text *text, SourcePlace place)
{
    Text caret = {.arena = text->arena};
    size_t at = line_start(place);
    if (place.offset - at > EXCERPT_REACH)
        at = place.offset - EXCERPT_REACH;
    for (; at < place.file->size && at < place.offset + EXCERPT_REACH; at++) {
        char byte = place.file->bytes[at];
        if (at >= place.offset && (byte == '\n' || byte == '\r'))
            break;
        if (continues_character(byte))
            continue;
        text_append(text, byte == '\t' || (byte >= ' ' && byte <= '~') ? &byte : "?", 1);
        if (at < place.offset)
            text_append(&caret, byte == '\t' ? "\t" : " ", 1);
    }
    text_format(text, "\n%s^", text_string(&caret));
}

Status(source_error)(SourcePlace place, const char *format, ...)
{
    Arena arena = {0};
    Text text = {.arena = &arena};
    if (place.file)
        text_format(&text, "%s:%d:%d: ", place.file->name, source_line(place), source_column(place));
    va_list arguments;
    va_start(arguments, format);
    text_vformat(&text, format, arguments);
    va_end(arguments);
    if (place.file) {
        text_format(&text, "\n");
        print_excerpt(&text, place);
    }
    Status status = status_error(STATUS_INVALID_ARGUMENT, "%s", text_string(&text));
    arena_free(&arena);
    return status;
}
