/* Checks our answers on the first card, and prints our speed beside that of NVIDIA's libraries. The daemon's
 * log goes to standard error. A missed goal is only reported; a wrong answer or an error also fails the
 * program. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/gpu_check/contest.h"

enum { ROUNDS = 9, MOST_RUNS = 20, TURN_MILLISECONDS = 200 };

typedef Status SetUp(Contest *contest, Server *server);

typedef struct {
    const char *backend;
    bool is_small;
} Options;

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values, int count)
{
    qsort(values, count, sizeof *values, by_value);
    return values[count / 2];
}

static void print_speed(const Contest *contest, const char *name, double work, double milliseconds)
{
    printf("  %-9s%10.3f ms%10.1f %s\n", name, milliseconds, work / milliseconds / 1e6, contest->unit);
}

/* A card's clocks drift, so the figure is the median of the ratios between neighbouring turns. */
static Status take_turns(Contest *contest)
{
    double ours[ROUNDS], theirs[ROUNDS], shares[ROUNDS];
    TRY(call_time(&contest->call, 1, &ours[0]));
    int runs = ours[0] * MOST_RUNS < TURN_MILLISECONDS ? MOST_RUNS : 1 + (int)(TURN_MILLISECONDS / ours[0]);
    int rounds = contest->is_small || ours[0] > 5 * TURN_MILLISECONDS ? 1 : ROUNDS;
    for (int i = 0; i < rounds; i++) {
        TRY(call_time(&contest->call, runs, &ours[i]));
        if (contest->no_peer)
            continue;
        TRY(status_context(peer_time(&contest->peer, runs, &theirs[i]), "%s", contest->peer_name));
        shares[i] = contest->work / ours[i] / (contest->peer_work / theirs[i]);
    }
    print_speed(contest, "computed", contest->work, median(ours, rounds));
    if (contest->no_peer)
        return OK;
    print_speed(contest, contest->peer_name, contest->peer_work, median(theirs, rounds));
    double share = median(shares, rounds);
    printf("  our speed is %.2fx (from %.2f to %.2f)", share, shares[0], shares[rounds - 1]);
    if (contest->goal && !contest->is_small)
        printf(": the goal of %.2fx is %s", contest->goal, share >= contest->goal ? "met" : "MISSED");
    printf("\n");
    return OK;
}

static bool is_absence(Status status)
{
    return status_code(status) == STATUS_FAILED_PRECONDITION || status_code(status) == STATUS_UNAVAILABLE;
}

/* A peer that fails does not keep our own time from being shown. */
static Status hold(Contest *contest, Server *server, SetUp *set_up)
{
    Status status = set_up(contest, server);
    printf("\n%s\n", contest->title);
    TRY(status);
    TRY(call_check(&contest->call, &contest->expected));
    if (!contest->no_peer)
        contest->no_peer = peer_check(&contest->peer, &contest->peer_expected);
    TRY(take_turns(contest));
    if (contest->no_peer && !is_absence(contest->no_peer))
        return status_context(status_copy(contest->no_peer), "%s", contest->peer_name);
    if (contest->no_peer)
        printf("  %s is skipped: %s\n", contest->peer_name, status_message(contest->no_peer));
    return OK;
}

static int count_failure(Status status)
{
    if (status)
        printf("  FAILED: %s\n", status_message(status));
    int count = status != OK;
    status_free(status);
    return count;
}

static int run_contest(const Options *options, Server *server, SetUp *set_up)
{
    Arena arena = {0};
    Contest contest = {.arena = &arena, .is_small = options->is_small};
    contest.no_peer = strcmp(options->backend, "cuda") == 0
                          ? peer_open(&arena, options->is_small ? 1 << 16 : 1 << 30, &contest.peer)
                          : status_error(STATUS_UNAVAILABLE, "only a CUDA device has peers");
    int failures = count_failure(hold(&contest, server, set_up));
    call_free(&contest.call);
    peer_close(&contest.peer);
    status_free(contest.no_peer);
    arena_free(&arena);
    return failures;
}

static int run_series(const Options *options, bool may_use_vendor, SetUp *const *contests)
{
    Arena arena = {0};
    Server server;
    int failures = count_failure(server_start(&arena, options->backend, may_use_vendor, &server));
    if (failures == 0) {
        printf("\n== %s%s\n", server.description, may_use_vendor ? "" : " (generated kernels only)");
        for (; *contests; contests++)
            failures += run_contest(options, &server, *contests);
    }
    server_stop(&server);
    arena_free(&arena);
    return failures;
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 3 || (argc == 3 && strcmp(argv[2], "--small") != 0)) {
        fprintf(stderr, "usage: %s BACKEND [--small]\n", argv[0]);
        return 2;
    }
    Options options = {.backend = argv[1], .is_small = argc == 3};
    setvbuf(stdout, NULL, _IOLBF, 0);
    setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID", true); /* so that the peers' first card is the daemon's */
    setenv("NVIDIA_TF32_OVERRIDE", "0", true);

    int failures = run_series(&options, false,
                              (SetUp *[]){contest_row_sum, contest_mse, contest_generated_matmul, NULL});
    failures += run_series(&options, true,
                           (SetUp *[]){contest_matmul, contest_resnet_alone, contest_resnet_batch, NULL});
    return failures > 0;
}
