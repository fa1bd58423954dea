/* One call of Tune. It is an execution that runs again and again, with one plan or another, so each step
 * queues, and is charged and limited, like any request of low priority. tuning.c takes the steps, and tune.c
 * speaks to the client. */
#pragma once

#include "daemon/service/execution.h"
#include "daemon/tuning/contender.h"

typedef enum {
    STEP_ANSWER,  /* the holder's first run, whose outputs are the reference */
    STEP_PROFILE, /* where its time goes */
    STEP_CHECK,   /* a challenger's first run */
    STEP_DUEL,
    STEP_SAVE,
} TuningStep;

typedef struct {
    Move move;
    int64_t before, after; /* in the launches that it changed */
} Win;

typedef struct {
    int64_t bytes;
    int64_t offset, reference; /* in the region, which every plan lays out alike */
} CheckedOutput;

/* It lives in its call's arena. Its owner sets the execution's daemon, call and invocation, and the three
 * fields that follow it. */
typedef struct Tuning {
    Execution execution; /* first */
    const char *label;
    int64_t budget;
    void (*on_over)(struct Tuning *tuning); /* once the winners are saved; it must reply */

    TuningStep step;
    const char *outcome; /* NULL until it has been told to stop, or has nothing left to try */
    Status failure;
    Alarm *alarm;
    int device;
    const char *device_name, *target;
    LIST(CheckedOutput) outputs;
    int64_t run_time; /* before any win */

    Search search;
    Move move;
    Contender contenders[2]; /* by `Side` */
    Duel duel;

    int judged, failed, wrong; /* of the challengers */
    LIST(Win) wins;
    TunedRecords won; /* one for each subject */
    int64_t saved_at;
} Tuning;

/* From here on the tuning ends the call. */
void tuning_start(Tuning *tuning);

/* Gives up the step in hand. The tuning may have ended by the time this returns. */
void tuning_stop(Tuning *tuning, const char *outcome);
