/* Each replica's plan for each kind of step. It is held for as long as the batches keep their shapes. */
#pragma once

#include "daemon/training/training.h"

/* Gets the one for the step that is under way, as an errand unless the replica has it. */
void plans_acquire(Replica *replica);

/* Gives how many errands will now not come back. */
int plans_withdraw(Replica *replica);
void plans_release(Replica *replica);

static inline StepPlan *plan_of(Replica *replica)
{
    return &replica->plans[replica->training->step.kind];
}

static inline const Program *program_of(Replica *replica)
{
    return plan_of(replica)->query.plan->program;
}
