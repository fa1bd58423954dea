/* Where Winograd's convolution pays. */
#pragma once

#include "compiler/schedule/schedule.h"

/* Writes the rewrite, and says whether it did. */
bool choose_winograd(Schedule *schedule, StageSchedule *entry);
