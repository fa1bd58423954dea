/* Integers may be combined in any order, so a long row of them is shared out in chunks: each is scanned
 * alone, then their last totals are, and then each of those is carried into the chunk that follows. */
#include <string.h>

#include "compiler/graph/routines/routines.h"

enum { CHUNK = 4096 };

typedef struct {
    Arena *arena;
    Stage *result;
    Scan scan;
    const Expr *length;
} Scanner;

/* A `turn` counts from where the scan starts. */
static const Expr *place_of(const Scanner *scanner, const Expr *turn)
{
    return scanner->scan.from_end ? expr_sub(expr_add_by(scanner->length, -1), turn) : turn;
}

static const Expr *total_at(const Scanner *scanner, const Expr *turn)
{
    const Expr *position[MAX_RANK];
    memcpy(position, scanner->result->axes, sizeof position);
    position[scanner->scan.axis] = place_of(scanner, turn);
    return expr_load(scanner->result, position);
}

/* Starts afresh where `count`, the terms before this one, is 0. */
static const Step *add_term(const Scanner *scanner, const Expr *turn, const Expr *count)
{
    Scan scan = scanner->scan;
    const Expr *term = expr_replace(scan.term, scanner->result->axes[scan.axis], place_of(scanner, turn));
    const Expr *total = expr_binary(scan.combiner, total_at(scanner, expr_add_by(turn, -1)), term);
    return step_set(total_at(scanner, turn),
                    expr_select(expr_less(expr_index(turn->pool, 0), count), total, term));
}

static const Step *carry(const Scanner *scanner, const Expr *from, const Expr *to)
{
    const Expr *total = total_at(scanner, to);
    return step_if(expr_less(to, scanner->length),
                   step_set(total, expr_binary(scanner->scan.combiner, total_at(scanner, from), total)),
                   NULL);
}

/* Takes `turn` in order, and has the other axes as rows. */
static Phase phase_along(const Scanner *scanner, const Expr *turn, const Step *body)
{
    const Expr *vars[MAX_RANK];
    bool is_ordered[MAX_RANK] = {0};
    memcpy(vars, scanner->result->axes, sizeof vars);
    vars[scanner->scan.axis] = turn;
    is_ordered[scanner->scan.axis] = true;
    return phase_over(scanner->arena, vars, is_ordered, scanner->result->rank, body);
}

static void scan_in_chunks(Graph *graph, const Scanner *scanner)
{
    ExprPool *pool = graph->pool;
    const Expr *chunks = expr_ceil_div_by(scanner->length, CHUNK);
    const Expr *chunk = expr_var("chunk", chunks), *link = expr_var("link", expr_add_by(chunks, -1));
    const Expr *within = expr_var("within", expr_index(pool, CHUNK));
    const Expr *inner = expr_var("inner", expr_index(pool, CHUNK - 1));
    const Expr *turn = expr_add(expr_mul_by(chunk, CHUNK), within);
    const Expr *end = expr_add_by(expr_mul_by(link, CHUNK), CHUNK - 1);
    Phase phases[] = {
        phase_along(scanner, within,
                    step_if(expr_less(turn, scanner->length), add_term(scanner, turn, within), NULL)),
        phase_along(scanner, link, carry(scanner, end, expr_add_by(end, CHUNK))),
        phase_along(scanner, inner, carry(scanner, end, expr_add(expr_add_by(end, 1), inner))),
    };
    LIST_PUSH(graph->arena, phases[0].rows, chunk);
    LIST_PUSH(graph->arena, phases[2].rows, link);
    graph_run(graph, "scan", scanner->result, phases, COUNT_OF(phases));
}

static bool is_one_row(const Stage *result, int axis)
{
    return stage_count(result, result->pool) == result->shape[axis];
}

void graph_scan(Graph *graph, Stage *result, Scan scan)
{
    Scanner scanner = {graph->arena, result, scan, result->shape[scan.axis]};
    if (!dtype_is_float(result->type) && is_one_row(result, scan.axis) &&
        scanner.length->range.high > CHUNK) {
        scan_in_chunks(graph, &scanner);
        return;
    }
    const Expr *turn = expr_var("turn", scanner.length);
    Phase phase = phase_along(&scanner, turn, add_term(&scanner, turn, turn));
    graph_run(graph, "scan", result, &phase, 1)->scan = arena_copy(graph->arena, &scan, sizeof scan);
}
