/* Runs one kind of step on every replica that has a part in it: a segment on each, and then the next. */
#pragma once

#include "daemon/training/training.h"

/* These end a phase. The first gets the plans and room for their tensors; the inputs are then to be written.
 */
MUST_USE Status runs_prepare(Training *training, StepKind kind, Phase *next);
MUST_USE Status runs_start(Training *training, Phase *next);

bool runs_include(const Replica *replica);
