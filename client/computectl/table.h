/* Columns of text for people to read. */
#pragma once

#include <stdio.h>

#include "common/arena.h"

/* Start one as `Table table = {.arena = arena}`. */
typedef struct {
    Arena *arena;
    LIST(const char *) rows;
} Table;

/* Tabs part the cells. One that starts with TABLE_RIGHT is aligned to the right. Other control characters are
 * shown as question marks. */
#define TABLE_RIGHT "\v"
void table_add(Table *table, const char *format, ...) PRINTF_LIKE(2, 3);
void table_print(const Table *table, FILE *stream);

/* "512 B", "1.5 MiB". */
const char *format_bytes(Arena *arena, double bytes);

/* "42 s", "3 h 20 min". */
const char *format_duration(Arena *arena, double seconds);
