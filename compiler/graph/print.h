/* Expressions and graphs in the compute language's notation, for people to read. */
#pragma once

#include "compiler/graph/graph.h"

/* Brackets appear only where they are needed. A shared node is printed at each use, so a very large
 * expression is cut short with `...`. */
void expr_print(Text *text, const Expr *expr);

/* The same as a string in the expression's arena, for messages. */
const char *expr_string(const Expr *expr);

void graph_print(Text *text, const Graph *graph);

/* A name as the lexer reads it back: bare if it is an identifier, and otherwise quoted. */
void name_print(Text *text, const char *name);
void name_print_quoted(Text *text, const char *name);
