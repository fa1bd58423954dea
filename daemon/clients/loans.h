/* A loan is a range of a POSIX shared memory object that a client has registered: what Triton calls a region.
 * It is never mapped, so an object that shrinks gives an error and not a signal. */
#pragma once

#include <uv.h>

#include "daemon/clients/client.h"

/* Several users may call as one client, and each has loans of its own. */
typedef struct {
    const Client *client;
    uid_t user;
} LoanOwner;

typedef struct Loan {
    Arena arena;
    uint64_t id; /* from 1, and never used again */
    LoanOwner owner;
    const char *name, *key;
    int64_t offset, size;

    int file, uses;
    uv_loop_t *loop;
    uv_work_t closing;
    struct Loan *next;
} Loan;

/* Start one as `Loans loans = {.loop = loop}`. */
typedef struct {
    uv_loop_t *loop;
    Loan *first;
    uint64_t last_id;
} Loans;

/* The object must belong to the owner's user, and hold the range. */
MUST_USE Status loans_add(Loans *loans, LoanOwner owner, const char *name, const char *key, uint64_t offset,
                          uint64_t size);

/* An empty name means all of the owner's. Those of clients that a reload has removed go too. */
void loans_remove(Loans *loans, LoanOwner owner, const char *name);
bool loan_matches(const Loan *loan, LoanOwner owner, const char *name);

MUST_USE Status loans_find(const Loans *loans, LoanOwner owner, const char *name, Loan **out_loan);

/* A use of it, which keeps it open even if it is removed; or NULL if it has been. */
Loan *loans_retain(const Loans *loans, uint64_t id);
void loan_release(Loan *loan);

/* These take a range within the loan, and fail if the object no longer holds it. They are for any thread that
 * has a use. A write may wait for the object's owner, so it is never for the loop. */
MUST_USE Status loan_check(const Loan *loan, int64_t offset, int64_t size);
MUST_USE Status loan_read(const Loan *loan, int64_t offset, int64_t size, void *data);
MUST_USE Status loan_write(const Loan *loan, int64_t offset, int64_t size, const void *data);

/* Once the loop has ended. */
void loans_free(Loans *loans);
