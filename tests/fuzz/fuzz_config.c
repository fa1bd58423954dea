/* The daemon's configuration. */
#include "config/config.h"
#include "tests/fuzz/fuzz.h"

static Status run(Arena *arena, Bytes input)
{
    (void)input;
    Config config;
    return config_load(arena, FUZZ_FOLDER "/computed.yaml", &config);
}

const FuzzTarget fuzz_target = {.run = run};
