/* A ComputeRequest, as the message that carries it. */
#pragma once

#include "client/compute.h"
#include "common/tensor.h"
#include "proto/inference.pb-c.h"

typedef enum {
    SEND_ALL_DATA,
    SEND_DECIDING_DATA, /* only that of inputs small enough to decide a size */
} DataPolicy;

/* Checks a type and a shape that came through the public interface, and sets them. */
MUST_USE Status request_describe_tensor(Tensor *tensor, const char *type, int rank, const int64_t *shape);

/* They have no data unless they were set. */
const Tensor *request_labels(const ComputeRequest *request);

/* The message lives in `arena`, and points into the request and at its inputs' data. */
MUST_USE Status request_to_message(Arena *arena, const ComputeRequest *request, DataPolicy policy,
                                   Inference__ModelInferRequest **out_message);
