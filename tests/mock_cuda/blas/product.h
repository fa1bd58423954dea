/* A matrix product on the CPU, as queued work. */
#pragma once

#include "tests/mock_cuda/mock.h"

typedef enum { CUDA_R_32F = 0, CUDA_R_64F = 1, CUDA_R_16F = 2, CUDA_R_16BF = 14 } DataType;

/* As it takes part in the product, after any transposition. Steps are in elements. */
typedef struct {
    CUdeviceptr address;
    DataType type;
    int64_t rows, columns, batches;
    int64_t row_step, column_step, batch_step;
} Matrix;

/* d = alpha a b + beta c */
typedef struct {
    Matrix a, b, c, d;
    double alpha, beta;
    bool is_tf32;
    CUdeviceptr workspace;
    size_t workspace_bytes;
} Product;

/* 0 for a type that the mock lacks. */
size_t type_bytes(DataType type);

/* For mock_enqueue: `data` is a Product. */
CUresult product_run(void *data);
