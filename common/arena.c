#include "common/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FIRST_CHUNK = 2048, LARGEST_CHUNK = 1 << 20, ALIGNMENT = alignof(max_align_t) };

/* AddressSanitizer sees only chunks, unless it is told which of their bytes are given out. A gap then follows
 * each allocation. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
enum { GAP = ALIGNMENT };
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
enum { GAP = 0 };
#endif

typedef struct ArenaChunk {
    struct ArenaChunk *next;
    size_t used, size;
    alignas(max_align_t) char data[];
} ArenaChunk;

static _Noreturn void exit_out_of_memory(void)
{
    fputs("out of memory\n", stderr);
    _Exit(EXIT_OUT_OF_MEMORY);
}

/* Chunks double in size, so that a small arena stays small. */
static ArenaChunk *add_chunk(Arena *arena, size_t needed)
{
    size_t usual = arena->bytes < LARGEST_CHUNK ? arena->bytes + FIRST_CHUNK : LARGEST_CHUNK;
    size_t size = needed > usual ? needed : usual;
    ArenaChunk *chunk = calloc(1, sizeof *chunk + size);
    if (!chunk)
        exit_out_of_memory();
    ASAN_POISON_MEMORY_REGION(chunk->data, size);
    chunk->size = size;
    chunk->next = arena->chunks;
    arena->chunks = chunk;
    arena->bytes += size;
    return chunk;
}

void *arena_alloc(Arena *arena, size_t size)
{
    if (size > SIZE_MAX / 2)
        exit_out_of_memory();
    size_t taken = (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT + GAP;
    ArenaChunk *chunk = arena->chunks;
    if (!chunk || chunk->size - chunk->used < taken)
        chunk = add_chunk(arena, taken);
    char *memory = chunk->data + chunk->used;
    chunk->used += taken;
    ASAN_UNPOISON_MEMORY_REGION(memory, size);
    return memory;
}

void *arena_copy(Arena *arena, const void *data, size_t size)
{
    void *copy = arena_alloc(arena, size);
    return size ? memcpy(copy, data, size) : copy;
}

char *arena_string(Arena *arena, const char *text, size_t length)
{
    char *copy = arena_alloc(arena, length + 1);
    return length ? memcpy(copy, text, length) : copy;
}

char *arena_duplicate(Arena *arena, const char *text)
{
    return text ? arena_string(arena, text, strlen(text)) : NULL;
}

char *arena_format(Arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *formatted = NULL;
    int length = vasprintf(&formatted, format, arguments);
    va_end(arguments);
    if (length < 0)
        exit_out_of_memory();
    char *copy = arena_string(arena, formatted, (size_t)length);
    free(formatted);
    return copy;
}

void *arena_grow(Arena *arena, void *items, int count, int *capacity, size_t item_size)
{
    if (count < *capacity)
        return items;
    *capacity = count < 4 ? 8 : count * 2;
    void *larger = arena_alloc(arena, (size_t)*capacity * item_size);
    return count ? memcpy(larger, items, (size_t)count * item_size) : larger;
}

void arena_free(Arena *arena)
{
    while (arena->chunks) {
        ArenaChunk *chunk = arena->chunks;
        arena->chunks = chunk->next;
        free(chunk);
    }
    arena->bytes = 0;
}
