/* A ComputeError is a Status under its public name, with the id of the call that the daemon failed. */
#pragma once

#include "client/compute.h"
#include "common/bytes.h"
#include "common/status.h"

/* Consumes a failure, and gives one whose error will have that id, whatever context it gathers meanwhile. */
MUST_USE Status error_note_request_id(Status failure, Bytes id);

ComputeError *error_from_status(Status status);
