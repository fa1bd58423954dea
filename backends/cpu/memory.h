/* Memory for slabs and weights: aligned to BUFFER_ALIGNMENT, already faulted in, and in huge pages if it is
 * large enough to fill them. */
#pragma once

#include <stddef.h>

#include "common/status.h"

MUST_USE Status memory_allocate(size_t bytes, void **out_memory);
void memory_release(void *memory, size_t bytes);
