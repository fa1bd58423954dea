/* A model's `max_batch_size`, as config.pbtxt gives it or as Triton would fill it in. */
#pragma once

#include "daemon/functions/function.h"

/* What clients are told. Above 0, the first axis of every tensor is a batch. */
int batch_size_shown(const Function *function);

/* Only a size that was given is a bound. */
MUST_USE Status batch_size_check(const Model *model, const Tensor *inputs, int count);
