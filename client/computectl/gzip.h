/* Files that gzip has compressed. */
#pragma once

#include "common/bytes.h"

bool gzip_is_one(Bytes file);

/* Reads every member. A result of more than `limit` bytes is RESOURCE_EXHAUSTED. */
MUST_USE Status gzip_expand(Arena *arena, Bytes file, size_t limit, Bytes *out_contents);
