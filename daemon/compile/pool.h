/* Runs compile tasks, each in a process of its own: a few at a time, by turns among clients, and within the
 * configured limits. */
#pragma once

#include <sys/queue.h>

#include "config/config.h"
#include "daemon/compile/task.h"
#include "daemon/compile/turns.h"
#include "daemon/loop.h"

typedef struct Compilation Compilation;

typedef struct {
    uv_loop_t *loop;
    const Config *config;
    TAILQ_HEAD(, Compilation) running;
    Turns turns;
    Alarm *starter;
    CacheCounts counts; /* over every task so far */
} CompilePool;

/* The pool frees the result afterwards. To keep its status, arena or source, take it and leave none. */
typedef void CompileCallback(void *owner, TaskResult *result);

void compile_pool_open(CompilePool *pool, uv_loop_t *loop, const Config *config);

/* Every compilation must have ended or been cancelled. */
void compile_pool_close(CompilePool *pool);

/* Copies the task, but borrows its source until the end. Never calls back before it returns. */
Compilation *compile_pool_submit(CompilePool *pool, const CompileTask *task, CompileClaim claim,
                                 CompileCallback *done, void *owner);

bool compile_pool_has_started(const Compilation *compilation);

/* Stops one that has not called back, and now never will. */
void compile_pool_cancel(Compilation *compilation);
