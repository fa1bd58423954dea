/* The names of ModelInfer's parameters for kept tensors, placement and checks, which inference.proto
 * describes. Those that end in a colon are followed by a tensor's name. */
#pragma once

#include <stdbool.h>
#include <string.h>

#define HANDLE_PARAMETER "compute_handle:"
#define KEEP_ONE_PARAMETER "compute_keep:"
#define KEEP_ALL_PARAMETER "compute_keep"
#define LEASE_PARAMETER "compute_lease_seconds"
#define GRADIENTS_PARAMETER "compute_gradients"
#define PLACE_PARAMETER "compute_place"
#define LOG_PLACEMENT_PARAMETER "compute_log_placement"
#define PLACEMENT_PARAMETER "compute_placement"
#define GUARD_PARAMETER "compute_guard"
#define CHECK_NUMERICS_PARAMETER "compute_check_numerics"

/* Whether `parameter` is `prefix` and then `tensor`. */
static inline bool parameter_names(const char *parameter, const char *prefix, const char *tensor)
{
    return strncmp(parameter, prefix, strlen(prefix)) == 0 && strcmp(parameter + strlen(prefix), tensor) == 0;
}
