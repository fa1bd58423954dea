/* Names a stage by its structure, so that equal layers share a record. */
#pragma once

#include "compiler/schedule/schedule.h"
#include "compiler/tuning/record.h"

/* A reduction is named without its epilogue. False if any of its sizes varies: such a plan serves other
 * requests too, and must not depend on which came first.
 *
 * Records on disk hold these names, so a change to how they are made needs a new version of that format. */
bool subject_of(Schedule *schedule, const Stage *stage, Subject *out_subject);
