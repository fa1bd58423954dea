/* The opposite of a proof: a point at which a claim about indices is false, at this request's sizes. */
#pragma once

#include "compiler/graph/expr.h"

/* Values for the variables that a claim and its facts use. */
typedef struct {
    Exprs vars;
    int64_t *values;
} Counterexample;

/* Looks for values of `vars` that make `claim` false and none of `facts` false. A fact that depends on data
 * could be true anywhere. The search is bounded, so false means only that no point was found. No variable's
 * range may be empty. The point lives in the claim's arena. */
bool counterexample_find(const Expr *claim, Exprs facts, Exprs vars, Counterexample *out_point);
