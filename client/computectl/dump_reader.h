/* `compute_dump` in this program's terms, for `run --dump` and `verify`. */
#pragma once

#include "client/computectl/session.h"
#include "common/tensor.h"

typedef struct {
    Tensor whole; /* with its node's name, and no data */
    int port;
    int64_t order, offset; /* the second in bytes */
    bool is_first, is_last;
    Tensor elements; /* of this piece, on one axis */
} NodePiece;

typedef struct {
    Status (*take)(void *context, const NodePiece *piece);
    void *context;
} PieceTaker;

/* Reads the nodes that --dump-only picks, or else all. */
MUST_USE Status dump_read(Session *session, const ComputeRequest *request, unsigned flags, PieceTaker taker,
                          ComputeResult **out_result);
