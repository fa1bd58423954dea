#include "compiler/segment/blocks.h"

#include "compiler/graph/walk.h"

typedef struct {
    const Graph *whole, *piece;
    ScheduleBlocks given;
} Sharer;

/* The stage of that name, or the one after which the compiler would name such a helper. */
static const Stage *find_source(const Graph *graph, const char *name)
{
    const Stage *stage = graph_find(graph, name);
    const char *dot = strrchr(name, '.');
    return stage || !dot ? stage : find_source(graph, arena_string(graph->arena, name, (size_t)(dot - name)));
}

static bool is_elsewhere(const Sharer *sharer, const char *name)
{
    const Stage *source = find_source(sharer->whole, name);
    return source && !graph_find(sharer->piece, source->name);
}

static bool is_computed_elsewhere(const Sharer *sharer, const char *name)
{
    const Stage *original = graph_find(sharer->whole, name), *copy = graph_find(sharer->piece, name);
    return is_elsewhere(sharer, name) || (original && copy && original->kind != copy->kind);
}

static bool depends_on(const Graph *graph, const char *reader_name, const char *name)
{
    const Stage *reader = find_source(graph, reader_name), *tensor = find_source(graph, name);
    if (!reader || !tensor)
        return false;
    bool *is_read = NEW_ARRAY(graph->arena, bool, graph->stage_ids);
    is_read[reader->id] = true;
    for (int i = graph->stages.count - 1; i >= 0 && !is_read[tensor->id]; i--) {
        const Stage *stage = graph->stages.items[i];
        Exprs loads = is_read[stage->id] && stage->body ? expr_find(stage->body, EXPR_LOAD) : (Exprs){0};
        FOR_EACH (load, loads)
            is_read[(*load)->stage->id] = true;
    }
    return is_read[tensor->id];
}

static bool is_cut_off(const Sharer *sharer, const char *reader, const char *name)
{
    return is_elsewhere(sharer, name) ||
           (!depends_on(sharer->piece, reader, name) && depends_on(sharer->whole, reader, name));
}

static bool now_crosses(const Sharer *sharer, const char *name)
{
    const Stage *original = graph_find(sharer->whole, name), *copy = graph_find(sharer->piece, name);
    return copy && graph_is_output(sharer->piece, copy) && !graph_is_output(sharer->whole, original);
}

static bool has_block(ScheduleBlocks blocks, const char *stage)
{
    FOR_EACH (block, blocks)
        if (strcmp(block->stage, stage) == 0)
            return true;
    return false;
}

/* A stage that is computed at another's loop needs the block that makes that loop. */
static bool is_possible(const Sharer *sharer, const ScheduleBlock *block, ScheduleBlocks kept)
{
    FOR_EACH (directive, block->directives) {
        bool is_nested = directive->kind == DIRECTIVE_COMPUTE_AT;
        if ((is_nested || directive->kind == DIRECTIVE_INLINE) && now_crosses(sharer, block->stage))
            return false;
        const char *host = is_nested ? directive->names.items[0] : NULL;
        if (host &&
            (is_computed_elsewhere(sharer, host) || has_block(sharer->given, host) != has_block(kept, host)))
            return false;
    }
    return !is_computed_elsewhere(sharer, block->stage);
}

static ScheduleBlock without_cut_off(const Sharer *sharer, const ScheduleBlock *block)
{
    ScheduleBlock trimmed = {.stage = block->stage, .place = block->place};
    FOR_EACH (directive, block->directives)
        if (!directive_names_stage(directive) || directive->kind == DIRECTIVE_COMPUTE_AT ||
            !is_cut_off(sharer, block->stage, directive->names.items[0]))
            LIST_PUSH(sharer->piece->arena, trimmed.directives, *directive);
    return trimmed;
}

ScheduleBlocks blocks_for_piece(const Graph *whole, const Graph *piece, ScheduleBlocks given)
{
    if (piece == whole)
        return given;
    Sharer sharer = {whole, piece, given};
    ScheduleBlocks kept = given, before;
    do {
        before = kept;
        kept = (ScheduleBlocks){0};
        FOR_EACH (block, before)
            if (is_possible(&sharer, block, before))
                LIST_PUSH(piece->arena, kept, *block);
    } while (kept.count < before.count);
    FOR_EACH (block, kept)
        *block = without_cut_off(&sharer, block);
    return kept;
}
