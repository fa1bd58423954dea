/* Decides which compile starts next. It is pure policy, and is given the time.
 *
 * A compile can take minutes and never yields, so order alone would not keep one client from stalling
 * another. Half of the slots are therefore kept for clients that have nothing running. Among those that may
 * start, the highest priority goes first, and then the client that has used the least time for its weight. */
#pragma once

#include <sys/queue.h>

#include "daemon/clients/client.h"

/* Each compile already runs the toolchain on every core, so more would be no faster. */
enum { COMPILE_SLOTS = 6, OPEN_COMPILE_SLOTS = 3 };

/* Whom a compile is for. */
typedef struct {
    const Client *client; /* NULL for the daemon itself */
    Priority priority;
    bool is_background; /* nobody waits for it: these go last, one at a time */
} CompileClaim;

/* It lives in its owner, who zeroes it and sets the first two fields. */
typedef struct Turn {
    void *owner;
    CompileClaim claim;

    struct TurnAccount *account;
    bool has_started;
    int64_t started_at;
    TAILQ_ENTRY(Turn) link;
} Turn;

/* It starts zeroed. */
typedef struct {
    Arena arena;
    LIST(struct TurnAccount *) accounts;
    double present; /* the virtual time of the latest client to start */
    int running;
    bool is_running_background;
} Turns;

void turns_join(Turns *turns, Turn *turn);

/* After a reload, lowers each waiting turn to its client's priority. */
void turns_confine(Turns *turns);

/* Starts the next. NULL if none may start now. */
Turn *turns_next(Turns *turns, int64_t now);

/* Whether it waits or has started. Its client is charged for its time. */
void turns_leave(Turns *turns, Turn *turn, int64_t now);

void turns_free(Turns *turns);
