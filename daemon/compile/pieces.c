#include "daemon/compile/pieces.h"

#include "common/channel.h"
#include "compiler/reference.h"

enum { PIECE_BYTES = 1 << 20 };

DumpPiece piece_at(ValueLabel label, const Tensor *tensor, int64_t offset)
{
    int64_t left = tensor_bytes(tensor) - offset;
    DumpPiece piece = {label, *tensor, .offset = offset};
    if (left > 0)
        piece.data = (Bytes){(const char *)tensor->data + offset, left < PIECE_BYTES ? left : PIECE_BYTES};
    return piece;
}

int64_t piece_next_offset(const DumpPiece *piece)
{
    int64_t end = piece->offset + (int64_t)piece->data.size;
    return end < tensor_bytes(&piece->tensor) ? end : 0;
}

static Status send_piece(Arena *arena, int channel, const DumpPiece *piece)
{
    Text out = {.arena = arena};
    bytes_put_string(&out, piece->label.node);
    bytes_put_integer(&out, piece->label.port);
    bytes_put_integer(&out, piece->label.order);
    bytes_put_integer(&out, piece->tensor.type);
    bytes_put_integer(&out, piece->tensor.rank);
    for (int axis = 0; axis < piece->tensor.rank; axis++)
        bytes_put_integer(&out, piece->tensor.shape[axis]);
    bytes_put_integer(&out, piece->offset);
    bytes_put_blob(&out, piece->data);
    TRY(channel_send(channel, bytes_of_text(&out), -1));
    return channel_receive(arena, channel, &(Bytes){0}, NULL);
}

Status piece_receive(Arena *arena, int channel, DumpPiece *out_piece)
{
    ByteReader reader = {0};
    TRY(channel_receive(arena, channel, &reader.rest, NULL));
    *out_piece = (DumpPiece){.label.node = bytes_get_string(&reader)};
    out_piece->label.port = bytes_get_index(&reader, INT32_MAX);
    out_piece->label.order = bytes_get_integer(&reader);
    out_piece->tensor.type = bytes_get_index(&reader, DTYPE_COUNT);
    out_piece->tensor.rank = bytes_get_index(&reader, MAX_RANK + 1);
    for (int axis = 0; axis < out_piece->tensor.rank; axis++)
        out_piece->tensor.shape[axis] = bytes_get_integer(&reader);
    out_piece->offset = bytes_get_integer(&reader);
    out_piece->data = bytes_get_blob(&reader);
    if (!bytes_finished(&reader) || !out_piece->label.node)
        return status_error(STATUS_INTERNAL, "a tensor was garbled on its way from the interpreter");
    return OK;
}

static Status send_value(void *channel, ValueLabel label, const Tensor *tensor)
{
    int64_t offset = 0;
    do {
        Arena arena = {0};
        DumpPiece piece = piece_at(label, tensor, offset);
        Status failure = send_piece(&arena, *(int *)channel, &piece);
        arena_free(&arena);
        TRY(failure);
        offset = piece_next_offset(&piece);
    } while (offset > 0);
    return OK;
}

Status pieces_interpret(Arena *arena, const CompileRequest *request, int channel)
{
    CompileRequest whole = *request;
    Tensor *inputs = NEW_ARRAY(arena, Tensor, request->call.input_count);
    Bytes data;
    TRY(channel_receive(arena, channel, &data, NULL));
    char *next = (char *)data.data;
    for (int i = 0; i < request->call.input_count; i++) {
        inputs[i] = request->call.inputs[i];
        if (!inputs[i].data) {
            inputs[i].data = next;
            next += tensor_bytes(&inputs[i]);
        }
    }
    whole.call.inputs = inputs;
    return reference_dump(&whole, (ValueObserver){send_value, &channel});
}
