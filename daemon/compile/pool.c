#include "daemon/compile/pool.h"

#include <inttypes.h>

#include "common/channel.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/process.h"
#include "daemon/compile/child.h"
#include "daemon/owned.h"

struct Compilation {
    Arena arena;
    CompilePool *pool;
    TAILQ_ENTRY(Compilation) link;
    Turn turn;
    Bytes task;
    int source, channel;   /* the second is -1 for none */
    CompileCallback *done; /* NULL once cancelled */
    void *owner;

    Process process;
    int socket;
    Watch *exit_watch;
    Alarm *time_limit;
    bool timed_out;
};

static void deliver(Compilation *compilation, TaskResult *result)
{
    turns_leave(&compilation->pool->turns, &compilation->turn, clock_now());
    if (compilation->done)
        compilation->done(compilation->owner, result);
    status_free(result->status);
    file_close(&result->source);
    arena_free(&result->arena);
    file_close(&compilation->socket);
    owned_free(compilation);
}

static Status explain_early_end(const Compilation *compilation, Status ending)
{
    const Limits *limits = &compilation->pool->config->limits;
    if (compilation->timed_out)
        return status_error(STATUS_DEADLINE_EXCEEDED,
                            "compiling took longer than limits.max_compile_time (%g s)",
                            (double)limits->max_compile_time / SECOND);
    if (status_code(ending) == STATUS_RESOURCE_EXHAUSTED)
        return status_error(STATUS_RESOURCE_EXHAUSTED,
                            "compiling needs more than limits.max_compile_memory (%" PRId64 " bytes)",
                            limits->max_compile_memory);
    return status_error(STATUS_INTERNAL, "the compile process %s", status_message(ending));
}

static Status receive_result(Compilation *compilation, TaskResult *result)
{
    Bytes message;
    TRY(channel_receive(&result->arena, compilation->socket, &message, &result->source));
    return task_result_decode(message, result);
}

/* The result waits in the socket, so the process's exit is the only event that we need. */
static void on_exit_of_process(void *context)
{
    Compilation *compilation = context;
    CompilePool *pool = compilation->pool;
    watch_end(&compilation->exit_watch);
    alarm_free(compilation->time_limit);
    process_kill(&compilation->process); /* any toolchain that it left behind */
    Status ending = process_wait(&compilation->process);

    TaskResult result = {.source = -1};
    Status failure = ending ? explain_early_end(compilation, ending) : receive_result(compilation, &result);
    status_free(ending);
    if (failure) {
        status_free(result.status);
        result.status = failure;
    }
    pool->counts.kernels_compiled += result.counts.kernels_compiled;
    pool->counts.cache_hits += result.counts.cache_hits;

    TAILQ_REMOVE(&pool->running, compilation, link);
    alarm_set(pool->starter, 0);
    deliver(compilation, &result);
}

static void on_time_limit(void *context)
{
    Compilation *compilation = context;
    compilation->timed_out = true;
    process_kill(&compilation->process);
}

static Status start(Compilation *compilation)
{
    int sockets[2];
    TRY(channel_open(sockets));
    compilation->socket = sockets[0];
    int files[] = {sockets[1], compilation->channel};
    Status failure = channel_send(sockets[0], compilation->task, compilation->source);
    if (!failure)
        failure =
            process_start_self(COMPILE_ROLE, files, compilation->channel < 0 ? 1 : 2, &compilation->process);
    file_close(&sockets[1]);
    TRY(failure);

    CompilePool *pool = compilation->pool;
    compilation->exit_watch =
        watch_start(pool->loop, compilation->process.pidfd, on_exit_of_process, compilation);
    compilation->time_limit = alarm_create(pool->loop, on_time_limit, compilation);
    alarm_set(compilation->time_limit, pool->config->limits.max_compile_time);
    TAILQ_INSERT_TAIL(&pool->running, compilation, link);
    return OK;
}

static void start_waiting(void *context)
{
    CompilePool *pool = context;
    const Turn *turn;
    while ((turn = turns_next(&pool->turns, clock_now()))) {
        Compilation *compilation = turn->owner;
        Status failure = start(compilation);
        if (failure)
            deliver(compilation, &(TaskResult){.status = failure, .source = -1});
    }
}

void compile_pool_open(CompilePool *pool, uv_loop_t *loop, const Config *config)
{
    *pool = (CompilePool){.loop = loop, .config = config, .starter = alarm_create(loop, start_waiting, pool)};
    TAILQ_INIT(&pool->running);
}

void compile_pool_close(CompilePool *pool)
{
    while (!TAILQ_EMPTY(&pool->running))
        on_exit_of_process(TAILQ_FIRST(&pool->running));
    alarm_free(pool->starter);
    turns_free(&pool->turns);
}

Compilation *compile_pool_submit(CompilePool *pool, const CompileTask *task, CompileClaim claim,
                                 CompileCallback *done, void *owner)
{
    Compilation *compilation = NEW_OWNED(Compilation);
    CompileTask limited = *task;
    limited.cache =
        kernel_cache_in(&compilation->arena, pool->config->state_dir, pool->config->cache_max_size);
    limited.max_memory = pool->config->limits.max_compile_memory;
    Text encoded = {.arena = &compilation->arena};
    task_encode(&encoded, &limited);

    compilation->pool = pool;
    compilation->task = bytes_of_text(&encoded);
    compilation->source = task->source;
    compilation->channel = task->kind == TASK_INTERPRET ? task->channel : -1;
    compilation->done = done;
    compilation->owner = owner;
    compilation->socket = -1;
    compilation->turn = (Turn){.owner = compilation, .claim = claim};
    turns_join(&pool->turns, &compilation->turn);
    alarm_set(pool->starter, 0);
    return compilation;
}

bool compile_pool_has_started(const Compilation *compilation)
{
    return compilation->turn.has_started;
}

void compile_pool_cancel(Compilation *compilation)
{
    if (compilation->exit_watch) {
        compilation->done = NULL;
        process_kill(&compilation->process);
    } else {
        turns_leave(&compilation->pool->turns, &compilation->turn, clock_now());
        owned_free(compilation);
    }
}
