/* Shares out the schedule blocks that people wrote for a whole function among its pieces. */
#pragma once

#include "compiler/graph/graph.h"
#include "compiler/schedule/directive.h"

/* Those for the piece's stages, less what the cut makes impossible: a block that inlines or nests a stage
 * which now crosses, and a directive about a tensor that is now read in another piece. Mistakes are kept, so
 * that they are refused as they would be without the cut. */
ScheduleBlocks blocks_for_piece(const Graph *whole, const Graph *piece, ScheduleBlocks given);
