/* A program's command line, as its own tables give it, and the files that describe it to people and shells.
 */
#pragma once

#include <stdbool.h>

#include "common/arena.h"

typedef enum { VALUE_NONE, VALUE_TEXT, VALUE_FILE, VALUE_FOLDER, VALUE_CHOICE } ValueKind;

typedef struct {
    const char *short_name, *long_name, *value_name, *help; /* the first and third may be NULL */
    ValueKind kind;
    const char *choices; /* parted by spaces */
} ProgramOption;

typedef LIST(ProgramOption) ProgramOptions;

typedef struct {
    const char *name, *operands, *summary, *examples;
    const char *actions; /* the words that its first operand may be, parted by spaces; or "" */
    ProgramOptions options;
} ProgramCommand;

typedef struct {
    const char *name, *summary, *description, *examples;
    const char *closing_sections; /* of its manual page, in roff */
    ProgramOptions options;       /* that every command takes */
    LIST(ProgramCommand) commands;
} Program;

Program describe_computed(Arena *arena);
Program describe_computectl(Arena *arena);

/* Each prints to standard output. */
void write_manual(const Program *program);
void write_bash(const Program *program);
void write_zsh(const Program *program);
void write_fish(const Program *program);
