/* Recognises a sum of products whose factors are narrow integers, or numbers that such integers stand for. */
#pragma once

#include "compiler/graph/graph.h"

/* A factor that equals (code - zero) * scale, where only `code` changes from term to term. */
typedef struct {
    const Expr *code;  /* an i8, u8 or i16 */
    const Expr *zero;  /* an i32, within the range of the code's type */
    const Expr *scale; /* an f32, or NULL */
    /* The factor's own load, and the code as an expression of that stage's axes. NULL if the load is padded.
     */
    const Expr *load, *element;
} Quantized;

/* It sees through the stages that convert, centre, scale, rearrange and pad a factor. */
bool find_quantized(Graph *graph, const Stage *stage, Quantized out_factors[2]);

/* The load's only index that uses `var`, if that is `var` plus a multiple of `depth`. Otherwise -1. */
int axis_in_words(const Expr *load, const Expr *var, int depth);

/* The variable of the sum along which both loads can best be read `depth` terms at a time, perhaps once they
 * are padded. NULL if there is none. */
const Expr *find_dot_variable(const Expr *sum, const Expr *const loads[2], int depth);
