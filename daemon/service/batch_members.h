/* Chooses the requests that join one whose turn has come. */
#pragma once

#include "daemon/service/execution.h"

typedef struct {
    InputSet batched;
    int count;
    Execution *items[MAX_BATCH_REQUESTS]; /* the leader first; any first few of them are a fair batch too */
} Members;

/* How many rows it has, given that `batched` is not empty. */
int64_t request_rows(const Execution *execution, InputSet batched);

/* Whether all of it is an ordinary run on tensors that came with the request, none of them empty. */
bool request_may_batch(const Execution *execution);

/* Adds to the leader, and leaves them all queued. */
void members_choose(Members *members, int device, const RequestKind *kind);

/* Whether a run of that much memory is modest for the device, and within each one's quota. */
bool members_have_room(const Members *members, int device, int64_t memory);

/* The longest that a turn is meant to take, if it is led by a request that alone takes this long. */
int64_t members_time_allowed(int64_t request_time);
