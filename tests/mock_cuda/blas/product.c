#include "tests/mock_cuda/blas/product.h"

#include <string.h>

size_t type_bytes(DataType type)
{
    return type == CUDA_R_64F                          ? 8
           : type == CUDA_R_32F                        ? 4
           : type == CUDA_R_16F || type == CUDA_R_16BF ? 2
                                                       : 0;
}

typedef union {
    float value;
    uint32_t bits;
} Single;

/* Not every compiler has _Float16. */
static double widen_half(uint16_t half)
{
    uint32_t exponent = half >> 10 & 31, fraction = half & 1023;
    Single normal = {.bits = (exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13};
    double size = exponent ? normal.value : fraction * 0x1p-24;
    return half >> 15 ? -size : size;
}

static uint32_t drop_bits(uint32_t bits, int count)
{
    return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

static uint16_t narrow_half(float value)
{
    uint32_t sign = (Single){value}.bits >> 16 & 0x8000;
    Single size = {.bits = (Single){value}.bits & INT32_MAX};
    if (!(size.value < 65520))
        return sign | (value != value ? 0x7e00 : 0x7c00);
    if (size.value < 0x1p-14f) /* the sum's last bit is worth 2^-24 */
        return sign | ((Single){size.value + 0.5f}.bits & 0x7ff);
    return sign | drop_bits(size.bits - (112u << 23), 13);
}

static double load(DataType type, const void *values, int64_t at)
{
    switch (type) {
    case CUDA_R_64F: return ((const double *)values)[at];
    case CUDA_R_16F: return widen_half(((const uint16_t *)values)[at]);
    case CUDA_R_16BF: return (Single){.bits = (uint32_t)((const uint16_t *)values)[at] << 16}.value;
    default: return ((const float *)values)[at];
    }
}

static void store(DataType type, void *values, int64_t at, double value)
{
    switch (type) {
    case CUDA_R_64F: ((double *)values)[at] = value; break;
    case CUDA_R_16F: ((uint16_t *)values)[at] = narrow_half((float)value); break;
    case CUDA_R_16BF:
        ((uint16_t *)values)[at] = value != value ? 0x7fff : drop_bits((Single){(float)value}.bits, 16);
        break;
    default: ((float *)values)[at] = (float)value;
    }
}

static int64_t place(const Matrix *matrix, int64_t batch, int64_t row, int64_t column)
{
    return batch * matrix->batch_step + row * matrix->row_step + column * matrix->column_step;
}

static void *resolve(const Matrix *matrix)
{
    int64_t count = place(matrix, matrix->batches - 1, matrix->rows - 1, matrix->columns - 1) + 1;
    return mock_resolve(matrix->address, count * type_bytes(matrix->type));
}

/* One batch, dense and row-major. The caller frees it. */
static double *gather(const Matrix *matrix, int64_t batch, bool is_tf32)
{
    const void *values = resolve(matrix);
    double *dense = mock_allocate(matrix->rows * matrix->columns * sizeof *dense), *next = dense;
    for (int64_t row = 0; row < matrix->rows; row++)
        for (int64_t column = 0; column < matrix->columns; column++) {
            double value = load(matrix->type, values, place(matrix, batch, row, column));
            *next++ = is_tf32 ? (Single){.bits = (Single){(float)value}.bits >> 13 << 13}.value : value;
        }
    return dense;
}

static void multiply(const Product *product, int64_t batch)
{
    const Matrix *c = &product->c, *d = &product->d;
    int64_t depth = product->a.columns;
    double *left = gather(&product->a, batch, product->is_tf32),
           *right = gather(&product->b, batch, product->is_tf32);
    double *sums = mock_allocate(d->columns * sizeof *sums);
    void *added = resolve(c), *result = resolve(d);
    double error = mock_has_flaw("wrong_gemm") ? 1 : 0;
    for (int64_t row = 0; row < d->rows; row++) {
        memset(sums, 0, d->columns * sizeof *sums);
        for (int64_t k = 0; k < depth; k++)
            for (int64_t column = 0; column < d->columns; column++)
                sums[column] += left[row * depth + k] * right[k * d->columns + column];
        for (int64_t column = 0; column < d->columns; column++) {
            double old =
                product->beta ? product->beta * load(c->type, added, place(c, batch, row, column)) : 0;
            store(d->type, result, place(d, batch, row, column), product->alpha * sums[column] + old + error);
        }
    }
    free(sums);
    free(right);
    free(left);
}

CUresult product_run(void *data)
{
    const Product *product = data;
    void *workspace = mock_resolve(product->workspace, product->workspace_bytes);
    if (!resolve(&product->a) || !resolve(&product->b) || (product->beta && !resolve(&product->c)) ||
        !resolve(&product->d) || (product->workspace_bytes && !workspace))
        return mock_complain(CUDA_ERROR_ILLEGAL_ADDRESS,
                             "cublasLtMatmul: an operand is not all in device memory");
    if (workspace)
        memset(workspace, 0xff, product->workspace_bytes);
    for (int64_t batch = 0; batch < product->d.batches; batch++)
        multiply(product, batch);
    return CUDA_SUCCESS;
}
