/* One client's part of the plan cache: what it holds there, and its recent failures. */
#pragma once

#include "daemon/cache/plan_cache.h"

enum { REMEMBERED_FAILURES = 64 };

typedef struct {
    Hash request;
    Status status;
    int64_t expires_at;
} PlanFailure;

typedef struct PlanAccount {
    struct PlanAccount *next; /* in its bucket */
    const Client *client;
    int plan_count, waiter_count;
    size_t bytes;
    PlanFailure failures[REMEMBERED_FAILURES];
    int next_failure;
} PlanAccount;

/* It lasts as long as the cache. */
PlanAccount *plan_account_of(PlanCache *cache, const Client *client);

/* Both copy the status. */
void plan_account_remember_failure(PlanAccount *account, Hash request, Status status);
MUST_USE Status plan_account_recall_failure(const PlanAccount *account, Hash request);
