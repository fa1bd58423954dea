/* Finds places in a region around the tensors that lie there already. */
#pragma once

#include "daemon/service/carried.h"

typedef struct {
    int64_t begin, end;
} Extent;

typedef struct {
    LIST(Extent) gaps;
    int64_t end; /* of all that is placed */
} Room;

/* The first `taken` bytes are not free either. */
Room room_around(Arena *arena, int64_t taken, const Carried *carried);

/* As `region_place`, in the first gap that is wide enough. */
int64_t room_place(Room *room, int64_t bytes);
