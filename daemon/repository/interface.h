/* Matches what a configuration declares to the function that it is for. */
#pragma once

#include "daemon/repository/model.h"

/* The function's tensors as the model serves them. What the configuration leaves out comes from `own`. */
MUST_USE Status interface_match(Arena *arena, const Model *model, const Signature *own,
                                Interface *out_interface);

/* Whether it takes a graph around the function to serve it so. If not, narrowing its signature will do. */
bool interface_needs_graph(const Interface *interface, const Signature *own);
void interface_narrow(const Interface *interface, Signature *signature);

MUST_USE Status interface_check_warm_ups(Arena *arena, const Model *model, const Interface *interface);

/* Whether some tensor would suit both. */
bool parameters_agree(const Parameter *a, const Parameter *b);

/* "f32[-1, 3]" */
const char *parameter_text(Arena *arena, const Parameter *parameter);

/* Or NULL. */
Parameter *parameter_find(Parameter *parameters, int count, const char *name);
