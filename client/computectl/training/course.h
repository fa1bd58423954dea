/* A training from its first epoch to its last, which may take several streams, and several commands. */
#pragma once

#include <signal.h>

#include "client/computectl/training/bookmark.h"
#include "client/computectl/training/dataset.h"
#include "client/computectl/training/destination.h"

typedef struct {
    Session *session;
    TrainOptions options;
    Destination output, checkpoint;
    Dataset data, test; /* which have no rows until they are opened */
    Identity identity;
    bool has_hashed_data;
    json_t *report;
    int64_t saved_epochs, saved_rows; /* where the checkpoint stands */
    volatile sig_atomic_t *is_interrupted;

    /* Of the present stream */
    ComputeRequest *request;
    ComputeTraining *training;
    Position position;
    int64_t checkpoint_due;
} Course;

/* Opens a stream for the uploaded model, and resumes from the checkpoint if there is one. */
MUST_USE Status course_start(Course *course, const char *function);

/* Trains to the end, and saves the model. An interruption saves a checkpoint, and is CANCELLED. */
MUST_USE Status course_finish(Course *course);

/* Closes the stream, if there is one. */
void course_stop(Course *course);
