#include "compiler/onnx/unpack.h"

#include <inttypes.h>

#include "common/bundle.h"
#include "compiler/onnx/narrow.h"
#include "compiler/onnx/sparse.h"
#include "proto/onnx_external.h"
#include "proto/onnx_tensor.h"
#include "proto/outline.h"

typedef struct {
    Arena *arena;
    Bundle bundle;
} Resolver;

/* A tensor of a type that we lack is refused when it is read, together with all else that we lack. */
static int64_t bytes_needed(const Onnx__Tensor *stored)
{
    Tensor tensor;
    Status failure = onnx_tensor_describe(stored, &tensor);
    int64_t bytes = failure ? 0 : tensor_bytes(&tensor);
    status_free(failure);
    return bytes;
}

static Status find_span(const Bundle *bundle, const Onnx__Tensor *stored, Onnx__Span *span)
{
    ExternalPlace place;
    TRY(onnx_external_place(stored, &place));
    const BundleEntry *file = bundle_find(bundle, place.location);
    if (!file)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "its external file %s did not come with the model; give computectl or "
                            "compute_load_file the model's path",
                            place.location);
    int64_t length = place.length ? place.length : bytes_needed(stored);
    if (place.offset > file->size || length > file->size - place.offset)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "it needs %" PRId64 " bytes from offset %" PRId64
                            " of %s, which has only %" PRId64 "; is that file cut short?",
                            length, place.offset, place.location, file->size);
    onnx__span__init(span);
    span->offset = (uint64_t)(file->offset + place.offset);
    span->size = (uint64_t)length;
    return OK;
}

static Status resolve_external(void *context, void *message)
{
    Resolver *resolver = context;
    Onnx__Tensor *stored = message;
    if (!stored->is_external)
        return OK;
    Onnx__Span *span = NEW(resolver->arena, Onnx__Span);
    TRY(status_context(find_span(&resolver->bundle, stored, span), "tensor \"%s\"", stored->name));
    stored->raw_data = NEW(resolver->arena, Onnx__Span *);
    stored->raw_data[0] = span;
    stored->n_raw_data = 1;
    stored->is_external = false;
    return OK;
}

Status onnx_unpack(Arena *arena, SourceFile file, const Onnx__Model **out_model)
{
    Bytes whole = {file.bytes, file.size};
    Resolver resolver = {.arena = arena};
    Onnx__Model *model = NULL;
    TRY(bundle_open(arena, whole, &resolver.bundle));
    TRY(outline_unpack_model(arena, resolver.bundle.first, &model));
    TRY(outline_visit(&model->base, &onnx__tensor__descriptor, resolve_external, &resolver));
    TRY(narrow_widen_weights(arena, whole, model));
    *out_model = model;
    return sparse_make_dense(arena, whole, model);
}
