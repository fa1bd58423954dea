/* Sends a file and its external files in parts, holding one part of the latter at a time. */
#pragma once

#include "client/lib/client.h"
#include "common/bytes.h"
#include "proto/compute.pb-c.h"

/* `heading` is the first part, less its data. The model's external files are looked for in `folder`, or not
 * at all if that is NULL. */
MUST_USE Status upload_send(Arena *arena, ComputeClient *client, Compute__V1__UploadRequest heading,
                            Bytes file, const char *folder, void **out_response);
