/* How a tensor travels when that is not whole and in the message, as its own parameters say. */
#pragma once

#include "daemon/clients/caller.h"
#include "daemon/clients/loans.h"
#include "proto/inference.pb-c.h"

#define REGION_PARAMETER "shared_memory_region"
#define REGION_OFFSET_PARAMETER "shared_memory_offset"
#define REGION_SIZE_PARAMETER "shared_memory_byte_size"

typedef struct {
    int place;     /* of its tensor in the signature */
    uint64_t loan; /* the id of one that it lies in, which may be removed meanwhile; 0 for none */
    const char *loan_name;
    int64_t offset, size;
    int64_t classes; /* how many of an output's highest are wanted in its stead; 0 for none */
} Route;

/* A request's. Its owner sets the first two fields. */
typedef struct {
    const Loans *loans;
    const Caller *caller;
    LoanOwner owner; /* all zero until it is needed */
    LIST(Route) inputs, outputs;
} Routes;

MUST_USE Status routes_find_owner(const Caller *caller, LoanOwner *out_owner);

/* Whether a tensor's parameters put it in shared memory. */
bool routes_name_loan(Inference__InferParameterEntry *const *parameters, size_t count);

/* Reads a tensor's parameters. A range that they give lies within its loan. */
MUST_USE Status routes_read(Routes *routes, Inference__InferParameterEntry *const *parameters, size_t count,
                            Route *route);

/* A use of the route's loan. */
MUST_USE Status routes_retain_loan(const Routes *routes, const Route *route, Loan **out_loan);

/* NULL if that output is whole and in the message. */
const Route *routes_find_output(const Routes *routes, int place);
