/* Stages are taken last to first, so that each is placed among loops that are already settled. */
#include "tests/unit/compiler/property/random_schedule.h"

#include <inttypes.h>

#include "compiler/graph/walk.h"
#include "tests/unit/compiler/property/random_loops.h"

typedef struct Choices {
    Stage *stage;
    ScheduleBlock block;
    RandomLoops loops;
    LIST(struct Choices *) readers;
    struct Choices *host; /* at whose loop number `depth` it is computed */
    int depth;
    int layouts;     /* how many are named for it; each after the first makes a copy */
    bool needs_root; /* another stage's directive needs all of it in memory */
    bool stays_row_major;
} Choices;

typedef struct {
    Arena *arena;
    Random *random;
    Graph *graph;
    const Target *target;
    Choices *choices; /* by stage id */
} Scheduler;

static Exprs loads_of(const Expr *body, const Stage *stage)
{
    Exprs loads = expr_find(body, EXPR_LOAD), found = {0};
    FOR_EACH (load, loads) {
        if ((*load)->stage == stage)
            LIST_PUSH(expr_arena(body), found, *load);
    }
    return found;
}

static void note_reads(Scheduler *scheduler, Choices *reader)
{
    Exprs loads = expr_find(reader->stage->body, EXPR_LOAD);
    FOR_EACH (load, loads) {
        Choices *source = &scheduler->choices[(*load)->stage->id];
        bool is_known = false;
        FOR_EACH (known, source->readers)
            is_known |= *known == reader;
        if (!is_known)
            LIST_PUSH(scheduler->arena, source->readers, reader);
    }
}

static bool can_inline(const Choices *choices)
{
    FOR_EACH (reader, choices->readers) {
        const Expr *body = (*reader)->stage->body;
        Exprs loads = loads_of(body, choices->stage);
        if (choices->stage->body->has_reduce &&
            (body->has_reduce || loads.count != 1 || !loads.items[0]->is_total))
            return false;
    }
    return true;
}

static const Expr *expand(const Expr *expr, void *stage)
{
    return expr->kind == EXPR_LOAD && expr->stage == stage ? stage_body_at(stage, expr->args) : expr;
}

static bool is_needed(const Scheduler *scheduler, const Choices *choices)
{
    return choices->stage->kind == STAGE_COMPUTED &&
           (choices->readers.count || graph_is_output(scheduler->graph, choices->stage));
}

static void choose_inlining(Scheduler *scheduler, Choices *choices)
{
    if (graph_why_stored(scheduler->graph, choices->stage) || !can_inline(choices) ||
        !random_percent(scheduler->random, 30)) {
        note_reads(scheduler, choices);
        return;
    }
    block_add(scheduler->arena, &choices->block, DIRECTIVE_INLINE, NULL);
    FOR_EACH (reader, choices->readers) {
        (*reader)->stage->body = expr_rewrite((*reader)->stage->body, expand, choices->stage);
        note_reads(scheduler, *reader);
    }
}

/* How many of the host's loops, from the outermost, enclose all of its reads of `tensor`. What follows a
 * reduction runs after its loops, or in another kernel if partial results are computed in parallel. */
static int loops_around_reads(const Choices *host, const Stage *tensor)
{
    const Expr *body = host->stage->body, *reduction = stage_reduction(host->stage);
    if (!reduction)
        return host->loops.count;
    const Expr *result = expr_cast(reduction->type, expr_dim(body->pool, "result", 0, INT64_MIN));
    if (!loads_of(expr_replace(body, reduction, result), tensor).count)
        return host->loops.count;
    int count = 0;
    for (; count < host->loops.count && host->loops.items[count].role == RUNS_OVER_POINTS; count++)
        continue;
    return count < host->loops.count && host->loops.items[count].is_parallel ? 0 : count;
}

/* The same for every stage that reads the guest. */
static int loops_around_readers(const Choices *host, const Choices *guest)
{
    int count = loops_around_reads(host, guest->stage);
    FOR_EACH (item, guest->readers) {
        const Choices *reader = *item;
        if (reader == host)
            continue;
        while (reader && reader->host != host)
            reader = reader->host;
        int around = reader ? reader->depth + 1 : 0;
        count = around < count ? around : count;
    }
    return count;
}

static void choose_place(Scheduler *scheduler, Choices *choices)
{
    Random *random = scheduler->random;
    if (graph_is_output(scheduler->graph, choices->stage))
        return;
    Choices *host = RANDOM_ITEM(random, choices->readers);
    while (host->host && (!loops_around_readers(host, choices) || random_percent(random, 30)))
        host = host->host;
    int count = loops_around_readers(host, choices);
    if (count && !choices->needs_root && choices->layouts <= 1 && random_percent(random, 75)) {
        choices->host = host;
        choices->depth = random_below(random, count);
        block_add(scheduler->arena, &choices->block, DIRECTIVE_COMPUTE_AT, host->stage->name,
                  host->loops.items[choices->depth].name, NULL);
    } else if (random_percent(random, 50)) {
        block_add(scheduler->arena, &choices->block, DIRECTIVE_COMPUTE_ROOT, NULL);
    }
}

static void add_layout(Scheduler *scheduler, Choices *choices, const Stage *tensor)
{
    static const int factors[] = {1, 2, 3, 4, 4, 8, 8, 16, 16};
    if (scheduler->choices[tensor->id].stays_row_major)
        return;
    Random *random = scheduler->random;
    LayoutTerm terms[2 * MAX_RANK];
    int count = 0, order[2 * MAX_RANK];
    for (int axis = 0; axis < tensor->rank; axis++) {
        const char *name = random_percent(random, 50) ? tensor->axes[axis]->name
                                                      : arena_format(scheduler->arena, "i%d", axis);
        int factor = random_percent(random, 35) ? RANDOM_PICK(random, factors) : 0;
        terms[count++] = (LayoutTerm){name, factor ? TERM_QUOTIENT : TERM_WHOLE, factor};
        if (factor)
            terms[count++] = (LayoutTerm){name, TERM_REMAINDER, factor};
    }
    random_order(random, count, order);
    Directive *layout = block_add(scheduler->arena, &choices->block, DIRECTIVE_LAYOUT, tensor->name, NULL);
    for (int i = 0; i < count; i++)
        LIST_PUSH(scheduler->arena, layout->terms, terms[order[i]]);
    scheduler->choices[tensor->id].layouts++;
}

/* Whether the stage is a sum of products, one of whose factors reads the tensor and nothing else. */
static bool is_factor(const Stage *stage, const Stage *tensor)
{
    const Expr *sum = stage_reduction(stage);
    if (!sum || sum->combiner != EXPR_ADD || sum->args[0]->kind != EXPR_MUL ||
        loads_of(stage->body, tensor).count != 1)
        return false;
    const Expr *const *factors = sum->args[0]->args;
    bool is_left = loads_of(factors[0], tensor).count, is_right = loads_of(factors[1], tensor).count;
    return is_left != is_right && expr_find(factors[is_right], EXPR_LOAD).count == 1;
}

/* Whether all the threads of a GPU's block work on the stage together. */
static bool is_cooperative(const Choices *choices)
{
    bool binds_threads = false;
    FOR_EACH (loop, choices->loops)
        binds_threads |= loop->is_thread;
    return !choices->host || binds_threads;
}

static Directive *add_copy(Scheduler *scheduler, Choices *choices, const Stage *operand, int depth,
                           bool in_shared)
{
    Directive *copy = block_add(scheduler->arena, &choices->block, DIRECTIVE_STAGE, operand->name,
                                choices->loops.items[depth].name, NULL);
    copy->in_shared = in_shared;
    copy->double_buffered = random_percent(scheduler->random, 35);
    copy->packed = random_percent(scheduler->random, 50);
    return copy;
}

/* A gathered copy is widened, so an instruction would no longer suit it. */
static bool is_tensorized(const ScheduleBlock *block)
{
    FOR_EACH (directive, block->directives)
        if (directive->kind == DIRECTIVE_TENSORIZE)
            return true;
    return false;
}

static void choose_for_operand(Scheduler *scheduler, Choices *choices, const Stage *operand)
{
    Random *random = scheduler->random;
    bool is_gpu = target_is_gpu(scheduler->target);
    if (operand->rank && random_percent(random, 15))
        add_layout(scheduler, choices, operand);
    int count = loops_around_reads(choices, operand);
    if (!count || !random_percent(random, is_factor(choices->stage, operand) ? 60 : is_gpu ? 30 : 20))
        return;
    scheduler->choices[operand->id].needs_root = true;
    int depth = random_below(random, count);
    if (random_percent(random, is_gpu ? 10 : 30)) {
        Directive *prefetch = block_add(scheduler->arena, &choices->block, DIRECTIVE_PREFETCH, operand->name,
                                        choices->loops.items[depth].name, NULL);
        prefetch->factor = random_between(random, 1, 8);
        prefetch->spread = prefetch->factor % 2;
        return;
    }
    Directive *first = add_copy(scheduler, choices, operand, depth,
                                is_gpu && is_cooperative(choices) && random_percent(random, 70));
    first->gathered =
        is_factor(choices->stage, operand) && !is_tensorized(&choices->block) && random_percent(random, 50);
    if (random_percent(random, 25))
        add_copy(scheduler, choices, operand, random_between(random, depth, count - 1), false);
}

static const Expr *without_cast(const Expr *expr)
{
    return expr->kind == EXPR_CAST ? expr->args[0] : expr;
}

static bool is_matrix_read(const Scheduler *scheduler, const Expr *factor, const Expr *outer,
                           const Expr *depth)
{
    const Expr *load = without_cast(factor);
    return load->kind == EXPR_LOAD && load->count == 2 && dtype_is_float(load->stage->type) &&
           dtype_widened(load->stage->type) == factor->type && !scheduler->choices[load->stage->id].layouts &&
           graph_value(stage_count(load->stage, load->pool)) > 0 &&
           ((load->args[0] == outer && load->args[1] == depth) ||
            (load->args[0] == depth && load->args[1] == outer));
}

static bool choose_library_call(Scheduler *scheduler, Choices *choices)
{
    const Stage *stage = choices->stage;
    const Expr *sum = stage_reduction(stage);
    if (!(scheduler->target->gpu.features & GPU_HAS_GEMM) || stage->rank != 2 || choices->layouts ||
        sum != without_cast(stage->body) || sum->combiner != EXPR_ADD || sum->count != 2 ||
        sum->args[0]->kind != EXPR_MUL)
        return false;
    const Expr *const *factors = sum->args[0]->args;
    if (!is_matrix_read(scheduler, factors[0], stage->axes[0], sum->args[1]) ||
        !is_matrix_read(scheduler, factors[1], stage->axes[1], sum->args[1]) ||
        !random_percent(scheduler->random, 50))
        return false;
    if (without_cast(factors[0])->type != stage->type || without_cast(factors[1])->type != stage->type)
        return false;
    for (int side = 0; side < 2; side++)
        scheduler->choices[without_cast(factors[side])->stage->id].stays_row_major = true;
    block_add(scheduler->arena, &choices->block, DIRECTIVE_CALL, "cublaslt", NULL);
    return true;
}

static void choose_loops_and_storage(Scheduler *scheduler, Choices *choices)
{
    const Stage *stage = choices->stage;
    if (stage->rank && random_percent(scheduler->random, 20))
        add_layout(scheduler, choices, stage);
    choose_place(scheduler, choices);
    Standing standing = !choices->host                  ? STANDS_AT_ROOT
                        : is_cooperative(choices->host) ? STANDS_IN_BLOCK
                                                        : STANDS_IN_THREAD;
    choices->loops = random_loops(scheduler->random, scheduler->target, stage, standing, &choices->block);
    FOR_EACH (operand, scheduler->graph->stages) {
        if (loads_of(stage->body, *operand).count)
            choose_for_operand(scheduler, choices, *operand);
    }
}

/* A condition on one of the graph's sizes, which has that value in this request. */
static const char *random_when(const Scheduler *scheduler, const char *target, bool holds)
{
    const NamedSize *named = &RANDOM_ITEM(scheduler->random, scheduler->graph->sizes);
    int64_t value = graph_value(named->size);
    if (named->size->type == DTYPE_BOOL)
        return arena_format(scheduler->arena, "%s when %s%s", target, value == holds ? "" : "!", named->name);
    return arena_format(scheduler->arena, "%s when %s %s %" PRId64, target, named->name, holds ? "<=" : ">",
                        value + random_between(scheduler->random, 0, 6));
}

/* Sometimes it follows a block that must be passed over, and that would be refused if it were not. */
static void print_block(const Scheduler *scheduler, Text *text, const ScheduleBlock *block)
{
    const Graph *graph = scheduler->graph;
    const char *target = target_is_gpu(scheduler->target) && random_percent(scheduler->random, 70)
                             ? "gpu"
                             : target_kind_name(scheduler->target->kind);
    bool has_sizes = graph->sizes.count > 0;
    if (random_percent(scheduler->random, 15)) {
        ScheduleBlock decoy = {.stage = block->stage};
        block_add(scheduler->arena, &decoy, DIRECTIVE_BIND, "absent", "thread.x", NULL);
        if (has_sizes && random_percent(scheduler->random, 70))
            schedule_block_print(text, graph->name, random_when(scheduler, target, false), &decoy);
        else
            schedule_block_print(text, "other", target, &decoy);
    }
    schedule_block_print(
        text, graph->name,
        has_sizes && random_percent(scheduler->random, 15) ? random_when(scheduler, target, true) : target,
        block);
}

const char *random_schedule(Random *random, Graph *graph, const Target *target)
{
    Scheduler scheduler = {graph->arena, random, graph, target,
                           NEW_ARRAY(graph->arena, Choices, graph->stage_ids)};
    LIST(Choices *) needed = {0};
    for (int i = graph->stages.count - 1; i >= 0; i--) {
        Choices *choices = &scheduler.choices[graph->stages.items[i]->id];
        choices->stage = graph->stages.items[i];
        choices->block.stage = choices->stage->name;
        if (is_needed(&scheduler, choices)) {
            choose_inlining(&scheduler, choices);
            LIST_PUSH(graph->arena, needed, choices);
        }
    }
    Text text = {.arena = graph->arena};
    FOR_EACH (choices, needed) {
        bool is_inlined = (*choices)->block.directives.count > 0;
        if (!is_inlined && !choose_library_call(&scheduler, *choices))
            choose_loops_and_storage(&scheduler, *choices);
        print_block(&scheduler, &text, &(*choices)->block);
    }
    return text_string(&text);
}
