/* Decides whether a challenger is faster than the holder, on a machine whose speed comes and goes. It is pure
 * policy, and is given the times.
 *
 * They take turns, and each of the challenger's is set against the holder's on either side of it. Doubt goes
 * to the holder: losing a small gain costs little, and a false win would be kept for good. */
#pragma once

#include <stdint.h>

typedef enum { HOLDER, CHALLENGER } Side;
typedef enum { DUEL_OPEN, DUEL_HELD, DUEL_WON } DuelState;

typedef struct {
    int64_t changed; /* in the launches that the two do not have in common */
    int64_t whole;
} Lap;

enum { ROUNDS_TO_WIN = 12, ROUNDS_TO_LOSE = 3, MOST_LAPS = 2 * (ROUNDS_TO_WIN + ROUNDS_TO_LOSE) };

/* It starts zeroed. */
typedef struct {
    Lap laps[MOST_LAPS];
    int count;
} Duel;

Side duel_whose_turn(const Duel *duel);

/* Takes the time of whoever's turn it is. Only while the duel is open. */
DuelState duel_note(Duel *duel, Lap lap);

/* That side's least `changed`. */
int64_t duel_best(const Duel *duel, Side side);
