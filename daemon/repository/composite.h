/* One ONNX model made of other functions: an ensemble of its steps, or a model inside its reshapes. Its file
 * is a bundle, with a copy of each member's snapshot. Ops are called by name, as from any model. */
#pragma once

#include "daemon/functions/function.h"

/* It starts zeroed. */
typedef struct {
    Bytes graph;
    Snapshots members; /* it has a reference to each */
} Composite;

/* `steps` has the function of each of the ensemble's steps. */
MUST_USE Status composite_of_ensemble(Arena *arena, const Model *model, Functions steps,
                                      Composite *composite);
MUST_USE Status composite_of_model(Arena *arena, const Model *model, const Interface *interface,
                                   Function *function, Composite *composite);

/* Gives a sealed memfd, which the caller closes even after a failure. It copies the members, so it is not for
 * the loop's thread. */
MUST_USE Status composite_write(const Composite *composite, int *out_memfd);

void composite_release(Composite *composite);

/* Puts the step's number and model before a failure's message. */
MUST_USE Status composite_step_context(Status failure, const Inference__ModelEnsembling *ensemble, int place);
