/* A scheduled graph in Graphviz's DOT language. */
#pragma once

#include "compiler/lower/loops.h"
#include "compiler/schedule/schedule.h"
#include "compiler/segment/program.h"

/* A box for each tensor, with its shape and layout, and a cluster for each kernel, named after its nodes. */
void draw_kernels(Text *text, Schedule *schedule, Kernels kernels, PlacedNodes nodes);
