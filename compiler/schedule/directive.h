/* Schedules as data. People, heuristics and tuners all produce these, and lowering reads nothing else. */
#pragma once

#include <string.h>

#include "compiler/function.h"

/* Where something was written. `file` is NULL for what the compiler made. */
typedef struct {
    const SourceFile *file;
    size_t offset;
} SourcePlace;

/* The offset at which the file's text starts, after any byte order mark. */
size_t source_start(const SourceFile *file);

/* Counting from 1. */
int source_line(SourcePlace place);
int source_column(SourcePlace place);

/* enumerator, keyword; the comments give the form, with `names` by their places. */
#define DIRECTIVES(X)                                                                            \
    X(SPLIT, "split")               /* 0 by factor into 1, 2 */                                  \
    X(SPLIT_REDUCE, "split_reduce") /* 0 by factor into 1, 2 */                                  \
    X(FUSE, "fuse")                 /* 0, 1, ... into last */                                    \
    X(REORDER, "reorder")           /* 0, 1, ... */                                              \
    X(UNROLL, "unroll")             /* 0 */                                                      \
    X(VECTORIZE, "vectorize")       /* 0 */                                                      \
    X(PARALLEL, "parallel")         /* 0 */                                                      \
    X(BIND, "bind")                 /* 0 to 1, where 1 is "block.x" or the like */               \
    X(INLINE, "inline")                                                                          \
    X(COMPUTE_AT, "compute_at") /* 0.1 */                                                        \
    X(COMPUTE_ROOT, "compute_root")                                                              \
    X(LAYOUT, "layout")       /* 0 as terms */                                                   \
    X(STAGE, "stage")         /* 0 at 1 in local|shared [double_buffered] [packed] [gathered] */ \
    X(PREFETCH, "prefetch")   /* 0 at 1 by factor [spread] */                                    \
    X(TENSORIZE, "tensorize") /* 0, 1, ... with last */                                          \
    X(REWRITE, "rewrite")     /* 0 */                                                            \
    X(CALL, "call")           /* 0 */

typedef enum {
#define X(id, keyword) DIRECTIVE_##id,
    DIRECTIVES(X)
#undef X
} DirectiveKind;

typedef enum { TERM_WHOLE, TERM_QUOTIENT, TERM_REMAINDER } TermKind;

/* `axis`, `axis / factor` or `axis % factor`. */
typedef struct {
    const char *axis;
    TermKind kind;
    int64_t factor;
} LayoutTerm;

typedef struct {
    DirectiveKind kind;
    SourcePlace place;
    Names names;
    int64_t factor; /* from 1 to MAX_FACTOR */
    LIST(LayoutTerm) terms;
    bool in_shared, double_buffered, packed, gathered, spread;
} Directive;

/* Whether its first name is that of a stage, and not of a loop. */
static inline bool directive_names_stage(const Directive *directive)
{
    DirectiveKind kind = directive->kind;
    return kind == DIRECTIVE_COMPUTE_AT || kind == DIRECTIVE_LAYOUT || kind == DIRECTIVE_STAGE ||
           kind == DIRECTIVE_PREFETCH;
}

/* What `bind` ties a loop to. */
typedef enum { BOUND_TO_NOTHING, BOUND_TO_BLOCKS, BOUND_TO_THREADS } BindLevel;

typedef struct {
    BindLevel level;
    int axis; /* 0 for x */
} BoundAxis;

static inline BoundAxis directive_binding(const Directive *bind)
{
    const char *name = bind->names.items[1];
    return (BoundAxis){name[0] == 'b' ? BOUND_TO_BLOCKS : BOUND_TO_THREADS, strchr(name, '.')[1] - 'x'};
}

enum { MAX_FACTOR = 1 << 24 };

/* One stage's whole schedule. */
typedef struct {
    const char *stage;
    SourcePlace place;
    LIST(Directive) directives;
    const char *origin; /* lines of comment, for a block with no place that is not simply automatic */
} ScheduleBlock;

typedef LIST(ScheduleBlock) ScheduleBlocks;

/* Appends the block as it would be typed, one directive a line, after a comment that says where it came from.
 */
void schedule_block_print(Text *text, const char *function, const char *target, const ScheduleBlock *block);

/* An INVALID_ARGUMENT that gives FILE:LINE:COLUMN, the cause, the line and a caret. */
MUST_USE __attribute__((returns_nonnull)) Status source_error(SourcePlace place, const char *format, ...)
    PRINTF_LIKE(2, 3);
#define source_error(...) status_surely_failed(source_error(__VA_ARGS__))
