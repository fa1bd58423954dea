/* cuBLASLt's matrices are column-major, and ours row-major. A matrix in one order is its transpose in the
 * other, so we ask for c' = b' a': its first operand is our b, and its second our a. */
#include "backends/cuda/gemm.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/cublaslt.h"
#include "backends/cuda/memory.h"

/* Its kernels count batches along an axis of the grid that ends at 65,535. A power of two keeps the
 * alignment. */
enum { MOST_BATCHES = 32768 };
enum { REMEMBERED_CHOICES = 256 };

enum { FIRST, SECOND, RESULT, MATRIX_COUNT };

typedef struct {
    int64_t sizes[GEMM_SIZE_COUNT]; /* all zero until it is used */
    LtAlgorithm algorithm;
} Choice;

struct Gemm {
    Stream *stream;
    CublasLt library;
    LtHandle handle;
    void *workspace;
    uint64_t workspace_bytes;
    Choice choices[REMEMBERED_CHOICES];
    int oldest_choice;
};

/* As it is stored, in column-major order. */
typedef struct {
    DType type;
    int64_t rows, columns, column_step, batch_step;
    bool is_transposed; /* on its way into the product */
} Matrix;

typedef struct {
    const int64_t *sizes;
    Matrix matrices[MATRIX_COUNT];
    LtLayout layouts[MATRIX_COUNT];
    LtOperation operation;
    LtPreference preference;
} Problem;

#define TRY_LT(call)                             \
    do {                                         \
        LtResult try_result = (call);            \
        if (try_result != CUBLAS_STATUS_SUCCESS) \
            return try_result;                   \
    } while (0)

/* The step along an axis of one element is never taken, and so may be anything. */
static Matrix operand(DType type, int64_t rows, int64_t columns, int64_t row_step, int64_t column_step,
                      int64_t batch_step)
{
    if ((rows == 1 || row_step == 1) && (columns == 1 || column_step >= rows))
        return (Matrix){type, rows, columns, columns == 1 ? rows : column_step, batch_step, false};
    return (Matrix){type, columns, rows, rows == 1 ? columns : row_step, batch_step, true};
}

static Problem problem_of(const int64_t *sizes)
{
    DType type = (DType)sizes[GEMM_OPERAND_TYPE];
    int64_t rows = sizes[GEMM_ROWS], columns = sizes[GEMM_COLUMNS], depth = sizes[GEMM_DEPTH];
    return (Problem){
        .sizes = sizes,
        .matrices = {
            [FIRST] = operand(type, columns, depth, sizes[GEMM_B_COLUMN_STEP], sizes[GEMM_B_DEPTH_STEP],
                              sizes[GEMM_B_BATCH_STEP]),
            [SECOND] = operand(type, depth, rows, sizes[GEMM_A_DEPTH_STEP], sizes[GEMM_A_ROW_STEP],
                               sizes[GEMM_A_BATCH_STEP]),
            [RESULT] = {(DType)sizes[GEMM_RESULT_TYPE], columns, rows, columns, rows * columns, false},
        }};
}

static unsigned data_type(DType type)
{
    switch (type) {
    case DTYPE_F16: return CUDA_R_16F;
    case DTYPE_BF16: return CUDA_R_16BF;
    case DTYPE_F64: return CUDA_R_64F;
    default: return CUDA_R_32F;
    }
}

static bool is_double(const Problem *problem)
{
    return problem->matrices[RESULT].type == DTYPE_F64;
}

static LtResult make_layout(const CublasLt *library, const Matrix *matrix, int32_t batches, LtLayout *layout)
{
    TRY_LT(library->cublasLtMatrixLayoutCreate(layout, data_type(matrix->type), (uint64_t)matrix->rows,
                                               (uint64_t)matrix->columns, matrix->column_step));
    if (batches == 1)
        return CUBLAS_STATUS_SUCCESS;
    TRY_LT(library->cublasLtMatrixLayoutSetAttribute(*layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batches,
                                                     sizeof batches));
    return library->cublasLtMatrixLayoutSetAttribute(*layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                                     &matrix->batch_step, sizeof matrix->batch_step);
}

/* CUBLAS_COMPUTE_32F sums in f32, and does not round f32 operands to TF32. */
static LtResult make_descriptors(const CublasLt *library, Problem *problem)
{
    static const unsigned transposes[] = {
        [FIRST] = CUBLASLT_MATMUL_DESC_TRANSA, [SECOND] = CUBLASLT_MATMUL_DESC_TRANSB};
    TRY_LT(library->cublasLtMatmulDescCreate(&problem->operation,
                                             is_double(problem) ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F,
                                             is_double(problem) ? CUDA_R_64F : CUDA_R_32F));
    for (int i = 0; i < COUNT_OF(transposes); i++) {
        int32_t how = problem->matrices[i].is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
        TRY_LT(library->cublasLtMatmulDescSetAttribute(problem->operation, transposes[i], &how, sizeof how));
    }
    for (int i = 0; i < MATRIX_COUNT; i++)
        TRY_LT(make_layout(library, &problem->matrices[i], (int32_t)problem->sizes[GEMM_BATCHES],
                           &problem->layouts[i]));
    return CUBLAS_STATUS_SUCCESS;
}

static void destroy_descriptors(const CublasLt *library, const Problem *problem)
{
    for (int i = 0; i < MATRIX_COUNT; i++)
        if (problem->layouts[i])
            library->cublasLtMatrixLayoutDestroy(problem->layouts[i]);
    if (problem->operation)
        library->cublasLtMatmulDescDestroy(problem->operation);
    if (problem->preference)
        library->cublasLtMatmulPreferenceDestroy(problem->preference);
}

/* What every column of every batch is sure to have. Where a buffer happens to lie must not decide the
 * algorithm, and unless it is told, cuBLASLt counts on 256 bytes. */
static uint32_t alignment_of(const Problem *problem, int which)
{
    const Matrix *matrix = &problem->matrices[which];
    int64_t steps = matrix->column_step | (problem->sizes[GEMM_BATCHES] > 1 ? matrix->batch_step : 0);
    int64_t bytes = steps * dtype_size(matrix->type) | BUFFER_ALIGNMENT;
    return (uint32_t)(bytes & -bytes);
}

static LtResult make_preference(const Gemm *gemm, Problem *problem)
{
    const struct {
        unsigned attribute;
        uint32_t value;
    } settings[] = {
        /* The other schemes round the parts of a split sum to the result's type. */
        {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(problem, FIRST)},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(problem, SECOND)},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(problem, RESULT)},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(problem, RESULT)},
    };
    const CublasLt *library = &gemm->library;
    TRY_LT(library->cublasLtMatmulPreferenceCreate(&problem->preference));
    for (int i = 0; i < COUNT_OF(settings); i++)
        TRY_LT(library->cublasLtMatmulPreferenceSetAttribute(problem->preference, settings[i].attribute,
                                                             &settings[i].value, sizeof settings[i].value));
    return library->cublasLtMatmulPreferenceSetAttribute(
        problem->preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &gemm->workspace_bytes,
        sizeof gemm->workspace_bytes);
}

static LtResult choose_algorithm(Gemm *gemm, Problem *problem, const LtAlgorithm **out_algorithm)
{
    for (Choice *choice = gemm->choices; choice < gemm->choices + REMEMBERED_CHOICES; choice++)
        if (memcmp(choice->sizes, problem->sizes, sizeof choice->sizes) == 0) {
            *out_algorithm = &choice->algorithm;
            return CUBLAS_STATUS_SUCCESS;
        }

    const LtLayout *layouts = problem->layouts;
    LtHeuristic best = {0};
    int count = 0;
    TRY_LT(make_preference(gemm, problem));
    TRY_LT(gemm->library.cublasLtMatmulAlgoGetHeuristic(gemm->handle, problem->operation, layouts[FIRST],
                                                        layouts[SECOND], layouts[RESULT], layouts[RESULT],
                                                        problem->preference, 1, &best, &count));
    TRY_LT(count > 0 ? best.state : CUBLAS_STATUS_NOT_SUPPORTED);

    Choice *choice = &gemm->choices[gemm->oldest_choice];
    gemm->oldest_choice = (gemm->oldest_choice + 1) % REMEMBERED_CHOICES;
    memcpy(choice->sizes, problem->sizes, sizeof choice->sizes);
    choice->algorithm = best.algorithm;
    *out_algorithm = &choice->algorithm;
    return CUBLAS_STATUS_SUCCESS;
}

/* With a beta of zero, what the result held before is not read. */
static LtResult multiply(Gemm *gemm, Problem *problem, const DeviceAddress *buffers, int64_t first_batch)
{
    static const int places[] = {[RESULT] = 0, [SECOND] = 1, [FIRST] = 2};
    static const float singles[] = {0, 1};
    static const double doubles[] = {0, 1};
    const void *zero = is_double(problem) ? (const void *)&doubles[0] : &singles[0];
    const void *one = is_double(problem) ? (const void *)&doubles[1] : &singles[1];

    void *data[MATRIX_COUNT];
    for (int i = 0; i < MATRIX_COUNT; i++) {
        const Matrix *matrix = &problem->matrices[i];
        int64_t skipped = first_batch * matrix->batch_step * dtype_size(matrix->type);
        data[i] = (void *)(uintptr_t)cuda_address(device_address_plus(buffers[places[i]], skipped));
    }
    const LtLayout *layouts = problem->layouts;
    const LtAlgorithm *algorithm;
    TRY_LT(make_descriptors(&gemm->library, problem));
    TRY_LT(choose_algorithm(gemm, problem, &algorithm));
    return gemm->library.cublasLtMatmul(gemm->handle, problem->operation, one, data[FIRST], layouts[FIRST],
                                        data[SECOND], layouts[SECOND], zero, data[RESULT], layouts[RESULT],
                                        data[RESULT], layouts[RESULT], algorithm, gemm->workspace,
                                        gemm->workspace_bytes, gemm->stream->handle);
}

Status gemm_launch(Gemm *gemm, const DeviceLaunch *launch)
{
    assert(launch->buffer_count == MATRIX_COUNT && launch->size_count == GEMM_SIZE_COUNT);
    int64_t sizes[GEMM_SIZE_COUNT], batches = launch->sizes[GEMM_BATCHES];
    memcpy(sizes, launch->sizes, sizeof sizes);
    LtResult result = CUBLAS_STATUS_SUCCESS;
    for (int64_t done = 0; done < batches && result == CUBLAS_STATUS_SUCCESS; done += MOST_BATCHES) {
        sizes[GEMM_BATCHES] = batches - done < MOST_BATCHES ? batches - done : MOST_BATCHES;
        Problem problem = problem_of(sizes);
        result = multiply(gemm, &problem, launch->buffers, done);
        destroy_descriptors(&gemm->library, &problem);
    }
    return stream_judge(gemm->stream, cublaslt_check(&gemm->library, result, "multiply these matrices"));
}

static Status start(Gemm *gemm, int architecture)
{
    /* The sizes that NVIDIA recommends. */
    gemm->workspace_bytes = architecture >= 90 ? 32 << 20 : 4 << 20;
    TRY(cublaslt_open(architecture, gemm->stream->driver.version, &gemm->library));
    TRY(cuda_memory_allocate(gemm->stream, (int64_t)gemm->workspace_bytes, &gemm->workspace));
    LtHandle handle;
    TRY(cublaslt_check(&gemm->library, gemm->library.cublasLtCreate(&handle), "start"));
    gemm->handle = handle;
    return OK;
}

Status gemm_open(Stream *stream, int architecture, Gemm **out_gemm)
{
    Gemm *gemm = calloc(1, sizeof *gemm);
    if (!gemm)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "out of memory");
    gemm->stream = stream;
    Status status = start(gemm, architecture);
    if (status)
        gemm_close(gemm);
    else
        *out_gemm = gemm;
    return status;
}

void gemm_close(Gemm *gemm)
{
    if (!gemm)
        return;
    cuda_memory_release(gemm->stream, gemm->workspace);
    if (gemm->handle)
        gemm->library.cublasLtDestroy(gemm->handle);
    free(gemm);
}
