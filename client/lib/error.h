/* A ComputeError is a Status under its public name. */
#pragma once

#include "client/compute.h"
#include "common/status.h"

static inline ComputeError *error_from_status(Status status)
{
    return (ComputeError *)status;
}
