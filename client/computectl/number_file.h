/* A dumped tensor, ours or another tool's, read one element at a time: text with one number a line, or .npy.
 */
#pragma once

#include <stdio.h>

#include "client/computectl/npy.h"

typedef struct {
    Arena *arena;
    const char *problem; /* what is wrong with the file, or NULL */
    int64_t count;       /* of the elements read so far */
    FILE *stream;        /* NULL if nothing can be read */

    int64_t line; /* of text: how many have ended */

    bool is_npy;
    Tensor tensor; /* with no data */
    NpyStorage storage;
    int64_t total;
} NumberFile;

/* A file that cannot be read has a problem, and no elements. */
NumberFile number_file_open(Arena *arena, const char *path);
void number_file_close(NumberFile *file);

/* False at the end. A line that is not a number is a problem, and reads as NaN. */
bool number_file_next(NumberFile *file, double *out_value);

/* Text has no type, so 0.1 there is how it writes an f32 that is 0.10000000149. Gives `held`, an element of
 * `file`, if that is the nearest value of its type to `written`, and otherwise `written`. */
double number_file_align(const NumberFile *file, double held, double written);
