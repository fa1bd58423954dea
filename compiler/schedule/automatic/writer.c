#include "compiler/schedule/automatic/writer.h"

#include <string.h>

#include "compiler/graph/walk.h"

enum { MIDDLING_SIZE = 96 };

static const Expr *dim_to_middling(const Expr *expr, void *unused)
{
    (void)unused;
    return expr->kind == EXPR_DIM ? expr_index(expr->pool, MIDDLING_SIZE) : expr;
}

double estimate(const Expr *size)
{
    int64_t value =
        (size->kind == EXPR_CONSTANT ? size : expr_rewrite(size, dim_to_middling, NULL))->value.integer;
    return size->kind == EXPR_CONSTANT || value > 1 ? (double)value : MIDDLING_SIZE;
}

double estimate_count(const Stage *stage)
{
    double count = 1;
    for (int axis = 0; axis < stage->rank; axis++)
        count *= estimate(stage->shape[axis]);
    return count;
}

double estimate_work(const Stage *stage)
{
    const Expr *reduction = stage_reduction(stage);
    double work = estimate_count(stage);
    for (int i = 1; reduction && i < reduction->count; i++)
        work *= estimate(reduction->args[i]->extent);
    return work;
}

bool stays_in_first_cache(const Target *target, const Stage *stage)
{
    return stage_count(stage, stage->pool)->kind == EXPR_CONSTANT &&
           estimate_count(stage) * sizeof(float) <= target->l1_bytes;
}

void names_append(Arena *arena, Names *names, Names more)
{
    FOR_EACH (name, more)
        LIST_PUSH(arena, *names, *name);
}

Writer writer_start(Schedule *schedule, StageSchedule *entry)
{
    Arena *arena = schedule->graph->arena;
    Writer writer = {.arena = arena,
                     .entry = entry,
                     .vars = schedule_loop_vars(entry->stage),
                     .loops = schedule_loop_names(arena, entry->stage),
                     .has_tasks = true};
    for (int axis = 0; axis < entry->stage->rank; axis++)
        writer.extents[axis] = estimate(entry->stage->shape[axis]);
    names_append(arena, &writer.taken, writer.loops);
    return writer;
}

Directive *write_directive(Writer *writer, DirectiveKind kind, ...)
{
    Directive directive = {.kind = kind};
    va_list names;
    va_start(names, kind);
    for (const char *name = NULL; (name = va_arg(names, const char *));)
        LIST_PUSH(writer->arena, directive.names, name);
    va_end(names);
    ScheduleBlock *block = &writer->entry->block;
    LIST_PUSH(writer->arena, block->directives, directive);
    return &block->directives.items[block->directives.count - 1];
}

Halves write_split(Writer *writer, DirectiveKind kind, const char *loop, int64_t factor, const char *outer,
                   const char *inner)
{
    Halves halves = {0};
    halves.outer =
        names_add_fresh(writer->arena, &writer->taken, arena_format(writer->arena, "%s_%s", loop, outer));
    halves.inner =
        names_add_fresh(writer->arena, &writer->taken, arena_format(writer->arena, "%s_%s", loop, inner));
    write_directive(writer, kind, loop, halves.outer, halves.inner, NULL)->factor = factor < 1 ? 1
                                                                                    : factor < MAX_FACTOR
                                                                                        ? factor
                                                                                        : MAX_FACTOR;
    return halves;
}

const char *write_fuse(Writer *writer, Names loops, const char *name)
{
    if (loops.count == 1)
        return loops.items[0];
    Directive *directive = write_directive(writer, DIRECTIVE_FUSE, NULL);
    names_append(writer->arena, &directive->names, loops);
    name = names_add_fresh(writer->arena, &writer->taken, name);
    LIST_PUSH(writer->arena, directive->names, name);
    return name;
}

void write_reorder(Writer *writer, Names loops)
{
    if (loops.count > 1)
        names_append(writer->arena, &write_directive(writer, DIRECTIVE_REORDER, NULL)->names, loops);
}

void write_layout(Writer *writer, const Stage *tensor, const Layout *layout)
{
    Directive *directive = write_directive(writer, DIRECTIVE_LAYOUT, tensor->name, NULL);
    for (const StorageTerm *term = layout->terms; term < layout->terms + layout->count; term++) {
        const char *name = tensor->axes[term->axis]->name;
        for (int other = 0; other < term->axis; other++)
            if (strcmp(tensor->axes[other]->name, name) == 0)
                name = arena_format(writer->arena, "i%d", term->axis);
        LIST_PUSH(writer->arena, directive->terms, (LayoutTerm){name, term->kind, term->factor});
    }
}
