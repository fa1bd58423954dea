/* cuBLASLt's handle, its heuristic and its product. */
#include "tests/mock_cuda/blas/descriptors.h"
#include "tests/mock_cuda/blas/product.h"

enum {
    COMPUTE_32F = 68,
    COMPUTE_32F_PEDANTIC,
    COMPUTE_64F,
    COMPUTE_64F_PEDANTIC,
    COMPUTE_32F_FAST_TF32 = 77
};
enum { OP_N, OP_T };
enum { ORDER_COL, ORDER_ROW };
enum { OPERAND_COUNT = 4, WORKSPACE_ALIGNMENT = 256, WORKSPACE_WANTED = 64 << 10, ALGORITHM_MARK = 0x416c };

typedef struct {
    void *context;
} Handle;

/* It relies on all the alignment that its preference promised, and suits only the type it was chosen for. */
typedef struct {
    uint64_t mark, type, workspace_bytes, alignments[OPERAND_COUNT], unused;
} Algorithm;

typedef struct {
    Algorithm algorithm;
    size_t workspace_bytes;
    cublasStatus_t state;
    float waves;
    int reserved[4];
} HeuristicResult;

static int handle_count;

EXPORT size_t cublasLtGetVersion(void)
{
    return 130000;
}

EXPORT const char *cublasLtGetStatusName(cublasStatus_t status)
{
    switch (status) {
    case CUBLAS_STATUS_SUCCESS: return "CUBLAS_STATUS_SUCCESS";
    case CUBLAS_STATUS_NOT_INITIALIZED: return "CUBLAS_STATUS_NOT_INITIALIZED";
    case CUBLAS_STATUS_INVALID_VALUE: return "CUBLAS_STATUS_INVALID_VALUE";
    case CUBLAS_STATUS_EXECUTION_FAILED: return "CUBLAS_STATUS_EXECUTION_FAILED";
    case CUBLAS_STATUS_NOT_SUPPORTED: return "CUBLAS_STATUS_NOT_SUPPORTED";
    }
    return "<unknown>";
}

EXPORT cublasStatus_t cublasLtCreate(Handle **out_handle)
{
    void *context;
    if (mock_enter(__func__, &context))
        return CUBLAS_STATUS_NOT_INITIALIZED;
    *out_handle = mock_allocate(sizeof **out_handle);
    (*out_handle)->context = context;
    handle_count++;
    return CUBLAS_STATUS_SUCCESS;
}

EXPORT cublasStatus_t cublasLtDestroy(Handle *handle)
{
    REQUIRE(handle, NOT_INITIALIZED, "%s: no handle", __func__);
    mock_enter(__func__, NULL); /* to complain if its context has gone before it */
    free(handle);
    if (--handle_count == 0 && descriptor_count() > 0)
        mock_complain(0, "leak: %d descriptors outlived the last cuBLASLt handle", descriptor_count());
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t enter(const char *call, const Handle *handle)
{
    void *context;
    REQUIRE(handle, NOT_INITIALIZED, "%s: no handle", call);
    if (mock_enter(call, &context))
        return CUBLAS_STATUS_EXECUTION_FAILED;
    REQUIRE(context == handle->context, INVALID_VALUE, "%s: the handle is another context's", call);
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t read_layout(const Descriptor *layout, int64_t operation, char name, Matrix *out_matrix)
{
    REQUIRE(descriptor_is(layout, LAYOUT), INVALID_VALUE, "cuBLASLt: %c has no layout", name);
    const int64_t *values = layout->values;
    int64_t rows = values[LAYOUT_ROWS], columns = values[LAYOUT_COLS], leading = values[LAYOUT_LD];
    bool by_row = values[LAYOUT_ORDER] == ORDER_ROW;
    REQUIRE(by_row || values[LAYOUT_ORDER] == ORDER_COL, NOT_SUPPORTED, "cuBLASLt: %c has a tiled order",
            name);
    REQUIRE(operation == OP_N || operation == OP_T, INVALID_VALUE, "cuBLASLt: %c has a bad transposition",
            name);
    REQUIRE(rows > 0 && columns > 0 && rows <= INT32_MAX && columns <= INT32_MAX &&
                values[LAYOUT_BATCH_COUNT] > 0,
            INVALID_VALUE, "cuBLASLt: %c has an extent out of range", name);
    REQUIRE(leading >= (by_row ? columns : rows), INVALID_VALUE,
            "cuBLASLt: %c's leading dimension is too small", name);
    bool is_transposed = operation == OP_T;
    *out_matrix = (Matrix){
        .type = (DataType)values[LAYOUT_TYPE],
        .rows = is_transposed ? columns : rows,
        .columns = is_transposed ? rows : columns,
        .batches = values[LAYOUT_BATCH_COUNT],
        .row_step = by_row != is_transposed ? leading : 1,
        .column_step = by_row != is_transposed ? 1 : leading,
        .batch_step = values[LAYOUT_BATCH_OFFSET],
    };
    return CUBLAS_STATUS_SUCCESS;
}

/* The rows of the table under cublasLtMatmul that have real floats and sums of 32 bits or more. */
static cublasStatus_t check_types(const int64_t *operation, const Product *product)
{
    DataType operand = product->a.type, result = product->d.type;
    int64_t compute = operation[DESC_COMPUTE_TYPE];
    bool is_double = operand == CUDA_R_64F;
    bool sums_fit = is_double ? compute == COMPUTE_64F || compute == COMPUTE_64F_PEDANTIC
                              : compute == COMPUTE_32F || compute == COMPUTE_32F_PEDANTIC ||
                                    (compute == COMPUTE_32F_FAST_TF32 && operand == CUDA_R_32F);
    REQUIRE(type_bytes(operand) && product->b.type == operand && product->c.type == result && sums_fit &&
                (result == operand || (result == CUDA_R_32F && !is_double)) &&
                operation[DESC_SCALE_TYPE] == (is_double ? CUDA_R_64F : CUDA_R_32F),
            NOT_SUPPORTED, "cuBLASLt: no product has this combination of types");
    /* A caller cannot know these beforehand, so they are refusals and not complaints. */
    bool is_refused = (operand == CUDA_R_16BF && mock_architecture() < 80) || mock_has_flaw("no_gemm");
    return is_refused ? CUBLAS_STATUS_NOT_SUPPORTED : CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t describe(const Descriptor *operation, const Descriptor *const layouts[OPERAND_COUNT],
                               Product *product)
{
    REQUIRE(descriptor_is(operation, OPERATION), INVALID_VALUE, "cuBLASLt: no operation");
    REQUIRE(operation->values[DESC_POINTER_MODE] == 0, NOT_SUPPORTED,
            "cuBLASLt: the mock's scalars are the host's");
    Matrix *a = &product->a, *b = &product->b, *c = &product->c, *d = &product->d;
    TRY(read_layout(layouts[0], operation->values[DESC_TRANSA], 'A', a));
    TRY(read_layout(layouts[1], operation->values[DESC_TRANSB], 'B', b));
    TRY(read_layout(layouts[2], OP_N, 'C', c));
    TRY(read_layout(layouts[3], OP_N, 'D', d));
    REQUIRE(a->rows == d->rows && a->columns == b->rows && b->columns == d->columns && c->rows == d->rows &&
                c->columns == d->columns,
            INVALID_VALUE, "cuBLASLt: the shapes do not make a product");
    REQUIRE(a->batches == d->batches && b->batches == d->batches && c->batches == d->batches, INVALID_VALUE,
            "cuBLASLt: the batch counts differ");
    REQUIRE(d->batches == 1 || d->batch_step > 0, INVALID_VALUE, "cuBLASLt: the results overlap");
    product->is_tf32 = operation->values[DESC_COMPUTE_TYPE] == COMPUTE_32F_FAST_TF32;
    return check_types(operation->values, product);
}

EXPORT cublasStatus_t cublasLtMatmulAlgoGetHeuristic(Handle *handle, Descriptor *operation, Descriptor *a,
                                                     Descriptor *b, Descriptor *c, Descriptor *d,
                                                     Descriptor *preference, int wanted,
                                                     HeuristicResult *results, int *out_count)
{
    TRY(enter(__func__, handle));
    REQUIRE(descriptor_is(preference, PREFERENCE) && wanted > 0 && results && out_count, INVALID_VALUE,
            "%s: no preference, or no room for results", __func__);
    *out_count = 0;
    Product product;
    TRY(describe(operation, (const Descriptor *[]){a, b, c, d}, &product));
    size_t workspace =
        preference->values[PREF_MAX_WORKSPACE_BYTES] >= WORKSPACE_WANTED ? WORKSPACE_WANTED : 0;
    Algorithm algorithm = {.mark = ALGORITHM_MARK, .type = product.a.type, .workspace_bytes = workspace};
    for (int i = 0; i < OPERAND_COUNT; i++) {
        uint64_t alignment = algorithm.alignments[i] = preference->values[PREF_MIN_ALIGNMENT_A + i];
        REQUIRE(alignment && !(alignment & (alignment - 1)), INVALID_VALUE, "%s: a bad alignment", __func__);
    }
    results[0] = (HeuristicResult){.algorithm = algorithm, .workspace_bytes = workspace, .waves = 1};
    *out_count = 1;
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t check_memory(const Product *product, const Algorithm *algorithm)
{
    const Matrix *operands[] = {&product->a, &product->b, &product->c, &product->d};
    REQUIRE(!algorithm || (algorithm->mark == ALGORITHM_MARK && algorithm->type == product->a.type),
            INVALID_VALUE, "cublasLtMatmul: the algorithm was not chosen for this product");
    for (int i = 0; i < OPERAND_COUNT; i++)
        REQUIRE(operands[i]->address % type_bytes(operands[i]->type) == 0 &&
                    (!algorithm || operands[i]->address % algorithm->alignments[i] == 0),
                NOT_SUPPORTED, "cublasLtMatmul: %c is less aligned than the algorithm needs", 'A' + i);
    REQUIRE(product->workspace % WORKSPACE_ALIGNMENT == 0 &&
                (!algorithm || product->workspace_bytes >= algorithm->workspace_bytes),
            INVALID_VALUE, "cublasLtMatmul: the workspace is misaligned or too small");
    return CUBLAS_STATUS_SUCCESS;
}

EXPORT cublasStatus_t cublasLtMatmul(Handle *handle, Descriptor *operation, const void *alpha, const void *a,
                                     Descriptor *a_layout, const void *b, Descriptor *b_layout,
                                     const void *beta, const void *c, Descriptor *c_layout, void *d,
                                     Descriptor *d_layout, const Algorithm *algorithm, void *workspace,
                                     size_t workspace_bytes, CUstream stream)
{
    TRY(enter(__func__, handle));
    REQUIRE(alpha && beta && a && b && d, INVALID_VALUE, "%s: a pointer is NULL", __func__);
    Product product = {.workspace = (uintptr_t)workspace, .workspace_bytes = workspace_bytes};
    TRY(describe(operation, (const Descriptor *[]){a_layout, b_layout, c_layout, d_layout}, &product));
    bool is_double = product.a.type == CUDA_R_64F;
    product.alpha = is_double ? *(const double *)alpha : *(const float *)alpha;
    product.beta = is_double ? *(const double *)beta : *(const float *)beta;
    product.a.address = (uintptr_t)a;
    product.b.address = (uintptr_t)b;
    product.c.address = (uintptr_t)c;
    product.d.address = (uintptr_t)d;
    TRY(check_memory(&product, algorithm));
    mock_note("gemm");
    return mock_enqueue(stream, product_run, &product, sizeof product) ? CUBLAS_STATUS_EXECUTION_FAILED
                                                                       : CUBLAS_STATUS_SUCCESS;
}
