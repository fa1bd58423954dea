/* Turns responses into the JSON and the text that the public interface gives. */
#pragma once

#include "client/lib/client.h"

/* Takes the outcome of a call, and frees `arena`. */
ComputeError *report_give(Arena *arena, Status status, const void *response, char **out_json);

/* Makes the call too. */
ComputeError *report_fetch(ComputeClient *client, Method method, const void *request,
                           const ProtobufCMessageDescriptor *response_type, char **out_json);

MUST_USE Status report_copy_text(ProtobufCBinaryData text, char **out_text);
