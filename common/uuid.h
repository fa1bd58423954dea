/* The UUIDs of cards, which tools print with or without dashes and a "GPU-" or "MIG-" in front. */
#pragma once

#include <stdbool.h>

bool uuid_is_valid(const char *text);

/* False unless both are valid. */
bool uuid_equal(const char *a, const char *b);
