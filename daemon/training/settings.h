/* What a `start` asks for, and the controls that follow from that and from how far the training has come. */
#pragma once

#include "daemon/training/training.h"

/* Sets the training's function, settings, replicas and progress. */
MUST_USE Status settings_read(Training *training, const Compute__V1__TrainRequest__Start *start);

/* 0 stands for the start's. */
MUST_USE Status settings_check_learning_rate(double rate);

const char *settings_optimizer_name(const Settings *settings);

/* For a replica with `rows` of the batch that is under way, which has `label_count` labels in all. */
void settings_write_controls(const Training *training, int64_t rows, int64_t label_count,
                             float out_controls[CONTROL_COUNT]);

/* Counts a step, and moves the loss scale. It fails if the gradients overflow with no scale left to blame. */
MUST_USE Status settings_count_step(Training *training, bool has_overflowed);
