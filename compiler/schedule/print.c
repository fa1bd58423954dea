/* Prints schedules in the form that compiler/lang reads back. */
#include <inttypes.h>
#include <string.h>

#include "compiler/graph/print.h"
#include "compiler/schedule/directive.h"

static const char *const directive_keywords[] = {
#define X(id, keyword) keyword,
    DIRECTIVES(X)
#undef X
};

static const char *const other_keywords[] = {"as", "at",       "by", "in",   "into",
                                             "on", "schedule", "to", "when", "with"};

static bool is_among(const char *name, const char *const *words, int count)
{
    for (int i = 0; i < count; i++) {
        if (strcmp(name, words[i]) == 0)
            return true;
    }
    return false;
}

static void print_name(Text *text, const char *before, const char *name)
{
    text_format(text, "%s", before);
    if (is_among(name, directive_keywords, COUNT_OF(directive_keywords)) ||
        is_among(name, other_keywords, COUNT_OF(other_keywords)))
        name_print_quoted(text, name);
    else
        name_print(text, name);
}

static void print_names(Text *text, const char *const *names, int count)
{
    for (int i = 0; i < count; i++)
        print_name(text, i ? ", " : " ", names[i]);
}

static void print_layout(Text *text, const Directive *layout)
{
    print_name(text, " ", layout->names.items[0]);
    text_format(text, " as");
    FOR_EACH (term, layout->terms) {
        print_name(text, term == layout->terms.items ? " " : ", ", term->axis);
        if (term->kind != TERM_WHOLE)
            text_format(text, " %c %" PRId64, term->kind == TERM_QUOTIENT ? '/' : '%', term->factor);
    }
}

static void print_operands(Text *text, const Directive *directive)
{
    const char *const *names = directive->names.items;
    int count = directive->names.count;
    switch (directive->kind) {
    case DIRECTIVE_SPLIT:
    case DIRECTIVE_SPLIT_REDUCE:
        print_name(text, " ", names[0]);
        text_format(text, " by %" PRId64 " into", directive->factor);
        print_names(text, names + 1, count - 1);
        break;
    case DIRECTIVE_FUSE:
    case DIRECTIVE_TENSORIZE:
        print_names(text, names, count - 1);
        print_name(text, directive->kind == DIRECTIVE_FUSE ? " into " : " with ", names[count - 1]);
        break;
    case DIRECTIVE_BIND:
        print_name(text, " ", names[0]);
        text_format(text, " to %s", names[1]);
        break;
    case DIRECTIVE_COMPUTE_AT:
        print_name(text, " ", names[0]);
        print_name(text, ".", names[1]);
        break;
    case DIRECTIVE_LAYOUT: print_layout(text, directive); break;
    case DIRECTIVE_STAGE:
        print_name(text, " ", names[0]);
        print_name(text, " at ", names[1]);
        text_format(text, " in %s%s%s%s", directive->in_shared ? "shared" : "local",
                    directive->double_buffered ? " double_buffered" : "", directive->packed ? " packed" : "",
                    directive->gathered ? " gathered" : "");
        break;
    case DIRECTIVE_PREFETCH:
        print_name(text, " ", names[0]);
        print_name(text, " at ", names[1]);
        text_format(text, " by %" PRId64 "%s", directive->factor, directive->spread ? " spread" : "");
        break;
    default: print_names(text, names, count); break;
    }
}

static void print_origin(Text *text, const ScheduleBlock *block)
{
    SourcePlace place = block->place;
    if (!place.file) {
        text_format(text, "%s", block->origin ? block->origin : "# automatic\n");
        return;
    }
    /* A line break in the file's name would end the comment. */
    const char *name = place.file->name;
    text_format(text, "# from %.*s:%d\n", (int)strcspn(name, "\r\n"), name, source_line(place));
}

void schedule_block_print(Text *text, const char *function, const char *target, const ScheduleBlock *block)
{
    print_origin(text, block);
    print_name(text, "schedule ", function);
    print_name(text, ".", block->stage);
    text_format(text, " on %s {\n", target);
    FOR_EACH (directive, block->directives) {
        text_format(text, "  %s", directive_keywords[directive->kind]);
        print_operands(text, directive);
        text_format(text, "\n");
    }
    text_format(text, "}\n");
}
