/* Prints the manual's page on operators, with the part between its markers made afresh from the table. */
#include <stdio.h>
#include <string.h>

#include "common/file.h"
#include "compiler/onnx/operator.h"

#define BEGIN "<!-- `make operator-table` writes from here -->\n"
#define END "<!-- to here -->\n"

enum { MAX_PAGE_BYTES = 1 << 20 };

/* A word is NAME:KIND, or NAME:VALUE|VALUE where only those values are implemented. */
static void print_attribute(Arena *arena, const Operator *row, char *word)
{
    char *values = strchr(word, ':');
    *values++ = 0;
    printf("`%s`", word);
    if (!operator_lists_values(arena, row, word))
        return;
    printf(" (");
    for (; *values; values++)
        *values == '|' ? printf(", ") : putchar(*values);
    printf(")");
}

static void print_row(Arena *arena, const char *title, const Operator *row)
{
    printf("| %s | %s | ", title, row->name);
    char *words = arena_format(arena, "%s", row->attributes ? row->attributes : ""), *rest = NULL;
    for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        printf("%s", word == words ? "" : ", ");
        print_attribute(arena, row, word);
    }
    printf(" |\n");
}

static void print_table(Arena *arena)
{
    printf("\n| Family | Operator | Attributes |\n|---|---|---|\n");
    const char *title = "";
    for (const Family *family = operator_families; family->rows; family++) {
        for (const Operator *row = family->rows; row->name; row++) {
            print_row(arena, strcmp(title, family->title) == 0 ? "" : family->title, row);
            title = family->title;
        }
    }
    printf("\n");
}

static Status print_page(Arena *arena, const char *path)
{
    Bytes page;
    TRY(file_read(arena, path, MAX_PAGE_BYTES, &page));
    const char *text = page.data, *begin = strstr(text, BEGIN), *end = begin ? strstr(begin, END) : NULL;
    if (!end)
        return status_error(STATUS_INVALID_ARGUMENT, "%s needs the lines\n" BEGIN END, path);
    printf("%.*s" BEGIN, (int)(begin - text), text);
    print_table(arena);
    printf("%s", end);
    return OK;
}

int main(int count, char **arguments)
{
    Arena arena = {0};
    Status status = count == 2 ? print_page(&arena, arguments[1])
                               : status_error(STATUS_INVALID_ARGUMENT, "usage: operator_table PAGE");
    bool failed = status != OK;
    if (failed)
        fprintf(stderr, "%s\n", status_message(status));
    status_free(status);
    arena_free(&arena);
    return failed;
}
