/* Writing directives, and estimating sizes. */
#pragma once

#include "compiler/schedule/schedule.h"

/* A size as a number, taking each dimension to be of middling size. */
double estimate(const Expr *size);

/* The elements of a stage, and those times the turns of its reduction. */
double estimate_count(const Stage *stage);
double estimate_work(const Stage *stage);

/* False if its size varies, however small that is thought to be. */
bool stays_in_first_cache(const Target *target, const Stage *stage);

typedef struct {
    Arena *arena;
    StageSchedule *entry;
    Exprs vars;  /* the stage's axes, then its reduction's variables */
    Names loops; /* their loops */
    Names taken;

    /* The points along each axis that these loops cover: fewer than all, within another loop. */
    double extents[MAX_RANK];
    bool has_tasks; /* the parallel loops are for this rule to choose */
} Writer;

typedef struct {
    const char *outer, *inner;
} Halves;

Writer writer_start(Schedule *schedule, StageSchedule *entry);

/* The names end with NULL. */
Directive *write_directive(Writer *writer, DirectiveKind kind, ...) __attribute__((sentinel));

/* The new loops are named for the old, with these suffixes. */
Halves write_split(Writer *writer, DirectiveKind kind, const char *loop, int64_t factor, const char *outer,
                   const char *inner);

/* The loops must be adjacent. One loop is left as it is. */
const char *write_fuse(Writer *writer, Names loops, const char *name);
void write_reorder(Writer *writer, Names loops);
void write_layout(Writer *writer, const Stage *tensor, const Layout *layout);

void names_append(Arena *arena, Names *names, Names more);
