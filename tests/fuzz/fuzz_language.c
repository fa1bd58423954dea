/* A file of ops and schedules, from its text to its kernels' source. */
#include "tests/fuzz/calls.h"

static Status run(Arena *arena, Bytes input)
{
    return compile_some_call(arena, FUNCTION_OP, input);
}

const FuzzTarget fuzz_target = {.run = run};
