/* Cuts a step wherever the devices must wait for one another. */
#include "compiler/graph/routine.h"
#include "compiler/training/import.h"

static int earliest_piece(const Cut *cut, const Stage *stage, const bool *is_summed)
{
    int piece = stage->call || graph_is_output(cut->graph, stage) ? 0 : IN_EVERY_READER;
    FOR_EACH (read, cut->reads[stage->id]) {
        int ready = (*read)->kind == STAGE_INPUT ? 0 : cut->piece_of[(*read)->id] + is_summed[(*read)->id];
        piece = ready > piece ? ready : piece;
    }
    return piece;
}

Status training_cut(Graph *graph, int summed_count, Cut *out_cut)
{
    Arena *arena = graph->arena;
    *out_cut = (Cut){.graph = graph,
                     .reads = NEW_ARRAY(arena, Stages, graph->stage_ids),
                     .piece_of = NEW_ARRAY(arena, int, graph->stage_ids)};
    bool *is_summed = NEW_ARRAY(arena, bool, graph->stage_ids);
    for (int i = graph->outputs.count - summed_count; i < graph->outputs.count; i++)
        is_summed[graph->outputs.items[i].stage->id] = true;
    FOR_EACH (stage, graph->stages) {
        out_cut->reads[(*stage)->id] = stage_list_reads(arena, *stage);
        int piece = out_cut->piece_of[(*stage)->id] = earliest_piece(out_cut, *stage, is_summed);
        while (out_cut->sites.count <= piece)
            LIST_PUSH(arena, out_cut->sites, 0);
    }
    if (out_cut->sites.count > MAX_SEGMENTS)
        return status_error(STATUS_RESOURCE_EXHAUSTED,
                            "%s has too many BatchNormalization nodes to train on several devices; use one",
                            graph->name);
    return OK;
}
