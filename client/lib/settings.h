/* Where a client's settings come from: its caller, the environment, client.yaml, the defaults; the first
 * wins. */
#pragma once

#include "client/compute.h"
#include "common/arena.h"

/* enumerator, name for callers and in client.yaml, environment variable */
#define SETTINGS(X) X(ADDRESS, "address", "COMPUTED_ADDRESS")

typedef enum {
#define X(id, name, variable) SETTING_##id,
    SETTINGS(X)
#undef X
        SETTING_COUNT
} Setting;

typedef struct {
    const char *values[SETTING_COUNT];
} Settings;

/* The strings live in `arena`. */
MUST_USE Status settings_resolve(Arena *arena, const ComputeSetting *given, size_t given_count,
                                 Settings *out_settings);
