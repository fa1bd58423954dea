/* `tensorize`: the loop over an instruction's terms, which stands just outside the vector loop, becomes one
 * step of the sum. Where that cannot be, because the terms end raggedly or an operand lies otherwise in
 * memory, it is an ordinary loop. */
#include "compiler/graph/indices/index.h"
#include "compiler/graph/intern.h"
#include "compiler/lower/lower.h"
#include "compiler/plan/instruction.h"

typedef struct {
    const Target *target;
    const Expr *term, *lane; /* the two loops' variables */
} Tensorizer;

static bool steps_by(const Expr *index, const Expr *var, int64_t wanted)
{
    int64_t step = 0;
    return expr_uses(index, var) ? index_step(index, var, &step) && step == wanted : wanted == 0;
}

/* A factor's terms as one word, which is the same for all lanes or follows the lane before's. Or NULL. */
static const Expr *word_of(const Tensorizer *tensorizer, const Expr *factor)
{
    const Expr *read = factor->kind == EXPR_CAST ? factor->args[0] : factor;
    if (read->kind != EXPR_READ || !steps_by(read->args[0], tensorizer->term, 1))
        return NULL;
    const Expr *first = expr_replace(read->args[0], tensorizer->term, expr_index(read->pool, 0));
    if (!steps_by(first, tensorizer->lane, 0) &&
        !steps_by(first, tensorizer->lane, tensorizer->term->extent->value.integer))
        return NULL;
    return expr_intern(read->pool, (Expr){.kind = EXPR_WORD, .type = DTYPE_I32, .buffer = read->buffer},
                       &first, 1);
}

static const Stmt *tensorize_update(const Tensorizer *tensorizer, const Stmt *store)
{
    const Expr *sum = store->value;
    if (store->buffer->lanes <= 1 || !steps_by(store->index, tensorizer->lane, 1) || sum->kind != EXPR_ADD ||
        sum->args[1]->kind != EXPR_MUL)
        return NULL;
    const Expr *left = word_of(tensorizer, sum->args[1]->args[0]),
               *right = word_of(tensorizer, sum->args[1]->args[1]);
    const Instruction *instruction =
        left && right ? instruction_for(tensorizer->target, left->buffer->type, right->buffer->type) : NULL;
    if (!instruction)
        return NULL;
    bool is_swapped = left->buffer->type != instruction->operands[0];
    const Expr *args[] = {sum->args[0], is_swapped ? right : left, is_swapped ? left : right};
    Expr pattern = {.kind = EXPR_DOT, .type = sum->type, .value.integer = instruction - instructions};
    return stmt_store(store->buffer, store->index, expr_intern(sum->pool, pattern, args, 3), NULL);
}

/* The vector loop's body for all the terms at once, or NULL. It may hold the tests that vectors can make. */
static const Stmt *tensorize_body(const Tensorizer *tensorizer, const Stmt *body)
{
    if (body->kind == STMT_STORE)
        return tensorize_update(tensorizer, body);
    if (body->kind != STMT_IF || body->otherwise || expr_uses(body->value, tensorizer->term) ||
        (expr_uses(body->value, tensorizer->lane) && !turns_allowed(body->value, tensorizer->lane)))
        return NULL;
    const Stmt *inner = tensorize_body(tensorizer, body->body);
    return inner ? stmt_if(body->value, inner, NULL) : NULL;
}

static const Stmt *tensorize(const Stmt *stmt, void *target)
{
    if (stmt->kind != STMT_FOR || stmt->mode != LOOP_TERMS)
        return stmt_map(stmt, tensorize, target);
    const Stmt *lanes = stmt->body;
    bool holds_vector = lanes->kind == STMT_FOR && lanes->mode == LOOP_VECTOR;
    const Stmt *body =
        holds_vector ? tensorize_body(&(Tensorizer){target, stmt->var, lanes->var}, lanes->body) : NULL;
    return body ? stmt_for(LOOP_VECTOR, lanes->var, lanes->value, body)
                : stmt_for(LOOP_SERIAL, stmt->var, stmt->value, stmt_map(lanes, tensorize, target));
}

const Stmt *tensorize_loops(const Stmt *body, const Target *target)
{
    return body ? tensorize(body, (void *)target) : NULL;
}

Status check_tensorize(const Target *target, const Stage *stage, const Directive *directive, int *out_depth)
{
    const char *name = directive->names.items[directive->names.count - 1];
    const Instruction *instruction = instruction_named(target, name);
    if (directive->names.count != 3)
        return source_error(directive->place, "%s takes two loops: its lanes, and then its %d terms", name,
                            instruction->depth);
    *out_depth = instruction->depth;
    const Expr *sum = stage_reduction(stage), *product = sum ? sum->args[0] : NULL;
    if (product && sum->combiner == EXPR_ADD && sum->type == instruction->result &&
        product->kind == EXPR_MUL && product->args[0]->kind == EXPR_CAST &&
        product->args[1]->kind == EXPR_CAST &&
        instruction_for(target, product->args[0]->args[0]->type, product->args[1]->args[0]->type) ==
            instruction)
        return OK;
    return source_error(
        directive->place,
        "%s sums products of %s and %s in %s, which \"%s\" does not; a `rewrite` may make it so", name,
        dtype_name(instruction->operands[0]), dtype_name(instruction->operands[1]),
        dtype_name(instruction->result), stage->name);
}
