/* Copies each piece's stages into a graph of their own. What it reads from an earlier piece is an input
 * there, and what a later one reads from it is an output. */
#include <string.h>

#include "compiler/graph/routine.h"
#include "compiler/graph/walk.h"
#include "compiler/segment/cut.h"

enum { NO_SLOT = -1 };

/* The arrays are by the id of a stage in the whole graph. */
typedef struct {
    const Cut *cut;
    Arena *arena;
    int *last_reader; /* a piece */
    bool *is_dumped;
    int32_t *slot_of;
    int slot_count, first_crossing_slot;
    Slots free_slots;

    /* For the piece that is being made */
    int piece;
    Graph *graph;
    bool *is_needed;
    Stage **copies;
} Extractor;

static bool is_own(const Extractor *extractor, const Stage *stage)
{
    return extractor->cut->piece_of[stage->id] == extractor->piece;
}

static bool comes_from_earlier(const Extractor *extractor, const Stage *stage)
{
    return extractor->cut->piece_of[stage->id] != IN_EVERY_READER && !is_own(extractor, stage);
}

static void mark_needed(Extractor *extractor)
{
    Stages stages = extractor->cut->graph->stages;
    memset(extractor->is_needed, false, (size_t)extractor->cut->graph->stage_ids);
    for (int i = stages.count - 1; i >= 0; i--) {
        const Stage *stage = stages.items[i];
        extractor->is_needed[stage->id] |= is_own(extractor, stage);
        if (extractor->is_needed[stage->id] && !comes_from_earlier(extractor, stage))
            FOR_EACH (read, extractor->cut->reads[stage->id])
                extractor->is_needed[(*read)->id] = true;
    }
}

/* ---- Stages ---- */

/* It is not yet in the graph's list. */
static Stage *copy_stage(Extractor *extractor, const Stage *stage)
{
    Stage *copy = graph_declare(extractor->graph, stage->name, stage->type, 0, NULL, NULL);
    int id = copy->id;
    *copy = *stage;
    copy->id = id;
    copy->is_operand = false;
    return extractor->copies[stage->id] = copy;
}

static void add_input(Extractor *extractor, const Stage *stage, Piece *piece)
{
    Stage *input = copy_stage(extractor, stage);
    input->kind = STAGE_INPUT;
    input->body = NULL;
    input->call = NULL;
    LIST_PUSH(extractor->arena, extractor->graph->stages, input);
    LIST_PUSH(extractor->arena, extractor->graph->inputs, input);
    LIST_PUSH(extractor->arena, piece->slots, extractor->slot_of[stage->id]);
}

static const Expr *load_from_copy(const Expr *expr, void *copies)
{
    return expr->kind == EXPR_LOAD ? expr_load(((Stage **)copies)[expr->stage->id], expr->args) : expr;
}

static void add_stage(Extractor *extractor, const Stage *stage)
{
    Stage *copy = copy_stage(extractor, stage);
    if (stage->body)
        copy->body = expr_rewrite(stage->body, load_from_copy, extractor->copies);
    LIST_PUSH(extractor->arena, extractor->graph->stages, copy);
}

/* A result that nothing reads is in the call, but not in the graph's list. */
static void add_call(Extractor *extractor, const RoutineCall *call)
{
    Arena *arena = extractor->arena;
    RoutineCall *copy = arena_copy(arena, call, sizeof *call);
    copy->operands = copy->results = (RoutineTensors){0};
    FOR_EACH (operand, call->operands) {
        Stage *stage = extractor->copies[operand->stage->id];
        stage->is_operand = true;
        LIST_PUSH(arena, copy->operands, (RoutineTensor){operand->name, stage, operand->by_value});
    }
    FOR_EACH (result, call->results) {
        Stage *stage = copy_stage(extractor, result->stage);
        stage->call = copy;
        LIST_PUSH(arena, copy->results, (RoutineTensor){result->name, stage, result->by_value});
        if (extractor->is_needed[result->stage->id])
            LIST_PUSH(arena, extractor->graph->stages, stage);
    }
}

/* ---- Slots ---- */

static void add_output(Extractor *extractor, const Stage *stage, Piece *piece)
{
    int32_t *slot = &extractor->slot_of[stage->id];
    Slots *free_slots = &extractor->free_slots;
    if (*slot == NO_SLOT)
        *slot = free_slots->count ? free_slots->items[--free_slots->count] : extractor->slot_count++;
    graph_output(extractor->graph, stage->name, extractor->copies[stage->id]);
    LIST_PUSH(extractor->arena, piece->slots, *slot);
}

static void free_spent_slots(Extractor *extractor)
{
    FOR_EACH (stage, extractor->cut->graph->stages)
        if (extractor->last_reader[(*stage)->id] == extractor->piece &&
            extractor->slot_of[(*stage)->id] >= extractor->first_crossing_slot)
            LIST_PUSH(extractor->arena, extractor->free_slots, extractor->slot_of[(*stage)->id]);
}

/* A value keeps its slot until it has been sent. */
static void note_dumped(Extractor *extractor)
{
    const NodeValues *values = extractor->cut->graph->values;
    for (int i = 0; values && i < values->noted.count; i++) {
        int id = values->noted.items[i].stage->id;
        extractor->is_dumped[id] = true;
        extractor->last_reader[id] = extractor->cut->dumped_after[i];
    }
}

static void start_slots(Extractor *extractor)
{
    const Cut *cut = extractor->cut;
    FOR_EACH (stage, cut->graph->stages) {
        extractor->slot_of[(*stage)->id] = NO_SLOT;
        FOR_EACH (read, cut->reads[(*stage)->id])
            if (extractor->last_reader[(*read)->id] < cut->piece_of[(*stage)->id])
                extractor->last_reader[(*read)->id] = cut->piece_of[(*stage)->id];
    }
    FOR_EACH (input, cut->graph->inputs)
        extractor->slot_of[(*input)->id] = extractor->slot_count++;
    FOR_EACH (output, cut->graph->outputs)
        extractor->slot_of[output->stage->id] = extractor->slot_count++;
    extractor->first_crossing_slot = extractor->slot_count;
}

/* ---- Pieces ---- */

static Graph *start_graph(const Graph *whole)
{
    Graph *graph = NEW(whole->arena, Graph);
    *graph = (Graph){.arena = whole->arena, .pool = whole->pool, .name = whole->name};
    FOR_EACH (dim, whole->dims)
        LIST_PUSH(graph->arena, graph->dims, *dim);
    FOR_EACH (guard, whole->guards)
        LIST_PUSH(graph->arena, graph->guards, *guard);
    return graph;
}

static bool leaves_piece(const Extractor *extractor, const Stage *stage)
{
    return is_own(extractor, stage) &&
           (extractor->slot_of[stage->id] != NO_SLOT || extractor->is_dumped[stage->id] ||
            extractor->last_reader[stage->id] > extractor->piece);
}

static Piece extract_piece(Extractor *extractor)
{
    const Graph *whole = extractor->cut->graph;
    Piece piece = {.graph = extractor->graph = start_graph(whole)};
    mark_needed(extractor);
    FOR_EACH (input, whole->inputs)
        add_input(extractor, *input, &piece);
    FOR_EACH (stage, whole->stages) {
        if (!extractor->is_needed[(*stage)->id] || (*stage)->kind == STAGE_INPUT)
            continue;
        if (comes_from_earlier(extractor, *stage))
            add_input(extractor, *stage, &piece);
        else if (routine_starts_at(whole->stages, stage))
            add_call(extractor, (*stage)->call);
        else if (!(*stage)->call)
            add_stage(extractor, *stage);
    }
    FOR_EACH (stage, whole->stages)
        if (leaves_piece(extractor, *stage))
            add_output(extractor, *stage, &piece);
    free_spent_slots(extractor);
    return piece;
}

static Piece whole_as_piece(Graph *graph)
{
    Piece piece = {.graph = graph};
    for (int slot = 0; slot < graph->inputs.count + graph->outputs.count; slot++)
        LIST_PUSH(graph->arena, piece.slots, slot);
    return piece;
}

Piece *cut_extract(const Cut *cut, int *out_slot_count)
{
    Arena *arena = cut->graph->arena;
    int count = cut->graph->stage_ids;
    Extractor extractor = {
        .cut = cut,
        .arena = arena,
        .last_reader = NEW_ARRAY(arena, int, count),
        .is_dumped = NEW_ARRAY(arena, bool, count),
        .slot_of = NEW_ARRAY(arena, int32_t, count),
        .is_needed = NEW_ARRAY(arena, bool, count),
        .copies = NEW_ARRAY(arena, Stage *, count),
    };
    note_dumped(&extractor);
    start_slots(&extractor);
    Piece *pieces = NEW_ARRAY(arena, Piece, cut->sites.count);
    for (; extractor.piece < cut->sites.count; extractor.piece++)
        pieces[extractor.piece] = cut->sites.count == 1 && !cut->graph->values ? whole_as_piece(cut->graph)
                                                                               : extract_piece(&extractor);
    *out_slot_count = extractor.slot_count;
    return pieces;
}

void cut_correct_sites(const Cut *cut, const Piece *pieces, PlacedNodes nodes)
{
    PlacedNode *asked = arena_copy(cut->graph->arena, nodes.items, (size_t)nodes.count * sizeof *nodes.items);
    bool *is_as_asked = NEW_ARRAY(cut->graph->arena, bool, nodes.count);
    for (int piece = cut->sites.count - 1; piece >= 0; piece--) {
        FOR_EACH (stage, pieces[piece].graph->stages) {
            int node = (*stage)->node - 1;
            if (node < 0 || (*stage)->kind == STAGE_INPUT || is_as_asked[node])
                continue;
            nodes.items[node].site = cut->sites.items[piece];
            is_as_asked[node] = cut->sites.items[piece] == asked[node].site;
        }
    }
}
