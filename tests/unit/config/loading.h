/* Loads a configuration that is given as text, from a scratch file named c.yaml. */
#pragma once

#include "config/config.h"
#include "tests/unit/common/scratch.h"

static inline Config load(const char *text)
{
    Config config;
    assert_ok(config_load(scratch_arena(), scratch_write("c.yaml", text), &config));
    return config;
}

static inline void assert_refused(const char *text, const char *message)
{
    Config config;
    assert_fails(config_load(scratch_arena(), scratch_write("c.yaml", text), &config),
                 STATUS_INVALID_ARGUMENT, message);
}
