/* Transparent huge pages, which spare kernels most of their address translations. */
#pragma once

#include "common/shared_memory.h"

enum { HUGE_PAGE = 2 << 20 };

/* Private memory, not yet touched, aligned to a huge page. `length` is in whole pages. NULL sets errno. */
char *huge_pages_map(size_t length);

/* Has the system move the contents into huge pages, if it will, for all who map them. `data` may change. */
void huge_pages_gather(SharedMemory *memory);
