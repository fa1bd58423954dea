/* Finds a name's place in a list, in constant time. */
#pragma once

#include <stddef.h>

#include "common/arena.h"

/* Start one zeroed. The names must outlive it, and it always grows in the same arena. */
typedef struct {
    struct NameSlot *slots;
    size_t count, capacity;
} NameIndex;

/* A name that is there already keeps its place. */
void name_index_add(Arena *arena, NameIndex *index, const char *name, int place);

/* -1 if it is not there. */
int name_index_find(const NameIndex *index, const char *name);
