/* Turns a read inside out. A stage says which element each of its points reads; a gradient must say which
 * points read each element. Solving the load's indices for the loop variables gives that as an ordinary sum,
 * with no scatter, so the gradient of a contraction is a contraction. */
#pragma once

#include "compiler/gradient/derivative.h"

typedef struct {
    /* The variables of a new stage, and its indices in terms of the axes of the stage that was read. They are
     * the same, unless a stride has been taken apart into phases. */
    Exprs axes, place;
    Exprs summed;
    const Expr *term;
} Inversion;

/* `points` are the variables that the adjoint of a load ranges over. False if the indices are not arithmetic
 * that can be solved. */
bool invert_read(Adjoint read, Exprs points, Inversion *out_inversion);
