/* Completions for zsh. */
#include <stdio.h>
#include <string.h>

#include "deploy/reference/reference.h"

/* Within single quotes, with a backslash before each of `special`. */
static void print_escaped(const char *text, const char *special)
{
    for (; *text; text++)
        if (*text == '\'')
            fputs("'\\''", stdout);
        else
            printf(strchr(special, *text) ? "\\%c" : "%c", *text);
}

static void print_spelling(const ProgramOption *option, const char *name, const char *joiner)
{
    printf(" \\\n        '*%s%s[", name, option->value_name ? joiner : "");
    print_escaped(option->help, "[]\\");
    putchar(']');
    if (option->value_name)
        printf(":%s:", option->value_name);
    switch (option->kind) {
    case VALUE_NONE: break;
    case VALUE_TEXT: putchar(' '); break;
    case VALUE_FILE: fputs("_files", stdout); break;
    case VALUE_FOLDER: fputs("_files -/", stdout); break;
    case VALUE_CHOICE: printf("(%s)", option->choices); break;
    }
    putchar('\'');
}

static void print_options(ProgramOptions options)
{
    FOR_EACH (option, options) {
        print_spelling(option, option->long_name, "=");
        if (option->short_name)
            print_spelling(option, option->short_name, "+");
    }
}

static void print_commands(const Program *program)
{
    puts("_arguments -C $common '1:command:->command' '*::operand:->operand' && return\n"
         "if [[ $state == command ]]; then\n"
         "    local -a commands=(");
    FOR_EACH (command, program->commands) {
        printf("        '%s:", command->name);
        print_escaped(command->summary, "");
        puts("'");
    }
    puts("    )\n    _describe command commands\n    return\nfi\ncase $words[1] in");
    FOR_EACH (command, program->commands) {
        printf("%s)\n    _arguments $common", command->name);
        print_options(command->options);
        if (*command->actions)
            printf(" '1:action:(%s)'", command->actions);
        puts(*command->operands ? " '*:file:_files' ;;" : " ;;");
    }
    puts("esac");
}

void write_zsh(const Program *program)
{
    printf("#compdef %s\nlocal curcontext=$curcontext state state_descr line\nlocal -A opt_args\n"
           "local -a common=(",
           program->name);
    print_options(program->options);
    puts(")");
    if (program->commands.count)
        print_commands(program);
    else
        puts("_arguments $common");
}
