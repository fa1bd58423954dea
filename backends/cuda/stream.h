/* A card's context, and the one stream in which all its work is done. */
#pragma once

#include "backends/backend.h"
#include "backends/cuda/driver.h"

typedef struct {
    Driver driver;
    CudaDevice card;
    CudaContext context;
    CudaStream handle;
    Arena arena;
    LIST(CudaEvent) marks; /* NULL until used */
} Stream;

/* Makes the card's context this thread's. Start with all zero, and close it even if this fails. */
MUST_USE Status stream_open(Stream *stream, const DeviceInfo *info);
void stream_close(Stream *stream);

/* Passes a status on, as DATA_LOSS if it is a failure and the context turns out to be lost. */
MUST_USE Status stream_judge(Stream *stream, Status status);

/* The same for the result of a call of the driver. `action` finishes the sentence "cannot ...". */
MUST_USE Status stream_check(Stream *stream, CudaResult result, const char *action);

MUST_USE Status stream_wait(Stream *stream);
MUST_USE Status stream_mark(Stream *stream, int number);
MUST_USE Status stream_elapsed(Stream *stream, int first, int second, int64_t *out_time);
