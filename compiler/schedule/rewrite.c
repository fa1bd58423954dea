/* `rewrite`: a change of algorithm, from stages to stages. */
#include <string.h>

#include "compiler/schedule/automatic/automatic.h"
#include "compiler/schedule/passes.h"
#include "compiler/schedule/rewrites/rewrites.h"

static const struct {
    const char *name;
    StageRewrite *apply;
} rewrites[] = {
    {"byte_operands", rewrite_byte_operands},   {"short_operands", rewrite_short_operands},
    {"plain_operands", rewrite_plain_operands}, {"separate_groups", rewrite_separate_groups},
    {"separate_sum", rewrite_separate_sum},     {"winograd2", rewrite_winograd2},
    {"winograd4", rewrite_winograd4},
};

static Status apply_rewrite(Graph *graph, Stage *stage, const Directive *directive, Stages *order)
{
    Text known = {.arena = graph->arena};
    for (int i = 0; i < COUNT_OF(rewrites); i++) {
        if (strcmp(rewrites[i].name, directive->names.items[0]) == 0) {
            rewrites[i].apply(graph, stage, order);
            return OK;
        }
        text_format(&known, "%s%s", i ? ", " : "", rewrites[i].name);
    }
    return source_error(directive->place, "there is no rewrite \"%s\" (this version has %s)",
                        directive->names.items[0], text_string(&known));
}

Status rewrite_stages(Schedule *schedule)
{
    Graph *graph = schedule->graph;
    Stages order = {0};
    FOR_EACH (stage, graph->stages) {
        StageSchedule *entry = schedule_of(schedule, *stage);
        if ((*stage)->body && entry->is_automatic)
            choose_rewrites(schedule, entry);
        FOR_EACH (directive, entry->block.directives)
            if (directive->kind == DIRECTIVE_REWRITE && (*stage)->body)
                TRY(apply_rewrite(graph, *stage, directive, &order));
        LIST_PUSH(graph->arena, order, *stage);
    }
    graph->stages = order;
    return OK;
}
