/* Runs each newly loaded model's `model_warmup` samples, one at a time, on each device that its requests
 * would go to. They are the daemon's own requests, and count in no statistics. */
#pragma once

#include <stdbool.h>

typedef struct Warmer Warmer;
struct Daemon;

Warmer *warmer_open(struct Daemon *daemon);

/* For after each load. */
void warmer_wake(Warmer *warmer);

/* Whether the models that were there at the start have had their turns. */
bool warmer_has_caught_up(const Warmer *warmer);

/* Returns true if it has stopped. Otherwise it calls `retry` with the daemon when it has. */
bool warmer_stop(Warmer *warmer, void (*retry)(void *daemon));

/* Only once the fleet is closed. Harmless to NULL. */
void warmer_free(Warmer *warmer);
