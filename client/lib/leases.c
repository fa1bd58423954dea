#include "client/lib/leases.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "client/lib/client.h"
#include "common/clock.h"
#include "proto/compute.pb-c.h"

enum { RENEWALS_IN_LEASE = 3 };

#define SHORTEST_PERIOD (10 * MILLISECOND)
#define LONGEST_PERIOD (3600 * SECOND)
#define RENEWAL_TIME_LIMIT (5 * SECOND) /* and so how long a daemon that hangs can hold up a disconnect */

typedef struct {
    char text[COMPUTE_HANDLE_SIZE];
} Handle;

struct Leases {
    ComputeClient *client;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    pthread_t thread;
    bool has_thread, closing;

    Arena arena;
    LIST(Handle) handles;
    int64_t period, due_at;
};

static int64_t period_for(double lease_seconds)
{
    double period = lease_seconds * SECOND / RENEWALS_IN_LEASE;
    if (period > LONGEST_PERIOD)
        return LONGEST_PERIOD;
    return period > SHORTEST_PERIOD ? (int64_t)period : SHORTEST_PERIOD;
}

/* ---- With the lock held ---- */

/* From the end, since the newest are the likeliest to be freed. */
static Handle *find(const Leases *leases, const char *handle)
{
    for (int i = leases->handles.count - 1; i >= 0; i--)
        if (strcmp(leases->handles.items[i].text, handle) == 0)
            return &leases->handles.items[i];
    return NULL;
}

static void forget(Leases *leases, const char *handle)
{
    Handle *found = find(leases, handle);
    if (found)
        *found = leases->handles.items[--leases->handles.count];
}

/* Lets go of the lock during the call. One that fails is made again when the next is due. */
static void renew_all(Leases *leases)
{
    Arena arena = {0};
    Compute__V1__RenewTensorsRequest request = COMPUTE__V1__RENEW_TENSORS_REQUEST__INIT;
    request.handles = NEW_ARRAY(&arena, char *, leases->handles.count);
    FOR_EACH (handle, leases->handles)
        request.handles[request.n_handles++] = arena_copy(&arena, handle->text, sizeof handle->text);
    int64_t began = clock_now();
    leases->due_at = began + leases->period;

    pthread_mutex_unlock(&leases->lock);
    void *answer = NULL;
    Rpc rpc = {METHOD_RENEW_TENSORS, &request, 1, &compute__v1__renew_tensors_response__descriptor};
    status_free(client_call_within(leases->client, &rpc, RENEWAL_TIME_LIMIT, &arena, &answer));
    pthread_mutex_lock(&leases->lock);

    const Compute__V1__RenewTensorsResponse *response = answer;
    if (response) {
        for (size_t i = 0; i < response->n_not_found; i++)
            forget(leases, response->not_found[i]);
        leases->period = period_for(response->lease_seconds);
        if (began + leases->period < leases->due_at)
            leases->due_at = began + leases->period;
    }
    arena_free(&arena);
}

static void *keep_renewing(void *context)
{
    Leases *leases = context;
    pthread_mutex_lock(&leases->lock);
    while (!leases->closing) {
        struct timespec due = {leases->due_at / SECOND, leases->due_at % SECOND};
        if (leases->handles.count == 0)
            pthread_cond_wait(&leases->changed, &leases->lock);
        else if (clock_now() < leases->due_at)
            pthread_cond_timedwait(&leases->changed, &leases->lock, &due);
        else
            renew_all(leases);
    }
    pthread_mutex_unlock(&leases->lock);
    return NULL;
}

/* The thread takes none of the program's signals. If it cannot start, the next tensor tries again. */
static void start_thread(Leases *leases)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    leases->has_thread = pthread_create(&leases->thread, NULL, keep_renewing, leases) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* ---- For the client ---- */

void leases_add(Leases *leases, const char *handle, double seconds)
{
    Handle added;
    snprintf(added.text, sizeof added.text, "%s", handle);
    pthread_mutex_lock(&leases->lock);
    leases->period = period_for(seconds);
    int64_t due_at = clock_now() + leases->period;
    if (leases->handles.count == 0 || due_at < leases->due_at) {
        leases->due_at = due_at;
        pthread_cond_signal(&leases->changed);
    }
    if (!find(leases, added.text))
        LIST_PUSH(&leases->arena, leases->handles, added);
    if (!leases->has_thread)
        start_thread(leases);
    pthread_mutex_unlock(&leases->lock);
}

void leases_remove(Leases *leases, const char *handle)
{
    pthread_mutex_lock(&leases->lock);
    forget(leases, handle);
    pthread_mutex_unlock(&leases->lock);
}

Leases *leases_open(Arena *arena, ComputeClient *client)
{
    Leases *leases = NEW(arena, Leases);
    leases->client = client;
    pthread_mutex_init(&leases->lock, NULL);
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&leases->changed, &attributes);
    pthread_condattr_destroy(&attributes);
    return leases;
}

void leases_close(Leases *leases)
{
    pthread_mutex_lock(&leases->lock);
    leases->closing = true;
    pthread_cond_signal(&leases->changed);
    pthread_mutex_unlock(&leases->lock);
    if (leases->has_thread)
        pthread_join(leases->thread, NULL);
    pthread_cond_destroy(&leases->changed);
    pthread_mutex_destroy(&leases->lock);
    arena_free(&leases->arena);
}
