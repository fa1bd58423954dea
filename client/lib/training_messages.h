/* A ComputeRequest, as the messages of a training. Each points into `arena`, the request and its data. */
#pragma once

#include "client/lib/request.h"
#include "proto/compute.pb-c.h"

MUST_USE Status training_start_message(Arena *arena, const ComputeRequest *request, size_t checkpoint_size,
                                       Compute__V1__TrainRequest *out_message);

MUST_USE Status training_batches_message(Arena *arena, const ComputeRequest *request, uint32_t batch_size,
                                         unsigned flags, Compute__V1__TrainRequest *out_message);
