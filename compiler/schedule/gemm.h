/* `call cublaslt`: recognises the stages that VENDOR_GEMM can compute. */
#pragma once

#include "compiler/plan/vendor.h"
#include "compiler/schedule/schedule.h"

#define GEMM_ROUTINE_NAME "cublaslt"

typedef struct {
    Stage *a, *b;
    const Expr *sizes[GEMM_SIZE_COUNT];
} Gemm;

/* NULL if the stage is such a product, and otherwise why it is not. It records guards. */
const char *gemm_match(Schedule *schedule, Stage *stage, Gemm *out_gemm);
