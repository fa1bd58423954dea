/* Checks a convolution's result against plain NCHW loops, which share nothing with the compiler. */
#pragma once

#include "client/computectl/convolution.h"

typedef struct {
    int64_t image, channel, row, column; /* a channel past COUT is a spare one */
    double expected, actual;
} Mismatch;

/* `x` and `w` have the convolution's plain shapes and random signs, and `y` has its blocked shape. Gives the
 * first wrong element of `y`, in `arena`, or NULL if all are right. */
const Mismatch *convolution_check(Arena *arena, const Convolution *conv, const Tensor *x, const Tensor *w,
                                  const Tensor *y);
