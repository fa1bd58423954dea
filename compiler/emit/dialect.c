#include "compiler/emit/dialect.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "common/prefix.h"

typedef struct {
    Text *text;
    const Dialect *dialect;
    const Target *target;
    LIST(const char *) seen;
} Support;

static const char *expand(const Support *support, const char *pattern, const char *type)
{
    Text text = {.arena = support->text->arena};
    for (const char *next = pattern; *next; next++) {
        if (*next != '$') {
            text_append(&text, next, 1);
        } else if (*++next == 'T') {
            text_format(&text, "%s", type);
        } else if (*next == '$') {
            text_append(&text, next, 1);
        } else if (*next == 'N') {
            text_format(&text, "%d", support->target->vector_lanes);
        } else {
            int distance = next[2] - '0';
            for (int lane = 0; lane < support->target->vector_lanes; lane++)
                text_format(&text, "%sv[%d]", lane ? ", " : "",
                            (lane ^ distance) % support->target->vector_lanes);
            next += strlen("P(n");
        }
    }
    return text_string(&text);
}

static const char *find_routine(const Support *support, const Routine *rows, const char *name)
{
    const char *suffix = strrchr(name, '_');
    for (const Routine *row = rows; row->name; row++) {
        const char *variable = strchr(row->name, '$');
        bool is_named = variable ? suffix && variable - row->name == suffix + 1 - name &&
                                       strncmp(row->name, name, (size_t)(variable - row->name)) == 0
                                 : strcmp(row->name, name) == 0;
        if (is_named && (!row->isas || row->isas >> support->target->isa & 1))
            return expand(support, row->text, suffix ? suffix + 1 : "");
    }
    return NULL;
}

static bool see(Support *support, const char *name, size_t length)
{
    FOR_EACH (seen, support->seen)
        if (strncmp(*seen, name, length) == 0 && !(*seen)[length])
            return false;
    LIST_PUSH(support->text->arena, support->seen, arena_string(support->text->arena, name, length));
    return true;
}

/* Each routine is printed after those that it calls. */
static void print_routines_called(Support *support, const char *code)
{
    for (const char *end = strchr(code, '('); end; end = strchr(end + 1, '(')) {
        const char *start = end;
        while (start > code && (isalnum((unsigned char)start[-1]) || start[-1] == '_'))
            start--;
        if (start == end || !see(support, start, (size_t)(end - start)))
            continue;
        const char *name = support->seen.items[support->seen.count - 1];
        const char *routine = find_routine(support, support->dialect->routines, name);
        routine = routine ? routine : find_routine(support, portable_routines, name);
        if (!routine)
            continue;
        print_routines_called(support, routine);
        bool has_attribute = starts_with(routine, "__attribute__");
        const char *before = *routine == '#' ? "" : has_attribute ? "static " : support->dialect->inlined;
        text_format(support->text, "%s%s\n", before, routine);
    }
}

void dialect_print_support(Text *text, const Dialect *dialect, const Target *target, const char *code)
{
    Support support = {.text = text, .dialect = dialect, .target = target};
    text_format(text, "%s", expand(&support, dialect->preamble, ""));
    print_routines_called(&support, code);
}

const Dialect *dialect_for(const Target *target)
{
    static const Dialect *const dialects[] = {
        [TARGET_CPU] = &dialect_c, [TARGET_CUDA] = &dialect_cuda, [TARGET_OPENCL] = &dialect_opencl};
    return dialects[target->kind];
}
