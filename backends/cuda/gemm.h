/* VENDOR_GEMM, through cuBLASLt. The same problem always gets the same algorithm, and so the same bits. */
#pragma once

#include "backends/cuda/stream.h"

typedef struct Gemm Gemm;

/* The stream must outlive it. */
MUST_USE Status gemm_open(Stream *stream, int architecture, Gemm **out_gemm);
void gemm_close(Gemm *gemm); /* which may be NULL */

MUST_USE Status gemm_launch(Gemm *gemm, const DeviceLaunch *launch);
