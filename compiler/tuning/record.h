/* What tuning learns, as the compiler sees it. A record holds no directives, which name a stage's neighbours
 * and so suit one graph only. It holds answers to the automatic scheduler's questions, from which the
 * scheduler writes directives that agree with whatever surrounds the stage. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/arena.h"

/* What a stage computes, whatever it and its model are called. */
typedef struct {
    uint64_t op;       /* a hash of its expression */
    const char *shape; /* its types and sizes, as people read them */
} Subject;

typedef struct {
    const char *decision, *value;
} Pick;

typedef LIST(Pick) Picks;

typedef struct {
    Subject subject;
    Picks picks;
    const char *name; /* for `explain` */
} TunedRecord;

/* For one target. The first for a subject wins. */
typedef LIST(TunedRecord) TunedRecords;

bool subject_equal(Subject a, Subject b);

/* NULL if there is none. */
const TunedRecord *tuned_find(TunedRecords records, Subject subject);
const char *picks_find(Picks picks, const char *decision);
