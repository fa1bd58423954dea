/* Readers of settings' values, as people type them. Each is a `ValueReader`; its comment says what `out` is.
 */
#pragma once

#include "common/document.h"

typedef Status ValueReader(Arena *arena, const Node *node, void *out);

/* One key of a mapping. */
typedef struct {
    const char *key;
    ValueReader *read;
    void *out;
} Setting;

/* Reads a mapping whose keys are all among `settings`. Keys that it lacks keep their values. */
MUST_USE Status value_read_settings(Arena *arena, const Node *node, const Setting *settings, int count);

/* Reads each item of a list that is not empty. Anything else stands for a list of one. */
MUST_USE Status value_read_each(Arena *arena, const Node *node, ValueReader *read, void *out);

/* Finds a word among `choices`, in any letter case. */
MUST_USE Status value_read_choice(Arena *arena, const Node *node, const char *const *choices, int count,
                                  const char **out_choice);

/* "a, b, c" */
const char *value_join(Arena *arena, const char *const *names, int count);

MUST_USE Status value_expect_scalar(const Node *node, const char *example);

ValueReader value_read_flag;         /* bool */
ValueReader value_read_size;         /* int64_t, in bytes, above 0 */
ValueReader value_read_time;         /* int64_t, in nanoseconds, above 0 */
ValueReader value_read_time_or_zero; /* the same, or 0 */
ValueReader value_read_path;         /* const char *, absolute */
