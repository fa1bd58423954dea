/* The patterns that lie right against each buffer of an inspected run: a header before, and a footer after.
 */
#pragma once

#include "backends/worker/inspection.h"

/* For each buffer, or 0 if no launch uses it. */
uint8_t *guards_choose_patterns(Arena *arena, const Plan *plan);

MUST_USE Status guards_write(const Inspection *inspection, int32_t buffer);

/* These are INTERNAL if a pattern has changed, and blame the launch. `suspect` is NULL if it could be any. */
MUST_USE Status guards_check_launch(const Inspection *inspection, const PlanLaunch *launch);
MUST_USE Status guards_check_all(const Inspection *inspection, const PlanLaunch *suspect);
