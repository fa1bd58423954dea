/* Chooses what to try next: one other answer to one decision. It is pure policy, and is given the times.
 *
 * A topic's claim is its time, divided among the tries that it has had. So the costliest kernels come first
 * and get the most, and none takes the whole budget. A topic's decisions take turns, and each goes through
 * its answers in the order of the scheduler's own estimates. */
#pragma once

#include "compiler/tuning/survey.h"

enum { MOST_TRIES_OF_DECISION = 12 };

/* Its strings are in the search's arena. */
typedef struct {
    Subject subject;
    const char *stage;
    Pick pick;
    const char *held; /* the answer that it would replace */
} Move;

/* Start one as `Search search = {.arena = arena}`. */
typedef struct {
    Arena *arena;
    LIST(Move) moves;
} Search;

/* The survey and the times are the holder's. False once there is nothing left to try. */
bool search_next(Search *search, Topics survey, const int64_t *launch_times, Move *out_move);
