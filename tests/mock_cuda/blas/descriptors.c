#include "tests/mock_cuda/blas/descriptors.h"

#include <string.h>

/* The bytes of each attribute, or 0 for one that the mock lacks. */
static const size_t layout_sizes[MAX_ATTRIBUTES] = {4, 4, 8, 8, 8, 4, 8};
static const size_t operation_sizes[MAX_ATTRIBUTES] = {4, 4, 4, 4, 4};
static const size_t preference_sizes[MAX_ATTRIBUTES] = {0, 8, 0, 4, 0, 4, 4, 4, 4};

static int live_count;

int descriptor_count(void)
{
    return live_count;
}

static cublasStatus_t create(Descriptor **out_descriptor, Descriptor initial)
{
    *out_descriptor = mock_allocate(sizeof initial);
    **out_descriptor = initial;
    live_count++;
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t destroy(const char *call, Descriptor *descriptor, DescriptorKind kind)
{
    REQUIRE(descriptor_is(descriptor, kind), INVALID_VALUE, "%s: not such a descriptor", call);
    explicit_bzero(descriptor, sizeof *descriptor);
    free(descriptor);
    live_count--;
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t set(const char *call, Descriptor *descriptor, DescriptorKind kind, int attribute,
                          const void *value, size_t size)
{
    const size_t *sizes = kind == LAYOUT      ? layout_sizes
                          : kind == OPERATION ? operation_sizes
                                              : preference_sizes;
    REQUIRE(descriptor_is(descriptor, kind) && value, INVALID_VALUE, "%s: a bad descriptor or no value",
            call);
    REQUIRE(attribute >= 0 && attribute < MAX_ATTRIBUTES && sizes[attribute], NOT_SUPPORTED,
            "%s: the mock lacks attribute %d", call, attribute);
    REQUIRE(size == sizes[attribute], INVALID_VALUE, "%s: attribute %d has %zu bytes, not %zu", call,
            attribute, sizes[attribute], size);
    descriptor->values[attribute] = size == 4 ? *(const int32_t *)value : *(const int64_t *)value;
    return CUBLAS_STATUS_SUCCESS;
}

EXPORT cublasStatus_t cublasLtMatrixLayoutCreate(Descriptor **out_layout, int type, uint64_t rows,
                                                 uint64_t columns, int64_t leading)
{
    return create(out_layout, (Descriptor){LAYOUT, {type, 0, (int64_t)rows, (int64_t)columns, leading, 1}});
}

EXPORT cublasStatus_t cublasLtMatmulDescCreate(Descriptor **out_operation, int compute_type, int scale_type)
{
    return create(out_operation, (Descriptor){OPERATION, {compute_type, scale_type}});
}

EXPORT cublasStatus_t cublasLtMatmulPreferenceCreate(Descriptor **out_preference)
{
    return create(out_preference, (Descriptor){PREFERENCE, {[PREF_MIN_ALIGNMENT_A] = 256, 256, 256, 256}});
}

#define SET_AND_DESTROY(name, kind)                                                                    \
    EXPORT cublasStatus_t name##SetAttribute(Descriptor *descriptor, int attribute, const void *value, \
                                             size_t size)                                              \
    {                                                                                                  \
        return set(__func__, descriptor, kind, attribute, value, size);                                \
    }                                                                                                  \
    EXPORT cublasStatus_t name##Destroy(Descriptor *descriptor)                                        \
    {                                                                                                  \
        return destroy(__func__, descriptor, kind);                                                    \
    }
SET_AND_DESTROY(cublasLtMatrixLayout, LAYOUT)
SET_AND_DESTROY(cublasLtMatmulDesc, OPERATION)
SET_AND_DESTROY(cublasLtMatmulPreference, PREFERENCE)
