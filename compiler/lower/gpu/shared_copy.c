/* `stage ... in shared`: the block's threads take the elements of the box in turn, in the order that suits
 * the source. What lies outside the tensor is stored as zero. */
#include "compiler/graph/indices/bounds.h"
#include "compiler/graph/indices/index.h"
#include "compiler/lower/builder.h"
#include "compiler/lower/lower.h"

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

/* What one thread copies: in each turn, a few elements that are neighbours along the coalescing axis. */
typedef struct {
    const Expr *turn, *lane;
    const Expr *indices[MAX_RANK];
    const Expr *is_needed, *is_inside; /* the box, and the tensor */
    const Expr *value;
} Share;

static Share share_of(KernelBuilder *builder, const Placed *copy, int lanes)
{
    const Stage *stage = copy->entry->stage;
    ExprPool *pool = stage->pool;
    Share share = {.lane = lanes > 1 ? expr_var("lane", expr_index(pool, lanes)) : expr_index(pool, 0)};
    const Expr *pieces = expr_div_by(locate(builder, copy, expr_index(pool, 0), share.indices), lanes);
    int64_t threads = builder_thread_count(builder);
    share.turn = expr_var("turn", expr_ceil_div_by(pieces, threads));
    const Expr *piece = expr_add(expr_mul_by(share.turn, threads), builder_thread_number(builder));
    locate(builder, copy, expr_add(expr_mul_by(piece, lanes), share.lane), share.indices);
    share.is_needed = expr_less(piece, pieces);
    share.is_inside = expr_bool(pool, true);
    for (int axis = 0; axis < stage->rank; axis++)
        share.is_inside = expr_and(share.is_inside, expr_in_range(share.indices[axis], stage->shape[axis]));
    share.value = builder_reads(builder, stage_body_at(stage, share.indices));
    return share;
}

static const Expr *as_multiple(const Expr *expr, void *lanes)
{
    return expr->kind == EXPR_DIM ? expr_mul_by(expr, *(int *)lanes) : expr;
}

/* Whether a thread's lanes are one load, at least when the sizes that vary are multiples of their number. */
static bool is_one_load(KernelBuilder *builder, const Placed *copy, int lanes)
{
    const Expr *row = copy->layout.count ? copy->region.extent[coalescing_axis(builder, copy)] : NULL;
    if (!row || row->kind != EXPR_CONSTANT || row->value.integer % lanes)
        return false;
    Share share = share_of(builder, copy, lanes);
    const Expr *read = share.value->kind == EXPR_CAST ? share.value->args[0] : share.value;
    if (read->kind != EXPR_READ || dtype_size(read->type) > 4 || !read->args[0]->is_total ||
        (share.turn->range.high + 1) * lanes > MOST_HELD_ELEMENTS)
        return false;
    const Expr *address = expr_rewrite(read->args[0], flatten_address, NULL);
    int64_t step = 0;
    if (!index_step(address, share.lane, &step) || step != 1)
        return false;
    const Expr *start = expr_rewrite(expr_sub(address, share.lane), as_multiple, &lanes);
    return expr_is(expr_mod_by(start, lanes), 0);
}

static const Stmt *for_share(const Share *share, LoopMode mode, const Stmt *body)
{
    if (share->lane->kind == EXPR_VAR)
        body = stmt_for(LOOP_VECTOR, share->lane, share->lane->extent, body);
    return stmt_for(mode, share->turn, share->turn->extent, stmt_if(share->is_needed, body, NULL));
}

SharedCopy builder_shared_copy(KernelBuilder *builder, const Placed *copy)
{
    Stage *stage = copy->entry->stage;
    int lanes = copy->is_double_buffered && is_one_load(builder, copy, WIDE_LOAD) ? WIDE_LOAD : 1;
    Share share = share_of(builder, copy, lanes);
    Destination element = builder_element(builder, stage, share.indices);
    const Expr *zero = expr_cast(stage->type, expr_index(stage->pool, 0));
    LoopMode mode = share.turn->range.high < MOST_HELD_ELEMENTS ? LOOP_UNROLLED : LOOP_SERIAL;
    if (!copy->is_double_buffered || mode == LOOP_SERIAL)
        return (SharedCopy){
            .fetch =
                for_share(&share, mode, store_at(element, expr_select(share.is_inside, share.value, zero)))};

    Buffer *registers = builder_array(builder, "fetched", STORAGE_REGISTERS, stage->type,
                                      expr_mul_by(share.turn->extent, lanes));
    const Expr *place = expr_add(expr_mul_by(share.turn, lanes), share.lane);
    Destination held = {registers, expr_address(registers, &place)};
    const Stmt *clear = expr_is(share.is_inside, true) ? NULL : for_share(&share, mode, store_at(held, zero));
    const Stmt *fetch = for_share(&share, mode, stmt_if(share.is_inside, store_at(held, share.value), NULL));
    return (SharedCopy){registers, STMT_SEQUENCE(builder->arena, clear, fetch),
                        for_share(&share, mode, store_at(element, expr_read(registers, held.index)))};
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
