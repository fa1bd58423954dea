/* Applies the loop directives. Splitting or fusing retires a variable and defines it by the new ones. */
#include "compiler/lower/nest.h"

#include <string.h>

#include "compiler/graph/walk.h"
#include "compiler/lower/lower.h"
#include "compiler/schedule/gather.h"

/* A vector loop of up to this many registers is unrolled. */
enum { MOST_VECTORS = 16 };

typedef struct {
    const Expr *var, *value;
    const Expr *parts[2]; /* the variables that replaced it; the second may be NULL */
    LoopRole role;
    const Directive *directive; /* a `fuse` */
} Definition;

typedef struct {
    Arena *arena;
    const Stage *stage;
    Nest *nest;
    const Target *target;
    LIST(Definition) definitions;
} Builder;

static Status find_loop(const Nest *nest, const char *name, SourcePlace place, int *out_depth)
{
    for (*out_depth = 0; *out_depth < nest->loops.count; ++*out_depth)
        if (strcmp(nest->loops.items[*out_depth].var->name, name) == 0)
            return OK;
    if (!nest->loops.count)
        return source_error(place, "no loop \"%s\": this stage is a single value", name);
    Text known = {.arena = expr_arena(nest->loops.items[0].var)};
    FOR_EACH (loop, nest->loops)
        text_format(&known, "%s%s", known.length ? ", " : "", loop->var->name);
    return source_error(place, "no loop \"%s\" (the loops here are %s)", name, text_string(&known));
}

Status nest_find_site(const Nest *nest, const char *name, SourcePlace place, int *out_depth)
{
    TRY(find_loop(nest, name, place, out_depth));
    LoopMode mode = nest->loops.items[*out_depth].mode;
    if (mode == LOOP_VECTOR || mode == LOOP_TERMS)
        return source_error(
            place, "\"%s\" is vectorised, so nothing can be placed in it; name a loop outside it", name);
    return OK;
}

static Status find_unmarked(const Builder *builder, const Directive *directive, int name, int *out_depth)
{
    TRY(find_loop(builder->nest, directive->names.items[name], directive->place, out_depth));
    if (builder->nest->loops.items[*out_depth].mode != LOOP_SERIAL)
        return source_error(directive->place, "\"%s\" is already unrolled, vectorised, parallel or bound",
                            directive->names.items[name]);
    return OK;
}

static Status check_names_distinct(const Builder *builder, SourcePlace place)
{
    Names names = {0};
    FOR_EACH (loop, builder->nest->loops) {
        if (names_position(names, loop->var->name) >= 0)
            return source_error(place, "there is already a loop \"%s\"", loop->var->name);
        LIST_PUSH(builder->arena, names, loop->var->name);
    }
    return names.count < MAX_LOOPS ? OK
                                   : source_error(place, "a stage may have at most %d loops", MAX_LOOPS - 1);
}

static void move_loop(Nest *nest, int from, int to)
{
    Loop *loops = nest->loops.items, moved = loops[from];
    for (int step = from < to ? 1 : -1; from != to; from += step)
        loops[from] = loops[from + step];
    loops[to] = moved;
}

static void split_loop(Builder *builder, int depth, int64_t factor, const char *outer_name,
                       const char *inner_name)
{
    Nest *nest = builder->nest;
    Loop whole = nest->loops.items[depth], outer = whole, inner = whole;
    outer.var = expr_var(outer_name, expr_ceil_div_by(whole.var->extent, factor));
    inner.var = expr_var(inner_name, expr_index(whole.var->pool, factor));
    const Expr *value = expr_add(expr_mul_by(outer.var, factor), inner.var);
    LIST_PUSH(builder->arena, builder->definitions,
              (Definition){whole.var, value, {outer.var, inner.var}, whole.role, NULL});
    nest->loops.items[depth] = outer;
    LIST_PUSH(builder->arena, nest->loops, inner);
    move_loop(nest, nest->loops.count - 1, depth + 1);
}

/* How far one turn of a loop moves the variable that it was split from. */
static double stride_of(const Builder *builder, const Expr *var)
{
    FOR_EACH (definition, builder->definitions)
        if (definition->parts[1] && definition->parts[0] == var)
            return stride_of(builder, definition->var) * (double)definition->parts[1]->extent->value.integer;
    return 1;
}

static Status apply_split(Builder *builder, const Directive *directive)
{
    int depth = 0;
    TRY(find_unmarked(builder, directive, 0, &depth));
    bool makes_partials = directive->kind == DIRECTIVE_SPLIT_REDUCE;
    if (makes_partials && builder->nest->loops.items[depth].role != ROLE_REDUCE)
        return source_error(directive->place, "\"%s\" is not a reduction loop; use `split`",
                            directive->names.items[0]);
    if (stride_of(builder, builder->nest->loops.items[depth].var) * (double)directive->factor > MAX_FACTOR)
        return source_error(directive->place, "with the earlier splits, this makes tiles of over %d points",
                            MAX_FACTOR);
    split_loop(builder, depth, directive->factor, directive->names.items[1], directive->names.items[2]);
    if (makes_partials)
        builder->nest->loops.items[depth + 1].role = ROLE_PARTIAL;
    return check_names_distinct(builder, directive->place);
}

static Status apply_fuse(Builder *builder, const Directive *directive)
{
    Nest *nest = builder->nest;
    int count = directive->names.count - 1, first = 0, depth = 0;
    TRY(find_unmarked(builder, directive, 0, &first));
    Loop *loops = nest->loops.items + first;
    const Expr *extent = loops[0].var->extent;
    for (int i = 1; i < count; i++) {
        TRY(find_unmarked(builder, directive, i, &depth));
        if (depth != first + i)
            return source_error(directive->place, "\"%s\" is not directly inside \"%s\"; reorder them first",
                                directive->names.items[i], directive->names.items[i - 1]);
        if (loops[i].role != loops[0].role)
            return source_error(directive->place, "a reduction loop can only be fused with another");
        extent = size_multiply(extent, loops[i].var->extent);
    }
    const Expr *fused = expr_var(directive->names.items[count], extent), *rest = fused;
    for (int i = count - 1; i >= 0; i--) {
        const Expr *value = i ? expr_mod(rest, loops[i].var->extent) : rest;
        LIST_PUSH(builder->arena, builder->definitions,
                  (Definition){loops[i].var, value, {fused}, loops[i].role, directive});
        rest = expr_div(rest, loops[i].var->extent);
    }
    loops[0].var = fused;
    for (int i = 1; i < count; i++)
        move_loop(nest, first + 1, --nest->loops.count);
    return check_names_distinct(builder, directive->place);
}

/* The loops named take the places that they held between them. */
static Status apply_reorder(Builder *builder, const Directive *directive)
{
    Loop *loops = builder->nest->loops.items, named[MAX_LOOPS];
    LoopSet places = 0;
    for (int i = 0, depth = 0; i < directive->names.count; i++) {
        TRY(find_loop(builder->nest, directive->names.items[i], directive->place, &depth));
        if (places & loop_bit(depth))
            return source_error(directive->place, "\"%s\" is named twice", directive->names.items[i]);
        places |= loop_bit(depth);
        named[i] = loops[depth];
    }
    for (int depth = 0, next = 0; next < directive->names.count; depth++)
        if (places & loop_bit(depth))
            loops[depth] = named[next++];
    return OK;
}

static Status apply_mark(Builder *builder, const Directive *directive, LoopMode mode)
{
    int depth = 0;
    TRY(find_unmarked(builder, directive, 0, &depth));
    Loop *marked = &builder->nest->loops.items[depth];
    const char *name = marked->var->name;
    if (mode != LOOP_UNROLLED && marked->role == ROLE_REDUCE)
        return source_error(
            directive->place,
            "the turns of \"%s\" add to the same result, so they would race; use `split_reduce` first", name);
    if (mode == LOOP_UNROLLED && marked->var->extent->kind != EXPR_CONSTANT)
        return source_error(
            directive->place,
            "the extent of \"%s\" varies with the request; split it, and unroll the inner loop", name);
    double points = 1;
    FOR_EACH (loop, builder->nest->loops) {
        if (mode == LOOP_VECTOR && loop->mode == LOOP_VECTOR)
            return source_error(directive->place,
                                "\"%s\" is vectorised already, and a stage has one vector loop",
                                loop->var->name);
        if (loop->mode == LOOP_UNROLLED || (loop == marked && mode == LOOP_UNROLLED))
            points *= (double)loop->var->range.high + 1;
    }
    if (points > MAX_UNROLLED_POINTS)
        return source_error(directive->place, "this would unroll %.0f points, and the limit is %d", points,
                            MAX_UNROLLED_POINTS);
    marked->mode = mode;
    if (directive->kind == DIRECTIVE_BIND)
        marked->binding = directive_binding(directive);
    return OK;
}

static Status apply_tensorize(Builder *builder, const Directive *directive)
{
    int terms = 0, depth = 0;
    TRY(check_tensorize(builder->target, builder->stage, directive, &terms));
    TRY(apply_mark(builder, directive, LOOP_VECTOR));
    TRY(find_unmarked(builder, directive, 1, &depth));
    Loop *loop = &builder->nest->loops.items[depth];
    if (loop->role != ROLE_REDUCE || !expr_is(loop->var->extent, terms))
        return source_error(directive->place,
                            "%s sums %d terms; split a reduction loop by %d, and name its inner loop second",
                            directive->names.items[2], terms, terms);
    loop->mode = LOOP_TERMS;
    return OK;
}

static Status apply_directive(Builder *builder, const Directive *directive)
{
    switch (directive->kind) {
    case DIRECTIVE_SPLIT:
    case DIRECTIVE_SPLIT_REDUCE: return apply_split(builder, directive);
    case DIRECTIVE_FUSE: return apply_fuse(builder, directive);
    case DIRECTIVE_REORDER: return apply_reorder(builder, directive);
    case DIRECTIVE_UNROLL: return apply_mark(builder, directive, LOOP_UNROLLED);
    case DIRECTIVE_VECTORIZE: return apply_mark(builder, directive, LOOP_VECTOR);
    case DIRECTIVE_TENSORIZE: return apply_tensorize(builder, directive);
    case DIRECTIVE_BIND:
    case DIRECTIVE_PARALLEL: return apply_mark(builder, directive, LOOP_PARALLEL);
    default: return OK;
    }
}

/* Cuts the vector loop into registers, and makes their lanes the innermost loop. */
static void fit_vector_loop(Builder *builder, const Target *target)
{
    int lanes = target->vector_lanes;
    Nest *nest = builder->nest;
    int depth = 0;
    while (depth < nest->loops.count && nest->loops.items[depth].mode != LOOP_VECTOR)
        depth++;
    if (depth == nest->loops.count)
        return;
    const Expr *var = nest->loops.items[depth].var, *reduction = stage_reduction(builder->stage);
    if (var->extent->kind != EXPR_CONSTANT || var->range.high >= lanes) {
        split_loop(builder, depth, lanes, arena_format(builder->arena, "%s_vector", var->name), var->name);
        Loop *vectors = &nest->loops.items[depth++];
        bool is_short = var->extent->kind == EXPR_CONSTANT && vectors->var->range.high < MOST_VECTORS;
        nest->cut = (VectorCut){var, vectors->var, nest->loops.items[depth].var};
        vectors->mode = is_short ? LOOP_UNROLLED : LOOP_SERIAL;
    }
    move_loop(nest, depth, nest->loops.count - 1);
    for (depth = 0; depth < nest->loops.count - 2; depth++)
        if (nest->loops.items[depth].mode == LOOP_TERMS)
            move_loop(nest, depth, nest->loops.count - 2);
    nest->has_vector_sums =
        !target_is_gpu(target) && reduction && vectors_hold(reduction->type) && var->range.high > 0;
}

static void lead_with_parallel_loops(Nest *nest)
{
    int led = 0;
    for (BindLevel level = BOUND_TO_NOTHING; level <= BOUND_TO_THREADS; level++)
        for (int depth = led; depth < nest->loops.count; depth++)
            if (nest->loops.items[depth].mode == LOOP_PARALLEL &&
                nest->loops.items[depth].binding.level == level)
                move_loop(nest, depth, led++);
}

static bool is_tile(const Nest *nest, LoopSet loops)
{
    for (int depth = 0; depth < nest->loops.count; depth++) {
        LoopMode mode = nest->loops.items[depth].mode;
        if (loops & loop_bit(depth) && (mode == LOOP_UNROLLED || mode == LOOP_VECTOR))
            return true;
    }
    return false;
}

/* Such a variable is worth a name, since the last tile can then be told from the others by its value. */
static bool counts_tiles(const Builder *builder, const Definition *definition)
{
    FOR_EACH (other, builder->definitions)
        if (other->parts[1] && other->parts[0] == definition->var)
            return definition->role == ROLE_SPATIAL;
    return false;
}

typedef struct {
    const Expr *value;
    LoopSet needs;
} Resolved;

static const Resolved *resolve_as(Builder *builder, ExprMap *resolved, const Expr *var, Resolved result)
{
    expr_map_put(resolved, var, arena_copy(builder->arena, &result, sizeof result));
    return expr_map_get(resolved, var);
}

/* Expresses each retired variable by the loops, newest first, and guards the splits that overrun. A guard on
 * a reduction must not skip the store, so it waits for the reduction to begin. */
static void resolve_definitions(Builder *builder, ExprMap *resolved, bool plain_values)
{
    Nest *nest = builder->nest;
    LoopSet reducing = nest_loops_with(nest, ROLE_REDUCE, 0);
    for (int depth = 0; depth < nest->loops.count; depth++)
        resolve_as(builder, resolved, nest->loops.items[depth].var,
                   (Resolved){nest->loops.items[depth].var, loop_bit(depth)});
    for (int i = builder->definitions.count - 1; i >= 0; i--) {
        const Definition *definition = &builder->definitions.items[i];
        bool is_split = definition->parts[1];
        const Resolved *first = expr_map_get(resolved, definition->parts[0]);
        const Resolved *second = is_split ? expr_map_get(resolved, definition->parts[1]) : first;
        Resolved result = {expr_substitute(definition->value, definition->parts,
                                           (const Expr *[]){first->value, second->value}, 1 + is_split),
                           first->needs | second->needs};
        if (is_split) {
            bool overruns = !expr_is(expr_less(definition->value, definition->var->extent), true);
            Guard guard = {.condition = overruns ? expr_less(result.value, definition->var->extent)
                                                 : expr_bool(result.value->pool, true)};
            result.needs |= definition->role == ROLE_SPATIAL ? 0 : reducing & -reducing;
            guard.needs = result.needs;
            guard.is_spatial = definition->role == ROLE_SPATIAL;
            if (!plain_values && overruns && counts_tiles(builder, definition) &&
                !is_tile(nest, result.needs)) {
                guard.value = result.value;
                guard.var = result.value = definition->var;
            }
            LIST_PUSH(builder->arena, nest->guards, guard);
        }
        resolve_as(builder, resolved, definition->var, result);
    }
}

/* Digits that are put together again are the fused loop, even where algebra on sizes could not show it. */
static void name_fused_indices(Builder *builder, const StageSchedule *entry, const Region *region,
                               const ExprMap *resolved)
{
    for (int axis = 0; axis < builder->stage->rank; axis++)
        if (region->extent[axis] != builder->stage->shape[axis])
            return;
    LoopGroups groups = schedule_loop_groups(builder->arena, entry);
    FOR_EACH (group, groups) {
        if (!group->fuse || !group->index->has_vars)
            continue;
        FOR_EACH (definition, builder->definitions) {
            if (definition->directive != group->fuse)
                continue;
            const Resolved *fused = expr_map_get(resolved, definition->parts[0]);
            LIST_PUSH(builder->arena, builder->nest->vars, group->index);
            LIST_PUSH(builder->arena, builder->nest->values, fused->value);
            break;
        }
    }
}

Status nest_build(const Schedule *schedule, const StageSchedule *entry, const Region *region,
                  bool plain_values, Nest *out_nest)
{
    const Stage *stage = entry->stage;
    Builder builder = {
        .arena = schedule->graph->arena, .stage = stage, .nest = out_nest, .target = schedule->target};
    *out_nest = (Nest){.vars = schedule_loop_vars(stage)};
    Names names = schedule_loop_names(builder.arena, stage);
    if (names.count >= MAX_LOOPS)
        return status_error(STATUS_INVALID_ARGUMENT, "\"%s\" has more than %d loops", stage->name,
                            MAX_LOOPS - 1);
    for (int i = 0; i < names.count; i++) {
        bool is_axis = i < stage->rank;
        const Expr *var =
            expr_var(names.items[i], is_axis ? region->extent[i] : out_nest->vars.items[i]->extent);
        LIST_PUSH(builder.arena, out_nest->loops,
                  (Loop){.var = var, .role = is_axis ? ROLE_SPATIAL : ROLE_REDUCE});
        LIST_PUSH(builder.arena, out_nest->values, var);
    }
    FOR_EACH (directive, entry->block.directives)
        TRY(apply_directive(&builder, directive));
    fit_vector_loop(&builder, schedule->target);
    lead_with_parallel_loops(out_nest);

    ExprMap resolved = {.arena = builder.arena};
    resolve_definitions(&builder, &resolved, plain_values);
    for (int i = 0; i < names.count; i++) {
        const Resolved *result = expr_map_get(&resolved, out_nest->values.items[i]);
        const Expr *value = i < stage->rank ? expr_add(region->start[i], result->value) : result->value;
        out_nest->values.items[i] = value;
        if (i < stage->rank && region->extent[i] != stage->shape[i]) {
            const Expr *local = expr_add(region->start[i], expr_var("", region->extent[i]));
            Guard low = {.condition = expr_less_equal(expr_index(stage->pool, 0), value),
                         .needs = result->needs,
                         .is_spatial = true};
            Guard high = {
                .condition = expr_less(value, stage->shape[i]), .needs = result->needs, .is_spatial = true};
            LIST_PUSH(builder.arena, out_nest->guards, low);
            if (!expr_is(expr_less(local, stage->shape[i]), true))
                LIST_PUSH(builder.arena, out_nest->guards, high);
        }
    }
    if (schedule_gathers(entry))
        name_fused_indices(&builder, entry, region, &resolved);
    return OK;
}

LoopSet nest_loops_with(const Nest *nest, LoopRole role, int first)
{
    LoopSet loops = 0;
    for (int depth = first; depth < nest->loops.count; depth++)
        loops |= nest->loops.items[depth].role == role ? loop_bit(depth) : 0;
    return loops;
}

LoopSet nest_loops_bound_to(const Nest *nest, BindLevel level)
{
    LoopSet loops = 0;
    for (int depth = 0; depth < nest->loops.count; depth++)
        loops |= nest->loops.items[depth].binding.level == level ? loop_bit(depth) : 0;
    return loops;
}

LoopSet nest_distant_partials(const Nest *nest)
{
    return nest_loops_with(nest, ROLE_PARTIAL, 0) & loops_above(nest_reduction_depth(nest)) &
           ~nest_loops_bound_to(nest, BOUND_TO_THREADS);
}

int nest_reduction_depth(const Nest *nest)
{
    int depth = 0;
    while (depth < nest->loops.count &&
           (nest->loops.items[depth].role == ROLE_SPATIAL || nest->loops.items[depth].mode == LOOP_PARALLEL))
        depth++;
    return depth;
}

const Expr *nest_express(const Nest *nest, const Expr *expr)
{
    return expr_substitute(expr, nest->vars.items, nest->values.items, nest->vars.count);
}
