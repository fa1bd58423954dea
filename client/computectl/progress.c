#include "client/computectl/progress.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

/* There is one terminal, so there is one of these. */
static struct {
    bool running;
    pthread_t thread;
    sem_t finished;
    atomic_int done, total;
} progress;

static void *count_seconds(void *activity)
{
    struct timespec tick;
    clock_gettime(CLOCK_MONOTONIC, &tick);
    int seconds = 0;
    for (tick.tv_sec++; sem_clockwait(&progress.finished, CLOCK_MONOTONIC, &tick) != 0;) {
        if (errno != ETIMEDOUT)
            continue;
        fprintf(stderr, "\r%s: %d s", (const char *)activity, ++seconds);
        if (progress.total)
            fprintf(stderr, ", %d of %d", progress.done, progress.total);
        tick.tv_sec++;
    }
    if (seconds)
        fputs("\r\033[K", stderr);
    return NULL;
}

void progress_start(const char *activity)
{
    progress_stop();
    progress_count(0, 0);
    progress.running = isatty(STDERR_FILENO) && sem_init(&progress.finished, 0, 0) == 0 &&
                       pthread_create(&progress.thread, NULL, count_seconds, (void *)activity) == 0;
}

void progress_count(int done, int total)
{
    progress.done = done;
    progress.total = total;
}

void progress_stop(void)
{
    if (!progress.running)
        return;
    sem_post(&progress.finished);
    pthread_join(progress.thread, NULL);
    sem_destroy(&progress.finished);
    progress.running = false;
}
