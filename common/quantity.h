/* Sizes and times with their units: "512MiB", "1.5 GB", "1m30s". */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum { QUANTITY_SIZE, QUANTITY_TIME } QuantityKind;

/* Gives bytes or nanoseconds. A bare number is bytes or seconds. */
bool quantity_parse(const char *text, QuantityKind kind, int64_t *out_value);
