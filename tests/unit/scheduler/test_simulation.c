/* A seeded simulation of the scheduler, with 8 cards and up to 1,000 clients that always have work. It prints
 * its figures. The cost of a decision is counted in comparisons, and not timed. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "common/arena.h"
#include "scheduler/scheduler.h"

enum { CARDS = 8, MOST_CLIENTS = 1000, JOBS_EACH = 12, SHORTEST = 1000 };

typedef enum {
    SAME_CARDS,  /* every client sees all */
    TWO_TEAMS,   /* each half of the clients has half of the cards */
    ANY_MIXTURE, /* of cards and priorities, with cancels, pauses and clients that come and go */
} Scenario;

typedef struct {
    Share share;
    Job jobs[JOBS_EACH];
    DeviceSet cards;
    int64_t usual_time;
    int64_t served_at, longest_wait; /* between the ends of its jobs */
} Client;

typedef struct {
    Arena arena;
    Scenario scenario;
    unsigned seed;
    Scheduler scheduler;
    Client *clients;
    int count;
    int64_t now, ends[CARDS];
    int waiting_for[CARDS][PRIORITY_COUNT]; /* kept apart from the scheduler, to check it */
} Simulation;

static int below(Simulation *simulation, int limit)
{
    return rand_r(&simulation->seed) % limit;
}

static void count_waiting(Simulation *simulation, const Job *job, int change)
{
    FOR_EACH_DEVICE (card, job->allowed)
        simulation->waiting_for[card][job->priority] += change;
}

static void submit(Simulation *simulation, Client *client, Job *job)
{
    job->owner = client;
    job->share = &client->share;
    job->allowed = client->cards;
    job->priority =
        simulation->scenario == ANY_MIXTURE ? (Priority)below(simulation, PRIORITY_COUNT) : PRIORITY_NORMAL;
    job->cost = client->usual_time / 2 + below(simulation, (int)client->usual_time);
    scheduler_submit(&simulation->scheduler, job);
    count_waiting(simulation, job, 1);
}

static Simulation *start(Scenario scenario, int count, unsigned seed)
{
    Arena arena = {0};
    Simulation *simulation = NEW(&arena, Simulation);
    simulation->clients = NEW_ARRAY(&arena, Client, count);
    simulation->arena = arena;
    simulation->scenario = scenario;
    simulation->seed = seed;
    simulation->count = count;
    for (int i = 0; i < count; i++) {
        Client *client = &simulation->clients[i];
        client->share.weight = 1 + below(simulation, 8);
        client->usual_time = (int64_t)SHORTEST * (1 + below(simulation, 20));
        client->cards = scenario == SAME_CARDS  ? 0xff
                        : scenario == TWO_TEAMS ? (i % 2 ? 0xf0 : 0x0f)
                                                : (DeviceSet)below(simulation, 0xff) + 1;
        for (int job = 0; job < JOBS_EACH && scenario != ANY_MIXTURE; job++)
            submit(simulation, client, &client->jobs[job]);
    }
    return simulation;
}

static void end(Simulation *simulation)
{
    Arena arena = simulation->arena;
    arena_free(&arena);
}

/* Checks that no card idles beside work that it may run, or passes over a higher priority. */
static void feed_cards(Simulation *simulation)
{
    for (int card = 0; card < CARDS; card++) {
        DeviceQueue *queue = &simulation->scheduler.devices[card];
        if (scheduler_should_yield(&simulation->scheduler, card))
            scheduler_pause(&simulation->scheduler, card, simulation->now);
        const Job *due = scheduler_peek(&simulation->scheduler, card);
        bool was_queued = due && due->state == JOB_QUEUED;
        Job *job = scheduler_next(&simulation->scheduler, card, simulation->now);
        if (job) {
            assert_true(job->allowed & ONE_DEVICE(card));
            count_waiting(simulation, job, -was_queued);
            simulation->ends[card] = simulation->now + job->cost;
        }
        for (int priority = 0; priority < (queue->running ? (int)queue->running->priority : PRIORITY_COUNT);
             priority++)
            assert_int_equal(simulation->waiting_for[card][priority], 0);
    }
}

/* Gives the job that ended, or NULL if none is running. */
static Job *finish_one(Simulation *simulation)
{
    int first = -1;
    for (int card = 0; card < CARDS; card++)
        if (simulation->scheduler.devices[card].running &&
            (first < 0 || simulation->ends[card] < simulation->ends[first]))
            first = card;
    if (first < 0)
        return NULL;
    Job *job = simulation->scheduler.devices[first].running;
    Client *client = job->owner;
    scheduler_remove(&simulation->scheduler, job, simulation->now = simulation->ends[first]);
    if (simulation->now - client->served_at > client->longest_wait)
        client->longest_wait = simulation->now - client->served_at;
    client->served_at = simulation->now;
    return job;
}

static void keep_busy(Simulation *simulation, int turns)
{
    for (int turn = 0; turn < turns; turn++) {
        feed_cards(simulation);
        Job *job = finish_one(simulation);
        submit(simulation, job->owner, job);
    }
}

static double weight_beside(const Simulation *simulation, const Client *client)
{
    double weight = 0;
    for (int i = 0; i < simulation->count; i++)
        weight += simulation->clients[i].cards == client->cards ? simulation->clients[i].share.weight : 0;
    return weight;
}

static void check_shares(Scenario scenario, const char *name)
{
    enum { TURNS = 1500000, LONGEST_JOB = 30 * SHORTEST };
    Simulation *simulation = start(scenario, MOST_CLIENTS, 1);
    keep_busy(simulation, TURNS);
    double worst = 0;
    for (const Client *client = simulation->clients; client < simulation->clients + MOST_CLIENTS; client++) {
        double used = 0, portion = client->share.weight / weight_beside(simulation, client);
        for (int card = 0; card < CARDS; card++)
            used += (double)client->share.used[card];
        worst =
            fmax(worst,
                 fabs(used / (portion * __builtin_popcountll(client->cards) * (double)simulation->now) - 1));
        /* It waits at most while the others catch up with its longest job, each overshooting by one of its
         * own. */
        assert_true((double)client->longest_wait <=
                    LONGEST_JOB / portion + (double)MOST_CLIENTS * LONGEST_JOB);
    }
    printf("%s: the share furthest from its weight is off by %.1f%%\n", name, 100 * worst);
    assert_true(worst < 0.05);
    end(simulation);
}

static void shares_follow_weights(void **state)
{
    (void)state;
    check_shares(SAME_CARDS, "1,000 clients on 8 cards");
    check_shares(TWO_TEAMS, "two teams with 4 cards each");
}

static void no_card_idles_and_no_job_is_lost(void **state)
{
    (void)state;
    enum { EVENTS = 400000, SEASON = 5000 };
    Simulation *simulation = start(ANY_MIXTURE, MOST_CLIENTS, 2);
    int64_t outstanding = 0;
    for (int event = 0; event < EVENTS; event++) {
        Client *client = &simulation->clients[below(simulation, MOST_CLIENTS)];
        Job *job = &client->jobs[below(simulation, JOBS_EACH)];
        if (below(simulation, 10) >= (event / SEASON % 2 ? 2 : 7)) {
            outstanding -= finish_one(simulation) != NULL;
        } else if (job->state == JOB_IDLE) {
            submit(simulation, client, job);
            outstanding++;
        } else {
            count_waiting(simulation, job, -(job->state == JOB_QUEUED));
            scheduler_remove(&simulation->scheduler, job, simulation->now);
            outstanding--;
        }
        feed_cards(simulation);
    }
    for (; finish_one(simulation); outstanding--)
        feed_cards(simulation);
    assert_int_equal(outstanding, 0);
    end(simulation);
}

static double comparisons_a_turn(int clients)
{
    enum { TURNS = 100000 };
    Simulation *simulation = start(SAME_CARDS, clients, 3);
    keep_busy(simulation, TURNS);
    double comparisons = 0;
    for (int card = 0; card < CARDS; card++)
        comparisons +=
            (double)simulation->scheduler.devices[card].classes[PRIORITY_NORMAL].waiting.comparisons;
    end(simulation);
    printf("%d clients: %.1f comparisons a decision\n", clients, comparisons / TURNS);
    return comparisons / TURNS;
}

/* Under a logarithm, each tenfold step adds the same. */
static void a_decision_costs_the_logarithm_of_the_clients(void **state)
{
    (void)state;
    double ten = comparisons_a_turn(10), hundred = comparisons_a_turn(100),
           thousand = comparisons_a_turn(1000);
    assert_true(thousand - hundred < 1.25 * (hundred - ten));
    assert_true(thousand < 2 * log2(1000));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shares_follow_weights),
        cmocka_unit_test(no_card_idles_and_no_job_is_lost),
        cmocka_unit_test(a_decision_costs_the_logarithm_of_the_clients),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
