/* What `train` says of its epochs: a line as each ends, and at last one JSON object. */
#pragma once

#include "client/computectl/training/bookmark.h"

typedef struct {
    int64_t number;    /* from 1 */
    Totals data, test; /* the test has no rows if there is none */
    int64_t time;      /* without the test */
} EpochResult;

/* The session keeps it. */
json_t *report_new(Session *session, const char *output);

/* `started` is the report of `compute_training_start`. */
void report_start(json_t *report, const json_t *started);

/* An epoch that is trained again after a failure replaces its earlier self. */
void report_epoch(const Session *session, json_t *report, const char *name, const EpochResult *result);

void report_finish(const Session *session, const json_t *report);
