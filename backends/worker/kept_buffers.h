/* The buffers that stay on a device between commands, under the names that the daemon gave them. */
#pragma once

#include "backends/worker/context.h"
#include "backends/worker/protocol.h"

/* Start one as `KeptBuffers buffers = {.context = context}`. */
typedef struct {
    DeviceContext *context;
    void *tree;
} KeptBuffers;

/* FAILED_PRECONDITION if it is not there, since the daemon names only those that some worker has made. */
MUST_USE Status kept_buffers_find(const KeptBuffers *buffers, KeptBuffer name, DeviceMemory *out_memory);

/* Allocates it, unless it is there already. That may cost the workspace. */
MUST_USE Status kept_buffers_create(KeptBuffers *buffers, KeptBuffer name);

/* Harmless if it is not there. */
void kept_buffers_free(KeptBuffers *buffers, int64_t id);
void kept_buffers_free_all(KeptBuffers *buffers);

/* `region` is the command's, mapped. */
MUST_USE Status kept_buffers_copy(KeptBuffers *buffers, const CopyCommand *command,
                                  const SharedMemory *region);
