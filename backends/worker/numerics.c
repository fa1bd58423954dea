#include "backends/worker/numerics.h"

#include <inttypes.h>

#include "common/float_element.h"

/* A buffer's elements, by their kinds. */
typedef struct {
    NonFinite kinds;
    int64_t counts[NON_FINITE_NEGATIVE + 1];
} Census;

/* Adds to the census. */
static Status count_elements(const Inspection *inspection, int32_t buffer, Census *census)
{
    DType type = inspection->plan->buffers.items[buffer].type;
    int64_t bytes = dtype_is_float(type) ? inspection_buffer_bytes(inspection, buffer) : 0;
    for (int64_t done = 0, part = 0; done < bytes; done += part) {
        TRY(inspection_read(inspection, buffer, done, &part));
        for (int64_t i = 0, count = part / dtype_size(type); i < count; i++) {
            NonFinite kind = non_finite_kind(float_element_at(type, inspection->chunk, i));
            if (kind) {
                census->kinds |= kind;
                census->counts[kind]++;
            }
        }
    }
    return OK;
}

/* Its place among the launch's arguments, or -1. */
static int argument_place(const PlanLaunch *launch, int32_t buffer)
{
    for (int i = 0; i < launch->buffers.count; i++)
        if (launch->buffers.items[i] == buffer)
            return i;
    return -1;
}

static bool writes(const PlanLaunch *launch, int32_t buffer)
{
    int place = argument_place(launch, buffer);
    return place >= 0 && place < launch->result_count;
}

/* A routine writes one buffer in many launches. */
static bool finishes_output(const Plan *plan, const PlanLaunch *launch, int32_t buffer)
{
    bool leaves_node = plan->buffers.items[buffer].home == BUFFER_OUTPUT;
    for (const PlanLaunch *later = launch + 1; later < plan->launches.items + plan->launches.count; later++) {
        if (writes(later, buffer))
            return false;
        leaves_node |= later->node != launch->node && argument_place(later, buffer) >= 0;
    }
    return leaves_node;
}

static bool is_made_by(const Plan *plan, int32_t node, int32_t buffer)
{
    FOR_EACH (launch, plan->launches)
        if (launch->node == node && writes(launch, buffer))
            return true;
    return false;
}

/* What the launch's node may pass on: what it has read from outside so far, and what its own text spells. */
static Status find_given(const Inspection *inspection, const PlanLaunch *last, NonFinite *out_given)
{
    const Plan *plan = inspection->plan;
    Census given = {0};
    bool flips_signs = false;
    for (const PlanLaunch *launch = plan->launches.items; launch <= last; launch++) {
        if (launch->node != last->node)
            continue;
        given.kinds |= launch->spells;
        flips_signs |= launch->flips_signs;
        FOR_EACH (buffer, launch->buffers)
            if (!is_made_by(plan, last->node, *buffer))
                TRY(count_elements(inspection, *buffer, &given));
    }
    *out_given =
        given.kinds | (flips_signs && given.kinds & NON_FINITE_INFINITIES ? NON_FINITE_INFINITIES : 0);
    return OK;
}

/* A node may be a whole subgraph, so it helps to know how early in it the kind appears. */
static Status find_first_holder(const Inspection *inspection, const PlanLaunch *last, NonFinite kind,
                                int32_t *holder)
{
    for (const PlanLaunch *launch = inspection->plan->launches.items; launch < last; launch++) {
        for (int i = 0; i < launch->result_count && launch->node == last->node; i++) {
            Census held = {0};
            TRY(count_elements(inspection, launch->buffers.items[i], &held));
            if (held.kinds & kind) {
                *holder = launch->buffers.items[i];
                return OK;
            }
        }
    }
    return OK;
}

static Status describe_maker(const Inspection *inspection, const PlanLaunch *launch, int32_t result,
                             NonFinite kind, int64_t count)
{
    const PlanBuffer *buffers = inspection->plan->buffers.items;
    int32_t first = result;
    TRY(find_first_holder(inspection, launch, kind, &first));
    Arena arena = {0};
    const char *noun = kind == NON_FINITE_NAN ? "a NaN" : "an infinity";
    const char *spelling = kind == NON_FINITE_NAN ? "NaN" : kind == NON_FINITE_POSITIVE ? "+inf" : "-inf";
    const char *origin =
        first == result ? "" : arena_format(&arena, "; it starts in \"%s\"", buffers[first].name);
    Status status = status_error(
        STATUS_INVALID_ARGUMENT, "%s \"%s\" makes %s: \"%s\" has %" PRId64 " %s, and its inputs have none%s",
        launch->node_name ? "node" : "kernel", launch->node_name ? launch->node_name : launch->stage, noun,
        buffers[result].name, count, spelling, origin);
    arena_free(&arena);
    return status;
}

static Status check_result(const Inspection *inspection, const PlanLaunch *launch, int32_t result)
{
    Census held = {0};
    TRY(count_elements(inspection, result, &held));
    if (!held.kinds || !finishes_output(inspection->plan, launch, result))
        return OK;
    NonFinite given = 0;
    TRY(find_given(inspection, launch, &given));
    NonFinite made = held.kinds & ~given, worst = made & -made;
    return made ? describe_maker(inspection, launch, result, worst, held.counts[worst]) : OK;
}

Status numerics_check_launch(const Inspection *inspection, int launch)
{
    const PlanLaunch *checked = &inspection->plan->launches.items[launch];
    for (int i = 0; i < checked->result_count; i++)
        TRY(check_result(inspection, checked, checked->buffers.items[i]));
    return OK;
}
