/* How the machine's cores are related. */
#pragma once

#include <stdint.h>

/* Puts the fastest cores first, and brings together those that share a memory node, a cache or a physical
 * core. If the machine will not say, they stay as they are. */
void topology_sort_cores(int32_t *cores, int count);
