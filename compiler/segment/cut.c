/* Each piece takes all that its site can do so far, and the next site is the one with the longest chain of
 * changes still ahead of it. With two sites no cut has fewer pieces. With more, finding the fewest is as hard
 * as the shortest common supersequence, and this is the usual greedy answer. */
#include "compiler/segment/cut.h"

#include "compiler/graph/routine.h"
#include "compiler/graph/walk.h"

enum { NOT_YET = -2 };

typedef struct {
    Cut *cut;
    Arena *arena;
    const int *node_sites;
    int *changes_ahead; /* by stage id: the most changes of site on a path from it to an output */
} Cutter;

static int site_of(const Cutter *cutter, const Stage *stage)
{
    return cutter->node_sites[stage->node];
}

/* A routine is written for one target, and an output is written once. */
static bool needs_one_piece(const Cut *cut, const Stage *stage)
{
    FOR_EACH (read, cut->reads[stage->id])
        if ((*read)->kind == STAGE_INPUT || cut->piece_of[(*read)->id] == NOT_YET)
            return true;
    return stage->call || graph_is_output(cut->graph, stage);
}

static void survey_stages(Cutter *cutter)
{
    Cut *cut = cutter->cut;
    Stages stages = cut->graph->stages;
    FOR_EACH (stage, stages) {
        cut->reads[(*stage)->id] = stage_list_reads(cutter->arena, *stage);
        cut->piece_of[(*stage)->id] = needs_one_piece(cut, *stage) ? NOT_YET : IN_EVERY_READER;
    }
    for (int i = stages.count - 1; i >= 0; i--) {
        const Stage *stage = stages.items[i];
        FOR_EACH (read, cut->reads[stage->id]) {
            int changes =
                cutter->changes_ahead[stage->id] + (site_of(cutter, *read) != site_of(cutter, stage));
            if (changes > cutter->changes_ahead[(*read)->id])
                cutter->changes_ahead[(*read)->id] = changes;
        }
    }
}

static bool is_ready(const Cut *cut, const Stage *stage)
{
    if (cut->piece_of[stage->id] != NOT_YET)
        return false;
    FOR_EACH (read, cut->reads[stage->id])
        if (cut->piece_of[(*read)->id] == NOT_YET)
            return false;
    return true;
}

/* NULL once every stage has its piece. */
static const Stage *most_pressing(const Cutter *cutter)
{
    const Stage *best = NULL;
    FOR_EACH (stage, cutter->cut->graph->stages)
        if (is_ready(cutter->cut, *stage) &&
            (!best || cutter->changes_ahead[(*stage)->id] > cutter->changes_ahead[best->id]))
            best = *stage;
    return best;
}

static void add_piece(Cutter *cutter, int site)
{
    Cut *cut = cutter->cut;
    FOR_EACH (stage, cut->graph->stages)
        if (site_of(cutter, *stage) == site && is_ready(cut, *stage))
            cut->piece_of[(*stage)->id] = cut->sites.count;
    LIST_PUSH(cutter->arena, cut->sites, site);
}

/* What only a later piece of the same site reads is computed there, where it can be fused and need not cross.
 * A routine's results stay, since they must stay together. */
static void move_to_readers(Cutter *cutter)
{
    Cut *cut = cutter->cut;
    Stages stages = cut->graph->stages;
    int *first_reader = NEW_ARRAY(cutter->arena, int, cut->graph->stage_ids);
    FOR_EACH (stage, stages)
        first_reader[(*stage)->id] = NOT_YET;
    for (int i = stages.count - 1; i >= 0; i--) {
        const Stage *stage = stages.items[i];
        int *piece = &cut->piece_of[stage->id], wanted = first_reader[stage->id];
        if (*piece == IN_EVERY_READER)
            continue;
        if (wanted != NOT_YET && !stage->call && cut->sites.items[wanted] == site_of(cutter, stage))
            *piece = wanted;
        FOR_EACH (read, cut->reads[stage->id])
            if (first_reader[(*read)->id] == NOT_YET || first_reader[(*read)->id] > *piece)
                first_reader[(*read)->id] = *piece;
    }
}

/* Moving may have emptied a piece, and so brought two of one site together. */
static void close_gaps(Cutter *cutter)
{
    Cut *cut = cutter->cut;
    bool *is_used = NEW_ARRAY(cutter->arena, bool, cut->sites.count);
    int *renumbered = NEW_ARRAY(cutter->arena, int, cut->sites.count), count = 0;
    FOR_EACH (stage, cut->graph->stages)
        if (cut->piece_of[(*stage)->id] != IN_EVERY_READER)
            is_used[cut->piece_of[(*stage)->id]] = true;
    for (int piece = 0; piece < cut->sites.count; piece++) {
        if (is_used[piece] && (count == 0 || cut->sites.items[count - 1] != cut->sites.items[piece]))
            cut->sites.items[count++] = cut->sites.items[piece];
        renumbered[piece] = count - 1;
    }
    cut->sites.count = count;
    FOR_EACH (stage, cut->graph->stages)
        if (cut->piece_of[(*stage)->id] != IN_EVERY_READER)
            cut->piece_of[(*stage)->id] = renumbered[cut->piece_of[(*stage)->id]];
}

Status cut_refuse_changes(const Graph *graph)
{
    return status_error(STATUS_RESOURCE_EXHAUSTED,
                        "%s would change device over %d times; pin longer runs of nodes", graph->name,
                        MAX_SEGMENTS);
}

Status cut_graph(Graph *graph, const int *node_sites, Cut *out_cut)
{
    Arena *arena = graph->arena;
    *out_cut = (Cut){.graph = graph,
                     .reads = NEW_ARRAY(arena, Stages, graph->stage_ids),
                     .piece_of = NEW_ARRAY(arena, int, graph->stage_ids)};
    Cutter cutter = {out_cut, arena, node_sites, NEW_ARRAY(arena, int, graph->stage_ids)};
    survey_stages(&cutter);
    for (const Stage *next; (next = most_pressing(&cutter));) {
        if (out_cut->sites.count == MAX_SEGMENTS)
            return cut_refuse_changes(graph);
        add_piece(&cutter, site_of(&cutter, next));
    }
    move_to_readers(&cutter);
    close_gaps(&cutter);
    if (out_cut->sites.count == 0)
        LIST_PUSH(arena, out_cut->sites, 0);
    return OK;
}
