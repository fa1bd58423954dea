/* What differs between the languages that kernels are printed in. */
#pragma once

#include "common/dtype.h"
#include "common/text.h"
#include "compiler/plan/target.h"

/* A function that kernels may call. It is printed only if the kernel, or a routine that is printed, names it.
 * The first row of that name which suits the target is used. It is inlined unless it begins with an
 * attribute. In `text`, $T stands for the type that follows the last underscore of a name given as "name_$T",
 * $N for the vector width, $$ for a dollar sign, and $P(n) for the lanes of `v` with each swapped for the one
 * n away. */
typedef struct {
    const char *name;
    unsigned isas; /* a bit for each Isa; 0 suits all */
    const char *text;
} Routine;

typedef struct {
    const char *preamble;    /* names the types as the language does, and `vec` and `mask` */
    const Routine *routines; /* ends with an empty row */
} Dialect;

extern const Dialect dialect_c;

/* Appends the preamble, and the routines that `code` needs. */
void dialect_print_support(Text *text, const Dialect *dialect, const Target *target, const char *code);
