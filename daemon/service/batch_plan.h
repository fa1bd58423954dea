/* Finds the plan for a batch. Only a call whose rows are proved independent compiles as one, so the plan is
 * the proof, and its guards are the proof's conditions. */
#pragma once

#include "daemon/service/batch_cargo.h"

/* Drops members from the end until a plan in memory serves the rest and they have room to run it. Then
 * `query` has a use of the plan, and `cargo` is laid out. False if that leaves only the leader. A plan that
 * is often missed is compiled in the background. */
bool batch_find_plan(Arena *arena, Members *members, int device, PlanQuery *query, BatchCargo *cargo);
