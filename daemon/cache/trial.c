#include "daemon/cache/trial.h"

bool trial_wants_specialised(const Trial *trial)
{
    return trial->counts[true] == trial->counts[false];
}

/* The times are kept sorted. */
void trial_note(Trial *trial, bool is_specialised, int64_t time)
{
    if (trial_is_over(trial) || is_specialised != trial_wants_specialised(trial))
        return;
    int64_t *times = trial->times[is_specialised];
    int place = trial->counts[is_specialised]++;
    for (; place > 0 && times[place - 1] > time; place--)
        times[place] = times[place - 1];
    times[place] = time;
}

bool trial_is_over(const Trial *trial)
{
    return trial->counts[false] == TRIAL_RUNS;
}

int64_t trial_median(const Trial *trial, bool is_specialised)
{
    return trial->times[is_specialised][TRIAL_RUNS / 2];
}
