/* A plan as flat bytes, to pass between processes. */
#pragma once

#include "common/bytes.h"
#include "compiler/plan/plan.h"

typedef enum { PLAN_WITHOUT_SOURCES, PLAN_WITH_SOURCES } PlanSources;

void plan_encode(Text *out, const Plan *plan, PlanSources sources);

/* Checks every count and every reference within the plan; a fault is DATA_LOSS. The plan points into `bytes`.
 * Sources that were left out are NULL. */
MUST_USE Status plan_decode(Arena *arena, Bytes bytes, Plan **out_plan);
