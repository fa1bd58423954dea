/* Completions for fish. */
#include <stdio.h>
#include <string.h>

#include "deploy/reference/reference.h"

static void end_with_description(const char *text)
{
    fputs(" -d '", stdout);
    for (; *text; text++)
        printf(strchr("'\\", *text) ? "\\%c" : "%c", *text);
    puts("'");
}

static void start_rule(const Program *program, const ProgramCommand *command)
{
    printf("complete -c %s", program->name);
    if (command)
        printf(" -n '__fish_seen_subcommand_from %s'", command->name);
}

static void print_options(const Program *program, const ProgramCommand *command)
{
    ProgramOptions options = command ? command->options : program->options;
    FOR_EACH (option, options) {
        start_rule(program, command);
        printf(" -l %s", option->long_name + strlen("--"));
        if (option->short_name)
            printf(" -s %s", option->short_name + strlen("-"));
        switch (option->kind) {
        case VALUE_NONE: break;
        case VALUE_TEXT: fputs(" -x", stdout); break;
        case VALUE_FILE: fputs(" -r -F", stdout); break;
        case VALUE_FOLDER: fputs(" -x -a '(__fish_complete_directories)'", stdout); break;
        case VALUE_CHOICE: printf(" -x -a '%s'", option->choices); break;
        }
        end_with_description(option->help);
    }
}

void write_fish(const Program *program)
{
    print_options(program, NULL);
    FOR_EACH (command, program->commands) {
        printf("complete -c %s -n 'not __fish_seen_subcommand_from", program->name);
        FOR_EACH (other, program->commands)
            printf(" %s", other->name);
        printf("' -f -a %s", command->name);
        end_with_description(command->summary);
        print_options(program, command);
        if (*command->actions) {
            start_rule(program, command);
            printf(" -n 'not __fish_seen_subcommand_from %s' -f -a '%s'\n", command->actions,
                   command->actions);
        }
    }
}
