/* Which rewrites pay. */
#include "compiler/schedule/automatic/automatic.h"
#include "compiler/schedule/automatic/contraction.h"
#include "compiler/schedule/automatic/writer.h"

enum { USES_THAT_PAY_FOR_A_COPY = 4 };

void choose_rewrites(Schedule *schedule, StageSchedule *entry)
{
    const Stage *stage = entry->stage;
    Contraction contraction;
    if (!find_contraction(schedule, stage, &contraction) || !contraction.is_dense)
        return;
    const Expr *product = stage_reduction(stage)->args[0];
    const Expr *loads[] = {contraction.panel, contraction.other};
    bool has_work = false;
    for (int side = 0; side < 2; side++) {
        Stage *operand = loads[side]->stage;
        if (loads[side] == product->args[0] || loads[side] == product->args[1])
            continue;
        if (!schedule_of(schedule, operand)->is_prepared &&
            estimate_uses(stage, loads[side]) < USES_THAT_PAY_FOR_A_COPY)
            return;
        has_work = true;
    }
    Writer writer = writer_start(schedule, entry);
    if (has_work)
        write_directive(&writer, DIRECTIVE_REWRITE, "plain_operands", NULL);
}
