/* `rewrite byte_operands` and `rewrite short_operands`: a sum of quantised products becomes one of bare
 * integers, of the types that an instruction multiplies. Scales and zero points move out of it, since
 *
 *     sum((a - p) * (b - q)) = sum(a * b) - q * sum(a) - p * sum(b - q)
 *
 * holds even where i32 wraps. For weights, the last sum is computed once. */
#include "compiler/graph/walk.h"
#include "compiler/plan/instruction.h"
#include "compiler/schedule/rewrites/quantized.h"
#include "compiler/schedule/rewrites/rewrites.h"

typedef struct {
    Graph *graph;
    Stage *stage;
    Stages *added;
    const Expr *sum;
    const Expr *var, *padded_var; /* the one along which terms are taken together, before and after */
} Rewriter;

typedef struct {
    const Expr *load;  /* over `padded_var` */
    const Expr *value; /* the same integer as an i32, over `var` */
    const Expr *zero;
} Operand;

static bool reads_only_constants(const Expr *expr)
{
    Exprs loads = expr_find(expr, EXPR_LOAD);
    FOR_EACH (load, loads)
        if ((*load)->stage->kind != STAGE_CONSTANT)
            return false;
    return true;
}

/* Products that share an operand, as attention's first three do, share its conversion. */
static Stage *find_twin(Stages stages, const Stage *stage)
{
    FOR_EACH (item, stages) {
        const Stage *other = *item;
        bool is_alike = other->body && other->type == stage->type && other->rank == stage->rank &&
                        other->body->tree_size == stage->body->tree_size;
        for (int axis = 0; is_alike && axis < stage->rank; axis++)
            is_alike = other->shape[axis] == stage->shape[axis];
        if (is_alike && stage_body_at(stage, other->axes) == other->body)
            return *item;
    }
    return NULL;
}

static const Expr *shifted(const Expr *code, int offset)
{
    return expr_add_by(expr_cast(DTYPE_I32, code), offset);
}

/* The codes as a stage of that type, with zeros up to the end of `padded_var`. */
static Stage *store_codes(const Rewriter *rewriter, const Quantized *factor, DType type, int offset)
{
    Graph *graph = rewriter->graph;
    const Stage *source = factor->load->stage;
    int padded = rewriter->padded_var == rewriter->var
                     ? -1
                     : expr_position(factor->load->args, source->rank, rewriter->var);
    const Expr *shape[MAX_RANK];
    for (int axis = 0; axis < source->rank; axis++)
        shape[axis] = axis == padded ? rewriter->padded_var->extent : source->shape[axis];
    const char *name =
        arena_format(graph->arena, "%s.%s", source->name, type == DTYPE_I16 ? "shorts" : "bytes");
    Stage *codes = graph_declare(graph, name, type, source->rank, shape, NULL);
    codes->node = rewriter->stage->node;
    const Expr *code = expr_substitute(factor->element, source->axes, codes->axes, source->rank);
    codes->body = expr_cast(type, offset ? shifted(code, offset) : code);
    if (padded >= 0)
        codes->body = expr_select(expr_less(codes->axes[padded], source->shape[padded]), codes->body,
                                  expr_integer(graph->pool, type, 0));
    Stage *twin = reads_only_constants(code) ? NULL : find_twin(*rewriter->added, codes);
    if (!twin)
        LIST_PUSH(graph->arena, *rewriter->added, codes);
    return twin ? twin : codes;
}

/* A byte changes its sign by moving half its range, along with its zero point. */
static Operand convert(const Rewriter *rewriter, const Quantized *factor, DType type)
{
    int offset = type == factor->code->type || type == DTYPE_I16 ? 0 : type == DTYPE_U8 ? 128 : -128;
    bool is_ready = factor->code->kind == EXPR_LOAD && factor->code->type == type &&
                    rewriter->padded_var == rewriter->var;
    const Expr *load =
        is_ready ? factor->code : expr_load(store_codes(rewriter, factor, type, offset), factor->load->args);
    /* Weights are quicker to add up as they came, than once they are packed. */
    const Expr *value = reads_only_constants(factor->code) ? shifted(factor->code, offset) : shifted(load, 0);
    return (Operand){expr_replace(load, rewriter->var, rewriter->padded_var), value,
                     expr_add_by(factor->zero, offset)};
}

/* A load of a new stage that holds a sum, and has an axis for each of `axes` that the sum needs. */
static const Expr *store_total(const Rewriter *rewriter, const Expr *sum, const Expr *const *axes, int count,
                               const char *suffix)
{
    Graph *graph = rewriter->graph;
    const Expr *kept[MAX_RANK], *shape[MAX_RANK];
    int rank = 0;
    for (int axis = 0; axis < count; axis++) {
        kept[rank] = axes[axis];
        shape[rank] = axes[axis]->extent;
        rank += expr_uses(sum, axes[axis]) || shape[rank]->range.low == 0;
    }
    const char *name = arena_format(graph->arena, "%s.%s", rewriter->stage->name, suffix);
    Stage *total = graph_declare(graph, name, DTYPE_I32, rank, shape, NULL);
    total->node = rewriter->stage->node;
    total->body = expr_substitute(sum, kept, total->axes, rank);
    LIST_PUSH(graph->arena, *rewriter->added, total);
    return expr_load(total, kept);
}

/* The sum of one operand's terms. Windows overlap, so each place's channels are first added up once. */
static const Expr *sum_of(const Rewriter *rewriter, const Expr *term)
{
    const Expr *sum = rewriter->sum, *load = term->kind == EXPR_CAST ? term->args[0] : term;
    int axis = load->kind == EXPR_LOAD ? expr_position(load->args, load->count, rewriter->var) : -1;
    if (axis < 0 || sum->count == 2 || reads_only_constants(load) || !load->is_total ||
        axis_in_words(load, rewriter->var, 1) != axis)
        return expr_reduce(EXPR_ADD, term, sum->args + 1, sum->count - 1);
    Stage *source = load->stage;
    const Expr *position[MAX_RANK];
    for (int i = 0; i < source->rank; i++)
        position[i] = i == axis ? rewriter->var : source->axes[i];
    const Expr *channel = expr_load(source, position);
    const Expr *channels = expr_reduce(EXPR_ADD, expr_cast(DTYPE_I32, channel), &rewriter->var, 1);
    const Expr *place = store_total(rewriter, channels, source->axes, source->rank, "channels");
    Exprs taps = {0};
    for (int i = 1; i < sum->count; i++)
        if (sum->args[i] != rewriter->var)
            LIST_PUSH(rewriter->graph->arena, taps, sum->args[i]);
    return expr_reduce(EXPR_ADD, expr_substitute(place, source->axes, load->args, source->rank), taps.items,
                       taps.count);
}

/* `sum - factor * sum(term)` */
static const Expr *take_away(const Rewriter *rewriter, const Expr *sum, const Expr *factor, const Expr *term,
                             const char *suffix)
{
    if (expr_is(factor, 0))
        return sum;
    const Stage *stage = rewriter->stage;
    return expr_sub(sum, expr_mul(factor, store_total(rewriter, sum_of(rewriter, term), stage->axes,
                                                      stage->rank, suffix)));
}

static const Expr *sum_centred(const Rewriter *rewriter, Operand first, Operand second)
{
    Exprs vars = {0};
    for (int i = 1; i < rewriter->sum->count; i++)
        LIST_PUSH(rewriter->graph->arena, vars,
                  rewriter->sum->args[i] == rewriter->var ? rewriter->padded_var : rewriter->sum->args[i]);
    const Expr *product = expr_mul(expr_cast(DTYPE_I32, first.load), expr_cast(DTYPE_I32, second.load));
    const Expr *sum = expr_reduce(EXPR_ADD, product, vars.items, vars.count);
    sum = take_away(rewriter, sum, second.zero, first.value, "first_total");
    return take_away(rewriter, sum, first.zero, expr_sub(second.value, second.zero), "second_total");
}

/* Gives a factor that is padded as it is read a stage of its own. */
static bool has_load(const Rewriter *rewriter, Quantized *factor)
{
    if (factor->load)
        return true;
    const Expr *load = separate_operand(rewriter->graph, rewriter->stage, factor->code, rewriter->added);
    if (load->kind != EXPR_LOAD)
        return false;
    factor->code = factor->load = load;
    factor->element = expr_load(load->stage, load->stage->axes);
    return true;
}

/* Which factor takes the instruction's first type. Where one must be converted, let it be the weights. */
static int choose_first(const Quantized factors[2])
{
    DType type = factors[0].code->type;
    return type != factors[1].code->type ? type != DTYPE_U8 : reads_only_constants(factors[0].code);
}

static void rewrite_for(const Instruction *instruction, Graph *graph, Stage *stage, Stages *added)
{
    Rewriter rewriter = {graph, stage, added, .sum = stage_reduction(stage)};
    Quantized factors[2];
    if (!find_quantized(graph, stage, factors))
        return;
    for (int side = 0; side < 2; side++)
        if (dtype_size(factors[side].code->type) > dtype_size(instruction->operands[side]) ||
            !has_load(&rewriter, &factors[side]))
            return;
    const Expr *loads[] = {factors[0].load, factors[1].load};
    const Expr *var = rewriter.var = find_dot_variable(rewriter.sum, loads, instruction->depth);
    if (!var)
        return;
    const Expr *extent = expr_mul_by(expr_ceil_div_by(var->extent, instruction->depth), instruction->depth);
    rewriter.padded_var =
        expr_is(expr_mod_by(var->extent, instruction->depth), 0) ? var : expr_var(var->name, extent);

    int first = choose_first(factors);
    Operand converted = convert(&rewriter, &factors[first], instruction->operands[0]);
    const Expr *sum =
        sum_centred(&rewriter, converted, convert(&rewriter, &factors[!first], instruction->operands[1]));
    sum = expr_cast(rewriter.sum->type, sum);
    const Expr *scale = factors[0].scale && factors[1].scale ? expr_mul(factors[0].scale, factors[1].scale)
                                                             : factors[!factors[0].scale].scale;
    stage->body = expr_replace(stage->body, rewriter.sum, scale ? expr_mul(sum, scale) : sum);
}

void rewrite_byte_operands(Graph *graph, Stage *stage, Stages *added)
{
    rewrite_for(&instructions[INSTRUCTION_DOT_BYTES], graph, stage, added);
}

void rewrite_short_operands(Graph *graph, Stage *stage, Stages *added)
{
    rewrite_for(&instructions[INSTRUCTION_DOT_SHORTS], graph, stage, added);
}
