#include "backends/cpu/topology.h"

#include <hwloc.h>
#include <limits.h>
#include <stdlib.h>

/* hwloc numbers hardware threads by a walk of its tree, and kinds of core from the slowest up. */
static int64_t rank_of(hwloc_topology_t topology, int32_t core)
{
    hwloc_obj_t thread = hwloc_get_pu_obj_by_os_index(topology, (unsigned)core);
    if (!thread)
        return (int64_t)INT_MAX + core;
    int64_t kind = hwloc_cpukinds_get_by_cpuset(topology, thread->cpuset, 0);
    return thread->logical_index - (kind > 0 ? kind : 0) * INT_MAX;
}

static int compare_cores(const void *left, const void *right, void *topology)
{
    int64_t a = rank_of(topology, *(const int32_t *)left), b = rank_of(topology, *(const int32_t *)right);
    return (a > b) - (a < b);
}

void topology_sort_cores(int32_t *cores, int count)
{
    hwloc_topology_t topology;
    if (count < 2 || hwloc_topology_init(&topology) != 0)
        return;
    /* Otherwise it would visit each core, and wait for those that are busy. */
    hwloc_topology_set_flags(topology, HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING);
    if (hwloc_topology_load(topology) == 0)
        qsort_r(cores, (size_t)count, sizeof *cores, compare_cores, topology);
    hwloc_topology_destroy(topology);
}
