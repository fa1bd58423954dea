#include "compiler/schedule/schedule.h"

#include <string.h>

#include "compiler/graph/walk.h"

static bool has_dims(const Expr *expr)
{
    return expr_find(expr, EXPR_DIM).count > 0;
}

static bool is_prepared(Schedule *schedule, const Stage *stage)
{
    if (stage->kind != STAGE_COMPUTED)
        return stage->kind == STAGE_CONSTANT;
    if (schedule->checks_numerics && dtype_is_float(stage->type) && stage->body->kind != EXPR_LOAD)
        return false;
    Exprs loads = expr_find(stage->body, EXPR_LOAD), vars = schedule_loop_vars(stage);
    FOR_EACH (load, loads)
        if (!schedule_of(schedule, (*load)->stage)->is_prepared)
            return false;
    FOR_EACH (var, vars)
        if (has_dims((*var)->extent))
            return false;
    return !has_dims(stage->body) && !graph_is_output(schedule->graph, stage);
}

StageSchedule *schedule_of(Schedule *schedule, Stage *stage)
{
    Arena *arena = schedule->graph->arena;
    while (schedule->stages.count <= stage->id)
        LIST_PUSH(arena, schedule->stages, NULL);
    if (schedule->stages.items[stage->id])
        return schedule->stages.items[stage->id];
    StageSchedule *entry = NEW(arena, StageSchedule);
    *entry = (StageSchedule){.stage = stage,
                             .block.stage = stage->name,
                             .is_automatic = schedule->is_automatic,
                             .is_prepared = is_prepared(schedule, stage),
                             .layout = layout_row_major(stage->rank)};
    FOR_EACH (block, schedule->given) {
        if (strcmp(block->stage, stage->name) == 0) {
            entry->block = *block;
            entry->is_automatic = false;
            break;
        }
    }
    return schedule->stages.items[stage->id] = entry;
}

const Directive *schedule_find(const StageSchedule *entry, DirectiveKind kind)
{
    FOR_EACH (directive, entry->block.directives)
        if (directive->kind == kind)
            return directive;
    return NULL;
}

Stage *schedule_host(const Schedule *schedule, const StageSchedule *entry, const Directive **out_directive)
{
    const Directive *directive = entry->staging ? entry->staging : schedule_find(entry, DIRECTIVE_COMPUTE_AT);
    if (out_directive)
        *out_directive = directive;
    if (!directive)
        return NULL;
    return entry->staging ? entry->staged_for : graph_find(schedule->graph, directive->names.items[0]);
}

Exprs schedule_loop_vars(const Stage *stage)
{
    Exprs vars = {0};
    const Expr *reduction = stage_reduction(stage);
    for (int axis = 0; axis < stage->rank; axis++)
        LIST_PUSH(expr_arena(stage->body), vars, stage->axes[axis]);
    for (int i = 1; reduction && i < reduction->count; i++)
        LIST_PUSH(expr_arena(stage->body), vars, reduction->args[i]);
    return vars;
}

const char *names_add_fresh(Arena *arena, Names *taken, const char *name)
{
    const char *fresh = name;
    for (int number = 2; names_position(*taken, fresh) >= 0; number++)
        fresh = arena_format(arena, "%s_%d", name, number);
    LIST_PUSH(arena, *taken, fresh);
    return fresh;
}

Names schedule_loop_names(Arena *arena, const Stage *stage)
{
    Names names = {0};
    Exprs vars = schedule_loop_vars(stage);
    FOR_EACH (var, vars)
        names_add_fresh(arena, &names, (*var)->name);
    return names;
}

bool schedule_is_absent_helper(const Graph *graph, const char *name)
{
    const char *dot = strrchr(name, '.');
    const char *source = dot ? arena_string(graph->arena, name, (size_t)(dot - name)) : NULL;
    return source && (graph_find(graph, source) || schedule_is_absent_helper(graph, source));
}

/* The stage that loads `tensor` on the way to `reader`, or NULL. */
static const Stage *find_go_between(const Stage *reader, const Stage *tensor)
{
    Exprs loads = expr_find(reader->body, EXPR_LOAD);
    FOR_EACH (load, loads)
        if ((*load)->stage->body && expr_loads_of((*load)->stage->body, tensor).count)
            return (*load)->stage;
    return NULL;
}

bool schedule_stands_for(Schedule *schedule, Stage *stage, const char *name)
{
    while (stage && strcmp(stage->name, name) != 0) {
        const StageSchedule *entry = schedule_of(schedule, stage);
        stage = entry->is_copy && stage->body->has_loads ? expr_find(stage->body, EXPR_LOAD).items[0]->stage
                                                         : entry->rounds;
    }
    return stage;
}

Stage *schedule_operand(Schedule *schedule, const Stage *reader, const char *name)
{
    Exprs loads = expr_find(reader->body, EXPR_LOAD);
    FOR_EACH (load, loads)
        if (schedule_stands_for(schedule, (*load)->stage, name))
            return (*load)->stage;
    return NULL;
}

bool schedule_may_be_simplified(const Schedule *schedule, const Stage *reader, const char *name)
{
    const Stage *named = graph_find(schedule->graph, name);
    for (int axis = 0; named && axis < named->rank; axis++)
        if (named->shape[axis]->range.low <= 1)
            return true;
    return !named || expr_is(stage_count(reader, reader->pool), 0);
}

bool schedule_is_shared(const StageSchedule *entry)
{
    return entry->staging
               ? entry->staging->in_shared
               : schedule_find(entry, DIRECTIVE_COMPUTE_AT) && schedule_find(entry, DIRECTIVE_BIND);
}

Status schedule_check_operand(Schedule *schedule, const Stage *reader, const Directive *directive)
{
    const char *name = directive->names.items[0];
    Stage *named = graph_find(schedule->graph, name);
    if (!named && schedule_is_absent_helper(schedule->graph, name))
        return OK;
    if (!named)
        return source_error(directive->place, "%s has no tensor \"%s\"", schedule->graph->name, name);
    if (schedule_of(schedule, named)->is_inlined)
        return source_error(directive->place,
                            "\"%s\" is inlined, so it has no storage; give it `compute_root`", name);
    if (schedule_may_be_simplified(schedule, reader, name) || schedule_operand(schedule, reader, name))
        return OK;
    const Stage *between = find_go_between(reader, named);
    if (between)
        return source_error(
            directive->place,
            "\"%s\" does not read \"%s\", but \"%s\" does; inline that, or move the directive to its block",
            reader->name, name, between->name);
    return source_error(directive->place, "\"%s\" does not read \"%s\"", reader->name, name);
}

const Expr *schedule_address(Schedule *schedule, const Expr *load)
{
    return layout_address(&schedule_of(schedule, load->stage)->layout, load->pool, load->stage->shape,
                          load->args);
}

void schedule_print(Text *text, const Schedule *schedule)
{
    FOR_EACH (entry, schedule->stages) {
        if (!*entry || (*entry)->stage->kind != STAGE_COMPUTED)
            continue;
        text_format(text, "%s", text->length ? "\n" : "");
        schedule_block_print(text, schedule->graph->name, target_kind_name(schedule->target->kind),
                             &(*entry)->block);
    }
}
