/* Pins say which site runs the nodes that a pattern matches. */
#pragma once

#include "compiler/function.h"
#include "compiler/segment/program.h"

typedef struct {
    const char *glob; /* as in a shell, but `*` also matches `/` */
    int site;
} Pin;

typedef LIST(Pin) Pins;

/* Gives each node the site of the last pin that matches it, or else site 0. A pattern that matches no node's
 * name is tried on their outputs' names, and fails if it matches none of those either. */
MUST_USE Status pins_apply(Arena *arena, Pins pins, NodeNames nodes, PlacedNodes *out_nodes);
