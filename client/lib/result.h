/* A ComputeResult, for the calls that make one. */
#pragma once

#include "client/compute.h"
#include "common/tensor.h"

struct ComputeTensor {
    Tensor value;
    const char *handle; /* if it is kept; it then has no data */
};

typedef struct {
    const char *name, *device;
} ResultNode;

struct ComputeResult {
    Arena arena;       /* holds the result itself, and all that it points to */
    void *block;       /* but for a run's outputs, which lie in this spare */
    Arena reply_arena; /* and a dump's last response */
    const char *device;
    int64_t launches;
    LIST(ResultNode) nodes;
    size_t output_count;
    ComputeTensor *outputs;
};

ComputeResult *result_new(void);

/* Gives the result to the caller, or frees it if making it failed. */
ComputeError *result_finish(ComputeResult *result, Status status, ComputeResult **out_result);

/* Sets the type and shape of a tensor that has its name, from a reply's fields. */
MUST_USE Status result_read_type(Tensor *tensor, const char *datatype, const int64_t *shape, size_t rank);
