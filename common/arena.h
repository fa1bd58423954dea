/* Memory that is freed all at once, and growable lists that live in it.
 *
 * Allocation does not fail: a process that has run out of memory exits. Check any size that comes from
 * outside against a limit before it reaches an arena. */
#pragma once

#include <stddef.h>

#include "common/status.h"

enum { EXIT_OUT_OF_MEMORY = 71 };

/* All zero is an empty arena. */
typedef struct {
    struct ArenaChunk *chunks;
    size_t bytes; /* taken from the system */
} Arena;

/* Zeroed, and aligned for any scalar. */
__attribute__((returns_nonnull)) void *arena_alloc(Arena *arena, size_t size);
void *arena_copy(Arena *arena, const void *data, size_t size);
char *arena_string(Arena *arena, const char *text, size_t length);
char *arena_duplicate(Arena *arena, const char *text); /* NULL gives NULL */
char *arena_format(Arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
void arena_free(Arena *arena);

#define NEW(arena, Type) ((Type *)arena_alloc(arena, sizeof(Type)))
#define NEW_ARRAY(arena, Type, count) ((Type *)arena_alloc(arena, sizeof(Type) * (size_t)(count)))
#define COUNT_OF(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* All zero is an empty list. Pushing may move the items. */
#define LIST(Type)           \
    struct {                 \
        Type *items;         \
        int count, capacity; \
    }

#define LIST_PUSH(arena, list, ...)                                                                         \
    do {                                                                                                    \
        __typeof__(*(list).items) pushed_item = __VA_ARGS__;                                                \
        (list).items = arena_grow(arena, (list).items, (list).count, &(list).capacity, sizeof pushed_item); \
        (list).items[(list).count++] = pushed_item;                                                         \
    } while (0)

/* `item` points at each element in turn. The list must not grow meanwhile. */
#define FOR_EACH(item, list)                                                                             \
    for (__typeof__(*(list).items) *item = (list).items; (item) && (item) < (list).items + (list).count; \
         (item)++)

__attribute__((returns_nonnull)) void *arena_grow(Arena *arena, void *items, int count, int *capacity,
                                                  size_t item_size);
