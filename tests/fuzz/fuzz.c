#include "tests/fuzz/fuzz.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static Bytes current_input;

void fuzz_require(Status status)
{
    if (status) {
        fprintf(stderr, "FAULT: %s\n", status_message(status));
        abort();
    }
}

void fuzz_ignore(Status status)
{
    if (status_code(status) == STATUS_INTERNAL)
        fuzz_require(status);
    status_free(status);
}

Status fuzz_run(Bytes input)
{
    Arena arena = {0};
    current_input = input;
    Status refusal = fuzz_target.run(&arena, input);
    if (status_code(refusal) == STATUS_INTERNAL)
        fuzz_require(refusal);
    arena_free(&arena);
    return refusal;
}

/* The linker's --wrap gives it this name. */
Status read_input_as_file(Arena *arena, const char *path, size_t limit,
                          Bytes *out_bytes) __asm__("__wrap_file_read");

Status read_input_as_file(Arena *arena, const char *path, size_t limit, Bytes *out_bytes)
{
    if (strncmp(path, FUZZ_FOLDER, strlen(FUZZ_FOLDER)) != 0 || current_input.size > limit)
        return status_error(STATUS_NOT_FOUND, "cannot read %s", path);
    *out_bytes = (Bytes){arena_string(arena, current_input.data, current_input.size), current_input.size};
    return OK;
}

Dice dice_for(Bytes input)
{
    Dice dice;
    memcpy(&dice.state, hash_bytes(input.data, input.size).bytes, sizeof dice.state);
    return dice;
}

int dice_roll(Dice *dice, int sides)
{
    dice->state = dice->state * 6364136223846793005U + 1442695040888963407U;
    return (int)((dice->state >> 33) % (unsigned)sides);
}
