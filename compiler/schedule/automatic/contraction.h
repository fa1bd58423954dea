/* Recognises a contraction: a sum over a product of two loads, seen through padding and casts. Its axes are
 * sorted by which operands use them, so matrix products, every kind of convolution and users' ops share one
 * rule. */
#pragma once

#include "compiler/schedule/schedule.h"

typedef struct {
    /* The operand that is read a vector at a time, and the other. The other is broadcast in a dense
     * contraction, and read as vectors too in a depthwise one. */
    const Expr *panel, *other;
    int vector_axis;
    bool is_dense;
    bool is_row[MAX_RANK]; /* the axes that `panel` does not use, along which it is reused */
} Contraction;

/* The one load in an operand, or NULL if it is not one. */
const Expr *operand_load(const Expr *operand);

/* The two loads, if the stage sums their product. */
bool find_operands(const Stage *stage, const Expr *out_loads[2]);

bool find_contraction(Schedule *schedule, const Stage *stage, Contraction *out_contraction);

/* Which of a load's indices steps by one with `var`, if exactly one uses it. Otherwise -1. */
int axis_stepped_by(const Expr *load, const Expr *var);

/* The step of an index from lane to lane, when `var` is cut into vectors. False if it has no fixed step. */
bool lane_step(const Expr *index, const Expr *var, int lanes, int64_t *out_step);

/* Whether vectors along `var` lie whole in the storage that a load reads. */
bool is_contiguous(Schedule *schedule, const Expr *load, const Expr *var);

/* One loop of a reduction: a whole variable, or half of one that is split to follow an operand's blocks. */
typedef struct {
    const Expr *var;
    TermKind kind;
    int64_t factor;
} SumLoop;

typedef LIST(SumLoop) SumLoops;

/* The order in which to sum, outermost first. The innermost walks along memory in `other` where one can. */
SumLoops contraction_sum_order(Schedule *schedule, const Stage *stage, const Contraction *contraction);

/* Whether a summed variable shares one of the load's indices with an axis of the result, as a window's does.
 */
bool is_window(const Stage *stage, const Expr *load, const Expr *var);
