/* The slab is a row of slots, each as large as the largest buffer that ever lives in it. Slots keep their
 * order at every size, so one assignment serves all requests. */
#include "compiler/plan/slab.h"

/* The odd number of lines between slots keeps equal offsets in them out of the same cache set. */
enum { ALIGNMENT = 64, STAGGER = 5 * ALIGNMENT };

typedef struct {
    LIST(int) buffers;
    int64_t bytes;  /* in the request being planned */
    int free_after; /* the last launch that reads what it holds */
} Slot;

typedef LIST(Slot) Slots;

/* Of those that are large enough, the one freed most recently and so still in cache; failing that, the
 * largest. */
static Slot *choose_slot(Slots slots, int launch, int64_t bytes)
{
    Slot *fitting = NULL, *largest = NULL;
    FOR_EACH (slot, slots) {
        if (slot->free_after >= launch)
            continue;
        if (slot->bytes >= bytes && (!fitting || slot->free_after > fitting->free_after))
            fitting = slot;
        if (!largest || slot->bytes > largest->bytes)
            largest = slot;
    }
    return fitting ? fitting : largest;
}

static void fill_slot(Arena *arena, Slots *slots, Slot *slot, int buffer, int64_t bytes, int last_use)
{
    if (!slot) {
        LIST_PUSH(arena, *slots, (Slot){0});
        slot = &slots->items[slots->count - 1];
    }
    LIST_PUSH(arena, slot->buffers, buffer);
    slot->bytes = bytes > slot->bytes ? bytes : slot->bytes;
    slot->free_after = last_use;
}

static Slots assign_slots(Arena *arena, const Plan *plan, const Expr *const *bytes)
{
    int *last_use = NEW_ARRAY(arena, int, plan->buffers.count);
    for (int launch = 0; launch < plan->launches.count; launch++)
        FOR_EACH (buffer, plan->launches.items[launch].buffers)
            last_use[*buffer] = launch;
    bool *has_slot = NEW_ARRAY(arena, bool, plan->buffers.count); /* a routine may write one many times */
    Slots slots = {0};
    for (int launch = 0; launch < plan->launches.count; launch++) {
        for (int result = 0; result < plan->launches.items[launch].result_count; result++) {
            int buffer = plan->launches.items[launch].buffers.items[result];
            if (plan->buffers.items[buffer].home != BUFFER_SLAB || has_slot[buffer])
                continue;
            has_slot[buffer] = true;
            int64_t size = graph_value(bytes[buffer]);
            fill_slot(arena, &slots, choose_slot(slots, launch, size), buffer, size, last_use[buffer]);
        }
    }
    return slots;
}

void plan_slab(SizeTable *table, const Expr *const *bytes)
{
    Plan *plan = table->plan;
    ExprPool *pool = table->graph->pool;
    Slots slots = assign_slots(table->graph->arena, plan, bytes);
    SizeId line = size_table_add(table, expr_index(pool, ALIGNMENT));
    SizeId spare = size_table_add(table, expr_index(pool, STAGGER + ALIGNMENT - 1));
    plan->slab_bytes = size_table_add(table, expr_index(pool, 0));
    FOR_EACH (slot, slots) {
        SizeId size = spare;
        FOR_EACH (index, slot->buffers) {
            PlanBuffer *buffer = &plan->buffers.items[*index];
            buffer->slab_offset = plan->slab_bytes;
            size = index == slot->buffers.items ? buffer->bytes
                                                : size_table_apply(table, SIZE_MAXIMUM, size, buffer->bytes);
        }
        SizeId lines =
            size_table_apply(table, SIZE_DIV, size_table_apply(table, SIZE_ADD, size, spare), line);
        plan->slab_bytes = size_table_apply(table, SIZE_ADD, plan->slab_bytes,
                                            size_table_apply(table, SIZE_MUL, lines, line));
    }
}
