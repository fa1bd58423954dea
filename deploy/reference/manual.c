/* A manual page, in roff. */
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "common/version.h"
#include "deploy/reference/reference.h"

/* Left alone, roff would set these as typographic marks, which a shell does not take. */
static void print_escaped(const char *text)
{
    for (const char *at = text; *at; at++) {
        if (*at == '.' && (at == text || at[-1] == '\n'))
            fputs("\\&", stdout);
        switch (*at) {
        case '\\': fputs("\\e", stdout); break;
        case '-': fputs("\\-", stdout); break;
        case '\'': fputs("\\(aq", stdout); break;
        case '`': fputs("\\(ga", stdout); break;
        case '\n': fputs(at > text && at[-1] == '\n' ? ".PP\n" : "\n", stdout); break;
        default: putchar(*at);
        }
    }
}

static void print_in_font(char font, const char *text, const char *after)
{
    printf("\\f%c", font);
    print_escaped(text);
    printf("\\fR%s", after);
}

static void print_options(ProgramOptions options)
{
    FOR_EACH (option, options) {
        puts(".TP");
        if (option->short_name)
            print_in_font('B', option->short_name, ", ");
        print_in_font('B', option->long_name, option->value_name ? " " : "\n");
        if (option->value_name)
            print_in_font('I', option->value_name, "\n");
        print_escaped(option->help);
        putchar('\n');
    }
}

static void print_examples(const char *examples)
{
    puts(".EX");
    print_escaped(examples);
    puts(".EE");
}

static void print_command(const ProgramCommand *command)
{
    printf(".SS %s%s", command->name, *command->operands ? " " : "");
    print_escaped(command->operands);
    printf("\n%c", toupper((unsigned char)*command->summary));
    print_escaped(command->summary + 1);
    puts(".");
    print_options(command->options);
    puts(".PP");
    print_examples(command->examples);
}

void write_manual(const Program *program)
{
    fputs(".TH ", stdout);
    for (const char *at = program->name; *at; at++)
        putchar(toupper((unsigned char)*at));
    printf(" 1 \"\" \"computed %s\"\n.nh\n.ad l\n.SH NAME\n%s \\- %s\n", COMPUTED_VERSION, program->name,
           program->summary);
    printf(".SH SYNOPSIS\n.B %s\n%s[\\fIOPTION\\fR...]\n.SH DESCRIPTION\n", program->name,
           program->commands.count ? "\\fICOMMAND\\fR " : "");
    print_escaped(program->description);
    puts(".SH OPTIONS");
    print_options(program->options);
    if (program->commands.count)
        puts(".SH COMMANDS");
    FOR_EACH (command, program->commands)
        print_command(command);
    if (program->examples) {
        puts(".SH EXAMPLES");
        print_examples(program->examples);
    }
    fputs(program->closing_sections, stdout);
}
