/* Which rewrites pay. */
#include <math.h>

#include "compiler/graph/indices/bounds.h"
#include "compiler/schedule/automatic/automatic.h"
#include "compiler/schedule/automatic/contraction.h"
#include "compiler/schedule/automatic/dot.h"
#include "compiler/schedule/automatic/gpu.h"
#include "compiler/schedule/automatic/winograd.h"
#include "compiler/schedule/automatic/writer.h"
#include "compiler/schedule/rewrites/rewrites.h"

enum { USES_THAT_PAY_FOR_A_COPY = 4 };

/* The elements in the box around all that a load reads. Strides and dilations can make it far more than are
 * read. */
static double estimate_box(const Expr *load)
{
    double count = 1;
    for (int axis = 0; axis < load->count; axis++) {
        const Expr *least = bounds_least(load->args[axis]), *greatest = bounds_greatest(load->args[axis]);
        count *= least && greatest ? estimate(expr_add_by(expr_sub(greatest, least), 1)) : INFINITY;
    }
    return count;
}

static void choose_plain_operands(Schedule *schedule, StageSchedule *entry)
{
    const Stage *stage = entry->stage;
    Contraction contraction;
    if (!find_contraction(schedule, stage, &contraction) || !contraction.is_dense)
        return;
    const Expr *product = stage_reduction(stage)->args[0];
    const Expr *loads[] = {contraction.panel, contraction.other};
    bool has_work = false;
    for (int side = 0; side < 2; side++) {
        /* Mixed precision has chosen its stages' types. */
        bool keeps_type = schedule_of(schedule, loads[side]->stage)->rounds;
        const Expr *plain = keeps_type ? expr_cast(product->type, loads[side]) : loads[side];
        if (plain == product->args[0] || plain == product->args[1])
            continue;
        double uses_needed =
            schedule_of(schedule, loads[side]->stage)->is_prepared ? 1 : USES_THAT_PAY_FOR_A_COPY;
        if (estimate_work(stage) < uses_needed * estimate_box(loads[side]))
            return;
        has_work = true;
    }
    Writer writer = writer_start(schedule, entry);
    if (has_work)
        write_directive(&writer, DIRECTIVE_REWRITE, "plain_operands", NULL);
}

/* A vector that spans several groups of a convolution has to gather its inputs. Within one group, the
 * convolution is a dense product, even if that leaves lanes idle. */
static bool choose_separate_groups(Schedule *schedule, StageSchedule *entry)
{
    enum { SMALLEST_GROUP = 4 };
    const Expr *loads[2];
    int axis;
    int64_t size = find_operands(entry->stage, loads) ? find_grouped_axis(entry->stage, &axis) : 0;
    if (size < SMALLEST_GROUP || size % schedule->target->vector_lanes == 0 || loads[0]->type != DTYPE_F32 ||
        !(schedule_of(schedule, loads[0]->stage)->is_prepared ||
          schedule_of(schedule, loads[1]->stage)->is_prepared))
        return false;
    Writer writer = writer_start(schedule, entry);
    write_directive(&writer, DIRECTIVE_REWRITE, "separate_groups", NULL);
    return true;
}

void choose_rewrites(Schedule *schedule, StageSchedule *entry)
{
    /* Products of bytes save more than Winograd does, and products of shorts save less. */
    bool has_bytes = target_has_instruction(schedule->target, INSTRUCTION_DOT_BYTES);
    if (has_bytes && choose_dot_operands(schedule, entry))
        return;
    const Stage *stage = entry->stage;
    if (!target_is_gpu(schedule->target)) {
        if (!choose_winograd(schedule, entry) && (has_bytes || !choose_dot_operands(schedule, entry)) &&
            !choose_separate_groups(schedule, entry))
            choose_plain_operands(schedule, entry);
        return;
    }
    Writer writer = writer_start(schedule, entry);
    if (hides_grouped_product(stage))
        write_directive(&writer, DIRECTIVE_REWRITE, "separate_groups", NULL);
    else if (suits_vendor(schedule, stage) && stage->body != expr_cast(stage->type, stage_reduction(stage)))
        write_directive(&writer, DIRECTIVE_REWRITE, "separate_sum", NULL);
}
