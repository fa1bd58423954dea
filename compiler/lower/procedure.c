/* Turns a procedure's phases into kernels. A GPU gives each independent point a thread. A CPU gives each row
 * tasks that take a stretch of lanes at a time, innermost, so that they walk memory in order. */
#include "compiler/graph/procedure.h"

#include "compiler/graph/routine.h"
#include "compiler/lower/builder.h"
#include "compiler/lower/lower.h"

enum { BLOCK_THREADS = 64, TASK_LANES = 1024 };

typedef struct {
    KernelBuilder *builder;
    Arena *arena;
    Buffers registers;
    Exprs counters, reads; /* for each of the registers */
} Translator;

/* ---- Steps ---- */

static void find_counters(Translator *translator, const Step *body)
{
    Steps steps = step_list(translator->arena, body);
    FOR_EACH (step, steps) {
        const Expr *target = (*step)->target;
        if ((*step)->kind != STEP_SET || target->kind != EXPR_VAR ||
            expr_position(translator->counters.items, translator->counters.count, target) >= 0)
            continue;
        Buffer *buffer = builder_array(translator->builder, target->name, STORAGE_REGISTERS, DTYPE_I64,
                                       expr_index(target->pool, 1));
        LIST_PUSH(translator->arena, translator->registers, buffer);
        LIST_PUSH(translator->arena, translator->counters, target);
        LIST_PUSH(translator->arena, translator->reads, expr_read(buffer, expr_index(target->pool, 0)));
    }
}

static const Expr *translate_value(const Translator *translator, const Expr *value)
{
    return builder_reads(
        translator->builder,
        expr_substitute(value, translator->counters.items, translator->reads.items, translator->reads.count));
}

/* A task is as long as its loops, so a CPU looks for a stop at each turn. */
static const Stmt *stoppable_loop(const KernelBuilder *builder, const Expr *var, const Expr *limit,
                                  const Stmt *body)
{
    if (body && !target_is_gpu(builder->schedule->target))
        body = STMT_SEQUENCE(builder->arena, stmt_poll(builder->arena), body);
    return stmt_for(LOOP_SERIAL, var, limit, body);
}

static const Stmt *translate(const Translator *translator, const Step *step)
{
    if (!step)
        return NULL;
    const Stmt **inner = NEW_ARRAY(translator->arena, const Stmt *, step->steps.count);
    for (int i = 0; i < step->steps.count; i++)
        inner[i] = translate(translator, step->steps.items[i]);
    const Expr *value = step->value ? translate_value(translator, step->value) : NULL;
    switch (step->kind) {
    case STEP_SEQUENCE: return stmt_block(translator->arena, inner, step->steps.count);
    case STEP_FOR: return stoppable_loop(translator->builder, step->target, value, inner[0]);
    case STEP_WHILE: return stmt_while(value, inner[0]);
    case STEP_IF: return stmt_if(value, inner[0], inner[1]);
    default: break;
    }
    const Expr *element = translate_value(translator, step->target);
    return stmt_store(element->buffer, element->args[0], value, NULL);
}

static const Stmt *translate_body(KernelBuilder *builder, const Step *body)
{
    Translator translator = {.builder = builder, .arena = builder->arena};
    find_counters(&translator, body);
    const Stmt *stmt = translate(&translator, body);
    FOR_EACH (buffer, translator.registers)
        stmt = stmt_allocate(*buffer, stmt);
    return stmt;
}

/* ---- Launches ---- */

static const Expr *count_points(ExprPool *pool, Exprs vars)
{
    const Expr *count = expr_index(pool, 1);
    FOR_EACH (var, vars)
        count = size_multiply(count, (*var)->extent);
    return count;
}

/* The variables are the digits of `number`. */
static const Stmt *bind_digits(Exprs vars, const Expr *number, const Stmt *body)
{
    for (int i = vars.count - 1; i >= 0; i--) {
        const Expr *var = vars.items[i];
        body = stmt_let(var, i ? expr_mod(number, var->extent) : number, body);
        number = expr_div(number, var->extent);
    }
    return body;
}

/* Gives the variable that picks a task's stretch of lanes. */
static const Expr *loop_over_lanes(const Expr *lane, const Stmt **body)
{
    const Expr *stretch = expr_var("stretch", expr_ceil_div_by(lane->extent, TASK_LANES));
    const Expr *start = expr_mul_by(stretch, TASK_LANES);
    const Expr *within = expr_var(lane->name, expr_index(lane->pool, TASK_LANES));
    *body = stmt_for(LOOP_SERIAL, within, expr_min(within->extent, expr_sub(lane->extent, start)),
                     stmt_replace(*body, lane, expr_add(start, within)));
    return stretch;
}

static void share_among_tasks(Exprs rows, Kernel *kernel)
{
    const Expr *task = expr_var("task", kernel->tasks);
    kernel->body = stmt_for(LOOP_PARALLEL, task, kernel->tasks, bind_digits(rows, task, kernel->body));
}

static void share_among_threads(const GpuTarget *gpu, Exprs rows, Kernel *kernel)
{
    const Expr *points = kernel->tasks, *one = expr_index(points->pool, 1);
    int64_t threads = gpu->block_threads < gpu->block_limits[0] ? gpu->block_threads : gpu->block_limits[0];
    threads = threads < BLOCK_THREADS ? threads : BLOCK_THREADS;
    kernel->tasks = expr_ceil_div_by(points, threads);
    for (int axis = 0; axis < 3; axis++) {
        kernel->blocks.count[axis] = axis ? one : kernel->tasks;
        kernel->threads.count[axis] = axis ? one : expr_index(points->pool, threads);
        kernel->blocks.index[axis] = expr_var("block.x", kernel->blocks.count[axis]);
        kernel->threads.index[axis] = expr_var("thread.x", kernel->threads.count[axis]);
    }
    const Expr *number = expr_add(expr_mul_by(kernel->blocks.index[0], threads), kernel->threads.index[0]);
    kernel->body = stmt_if(expr_less(number, points), bind_digits(rows, number, kernel->body), NULL);
}

static Kernel build_phase(KernelBuilder *builder, Stage *result, const Phase *phase)
{
    const Target *target = builder->schedule->target;
    const Stmt *body = translate_body(builder, phase->body);
    Exprs rows = {0};
    FOR_EACH (row, phase->rows)
        LIST_PUSH(builder->arena, rows, *row);
    if (phase->lane)
        LIST_PUSH(builder->arena, rows,
                  target_is_gpu(target) ? phase->lane : loop_over_lanes(phase->lane, &body));
    for (int i = phase->order.count - 1; i >= 0; i--)
        body = stoppable_loop(builder, phase->order.items[i], phase->order.items[i]->extent, body);
    Kernel kernel = {.result = builder_buffer(builder, result),
                     .body = body,
                     .label = result->name,
                     .tasks = body ? count_points(result->pool, rows) : expr_index(result->pool, 0),
                     .scratch_bytes = builder->scratch_bytes,
                     .is_procedure = true};
    if (expr_is(kernel.tasks, 0))
        kernel.body = NULL;
    if (target_is_gpu(target))
        share_among_threads(&target->gpu, rows, &kernel);
    else
        share_among_tasks(rows, &kernel);
    return kernel;
}

Status builder_procedure(KernelBuilder *builder, const RoutineCall *call, Kernels *kernels)
{
    Schedule *schedule = builder->schedule;
    Stage *result = call->results.items[0].stage;
    const Expr *count = stage_count(result, result->pool);
    Phase idle = {0}; /* an empty result still needs a launch to own it */
    Phases phases = {.items = &idle, .count = 1};
    if (graph_decide(schedule->graph, expr_less(expr_index(result->pool, 0), count)))
        phases = procedure_bind(builder->arena, call);
    FOR_EACH (phase, phases) {
        Kernel kernel = build_phase(builder, result, phase);
        if (target_is_gpu(schedule->target))
            TRY(check_gpu_types(schedule, &kernel));
        LIST_PUSH(builder->arena, kernel.nodes, result->node);
        LIST_PUSH(builder->arena, *kernels, kernel);
    }
    return OK;
}
