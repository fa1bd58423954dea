/* Laying buffers out in memory. Sizes here come from requests, so the arithmetic saturates, and takes a
 * negative size for too large a one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { BUFFER_ALIGNMENT = 64 };

int64_t buffer_align(int64_t bytes);

/* Gives `*end`, which must be aligned, and moves it past a buffer of `bytes`. */
int64_t buffer_place(int64_t *end, int64_t bytes);

/* Whether `bytes` at `offset` lie within [0, room). */
bool buffer_fits(int64_t offset, int64_t bytes, int64_t room);
