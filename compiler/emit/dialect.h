/* What differs between the languages that kernels are printed in. */
#pragma once

#include "common/dtype.h"
#include "common/text.h"
#include "compiler/plan/target.h"

/* A function that kernels may call. It is printed only if the kernel, or a routine that is printed, names it.
 * The first row of that name which suits the target is used. It is inlined unless it begins with an
 * attribute, or is a macro. In `text`, $T stands for the type that follows the last underscore of a name
 * given as "name_$T", $N for the vector width, $$ for a dollar sign, and $P(n) for the lanes of `v` with each
 * swapped for the one n away. */
typedef struct {
    const char *name;
    unsigned isas; /* a bit for each Isa; 0 suits all */
    const char *text;
} Routine;

typedef struct {
    int64_t threads[3];
    int64_t register_words; /* of a thread's arrays, at their most */
} KernelNeeds;

/* How a GPU's language spells what C lacks. */
typedef struct {
    const char *block_index[3], *thread_index[3];
    const char *barrier, *shared;
    void (*print_head)(Text *text, const KernelNeeds *needs);
    const char *global; /* qualifies a pointer to the device's memory */
    const char *restricted;
    bool passes_offsets; /* a buffer is two parameters */
} GpuSpellings;

typedef struct {
    const char *preamble;    /* names the types as the language does */
    const char *inlined;     /* what stands before a routine */
    const char *unroll;      /* the pragma, which a count follows */
    const Routine *routines; /* ends with an empty row; `portable_routines` has the rest */
    const GpuSpellings *gpu;
} Dialect;

extern const Dialect dialect_c, dialect_cuda, dialect_opencl;
extern const Routine portable_routines[];

const Dialect *dialect_for(const Target *target);

/* Appends the preamble, and the routines that `code` needs. */
void dialect_print_support(Text *text, const Dialect *dialect, const Target *target, const char *code);
