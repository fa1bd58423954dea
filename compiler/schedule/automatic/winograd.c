/* Larger tiles save more multiplications. But they waste more at the edges, and their weights are larger, so
 * on a small image the products only wait for memory. Costs are in cycles of one core. */
#include "compiler/schedule/automatic/winograd.h"

#include <math.h>

#include "compiler/schedule/automatic/choice.h"
#include "compiler/schedule/automatic/contraction.h"
#include "compiler/schedule/automatic/writer.h"
#include "compiler/schedule/rewrites/rewrites.h"

#define MEMORY_BYTES_PER_CYCLE 5.0
#define CYCLES_TO_TRANSFORM 0.6 /* for each value, on its way in or out */
#define GAIN_WORTH_THE_ROUNDING 1.2

enum { TAPS = 9, SMALL_MODEL_BYTES = 32 << 20 };

/* One plan serves all batches, so it must not be slow on the smallest. */
static double least_count(Exprs vars)
{
    double count = 1;
    FOR_EACH (var, vars)
        count *= fmax((double)(*var)->extent->range.low, 1);
    return count;
}

static double weight_bytes(const Convolution *convolution, int points)
{
    return least_count(convolution->filters) * least_count(convolution->channels) * points * sizeof(float);
}

/* A size of 0 is the direct convolution. */
static double estimate_cycles(const Target *target, const Convolution *convolution, int size)
{
    double filters = least_count(convolution->filters), channels = least_count(convolution->channels);
    double tiles = least_count(convolution->images), lanes = target->vector_lanes;
    for (int i = 0; i < 2; i++)
        tiles *= ceil(estimate(convolution->axes[i]->extent) / fmax(size, 1));
    int points = size ? (size + 2) * (size + 2) : TAPS;
    double multiplying = tiles * points * channels * ceil(filters / lanes) / 2,
           waiting = weight_bytes(convolution, points) / MEMORY_BYTES_PER_CYCLE;
    double products = hypot(multiplying, waiting); /* they overlap only in part */
    double values = tiles * points * (ceil(channels / lanes) + ceil(filters / lanes)) * lanes;
    return size ? (products + values * CYCLES_TO_TRANSFORM) * GAIN_WORTH_THE_ROUNDING : products;
}

/* A function's weights may double. The first layers get the room, and they gain the most from each byte. */
static double *spare_bytes(Schedule *schedule)
{
    if (!schedule->has_weighed) {
        double bytes = 0;
        FOR_EACH (stage, schedule->graph->stages)
            if ((*stage)->kind == STAGE_CONSTANT)
                bytes += estimate_count(*stage) * dtype_size((*stage)->type);
        schedule->spare_weight_bytes = fmax(bytes, SMALL_MODEL_BYTES);
        schedule->has_weighed = true;
    }
    return &schedule->spare_weight_bytes;
}

static bool is_candidate(Schedule *schedule, StageSchedule *entry, Convolution *out_convolution)
{
    if (entry->is_prepared || !find_convolution(entry->stage, out_convolution))
        return false;
    const Expr *filter = operand_load(out_convolution->filter);
    double lanes = schedule->target->vector_lanes;
    return filter && out_convolution->filter->type == DTYPE_F32 && operand_load(out_convolution->image) &&
           schedule_of(schedule, filter->stage)->is_prepared &&
           least_count(out_convolution->channels) >= lanes && least_count(out_convolution->filters) >= lanes;
}

bool choose_winograd(Schedule *schedule, StageSchedule *entry)
{
    Convolution convolution;
    if (!is_candidate(schedule, entry, &convolution))
        return false;
    Choice choice = choice_start(schedule, entry->stage, "winograd");
    choice_offer(&choice, estimate_cycles(schedule->target, &convolution, 0), "no");
    int chosen = 0;
    double growth = 0;
    for (int size = 2; size <= 4; size += 2) {
        double bytes = weight_bytes(&convolution, (size + 2) * (size + 2) - TAPS);
        if (bytes <= *spare_bytes(schedule) &&
            choice_offer(&choice, estimate_cycles(schedule->target, &convolution, size), "%d", size)) {
            chosen = size;
            growth = bytes;
        }
    }
    if (!chosen)
        return false;
    *spare_bytes(schedule) -= growth;
    Writer writer = writer_start(schedule, entry);
    write_directive(&writer, DIRECTIVE_REWRITE, chosen == 2 ? "winograd2" : "winograd4", NULL);
    return true;
}
