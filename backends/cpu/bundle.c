#include "backends/cpu/bundle.h"

#include <ctype.h>
#include <string.h>

typedef LIST(const char *) Names;

/* The first name that an opening parenthesis follows, attributes aside. NULL if the line has none. */
static const char *declared_name(Arena *arena, const char *line)
{
    int depth = 0;
    for (const char *at = line, *word = line; *at && *at != '\n'; at++) {
        if (*at == '(' && depth++ == 0 && at > word && *word != '_')
            return arena_string(arena, word, (size_t)(at - word));
        depth -= *at == ')';
        if (!isalnum((unsigned char)*at) && *at != '_')
            word = at + 1;
    }
    return NULL;
}

static Names list_functions(Arena *arena, const char *source)
{
    Names names = {0};
    LIST_PUSH(arena, names, KERNEL_SYMBOL);
    for (const char *at = source; (at = strstr(at, "static ")); at++) {
        const char *name = at == source || at[-1] == '\n' ? declared_name(arena, at) : NULL;
        if (name)
            LIST_PUSH(arena, names, name);
    }
    return names;
}

/* Types need no new names, since C lets a typedef be repeated. */
void bundle_add(Text *bundle, const char *source, int place)
{
    Names names = list_functions(bundle->arena, source);
    FOR_EACH (name, names)
        text_format(bundle, "#define %s %s_in_%d\n", *name, *name, place);
    text_format(bundle, "%s\n", source);
    FOR_EACH (name, names)
        text_format(bundle, "#undef %s\n", *name);
}
