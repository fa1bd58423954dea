#include "backends/worker/guards.h"

#include <inttypes.h>
#include <string.h>

/* As floats these are small and finite, so that adding to one changes it, as does scaling it. */
enum { FIRST_PATTERN = 0xb1, PATTERN_COUNT = 14 };

typedef enum { HEADER, FOOTER } Side;

/* A loop that runs one too far may copy an operand's footer to its result's, so the two must differ. Results
 * come first among the arguments, and choose first. */
static void choose_for_launch(const PlanLaunch *launch, uint8_t *patterns)
{
    unsigned taken = 0;
    FOR_EACH (buffer, launch->buffers)
        taken |= patterns[*buffer] ? 1u << (patterns[*buffer] - FIRST_PATTERN) : 0;
    FOR_EACH (buffer, launch->buffers) {
        if (patterns[*buffer])
            continue;
        int choice = __builtin_ctz(~taken | 1u << (PATTERN_COUNT - 1));
        patterns[*buffer] = (uint8_t)(FIRST_PATTERN + choice);
        taken |= 1u << choice;
    }
}

uint8_t *guards_choose_patterns(Arena *arena, const Plan *plan)
{
    uint8_t *patterns = NEW_ARRAY(arena, uint8_t, plan->buffers.count);
    FOR_EACH (launch, plan->launches)
        choose_for_launch(launch, patterns);
    return patterns;
}

/* From the buffer's first byte. */
static int64_t start_of(const Inspection *inspection, int32_t buffer, Side side)
{
    return side == HEADER ? -GUARD_BYTES : inspection_buffer_bytes(inspection, buffer);
}

/* A footer reaches to the next header. */
static int64_t length_of(const Inspection *inspection, int32_t buffer, Side side)
{
    int64_t bytes = inspection_buffer_bytes(inspection, buffer);
    return GUARD_BYTES + (side == FOOTER ? buffer_align(bytes) - bytes : 0);
}

static DeviceAddress address_of(const Inspection *inspection, int32_t buffer, Side side)
{
    return device_address_plus(inspection->addresses[buffer], start_of(inspection, buffer, side));
}

Status guards_write(const Inspection *inspection, int32_t buffer)
{
    DeviceContext *context = inspection->context;
    for (Side side = HEADER; side <= FOOTER; side++)
        TRY(context->backend->fill(context->device, address_of(inspection, buffer, side),
                                   inspection->patterns[buffer], length_of(inspection, buffer, side)));
    return OK;
}

static const char *noun_of(BufferHome home)
{
    switch (home) {
    case BUFFER_INPUT: return "input";
    case BUFFER_OUTPUT: return "output";
    case BUFFER_SLAB: return "intermediate";
    default: return "weight";
    }
}

static Status blame(Status overstep, const PlanLaunch *launch)
{
    if (!launch)
        return status_context(overstep, "a generated kernel, far from its own buffers");
    overstep = status_context(overstep, "kernel \"%s\"", launch->stage);
    return launch->node_name ? status_context(overstep, "node \"%s\"", launch->node_name) : overstep;
}

static Status describe_overstep(const Inspection *inspection, int32_t id, Side side, int64_t changed_byte)
{
    const PlanBuffer *buffer = &inspection->plan->buffers.items[id];
    int64_t size = dtype_size(buffer->type);
    int64_t element = (side == HEADER ? changed_byte - (size - 1) : changed_byte) / size;
    return status_error(STATUS_INTERNAL,
                        "overwrote the %s of %s \"%s\" at byte offset %" PRId64 ", which is element %" PRId64
                        " of %s[%" PRId64 "]",
                        side == HEADER ? "header" : "footer", noun_of(buffer->home), buffer->name,
                        element * size, element, dtype_name(buffer->type),
                        inspection_buffer_bytes(inspection, id) / size);
}

/* It reports the change that is nearest to the buffer. */
static Status check_side(const Inspection *inspection, int32_t buffer, Side side, const PlanLaunch *suspect)
{
    const uint8_t *found = inspection->chunk, pattern = inspection->patterns[buffer];
    int64_t length = length_of(inspection, buffer, side);
    TRY(context_copy_out(inspection->context, inspection->chunk, address_of(inspection, buffer, side),
                         length));
    if (found[0] == pattern && memcmp(found, found + 1, (size_t)length - 1) == 0)
        return OK;
    int64_t place = side == HEADER ? length - 1 : 0;
    while (found[place] == pattern)
        place += side == HEADER ? -1 : 1;
    return blame(describe_overstep(inspection, buffer, side, start_of(inspection, buffer, side) + place),
                 suspect);
}

static Status check_buffer(const Inspection *inspection, int32_t buffer, const PlanLaunch *suspect)
{
    TRY(check_side(inspection, buffer, FOOTER, suspect));
    return check_side(inspection, buffer, HEADER, suspect);
}

Status guards_check_all(const Inspection *inspection, const PlanLaunch *suspect)
{
    for (int i = 0; i < inspection->plan->buffers.count; i++)
        if (inspection->patterns[i])
            TRY(check_buffer(inspection, i, suspect));
    return OK;
}

/* Checking every buffer after every launch would take quadratic time, so that is for the likely culprits. */
Status guards_check_launch(const Inspection *inspection, const PlanLaunch *launch)
{
    FOR_EACH (buffer, launch->buffers)
        TRY(check_buffer(inspection, *buffer, launch));
    return inspection->plan->kernels.items[launch->kernel].is_hand_written
               ? guards_check_all(inspection, launch)
               : OK;
}
