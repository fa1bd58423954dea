#include "daemon/cache/plan_account.h"

#include "common/clock.h"

/* Long enough that a client which retries in a loop does not keep the compiler busy. */
#define FAILURE_MEMORY (10 * SECOND)

PlanAccount *plan_account_of(PlanCache *cache, const Client *client)
{
    PlanAccount **place = &cache->accounts[(uintptr_t)client / sizeof(Client) % PLAN_BUCKETS];
    while (*place && (*place)->client != client)
        place = &(*place)->next;
    if (!*place) {
        *place = NEW(&cache->account_arena, PlanAccount);
        (*place)->client = client;
    }
    return *place;
}

static const PlanFailure *find_failure(const PlanAccount *account, Hash request)
{
    int64_t now = clock_now();
    for (int i = 0; i < REMEMBERED_FAILURES; i++)
        if (account->failures[i].expires_at > now && hash_equal(account->failures[i].request, request))
            return &account->failures[i];
    return NULL;
}

void plan_account_remember_failure(PlanAccount *account, Hash request, Status status)
{
    if (find_failure(account, request))
        return;
    PlanFailure *failure = &account->failures[account->next_failure];
    account->next_failure = (account->next_failure + 1) % REMEMBERED_FAILURES;
    status_free(failure->status);
    *failure = (PlanFailure){request, status_copy(status), clock_now() + FAILURE_MEMORY};
}

Status plan_account_recall_failure(const PlanAccount *account, Hash request)
{
    const PlanFailure *failure = find_failure(account, request);
    return failure ? status_copy(failure->status) : OK;
}

static void forget_failures(PlanAccount *account)
{
    for (int i = 0; i < REMEMBERED_FAILURES; i++) {
        status_free(account->failures[i].status);
        account->failures[i] = (PlanFailure){0};
    }
}

void plan_cache_forget_failures(PlanCache *cache)
{
    for (int i = 0; i < PLAN_BUCKETS; i++)
        for (PlanAccount *account = cache->accounts[i]; account; account = account->next)
            forget_failures(account);
}
