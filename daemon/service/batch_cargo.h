/* A batch's tensors: its members' rows end to end, in a region of its own. Each member keeps its own region,
 * so it can leave at any time, or run again alone. */
#pragma once

#include "daemon/service/batch_members.h"

typedef struct {
    const Plan *plan;
    const int64_t *sizes;
    int64_t rows;
    int64_t *offsets; /* the inputs, then the outputs */
    int64_t bytes;
    int64_t memory; /* that a run of it needs on the device */
    Region *region; /* for its owner to take and give back */
} BatchCargo;

/* The inputs as the compiler and the plan's guards are to see them. */
Tensor *batch_inputs(Arena *arena, const Members *members, int64_t rows);

/* Given the first three fields, fills in the next three. False if any member's outputs are not its part of
 * the batch's, which the proof rules out. */
bool batch_cargo_lay_out(Arena *arena, BatchCargo *cargo, const Members *members, const Tensor *inputs);

void batch_cargo_join(const BatchCargo *cargo, const Members *members);

/* Copies a member's rows of each output to its own region. */
void batch_cargo_split(const BatchCargo *cargo, const Execution *member, int64_t first_row);
