#include "client/computectl/dump_reader.h"

typedef struct {
    PieceTaker taker;
    Status failure;
} Reader;

static bool visit(const ComputeDumpPiece *given, void *context)
{
    Reader *reader = context;
    NodePiece piece = {.whole = {.name = given->node, .rank = given->rank},
                       .port = given->port,
                       .order = given->order,
                       .offset = (int64_t)given->offset,
                       .is_first = given->offset == 0,
                       .is_last = given->offset + given->bytes == given->total_bytes};
    if (!dtype_from_name(given->type, &piece.whole.type)) {
        reader->failure = status_error(STATUS_UNIMPLEMENTED, "cannot read a tensor of %s", given->type);
        return false;
    }
    for (int axis = 0; axis < given->rank; axis++)
        piece.whole.shape[axis] = given->shape[axis];
    piece.elements = (Tensor){.type = piece.whole.type,
                              .rank = 1,
                              .shape = {(int64_t)given->bytes / dtype_size(piece.whole.type)},
                              .data = (void *)given->data};
    reader->failure = reader->taker.take(reader->taker.context, &piece);
    return !reader->failure;
}

Status dump_read(Session *session, const ComputeRequest *request, unsigned flags, PieceTaker taker,
                 ComputeResult **out_result)
{
    Reader reader = {.taker = taker};
    const Arguments *arguments = &session->arguments;
    Status status = status_from_client(
        compute_dump(session->client, request, arguments->values[OPTION_DUMP_ONLY].items,
                     (size_t)arguments->values[OPTION_DUMP_ONLY].count, flags, visit, &reader, out_result));
    if (!reader.failure)
        return status;
    status_free(status);
    return reader.failure;
}
