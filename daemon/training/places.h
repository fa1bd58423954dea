/* Where each slot of a step's program lies: in the state, among the gradients, or else in its replica's area.
 * These are for the step that is under way. */
#pragma once

#include "daemon/training/training.h"

typedef struct {
    int64_t offset; /* on the board, or NOT_IN_REGION */
    KeptBuffer kept;
} Place;

/* For a plan that is new. */
void places_lay_out_area(Replica *replica);

Place places_find(Replica *replica, int slot);

/* Of a slot that is on the board. */
void *places_data(Replica *replica, int slot);
