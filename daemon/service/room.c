#include "daemon/service/room.h"

#include <stdlib.h>

#include "backends/buffer.h"

static int compare_extents(const void *a, const void *b)
{
    int64_t left = ((const Extent *)a)->begin, right = ((const Extent *)b)->begin;
    return (left > right) - (left < right);
}

Room room_around(Arena *arena, int64_t taken, const Carried *carried)
{
    Room room = {.end = taken};
    LIST(Extent) used = {0};
    FOR_EACH (tensor, carried->tensors)
        LIST_PUSH(arena, used, (Extent){tensor->offset, tensor->offset + tensor->room});
    FOR_EACH (stack, carried->stacks)
        LIST_PUSH(arena, used, (Extent){stack->offset, stack->offset + stack->room});
    if (used.items)
        qsort(used.items, (size_t)used.count, sizeof *used.items, compare_extents);
    FOR_EACH (extent, used) {
        if (extent->begin > room.end)
            LIST_PUSH(arena, room.gaps, (Extent){room.end, extent->begin});
        if (extent->end > room.end)
            room.end = extent->end;
    }
    return room;
}

int64_t room_place(Room *room, int64_t bytes)
{
    FOR_EACH (gap, room->gaps)
        if (buffer_fits(gap->begin, buffer_align(bytes), gap->end))
            return region_place(&gap->begin, bytes);
    return region_place(&room->end, bytes);
}
