/* What tuning learns. A record holds no directives, which name a stage's neighbours and so suit one graph
 * only. It holds answers to the automatic scheduler's questions, from which the scheduler writes directives
 * that agree with whatever surrounds the stage. */
#pragma once

#include "common/arena.h"
#include "common/hash.h"
#include "compiler/plan/target.h"

/* What a stage computes, whatever it and its model are called. */
typedef struct {
    uint64_t op;       /* a hash of its expression */
    const char *shape; /* its types and sizes, as people read them */
} Subject;

typedef struct {
    const char *decision, *value;
} Pick;

typedef LIST(Pick) Picks;
typedef LIST(uint64_t) CallKeys;

typedef struct {
    const char *target; /* from `tuned_target_name` */
    Subject subject;
    Picks picks;

    /* The compiler has no use for these. */
    double speedup; /* of the kernels that the picks changed */
    CallKeys calls; /* the shapes of the inputs that it was tuned on */
} TunedRecord;

/* The first for a target and a subject wins. */
typedef LIST(TunedRecord) TunedRecords;

bool subject_equal(Subject a, Subject b);

/* Devices of one name can share records. */
const char *tuned_target_name(Arena *arena, const Target *target);

/* A short name for its target and subject, the same on every machine. */
const char *tuned_id(Arena *arena, const TunedRecord *record);

TunedRecords tuned_for_target(Arena *arena, TunedRecords records, const char *target);

/* Among the records of one target. These give NULL if there is none. */
const TunedRecord *tuned_find(TunedRecords records, Subject subject);
const char *picks_find(Picks picks, const char *decision);
