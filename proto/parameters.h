/* The names of ModelInfer's parameters for kept tensors, which inference.proto describes. Those that end in a
 * colon are followed by a tensor's name. */
#pragma once

#include <stdbool.h>
#include <string.h>

#define HANDLE_PARAMETER "compute_handle:"
#define KEEP_ONE_PARAMETER "compute_keep:"
#define KEEP_ALL_PARAMETER "compute_keep"
#define LEASE_PARAMETER "compute_lease_seconds"

/* Whether `parameter` is `prefix` and then `tensor`. */
static inline bool parameter_names(const char *parameter, const char *prefix, const char *tensor)
{
    return strncmp(parameter, prefix, strlen(prefix)) == 0 && strcmp(parameter + strlen(prefix), tensor) == 0;
}
