/* Routines from a device maker's library, which a launch may call in place of a kernel of ours. */
#pragma once

typedef enum { VENDOR_NONE, VENDOR_GEMM, VENDOR_ROUTINE_COUNT } VendorRoutine;

/* The sizes that VENDOR_GEMM is passed, in order. Its buffers are c, a and b, and it computes
 *
 *     c[batch, i, j] = sum[k](a[batch, i, k] * b[batch, k, j])
 *
 * c is dense and row-major, and each operand has the steps given, in elements. For each operand one of the
 * two steps within a matrix is 1, and the other is at least the extent of that axis. Its batch step may be 0.
 * Every extent is from 1 to INT32_MAX. The operands are f16, bf16, f32 or f64. The result has their type, or
 * is f32 for 16-bit ones, whose sums are always kept in f32. */
typedef enum {
    GEMM_OPERAND_TYPE, /* a DType */
    GEMM_RESULT_TYPE,
    GEMM_BATCHES,
    GEMM_ROWS,
    GEMM_COLUMNS,
    GEMM_DEPTH,
    GEMM_A_BATCH_STEP,
    GEMM_A_ROW_STEP,
    GEMM_A_DEPTH_STEP,
    GEMM_B_BATCH_STEP,
    GEMM_B_DEPTH_STEP,
    GEMM_B_COLUMN_STEP,
    GEMM_SIZE_COUNT,
} GemmSize;
