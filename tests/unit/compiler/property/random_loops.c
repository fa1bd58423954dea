#include "tests/unit/compiler/property/random_loops.h"

#include <string.h>

#include "compiler/plan/instruction.h"
#include "compiler/schedule/schedule.h"

/* Far below the compiler's limit, to keep the C compiler quick. */
enum { MOST_UNROLLED = 16 };

typedef struct {
    Arena *arena;
    Random *random;
    const Target *target;
    ScheduleBlock *block;
    RandomLoops loops;
    Names first_names; /* of the stage's own loops, which are distinct where its variables' are not */
    int names_made;
    bool has_partials;
} Nest;

Directive *block_add(Arena *arena, ScheduleBlock *block, DirectiveKind kind, ...)
{
    Directive directive = {.kind = kind};
    va_list names;
    va_start(names, kind);
    for (const char *name = va_arg(names, const char *); name; name = va_arg(names, const char *))
        LIST_PUSH(arena, directive.names, name);
    va_end(names);
    LIST_PUSH(arena, block->directives, directive);
    return &block->directives.items[block->directives.count - 1];
}

static const char *new_name(Nest *nest)
{
    return arena_format(nest->arena, "l%d", nest->names_made++);
}

static void split(Nest *nest)
{
    static const int factors[] = {1, 2, 2, 3, 3, 4, 4, 4, 5, 6, 7, 8, 8, 12, 16, 16, 17, 32, 40};
    int place = random_below(nest->random, nest->loops.count), factor = RANDOM_PICK(nest->random, factors);
    RandomLoop whole = nest->loops.items[place], outer = whole;
    if (whole.role == RUNS_OVER_PARTIALS)
        return;
    bool makes_partials =
        whole.role == RUNS_OVER_TERMS && !nest->has_partials && random_percent(nest->random, 45);
    nest->has_partials |= makes_partials;
    outer.name = new_name(nest);
    outer.extent = whole.extent == ANY_SIZE ? ANY_SIZE : (whole.extent + factor - 1) / factor;
    RandomLoop inner = {new_name(nest), makes_partials ? RUNS_OVER_PARTIALS : whole.role, .extent = factor};
    DirectiveKind kind = makes_partials ? DIRECTIVE_SPLIT_REDUCE : DIRECTIVE_SPLIT;
    block_add(nest->arena, nest->block, kind, whole.name, outer.name, inner.name, NULL)->factor = factor;

    LIST_PUSH(nest->arena, nest->loops, inner);
    RandomLoop *slot = &nest->loops.items[place];
    memmove(slot + 1, slot, sizeof *slot * (size_t)(nest->loops.count - 1 - place));
    slot[0] = outer;
    slot[1] = inner;
}

static void fuse(Nest *nest)
{
    int place = random_below(nest->random, nest->loops.count);
    RandomLoop *slot = &nest->loops.items[place];
    if (place + 1 == nest->loops.count || slot[0].role != slot[1].role)
        return;
    bool is_constant = slot[0].extent != ANY_SIZE && slot[1].extent != ANY_SIZE;
    RandomLoop fused = {new_name(nest), slot->role,
                        .extent = is_constant ? slot[0].extent * slot[1].extent : ANY_SIZE};
    block_add(nest->arena, nest->block, DIRECTIVE_FUSE, slot[0].name, slot[1].name, fused.name, NULL);
    memmove(slot, slot + 1, sizeof *slot * (size_t)(--nest->loops.count - place));
    *slot = fused;
}

static void reorder(Nest *nest)
{
    LIST(int) places = {0};
    for (int place = 0; place < nest->loops.count; place++) {
        if (random_percent(nest->random, 80))
            LIST_PUSH(nest->arena, places, place);
    }
    if (places.count < 2)
        return;
    int *order = NEW_ARRAY(nest->arena, int, places.count);
    random_order(nest->random, places.count, order);
    const RandomLoop *before =
        arena_copy(nest->arena, nest->loops.items, sizeof *before * (size_t)nest->loops.count);
    Directive *directive = block_add(nest->arena, nest->block, DIRECTIVE_REORDER, NULL);
    for (int i = 0; i < places.count; i++) {
        RandomLoop loop = nest->loops.items[places.items[i]] = before[places.items[order[i]]];
        LIST_PUSH(nest->arena, directive->names, loop.name);
    }
}

static void vectorize(Nest *nest)
{
    for (int place = nest->loops.count - 1; place >= 0; place--) {
        RandomLoop *loop = &nest->loops.items[place];
        loop->is_vector = loop->role != RUNS_OVER_TERMS && random_percent(nest->random, 70);
        if (loop->is_vector) {
            block_add(nest->arena, nest->block, DIRECTIVE_VECTORIZE, loop->name, NULL);
            return;
        }
    }
}

static const Instruction *find_instruction(const Target *target, const Expr *sum)
{
    const Expr *product = sum && sum->combiner == EXPR_ADD && sum->type == DTYPE_I32 ? sum->args[0] : NULL;
    if (!product || product->kind != EXPR_MUL || product->args[0]->kind != EXPR_CAST ||
        product->args[1]->kind != EXPR_CAST)
        return NULL;
    return instruction_for(target, product->args[0]->args[0]->type, product->args[1]->args[0]->type);
}

/* The inner loop is left out of the nest's list, since nothing else may name it. */
static const char *split_terms(Nest *nest, RandomLoop *loop, int depth)
{
    const char *steps = new_name(nest), *terms = new_name(nest);
    block_add(nest->arena, nest->block, DIRECTIVE_SPLIT, loop->name, steps, terms, NULL)->factor = depth;
    *loop = (RandomLoop){steps, loop->role,
                         .extent = loop->extent == ANY_SIZE ? ANY_SIZE : (loop->extent + depth - 1) / depth};
    return terms;
}

/* Turns the `vectorize` that was just written, if one was, into a `tensorize`. */
static void tensorize(Nest *nest, const Instruction *instruction)
{
    ScheduleBlock *block = nest->block;
    if (!block->directives.count ||
        block->directives.items[block->directives.count - 1].kind != DIRECTIVE_VECTORIZE)
        return;
    const char *lanes = block->directives.items[--block->directives.count].names.items[0];
    const char *terms = NULL;
    for (int place = nest->loops.count - 1; place >= 0 && !terms; place--)
        if (nest->loops.items[place].role == RUNS_OVER_TERMS)
            terms = split_terms(nest, &nest->loops.items[place], instruction->depth);
    block_add(nest->arena, block, DIRECTIVE_TENSORIZE, lanes, terms, instruction->name, NULL);
}

static void bind(Nest *nest, const RandomLoop *loop, const char *level, int axis)
{
    block_add(nest->arena, nest->block, DIRECTIVE_BIND, loop->name,
              arena_format(nest->arena, "%s.%c", level, "xyz"[axis]), NULL);
}

/* A loop of unknown extent is seldom bound to threads, since there may not be enough. */
static void bind_loops(Nest *nest, bool may_bind_blocks)
{
    enum { LIKELY_EXTENT = 16 };
    Random *random = nest->random;
    const GpuTarget *gpu = &nest->target->gpu;
    int thread_axes[3], block_axes[3], threads_bound = 0, blocks_bound = 0;
    random_order(random, 3, thread_axes);
    random_order(random, 3, block_axes);
    int64_t threads = 1;
    for (int place = nest->loops.count - 1; place >= 0; place--) {
        RandomLoop *loop = &nest->loops.items[place];
        if (loop->is_vector || loop->role == RUNS_OVER_TERMS)
            continue;
        int64_t extent = loop->extent == ANY_SIZE ? LIKELY_EXTENT : loop->extent;
        if (threads_bound < 3 && threads * extent <= gpu->block_threads &&
            extent <= gpu->block_limits[thread_axes[threads_bound]] &&
            random_percent(random, loop->extent == ANY_SIZE ? 25 : 65)) {
            threads *= extent;
            loop->is_thread = true;
            bind(nest, loop, "thread", thread_axes[threads_bound++]);
        } else if (may_bind_blocks && blocks_bound < 3 && random_percent(random, 55)) {
            loop->is_parallel = true;
            bind(nest, loop, "block", block_axes[blocks_bound++]);
        }
    }
}

static void mark_the_rest(Nest *nest, bool may_be_parallel)
{
    int64_t unrolled = 1;
    FOR_EACH (loop, nest->loops) {
        if (loop->is_vector || loop->is_parallel || loop->is_thread)
            continue;
        if (loop->extent != ANY_SIZE && loop->extent * unrolled <= MOST_UNROLLED &&
            random_percent(nest->random, 45)) {
            unrolled *= loop->extent ? loop->extent : 1;
            block_add(nest->arena, nest->block, DIRECTIVE_UNROLL, loop->name, NULL);
        } else if (may_be_parallel && loop->role != RUNS_OVER_TERMS && random_percent(nest->random, 25)) {
            loop->is_parallel = true;
            block_add(nest->arena, nest->block, DIRECTIVE_PARALLEL, loop->name, NULL);
        }
    }
}

static void add_loop(Nest *nest, const Expr *var, RunsOver role, bool keeps_extent)
{
    int64_t extent =
        keeps_extent && var->extent->kind == EXPR_CONSTANT ? var->extent->value.integer : ANY_SIZE;
    LIST_PUSH(nest->arena, nest->loops,
              (RandomLoop){nest->first_names.items[nest->loops.count], role, .extent = extent});
}

RandomLoops random_loops(Random *random, const Target *target, const Stage *stage, Standing standing,
                         ScheduleBlock *block)
{
    static void (*const changes[])(Nest *) = {split, split, split, fuse, reorder, reorder};
    Nest nest = {.arena = expr_arena(stage->body), .random = random, .target = target, .block = block};
    bool is_guest = standing != STANDS_AT_ROOT, is_gpu = target_is_gpu(target);
    const Expr *reduction = stage_reduction(stage);
    nest.first_names = schedule_loop_names(nest.arena, stage);
    for (int axis = 0; axis < stage->rank; axis++) /* a guest covers only what one turn of its host reads */
        add_loop(&nest, stage->axes[axis], RUNS_OVER_POINTS, !is_guest);
    for (int i = 1; reduction && i < reduction->count; i++)
        add_loop(&nest, reduction->args[i], RUNS_OVER_TERMS, true);

    for (int count = random_between(random, is_gpu, 6); count > 0 && nest.loops.count; count--)
        RANDOM_PICK(random, changes)(&nest);
    if (random_percent(random, is_gpu ? 35 : 75))
        vectorize(&nest);
    if (find_instruction(target, reduction))
        tensorize(&nest, find_instruction(target, reduction));
    if (is_gpu && (!is_guest || (standing == STANDS_IN_BLOCK && random_percent(random, 60))))
        bind_loops(&nest, !is_guest);
    mark_the_rest(&nest, !is_guest && !is_gpu);

    RandomLoops running = {0};
    for (int pass = 0; pass < 3; pass++) {
        FOR_EACH (loop, nest.loops) {
            if (!loop->is_vector && pass == (loop->is_parallel ? 0 : loop->is_thread ? 1 : 2))
                LIST_PUSH(nest.arena, running, *loop);
        }
    }
    return running;
}
