/* `stage ... in shared`: the block's threads take the elements of the box in turn, in the order that suits
 * the source. What lies outside the tensor is stored as zero. */
#include "compiler/graph/bounds.h"
#include "compiler/lower/builder.h"

enum { MOST_HELD_ELEMENTS = 16, BANKS = 32, WIDE_LOAD = 4 };

static int innermost_axis(const Placed *copy)
{
    return copy->layout.terms[copy->layout.count - 1].axis;
}

/* The copy's axis along which neighbouring threads read neighbouring elements. */
static int coalescing_axis(KernelBuilder *builder, const Placed *copy)
{
    const Stage *stage = copy->entry->stage;
    Exprs loads = expr_find(stage->body, EXPR_LOAD);
    const Expr *load = loads.count ? loads.items[loads.count - 1] : NULL;
    const Layout *source = load ? &schedule_of(builder->schedule, load->stage)->layout : NULL;
    for (int i = source ? source->count - 1 : -1; i >= 0; i--) {
        for (int own = copy->layout.count - 1; own >= 0; own--) {
            int axis = copy->layout.terms[own].axis;
            if (!expr_is(copy->region.extent[axis], 1) &&
                expr_uses(load->args[source->terms[i].axis], stage->axes[axis]))
                return axis;
        }
    }
    return innermost_axis(copy);
}

/* Whether threads that are neighbours along x read different rows of the copy. */
static bool is_read_down_columns(const Placed *copy)
{
    Exprs loads = expr_loads_of(copy->host->body, copy->entry->stage);
    FOR_EACH (loop, copy->host->nest.loops)
        if (loads.count && loop->binding.level == BOUND_TO_THREADS && loop->binding.axis == 0)
            return expr_uses(loads.items[0], loop->var) &&
                   !expr_uses(loads.items[0]->args[innermost_axis(copy)], loop->var);
    return false;
}

int shared_copy_padding(KernelBuilder *builder, const Placed *copy)
{
    const Expr *row = copy->region.extent[innermost_axis(copy)];
    if (row->kind != EXPR_CONSTANT || row->value.integer % (BANKS / 2))
        return 0;
    if (is_read_down_columns(copy))
        return 1;
    return coalescing_axis(builder, copy) == innermost_axis(copy) ? 0 : WIDE_LOAD;
}

/* Gives the place in the tensor of the box's element `number`, and how many elements there are. */
static const Expr *locate(KernelBuilder *builder, const Placed *copy, const Expr *number,
                          const Expr **out_indices)
{
    int order[MAX_RANK], count = 0;
    if (copy->layout.count)
        order[count++] = coalescing_axis(builder, copy);
    for (int i = copy->layout.count - 1; i >= 0; i--)
        if (copy->layout.terms[i].axis != order[0])
            order[count++] = copy->layout.terms[i].axis;
    const Expr *elements = expr_index(number->pool, 1);
    for (int i = 0; i < count; i++) {
        const Expr *extent =
            expr_index(number->pool, graph_fix(builder->schedule->graph, copy->region.extent[order[i]]));
        const Expr *digit = expr_div(number, elements);
        out_indices[order[i]] = expr_add(copy->region.start[order[i]], expr_mod(digit, extent));
        elements = size_multiply(elements, extent);
    }
    return elements;
}

static const Expr *element_or_zero(KernelBuilder *builder, const Stage *stage, const Expr *const *indices)
{
    const Expr *is_inside = expr_bool(stage->pool, true);
    for (int axis = 0; axis < stage->rank; axis++)
        is_inside = expr_and(is_inside, expr_in_range(indices[axis], stage->shape[axis]));
    const Expr *zero = expr_cast(stage->type, expr_index(stage->pool, 0));
    return expr_select(is_inside, builder_reads(builder, stage_body_at(stage, indices)), zero);
}

SharedCopy builder_shared_copy(KernelBuilder *builder, const Placed *copy)
{
    Stage *stage = copy->entry->stage;
    const Expr *indices[MAX_RANK] = {0},
               *elements = locate(builder, copy, expr_index(stage->pool, 0), indices);
    int64_t threads = builder_thread_count(builder);
    const Expr *turns = expr_ceil_div_by(elements, threads), *turn = expr_var("turn", turns);
    const Expr *number = expr_add(expr_mul_by(turn, threads), builder_thread_number(builder));
    locate(builder, copy, number, indices);
    const Expr *value = element_or_zero(builder, stage, indices), *is_needed = expr_less(number, elements);
    Destination element = builder_element(builder, stage, indices);
    LoopMode mode = turn->range.high < MOST_HELD_ELEMENTS ? LOOP_UNROLLED : LOOP_SERIAL;
    SharedCopy result = {0};
    if (copy->is_double_buffered && mode == LOOP_UNROLLED) {
        result.registers = builder_array(builder, "fetched", STORAGE_REGISTERS, stage->type, turns);
        Destination held = {result.registers, expr_address(result.registers, &turn)};
        const Stmt *put = stmt_store(element.buffer, element.index, expr_read(held.buffer, held.index), NULL);
        result.put = stmt_for(mode, turn, turns, stmt_if(is_needed, put, NULL));
        element = held;
    }
    result.fetch = stmt_for(mode, turn, turns,
                            stmt_if(is_needed, stmt_store(element.buffer, element.index, value, NULL), NULL));
    return result;
}

static bool stays_in_tile(const Placed *copy, const Expr *load)
{
    if (!copy || !copy->is_shared || !copy->entry->staging)
        return false;
    for (int axis = 0; axis < load->count; axis++) {
        const Expr *local = expr_sub(load->args[axis], copy->region.start[axis]);
        if (!bounds_prove(expr_in_range(local, copy->region.extent[axis]), NULL, 0))
            return false;
    }
    return true;
}

bool builder_runs_free(const Placed *placed, Placement placement)
{
    const Expr *term = expr_find(placed->body, EXPR_REDUCE).items[0]->args[0];
    Exprs loads = expr_find(term, EXPR_LOAD);
    FOR_EACH (load, loads)
        if (!stays_in_tile(placement_find(placement, (*load)->stage), *load))
            return false;
    return loads.count && !expr_find(term, EXPR_CHECKED).count;
}

static bool is_zero_unless(const Expr *factor, const Expr *condition)
{
    const Expr *load = factor->kind == EXPR_CAST ? factor->args[0] : factor;
    for (int axis = 0; load->kind == EXPR_LOAD && axis < load->count; axis++)
        if (condition == expr_less(load->args[axis], load->stage->shape[axis]))
            return true;
    return false;
}

bool builder_guard_is_idle(const Placed *placed, const Guard *guard)
{
    const Expr *sum = expr_find(placed->body, EXPR_REDUCE).items[0], *term = sum->args[0];
    return guard->is_spatial || (sum->combiner == EXPR_ADD && term->kind == EXPR_MUL &&
                                 is_zero_unless(term->args[0], guard->condition) &&
                                 is_zero_unless(term->args[1], guard->condition));
}
