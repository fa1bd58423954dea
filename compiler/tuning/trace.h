/* Follows a survey's topics into the finished schedule and plan. */
#pragma once

#include "compiler/plan/plan.h"
#include "compiler/schedule/schedule.h"

/* Notes on each block which record shaped it, and which picks were passed over, and why. */
void trace_records(Schedule *schedule);

/* Gives the survey, with each topic's launches. */
Topics trace_launches(Schedule *schedule, const Plan *plan);
