#include "common/name_index.h"

#include <stdint.h>
#include <string.h>

enum { FIRST_CAPACITY = 8 };

typedef struct NameSlot {
    const char *name; /* NULL while it is free */
    int place;
} NameSlot;

/* FNV-1a, whose high bits are the better mixed. */
static size_t hash_name(const char *name)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (; *name; name++)
        hash = (hash ^ (uint8_t)*name) * 0x100000001b3;
    return (size_t)(hash ^ hash >> 32);
}

static NameSlot *slot_for(const NameIndex *index, const char *name)
{
    for (size_t at = hash_name(name);; at++) {
        NameSlot *slot = &index->slots[at & (index->capacity - 1)];
        if (!slot->name || strcmp(slot->name, name) == 0)
            return slot;
    }
}

static void grow(Arena *arena, NameIndex *index)
{
    NameIndex old = *index;
    index->capacity = old.capacity ? 2 * old.capacity : FIRST_CAPACITY;
    index->slots = NEW_ARRAY(arena, NameSlot, index->capacity);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].name)
            *slot_for(index, old.slots[i].name) = old.slots[i];
}

void name_index_add(Arena *arena, NameIndex *index, const char *name, int place)
{
    if (2 * index->count >= index->capacity)
        grow(arena, index);
    NameSlot *slot = slot_for(index, name);
    if (slot->name)
        return;
    *slot = (NameSlot){name, place};
    index->count++;
}

int name_index_find(const NameIndex *index, const char *name)
{
    const NameSlot *slot = index->capacity ? slot_for(index, name) : NULL;
    return slot && slot->name ? slot->place : -1;
}
