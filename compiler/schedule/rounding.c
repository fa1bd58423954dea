/* Mixed precision. Each f32 operand of a contraction gets a twin: a stage that holds its elements rounded to
 * 16 bits. Later rounds inline the producer into the twin, or prepare it, as with any other stage. Which
 * values are rounded is the same on every target. Only the twin's type differs: it is f32 where a CPU would
 * otherwise widen each element again at every use. */
#include "compiler/graph/walk.h"
#include "compiler/schedule/automatic/dot.h"
#include "compiler/schedule/passes.h"
#include "compiler/schedule/rewrites/quantized.h"
#include "compiler/schedule/rewrites/rewrites.h"

typedef struct {
    Schedule *schedule;
    Stages order;   /* the graph's stages so far, with the twins among them */
    ExprMap twins;  /* by the source's own element, cast to the twin's type */
    int node;       /* of the contraction */
    bool pads_late; /* a padded copy's twin may read the twin of what it pads */
} Rounder;

static Stage *twin_of(Rounder *rounder, Stage *source, DType type);

/* The load in a stage that only moves or pads elements, if it is no more work to round those. Or NULL. */
static const Expr *find_viewed(const Rounder *rounder, const StageSchedule *entry)
{
    const Expr *load = entry->stage->body;
    if (!load || entry->is_prepared || !(entry->is_automatic || schedule_find(entry, DIRECTIVE_INLINE)))
        return NULL;
    if ((load->kind == EXPR_SELECT || load->kind == EXPR_BLEND) && rounder->pads_late &&
        load->args[2] == expr_real(load->pool, DTYPE_F32, 0))
        load = load->args[1];
    if (load->kind != EXPR_LOAD || expr_find(entry->stage->body, EXPR_LOAD).count != 1)
        return NULL;
    enum { MOST_SLICES = 3 };
    double share = load->stage->kind == STAGE_INPUT ? 1 : MOST_SLICES;
    return estimate_count(entry->stage) * share >= estimate_count(load->stage) ? load : NULL;
}

static const Expr *rounded_element(Rounder *rounder, const StageSchedule *entry, DType type)
{
    Stage *source = entry->stage;
    const Expr *viewed = find_viewed(rounder, entry);
    if (!viewed) {
        DType narrow = target_mixed_type(rounder->schedule->target);
        return expr_cast(type, expr_cast(narrow, expr_load(source, source->axes)));
    }
    const Expr *load = expr_load(twin_of(rounder, viewed->stage, type), viewed->args);
    return viewed == source->body ? load
                                  : expr_select(source->body->args[0], load, expr_real(load->pool, type, 0));
}

/* A schedule that was written with no thought of twins may have its source computed in the reader's loops. */
static void follow_given_block(Schedule *schedule, const StageSchedule *source, StageSchedule *twin)
{
    if (twin->block.directives.count ||
        !(schedule_find(source, DIRECTIVE_INLINE) || schedule_find(source, DIRECTIVE_COMPUTE_AT)))
        return;
    FOR_EACH (block, schedule->given)
        if (graph_find(schedule->graph, block->stage) == twin->stage)
            return;
    Writer writer = writer_start(schedule, twin);
    write_directive(&writer, DIRECTIVE_INLINE, NULL);
    twin->is_automatic = false;
}

static Stage *twin_of(Rounder *rounder, Stage *source, DType type)
{
    Schedule *schedule = rounder->schedule;
    Graph *graph = schedule->graph;
    const Expr *key = expr_cast(type, expr_load(source, source->axes));
    Stage *twin = (Stage *)expr_map_get(&rounder->twins, key);
    if (twin)
        return twin;
    const StageSchedule *entry = schedule_of(schedule, source);
    const Expr *element = rounded_element(rounder, entry, type);
    twin = make_copy(graph, source, arena_format(graph->arena, "%s.rounded", source->name));
    twin->type = type;
    twin->body = expr_substitute(element, source->axes, twin->axes, source->rank);
    twin->node = schedule->op_by_op || !source->body ? rounder->node : source->node;
    for (int axis = 0; axis < source->rank; axis++)
        twin->size_names[axis] =
            source->size_names[axis] ? source->size_names[axis] : source->axes[axis]->name;
    schedule_of(schedule, twin)->rounds = source;
    follow_given_block(schedule, entry, schedule_of(schedule, twin));
    LIST_PUSH(graph->arena, rounder->order, twin);
    expr_map_put(&rounder->twins, key, twin);
    return twin;
}

static const Expr *round_operand(Rounder *rounder, const Expr *operand, DType type)
{
    const Expr *load = operand_load(operand);
    if (!load || load->type != DTYPE_F32)
        return operand;
    return expr_replace(operand, load, stage_read(twin_of(rounder, load->stage, type), load->args));
}

/* ---- Contractions ---- */

/* A sum that uses each element once, such as a variance, has nothing to gain. Nor has one of bytes. */
static bool is_rounded(Graph *graph, const Stage *stage)
{
    const Expr *loads[2];
    Quantized factors[2];
    if (!stage->body || !find_operands(stage, loads) || stage_reduction(stage)->type != DTYPE_F32)
        return false;
    bool has_reuse = false;
    for (int axis = 0; axis < stage->rank; axis++)
        has_reuse |= expr_uses(loads[0], stage->axes[axis]) != expr_uses(loads[1], stage->axes[axis]);
    return has_reuse && !find_quantized(graph, stage, factors);
}

/* With few rows, the time goes on fetching the weights, and widening them is free. */
static bool waits_for_weights(Schedule *schedule, const Stage *stage, const Contraction *contraction)
{
    enum { FEW_ROWS = 16, LARGE_WEIGHTS = 1 << 16 };
    Stage *panel = contraction->panel->stage;
    if (!schedule_of(schedule, panel)->is_prepared || estimate_count(panel) < LARGE_WEIGHTS)
        return false;
    const Expr *rows = expr_index(stage->pool, 1);
    for (int axis = 0; axis < stage->rank; axis++)
        rows = contraction->is_row[axis] ? size_multiply(rows, stage->shape[axis]) : rows;
    return graph_decide(schedule->graph, expr_less_equal(rows, expr_index(stage->pool, FEW_ROWS)));
}

static void round_contraction(Rounder *rounder, Stage *stage)
{
    Schedule *schedule = rounder->schedule;
    Contraction contraction;
    bool is_gpu = target_is_gpu(schedule->target);
    bool is_dense = !is_gpu && find_contraction(schedule, stage, &contraction) && contraction.is_dense;
    bool is_dot = is_dense && suits_dot(schedule, stage, &contraction, INSTRUCTION_DOT_BF16);
    const Expr *narrow_panel =
        is_dense && !is_dot && waits_for_weights(schedule, stage, &contraction) ? contraction.panel : NULL;
    rounder->node = stage->node;
    rounder->pads_late = !is_dot;
    if (is_dot)
        rewrite_plain_operands(schedule->graph, stage, &rounder->order);
    const Expr *product = stage_reduction(stage)->args[0], *operands[2];
    for (int side = 0; side < 2; side++) {
        bool is_narrow = is_gpu || is_dot || product->args[side] == narrow_panel;
        operands[side] = round_operand(rounder, product->args[side],
                                       is_narrow ? target_mixed_type(schedule->target) : DTYPE_F32);
    }
    const Expr *sum = stage_reduction(stage);
    stage->body = expr_replace(
        stage->body, sum,
        expr_reduce(EXPR_ADD, expr_mul(operands[0], operands[1]), sum->args + 1, sum->count - 1));
}

void round_operands(Schedule *schedule)
{
    Graph *graph = schedule->graph;
    Rounder rounder = {schedule, .twins.arena = graph->arena};
    FOR_EACH (stage, graph->stages) {
        schedule_of(schedule, *stage);
        if (is_rounded(graph, *stage))
            round_contraction(&rounder, *stage);
        LIST_PUSH(graph->arena, rounder.order, *stage);
    }
    graph->stages = rounder.order;
}
