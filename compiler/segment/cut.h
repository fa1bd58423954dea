/* Cuts a graph whose nodes run at several sites into pieces, each a graph for one site. */
#pragma once

#include "compiler/graph/graph.h"
#include "compiler/segment/program.h"

/* A stage that reads no input, however indirectly, belongs to no one piece: each that reads it has a copy. */
enum { IN_EVERY_READER = -1 };

/* Which piece computes each stage. A piece reads only from itself and from earlier ones. */
typedef struct {
    Graph *graph;
    LIST(int) sites;   /* of each piece; there is at least one */
    Stages *reads;     /* by stage id: what it loads, or passes to its routine */
    int *piece_of;     /* by stage id; an input's is IN_EVERY_READER too */
    int *dumped_after; /* for each of the graph's `values`: the piece after which it is sent */
} Cut;

/* `node_sites` has a site for each value of `Stage.node`. The graph's outputs must have been settled. */
MUST_USE Status cut_graph(Graph *graph, const int *node_sites, Cut *out_cut);

/* The failure for a cut with too many pieces. */
MUST_USE Status cut_refuse_changes(const Graph *graph);

typedef struct {
    Graph *graph;
    Slots slots; /* as a segment's */
} Piece;

/* Makes the pieces' graphs. Their stages keep their names, and they share the whole's sizes. A graph that is
 * all one piece is that piece, unless it has values to dump. */
Piece *cut_extract(const Cut *cut, int *out_slot_count);

/* A node that is computed only for readers at other sites is said to be at the first of those. */
void cut_correct_sites(const Cut *cut, const Piece *pieces, PlacedNodes nodes);
