#include "compiler/schedule/gather.h"

#include "compiler/graph/walk.h"

static LoopGroup group_of(const char *name, Exprs vars, const Directive *fuse)
{
    ExprPool *pool = vars.items[0]->pool;
    LoopGroup group = {name, vars, expr_index(pool, 0), expr_index(pool, 1), fuse};
    FOR_EACH (var, vars) {
        group.index = expr_add(expr_mul(group.index, (*var)->extent), *var);
        group.extent = size_multiply(group.extent, (*var)->extent);
    }
    return group;
}

LoopGroups schedule_loop_groups(Arena *arena, const StageSchedule *entry)
{
    Exprs vars = schedule_loop_vars(entry->stage);
    Names names = schedule_loop_names(arena, entry->stage),
          untouched = schedule_loop_names(arena, entry->stage);
    bool *is_grouped = NEW_ARRAY(arena, bool, vars.count);
    LoopGroups groups = {0};
    FOR_EACH (directive, entry->block.directives) {
        bool splits = directive->kind == DIRECTIVE_SPLIT || directive->kind == DIRECTIVE_SPLIT_REDUCE;
        int retired = directive->kind == DIRECTIVE_FUSE ? directive->names.count - 1 : splits;
        Exprs members = {0};
        for (int i = 0; i < retired; i++) {
            int place = names_position(untouched, directive->names.items[i]);
            if (place >= 0) {
                LIST_PUSH(arena, members, vars.items[place]);
                untouched.items[place] = "";
            }
        }
        if (directive->kind != DIRECTIVE_FUSE || !members.count || members.count < retired)
            continue;
        FOR_EACH (member, members)
            is_grouped[expr_position(vars.items, vars.count, *member)] = true;
        LIST_PUSH(arena, groups, group_of(directive->names.items[retired], members, directive));
    }
    for (int i = 0; i < vars.count; i++)
        if (!is_grouped[i])
            LIST_PUSH(arena, groups, group_of(names.items[i], (Exprs){vars.items + i, 1, 1}, NULL));
    return groups;
}

bool schedule_gathers(const StageSchedule *entry)
{
    FOR_EACH (directive, entry->block.directives)
        if (directive->gathered)
            return true;
    return false;
}

/* Whether `factor` reads one element of the tensor, or of a copy of it in another layout, and nothing else.
 */
static bool is_operand(Schedule *schedule, const Expr *factor, const char *name)
{
    Exprs loads = expr_find(factor, EXPR_LOAD);
    if (loads.count != 1)
        return false;
    Stage *source = loads.items[0]->stage;
    return strcmp(source->name, name) == 0 ||
           (!schedule_of(schedule, source)->staging && schedule_stands_for(schedule, source, name));
}

static Stage *declare_gathered(Graph *graph, const char *name, const Expr *operand, LoopGroups groups)
{
    const Expr *shape[MAX_RANK];
    const char *axis_names[MAX_RANK];
    for (int axis = 0; axis < groups.count; axis++) {
        shape[axis] = groups.items[axis].extent;
        axis_names[axis] = groups.items[axis].name;
    }
    Stage *gathered = graph_declare(graph, name, operand->type, groups.count, shape, axis_names);
    Exprs vars = {0}, digits = {0};
    for (int axis = 0; axis < groups.count; axis++) {
        const Expr *rest = gathered->axes[axis];
        for (int i = groups.items[axis].vars.count - 1; i >= 0; i--) {
            const Expr *var = groups.items[axis].vars.items[i];
            LIST_PUSH(graph->arena, vars, var);
            LIST_PUSH(graph->arena, digits, i ? expr_mod(rest, var->extent) : rest);
            rest = expr_div(rest, var->extent);
        }
    }
    gathered->body = expr_substitute(operand, vars.items, digits.items, vars.count);
    return gathered;
}

static LoopGroups groups_used_by(Arena *arena, const StageSchedule *reader, const Expr *operand)
{
    LoopGroups all = schedule_loop_groups(arena, reader), used = {0};
    FOR_EACH (group, all) {
        bool is_used = false;
        FOR_EACH (var, group->vars)
            is_used |= expr_uses(operand, *var);
        if (is_used)
            LIST_PUSH(arena, used, *group);
    }
    return used;
}

Status gather_operand(Schedule *schedule, StageSchedule *reader, const Directive *directive, const char *name,
                      Stage **out_gathered)
{
    Graph *graph = schedule->graph;
    Stage *stage = reader->stage;
    const char *tensor = directive->names.items[0];
    const Expr *sum = stage_reduction(stage), *product = sum ? sum->args[0] : NULL;
    int side = product && product->kind == EXPR_MUL ? 0 : 2;
    while (side < 2 && !is_operand(schedule, product->args[side], tensor))
        side++;
    *out_gathered = NULL;
    if (side == 2 && schedule_may_be_simplified(schedule, stage, tensor))
        return OK;
    if (side == 2)
        return source_error(
            directive->place,
            "\"%s\" is not a factor of a product that \"%s\" sums, so it cannot be `gathered`", tensor,
            stage->name);
    LoopGroups groups = groups_used_by(graph->arena, reader, product->args[side]);
    if (groups.count > MAX_RANK)
        return source_error(directive->place, "\"%s\" is read along more than %d loops; fuse some of them",
                            tensor, MAX_RANK);
    const Expr *indices[MAX_RANK], *factors[] = {product->args[0], product->args[1]};
    for (int axis = 0; axis < groups.count; axis++)
        indices[axis] = groups.items[axis].index;
    *out_gathered = declare_gathered(graph, name, factors[side], groups);
    (*out_gathered)->node = stage->node;
    factors[side] = expr_load(*out_gathered, indices);
    stage->body = expr_replace(
        stage->body, sum,
        expr_reduce(sum->combiner, expr_mul(factors[0], factors[1]), sum->args + 1, sum->count - 1));
    return OK;
}
