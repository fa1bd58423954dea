/* Writes random legal schedules as source text. */
#pragma once

#include "compiler/graph/graph.h"
#include "compiler/plan/target.h"
#include "tests/unit/compiler/random.h"

/* Gives a block to every stage that an output needs. It inlines stages as it goes, which spoils `graph`. */
const char *random_schedule(Random *random, Graph *graph, const Target *target);
