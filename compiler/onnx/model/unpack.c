#include "compiler/onnx/model/unpack.h"

#include <inttypes.h>
#include <string.h>

#include "common/bundle.h"
#include "compiler/onnx/model/inline.h"
#include "compiler/onnx/model/members.h"
#include "compiler/onnx/model/narrow.h"
#include "compiler/onnx/model/sparse.h"
#include "proto/onnx_external.h"
#include "proto/onnx_tensor.h"
#include "proto/outline.h"

enum { MAX_MEMBERS = 1024, MAX_MEMBER_DEPTH = 16 };

/* For the whole file, or for a member that lies in it. */
typedef struct {
    Arena *arena;
    Bytes bytes;
    int64_t offset; /* in the whole */
    int depth, *members_left;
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

static Status shift_span(void *context, void *message)
{
    ((Onnx__Span *)message)->offset += (uint64_t)((const Resolver *)context)->offset;
    return OK;
}

static Status unpack_bundle(Resolver *resolver, const Onnx__Model **out_model);

static Status add_member(const Resolver *outer, Onnx__Model *model, Onnx__Node *node)
{
    const BundleEntry *file = bundle_find(&outer->bundle, node->op_type);
    if (!file)
        return status_error(STATUS_INVALID_ARGUMENT, "the member %s is missing", node->op_type);
    if (outer->depth == MAX_MEMBER_DEPTH || --*outer->members_left < 0)
        return status_error(STATUS_RESOURCE_EXHAUSTED,
                            "an ensemble may hold %d models, nested at most %d deep", MAX_MEMBERS,
                            MAX_MEMBER_DEPTH);
    Resolver inner = {outer->arena,
                      {(const char *)outer->bytes.data + file->offset, (size_t)file->size},
                      outer->offset + file->offset,
                      outer->depth + 1,
                      .members_left = outer->members_left};
    const Onnx__Model *member = NULL;
    TRY(unpack_bundle(&inner, &member));
    TRY(onnx_inline_functions(outer->arena, &member));
    return member_adopt(outer->arena, model, node, member);
}

static Status unpack_bundle(Resolver *resolver, const Onnx__Model **out_model)
{
    Arena *arena = resolver->arena;
    Onnx__Model *model = NULL;
    TRY(bundle_open(arena, resolver->bytes, &resolver->bundle));
    TRY(outline_unpack_model(arena, resolver->bundle.first, &model));
    TRY(outline_visit(&model->base, &onnx__tensor__descriptor, resolve_external, resolver));
    TRY(narrow_widen_weights(arena, resolver->bytes, model));
    TRY(sparse_make_dense(arena, resolver->bytes, model));
    if (resolver->offset)
        TRY(outline_visit(&model->base, &onnx__span__descriptor, shift_span, resolver));
    for (size_t i = 0; i < model->graph->n_nodes; i++)
        if (strcmp(model->graph->nodes[i]->domain, MEMBER_DOMAIN) == 0)
            TRY(add_member(resolver, model, model->graph->nodes[i]));
    *out_model = model;
    return OK;
}

Status onnx_unpack(Arena *arena, SourceFile file, const Onnx__Model **out_model)
{
    return unpack_bundle(&(Resolver){arena, {file.bytes, file.size}, .members_left = &(int){MAX_MEMBERS}},
                         out_model);
}
