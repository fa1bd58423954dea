/* Where a client's settings come from: its caller, the environment, client.yaml, the defaults; the first
 * wins. */
#pragma once

#include "client/compute.h"
#include "common/arena.h"

/* enumerator, name for callers and in client.yaml, environment variable, whether it names a file */
#define SETTINGS(X)                                     \
    X(ADDRESS, "address", "COMPUTED_ADDRESS", false)    \
    X(TOKEN, "token", "COMPUTED_TOKEN", false)          \
    X(CA, "ca", "COMPUTED_CA", true)                    \
    X(CERT, "cert", "COMPUTED_CERT", true)              \
    X(KEY, "key", "COMPUTED_KEY", true)                 \
    X(INSECURE, "insecure", "COMPUTED_INSECURE", false) \
    X(VISIBLE_DEVICES, "visible_devices", "COMPUTE_VISIBLE_DEVICES", false)

typedef enum {
#define X(id, name, variable, is_file) SETTING_##id,
    SETTINGS(X)
#undef X
        SETTING_COUNT
} Setting;

typedef struct {
    const char *values[SETTING_COUNT]; /* NULL where unset */
    bool is_insecure;
    bool expects_tls; /* the caller itself gave one of the files */
} Settings;

/* The strings live in `arena`. */
MUST_USE Status settings_resolve(Arena *arena, const ComputeSetting *given, size_t given_count,
                                 Settings *out_settings);
