/* A function whose sizes or control flow depend on data is compiled a *part* at a time, as it runs.
 *
 * A part's outputs are *carried*: they join the call as further inputs, by name, and the call is compiled
 * again for the next part. So the names of what a call carries say how far it has got.
 *
 * A loop carries its limit, an i64, and then its state, which starts with the number of the turn. While the
 * limit is there, the call is in a turn. When the loop ends the limit goes, and each of the turns' rows comes
 * as a stack, unless there was no turn. */
#pragma once

#include "compiler/function.h"

/* With what its outputs are. */
typedef enum {
    PART_LAST,        /* the function's */
    PART_CUT,         /* tensors to carry */
    PART_BEFORE_LOOP, /* tensors to carry, which end with a loop's limit and state */
    PART_TURN,        /* the innermost loop's next state, its rows, and perhaps a condition */
} PartKind;

typedef struct {
    PartKind kind;
    Names outputs;      /* unless it is the last */
    int state_count;    /* of the loop */
    bool has_condition; /* a bool, which ends the loop unless it is true */
    bool is_steady;     /* a turn with no condition, whose plan does not depend on its state's values */
} Part;
