#pragma once

#include "client/lib/client.h"
#include "proto/inference.pb-c.h"

/* Fills in a result, which then points into the response and at its raw outputs. */
MUST_USE Status run_read_response(ComputeClient *client, const Inference__ModelInferResponse *response,
                                  const RawField *raw, ComputeResult *result);
