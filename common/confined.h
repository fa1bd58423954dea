/* Opens files that somebody else has named, and that must lie inside one folder. */
#pragma once

#include <stdint.h>

#include "common/status.h"

/* Opens `folder/name` for reading. It is INVALID_ARGUMENT unless that is a regular file which, with every
 * symbolic link followed, is still under `folder`. Messages give only `name`. */
MUST_USE Status confined_open(const char *folder, const char *name, int *out_file, int64_t *out_size);
