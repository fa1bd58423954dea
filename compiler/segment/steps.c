#include "compiler/segment/steps.h"

#include <string.h>

#include "compiler/graph/routine.h"
#include "compiler/schedule/passes.h"

enum { NOT_YET = -2, STEP_BYTES = 4 << 20, MOST_STEPS = MAX_SEGMENTS / 4 };

typedef struct {
    Cut *cut;
    const int *node_sites;
    double budget, bytes; /* of the values of any step, and of this one */
    bool is_before_risk;  /* the next stage to be placed is the first of a node that may fail */
} Stepper;

static bool reads_any(Stages reads, const bool *marks)
{
    FOR_EACH (read, reads)
        if (marks[(*read)->id])
            return true;
    return false;
}

/* An input is no piece's output. What follows from weights alone must stay a constant to its readers. */
static void copy_fixed_values(Graph *graph)
{
    bool *varies = NEW_ARRAY(graph->arena, bool, graph->stage_ids);
    FOR_EACH (stage, graph->stages)
        varies[(*stage)->id] = (*stage)->kind == STAGE_INPUT || (*stage)->call ||
                               reads_any(stage_list_reads(graph->arena, *stage), varies);
    FOR_EACH (value, graph->values->noted) {
        Stage *source = value->stage;
        if (source->kind == STAGE_INPUT || !varies[source->id]) {
            value->stage = make_copy(graph, source, arena_format(graph->arena, "%s.dumped", source->name));
            LIST_PUSH(graph->arena, graph->stages, value->stage);
        }
    }
}

static void survey_stages(Cut *cut)
{
    Graph *graph = cut->graph;
    bool *has_piece = NEW_ARRAY(graph->arena, bool, graph->stage_ids);
    FOR_EACH (value, graph->values->noted)
        has_piece[value->stage->id] = true;
    FOR_EACH (output, graph->outputs)
        has_piece[output->stage->id] = true;
    FOR_EACH (stage, graph->stages) {
        int id = (*stage)->id;
        bool is_input = (*stage)->kind == STAGE_INPUT;
        cut->reads[id] = stage_list_reads(graph->arena, *stage);
        has_piece[id] |= is_input || (*stage)->call || reads_any(cut->reads[id], has_piece);
        cut->piece_of[id] = has_piece[id] && !is_input ? NOT_YET : IN_EVERY_READER;
    }
}

static double bytes_of(const Stage *stage)
{
    return (double)graph_value(stage_count(stage, stage->pool)) * dtype_size(stage->type);
}

/* The steps suit these sizes, so a request with far larger ones gets another plan. */
static double choose_budget(Graph *graph)
{
    double total = 0;
    FOR_EACH (value, graph->values->noted) {
        const Expr *count = stage_count(value->stage, graph->pool);
        if (graph_value(count) < INT32_MAX)
            graph_decide(graph,
                         expr_less_equal(count, expr_index(graph->pool, 2 * graph_value(count) + 1024)));
        total += bytes_of(value->stage);
    }
    return total / MOST_STEPS > STEP_BYTES ? total / MOST_STEPS : STEP_BYTES;
}

/* If a hand-written kernel crashes, or a node fails its check, all that came before it has been sent. */
static bool starts_step(const Stepper *stepper, const Stage *stage)
{
    int count = stepper->cut->sites.count;
    bool may_fail = stepper->is_before_risk || (stage->call && !stage->call->procedure);
    return count == 0 || stepper->cut->sites.items[count - 1] != stepper->node_sites[stage->node] ||
           stepper->bytes >= stepper->budget || (may_fail && count < MOST_STEPS);
}

static void place(Stepper *stepper, const Stage *stage)
{
    Cut *cut = stepper->cut;
    if (cut->piece_of[stage->id] != NOT_YET)
        return;
    FOR_EACH (read, cut->reads[stage->id])
        place(stepper, *read);
    if (starts_step(stepper, stage)) {
        LIST_PUSH(cut->graph->arena, cut->sites, stepper->node_sites[stage->node]);
        stepper->bytes = 0;
    }
    stepper->is_before_risk = false;
    cut->piece_of[stage->id] = cut->sites.count - 1;
    if (stage->call)
        FOR_EACH (result, stage->call->results)
            cut->piece_of[result->stage->id] = cut->sites.count - 1;
}

Status cut_in_steps(Graph *graph, const int *node_sites, bool any_may_fail, Cut *out_cut)
{
    Arena *arena = graph->arena;
    copy_fixed_values(graph);
    *out_cut = (Cut){.graph = graph,
                     .reads = NEW_ARRAY(arena, Stages, graph->stage_ids),
                     .piece_of = NEW_ARRAY(arena, int, graph->stage_ids),
                     .dumped_after = NEW_ARRAY(arena, int, graph->values->noted.count)};
    survey_stages(out_cut);
    Stepper stepper = {out_cut, node_sites, .budget = choose_budget(graph)};
    for (int i = 0; i < graph->values->noted.count; i++) {
        const NodeValue *value = &graph->values->noted.items[i];
        stepper.is_before_risk = any_may_fail && i > 0 && value->label.order != value[-1].label.order;
        place(&stepper, value->stage);
        stepper.bytes += bytes_of(value->stage);
        out_cut->dumped_after[i] = out_cut->sites.count - 1;
    }
    FOR_EACH (output, graph->outputs)
        place(&stepper, output->stage);
    if (out_cut->sites.count == 0)
        LIST_PUSH(arena, out_cut->sites, 0);
    return out_cut->sites.count <= MAX_SEGMENTS ? OK : cut_refuse_changes(graph);
}

static int find_output(const Graph *piece, const char *name)
{
    int output = 0;
    while (strcmp(piece->outputs.items[output].name, name) != 0)
        output++;
    return output;
}

Dump steps_describe(const Cut *cut, const Piece *pieces)
{
    const NodeValues *values = cut->graph->values;
    Dump dump = {.node_count = values->node_count};
    for (int i = 0; i < values->noted.count; i++) {
        const NodeValue *value = &values->noted.items[i];
        int piece = cut->piece_of[value->stage->id];
        LIST_PUSH(cut->graph->arena, dump.values,
                  (DumpedValue){value->label, piece, find_output(pieces[piece].graph, value->stage->name),
                                cut->dumped_after[i]});
    }
    return dump;
}
