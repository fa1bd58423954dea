/* Not getopt_long: that accepts any unambiguous prefix, so each new option would break someone's script. */
#include "client/computectl/arguments.h"

#include <ctype.h>
#include <string.h>

const OptionInfo OPTION_INFO[OPTION_COUNT] = {
#define X(id, short_name, long_name, value_name, help) {short_name, long_name, value_name, help},
    OPTIONS(X)
#undef X
};

/* A lone `-` and a negative number are operands. */
static bool is_option(const char *word)
{
    return word[0] == '-' && word[1] && !isdigit((unsigned char)word[1]);
}

/* Whether `word` is this option. A value may be attached, as in `--runs=5` and `-n5`. */
static bool matches(const OptionInfo *option, const char *word, const char **out_attached)
{
    size_t length = strlen(option->long_name);
    if (!strncmp(word, option->long_name, length) && (!word[length] || word[length] == '=')) {
        *out_attached = word[length] ? word + length + 1 : NULL;
        return true;
    }
    if (option->short_name && word[1] == option->short_name[1]) {
        *out_attached = word[2] ? word + 2 : NULL;
        return true;
    }
    return false;
}

/* Reads the option at `*cursor`, and leaves the cursor on its last word. */
static Status parse_option(Arena *arena, const char *const **cursor, Arguments *arguments)
{
    for (int index = 0; index < OPTION_COUNT; index++) {
        const OptionInfo *option = &OPTION_INFO[index];
        const char *value = NULL;
        if (!matches(option, **cursor, &value))
            continue;
        if (!option->value_name && value)
            return status_error(STATUS_INVALID_ARGUMENT, "%s takes no value", option->long_name);
        if (option->value_name && !value)
            value = *++*cursor;
        if (option->value_name && (!value || !*value))
            return status_error(STATUS_INVALID_ARGUMENT, "%s needs its %s", option->long_name,
                                option->value_name);
        arguments->options[index] = value ? value : "";
        LIST_PUSH(arena, arguments->values[index], arguments->options[index]);
        return OK;
    }
    return status_error(STATUS_INVALID_ARGUMENT, "no option %s", **cursor);
}

Status arguments_parse(Arena *arena, const char *const *words, Arguments *out_arguments)
{
    *out_arguments = (Arguments){0};
    bool options_ended = false;
    for (; *words; words++) {
        const char *word = *words;
        if (!options_ended && !strcmp(word, "--"))
            options_ended = true;
        else if (!options_ended && is_option(word))
            TRY(parse_option(arena, &words, out_arguments));
        else if (!out_arguments->command)
            out_arguments->command = word;
        else
            LIST_PUSH(arena, out_arguments->operands, word);
    }
    return OK;
}
