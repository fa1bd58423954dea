/* Objects that live in an arena of their own, which is their first field. Whatever else is allocated from
 * that arena goes with them. */
#pragma once

#include "common/arena.h"

#define NEW_OWNED(Type) ((Type *)owned_create(sizeof(Type)))

static inline void *owned_create(size_t size)
{
    Arena arena = {0};
    Arena *object = arena_alloc(&arena, size);
    *object = arena;
    return object;
}

static inline void owned_free(void *object)
{
    Arena arena = *(Arena *)object;
    arena_free(&arena);
}
