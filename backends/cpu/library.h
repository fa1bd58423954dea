/* Loads a kernel's shared library from memory, so that no folder need be writable or allow execution. */
#pragma once

#include "common/bytes.h"
#include "compiler/plan/plan.h"

typedef struct {
    void *handle;
    KernelFunction *function;
} KernelLibrary;

MUST_USE Status library_open(Bytes binary, KernelLibrary *out_library);
void library_close(KernelLibrary *library);
