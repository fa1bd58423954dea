#include "client/computectl/table.h"

#include <stdbool.h>
#include <string.h>

#include "client/computectl/printable.h"
#include "common/text.h"

enum { MAX_COLUMNS = 12, GAP = 2 };

typedef struct {
    const char *text;
    int length;
    bool to_right;
} Cell;

void table_add(Table *table, const char *format, ...)
{
    Text row = {.arena = table->arena};
    va_list arguments;
    va_start(arguments, format);
    text_vformat(&row, format, arguments);
    va_end(arguments);
    LIST_PUSH(table->arena, table->rows, printable(table->arena, text_string(&row), "\t" TABLE_RIGHT));
}

/* Gives the number of cells, without the empty ones at the end. */
static int split_row(const char *row, Cell cells[MAX_COLUMNS])
{
    int count = 0;
    for (int column = 0; *row && column < MAX_COLUMNS; column++) {
        bool to_right = *row == *TABLE_RIGHT;
        row += to_right;
        cells[column] = (Cell){row, (int)strcspn(row, "\t" TABLE_RIGHT), to_right};
        if (cells[column].length)
            count = column + 1;
        row += cells[column].length;
        row += *row == '\t';
    }
    return count;
}

void table_print(const Table *table, FILE *stream)
{
    int widths[MAX_COLUMNS] = {0};
    Cell cells[MAX_COLUMNS];
    FOR_EACH (row, table->rows)
        for (int column = split_row(*row, cells) - 1; column >= 0; column--)
            if (cells[column].length > widths[column])
                widths[column] = cells[column].length;

    FOR_EACH (row, table->rows) {
        int count = split_row(*row, cells), owed = 0;
        for (int column = 0; column < count; column++) {
            Cell cell = cells[column];
            int padding = widths[column] - cell.length;
            fprintf(stream, "%*s%.*s", owed + (cell.to_right ? padding : 0), "", cell.length, cell.text);
            owed = GAP + (cell.to_right ? 0 : padding);
        }
        fputc('\n', stream);
    }
}

const char *format_bytes(Arena *arena, double bytes)
{
    static const char *const UNITS[] = {"B", "KiB", "MiB", "GiB", "TiB"};
    int unit = 0;
    for (; bytes >= 1024 && unit + 1 < COUNT_OF(UNITS); unit++)
        bytes /= 1024;
    return arena_format(arena, "%.*f %s", unit ? 1 : 0, bytes, UNITS[unit]);
}

const char *format_duration(Arena *arena, double seconds)
{
    enum { MINUTE = 60, HOUR = 60 * MINUTE, DAY = 24 * HOUR };
    long long whole = seconds > 0 ? (long long)seconds : 0;
    if (whole >= DAY)
        return arena_format(arena, "%lld d %lld h", whole / DAY, whole % DAY / HOUR);
    if (whole >= HOUR)
        return arena_format(arena, "%lld h %lld min", whole / HOUR, whole % HOUR / MINUTE);
    if (whole >= MINUTE)
        return arena_format(arena, "%lld min %lld s", whole / MINUTE, whole % MINUTE);
    return arena_format(arena, "%lld s", whole);
}
