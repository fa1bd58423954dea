/* Judges one dump by another as they stream in. The one under test comes first, and waits in a file. */
#pragma once

#include "client/computectl/difference.h"
#include "client/computectl/dump_reader.h"

typedef struct {
    Tensor tested; /* with its node's name, and no data */
    int port;
    int64_t order;
    int64_t place; /* in the file */
    bool is_paired, is_same_size;
    Difference difference;
} NodeCheck;

typedef LIST(NodeCheck) NodeChecks;

typedef struct {
    Arena *arena;
    int file;
    int64_t file_size;
    NodeChecks checks; /* in the order that the device ran them */
    int first_unpaired;
    NodeCheck *current; /* whose truth is arriving; NULL if that has no partner */
    int paired_count;
} Verification;

/* Close its file afterwards. */
MUST_USE Status verification_open(Arena *arena, Verification *out_verification);

/* For a `PieceTaker`. A truth with no partner is passed over: a kernel has no statements but its outputs. */
MUST_USE Status verification_take_tested(void *context, const NodePiece *piece);
MUST_USE Status verification_take_truth(void *context, const NodePiece *piece);

/* Appends a check of each of the function's outputs, under that output's name. */
MUST_USE Status verification_check_outputs(Arena *arena, const ComputeResult *tested,
                                           const ComputeResult *truth, NodeChecks *checks);

Verdict node_check_verdict(const NodeCheck *check, double threshold);
