/* From CUDA C to a shared library for this CPU. */
#pragma once

#include <stdio.h>

#include "tests/mock_cuda/mock.h"

typedef struct {
    char *data; /* from malloc, with a NUL after it */
    size_t size;
} Text;

/* Writes the source as C, between the shim and a MockKernel for each of its __global__ functions. */
void translate(FILE *out, const char *name, const char *source);

/* The caller frees both texts. On failure, only the log has anything in it. */
bool build_library(const char *name, const char *source, Text *out_library, Text *out_log);

/* The same, through the folder that MOCK_CUDA_CACHE names, if it is set. */
bool build_or_recall(const char *name, const char *source, Text *out_library, Text *out_log);

Text read_and_close(int file);
