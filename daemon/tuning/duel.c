#include "daemon/tuning/duel.h"

#include <math.h>
#include <stdbool.h>

/* Of the holder's time. A gain within the margin may be only where the buffers happen to lie. */
#define MARGIN 0.98
#define HOPELESS 1.5

typedef struct {
    int wins, misses;
    int setbacks; /* rounds in which the whole run was slower */
    bool is_hopeless;
} Score;

Side duel_whose_turn(const Duel *duel)
{
    return duel->count % 2 ? CHALLENGER : HOLDER;
}

int64_t duel_best(const Duel *duel, Side side)
{
    int64_t best = INT64_MAX;
    for (int i = side; i < duel->count; i += 2)
        best = duel->laps[i].changed < best ? duel->laps[i].changed : best;
    return best;
}

static double between(int64_t before, int64_t after)
{
    return sqrt((double)before * (double)after);
}

static Score score_of(const Duel *duel)
{
    Score score = {0};
    for (const Lap *lap = &duel->laps[1]; lap + 1 < duel->laps + duel->count; lap += 2) {
        double held = between(lap[-1].changed, lap[1].changed);
        bool wins = (double)lap->changed < MARGIN * held;
        score.wins += wins;
        score.misses += !wins;
        score.setbacks += (double)lap->whole > between(lap[-1].whole, lap[1].whole);
        score.is_hopeless = !score.wins && (score.misses > 1 || (double)lap->changed > HOPELESS * held);
    }
    return score;
}

/* Noise only ever adds time, so the best laps must agree with the rounds. And a kernel can be quick at its
 * neighbours' expense, by where it leaves its result. */
DuelState duel_note(Duel *duel, Lap lap)
{
    duel->laps[duel->count++] = lap;
    Score score = score_of(duel);
    if (score.is_hopeless || score.misses == ROUNDS_TO_LOSE)
        return DUEL_HELD;
    if (score.wins < ROUNDS_TO_WIN)
        return DUEL_OPEN;
    bool is_confirmed = (double)duel_best(duel, CHALLENGER) < MARGIN * (double)duel_best(duel, HOLDER);
    bool slows_the_rest = 4 * score.setbacks >= 3 * (score.wins + score.misses);
    return is_confirmed && !slows_the_rest ? DUEL_WON : DUEL_HELD;
}
