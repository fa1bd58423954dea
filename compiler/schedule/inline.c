/* `inline`: a stage's expression takes the place of each load of it. An epilogue is a reader into which a
 * reduction was inlined, so it works on the accumulators and nothing is stored in between. */
#include "compiler/graph/walk.h"
#include "compiler/schedule/automatic/automatic.h"
#include "compiler/schedule/passes.h"

enum { MOST_NODES = 20000 };

void record_reads(Schedule *schedule, Stage *reader, const Expr *expr)
{
    Exprs loads = expr_find(expr, EXPR_LOAD);
    FOR_EACH (load, loads) {
        Stages *readers = &schedule_of(schedule, (*load)->stage)->readers;
        bool is_known = false;
        FOR_EACH (known, *readers)
            is_known |= *known == reader;
        if (!is_known)
            LIST_PUSH(schedule->graph->arena, *readers, reader);
    }
}

static const Expr *expand_load(const Expr *expr, void *stage)
{
    return expr->kind == EXPR_LOAD && expr->stage == stage ? stage_body_at(stage, expr->args) : expr;
}

/* A reduction is evaluated unconditionally, so it may only replace a load that is always in range. */
static Status check_reduction_fits(const Stage *stage, const Stage *reader, SourcePlace place)
{
    Exprs loads = expr_loads_of(reader->body, stage);
    if (loads.count && (loads.count > 1 || reader->body->has_reduce))
        return source_error(place, "inlining would put two reductions in \"%s\"; use compute_at",
                            reader->name);
    bool is_empty = expr_is(stage_count(reader, reader->pool), 0);
    if (loads.count && !loads.items[0]->is_total && !is_empty)
        return source_error(place, "\"%s\" reads this reduction conditionally; use compute_at", reader->name);
    return OK;
}

static Status inline_stage(Schedule *schedule, StageSchedule *entry, SourcePlace place)
{
    Stage *stage = entry->stage;
    const char *reason = graph_why_stored(schedule->graph, stage);
    if (reason)
        return source_error(place, "\"%s\" %s, so it must be stored", stage->name, reason);
    FOR_EACH (item, entry->readers) {
        Stage *reader = *item;
        if (stage->body->has_reduce)
            TRY(check_reduction_fits(stage, reader, place));
        if (stage_nests_too_deep(stage, reader))
            return source_error(place,
                                "inlining would nest / and %% over %d deep in \"%s\"; use compute_root",
                                MAX_DIVISIONS, reader->name);
        reader->body = expr_rewrite(reader->body, expand_load, stage);
        if (reader->body->depth > 2 * MAX_EXPR_DEPTH || expr_count_nodes(reader->body) > MOST_NODES)
            return source_error(place, "inlining makes \"%s\" too large; use compute_root", reader->name);
        record_reads(schedule, reader, reader->body);
        LIST_PUSH(schedule->graph->arena, schedule_of(schedule, reader)->inlined, stage);
    }
    entry->is_inlined = true;
    return OK;
}

Status inline_stages(Schedule *schedule)
{
    Graph *graph = schedule->graph;
    FOR_EACH (stage, graph->stages)
        schedule_of(schedule, *stage);
    for (int i = graph->stages.count - 1; i >= 0; i--) {
        StageSchedule *entry = schedule_of(schedule, graph->stages.items[i]);
        if (entry->stage->kind != STAGE_COMPUTED)
            continue;
        if (entry->is_automatic)
            choose_inlining(schedule, entry);
        const Directive *directive = schedule_find(entry, DIRECTIVE_INLINE);
        if (directive)
            TRY(inline_stage(schedule, entry, directive->place));
        else
            record_reads(schedule, entry->stage, entry->stage->body);
    }
    Stages kept = {0};
    FOR_EACH (stage, graph->stages)
        if (!schedule_of(schedule, *stage)->is_inlined)
            LIST_PUSH(graph->arena, kept, *stage);
    graph->stages = kept;
    return OK;
}
