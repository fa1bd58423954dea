#include "daemon/tuning/search.h"

#include <string.h>

/* A NULL `decision` counts them all. */
static int count_tries(const Search *search, const Topic *topic, const char *decision)
{
    int tries = 0;
    FOR_EACH (move, search->moves)
        tries += subject_equal(move->subject, topic->subject) &&
                 (!decision || strcmp(move->pick.decision, decision) == 0);
    return tries;
}

static bool was_measured(const Search *search, const Topic *topic, const Decision *decision,
                         const char *value)
{
    FOR_EACH (move, search->moves)
        if (subject_equal(move->subject, topic->subject) &&
            strcmp(move->pick.decision, decision->name) == 0 &&
            (strcmp(move->pick.value, value) == 0 || strcmp(move->held, value) == 0))
            return true;
    return strcmp(decision->taken, value) == 0;
}

static const Alternative *next_offer(const Search *search, const Topic *topic, const Decision *decision)
{
    const Alternative *best = NULL;
    FOR_EACH (offer, decision->offers)
        if ((!best || offer->cost < best->cost) && !was_measured(search, topic, decision, offer->value))
            best = offer;
    return best;
}

/* The move borrows from the topic. */
static bool find_move(const Search *search, const Topic *topic, Move *out_move)
{
    int fewest = MOST_TRIES_OF_DECISION;
    FOR_EACH (decision, topic->decisions) {
        int tries = count_tries(search, topic, (*decision)->name);
        const Alternative *offer = tries < fewest ? next_offer(search, topic, *decision) : NULL;
        if (offer) {
            fewest = tries;
            *out_move = (Move){topic->subject,
                               topic->stages.items[0],
                               {(*decision)->name, offer->value},
                               (*decision)->taken};
        }
    }
    return fewest < MOST_TRIES_OF_DECISION;
}

static double claim_of(const Search *search, const Topic *topic, const int64_t *launch_times)
{
    int64_t time = 0;
    FOR_EACH (launch, topic->launches)
        time += launch_times[*launch];
    return (double)time / (1 + count_tries(search, topic, NULL));
}

bool search_next(Search *search, Topics survey, const int64_t *launch_times, Move *out_move)
{
    double strongest = 0;
    FOR_EACH (topic, survey) {
        double claim = claim_of(search, *topic, launch_times);
        if (claim > strongest && find_move(search, *topic, out_move))
            strongest = claim;
    }
    if (strongest == 0)
        return false;
    const char **texts[] = {&out_move->subject.shape, &out_move->stage, &out_move->pick.decision,
                            &out_move->pick.value, &out_move->held};
    for (int i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = arena_format(search->arena, "%s", *texts[i]);
    LIST_PUSH(search->arena, search->moves, *out_move);
    return true;
}
