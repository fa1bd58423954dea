/* Names a stage by its structure, so that equal layers share a record. */
#pragma once

#include "compiler/schedule/schedule.h"
#include "compiler/tuning/record.h"

/* A reduction is named without its epilogue. Sizes that vary count as their values in this request.
 *
 * Records on disk hold these names, so a change to how they are made needs a new version of that format. */
Subject subject_of(Schedule *schedule, const Stage *stage);
