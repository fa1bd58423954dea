/* Giving kept tensors to the client whose call made them. */
#pragma once

#include "daemon/clients/caller.h"
#include "daemon/fleet/kept.h"

#include "proto/compute.pb-c.h"

/* Publishes those that are not NULL, just before the reply that names them. If that reply is never sent, they
 * are withdrawn again. */
void handover_publish(RpcCall *call, KeptTensor *const *tensors, int count);

/* The message lives in `arena`, and outlasts the tensor. */
Compute__V1__KeptTensor *handover_describe(RpcCall *call, const KeptTensor *tensor);

double handover_lease_seconds(const KeptTable *table);
