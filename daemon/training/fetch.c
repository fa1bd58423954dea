/* Answers a `fetch` with a checkpoint, or with the trained model. */
#include <math.h>

#include "daemon/training/checkpoint.h"
#include "daemon/training/export.h"
#include "daemon/training/holdings.h"

enum { PIECE_BYTES = 1 << 20, MAX_CLIENT_STATE = 64 << 10 };

static bool is_for_checkpoint(const Training *training)
{
    return training->request->fetch->file == COMPUTE__V1__TRAIN_REQUEST__FILE__FILE_CHECKPOINT;
}

/* A step's loss comes before its update, and so does not vouch for that. */
static Status check_finite(const TrainingState *state)
{
    FOR_EACH (item, state->tensors) {
        const float *values = item->tensor.data;
        bool is_finite = true;
        for (int64_t left = tensor_count(&item->tensor); left > 0; left--)
            is_finite &= isfinite(*values++) != 0;
        if (!is_finite)
            return status_error(STATUS_INVALID_ARGUMENT,
                                "\"%s\" or its gradient has become NaN or infinite; lower the learning rate, "
                                "or check the data",
                                item->tensor.name);
    }
    return OK;
}

/* On another thread. */
static Status write_file(Training *training)
{
    image_copy_shared(training, false);
    TrainingState state = image_describe(training, is_for_checkpoint(training));
    ProtobufCBinaryData client_state = training->request->fetch->client_state;
    state.client_state = (Bytes){client_state.data, client_state.len};
    TRY(check_finite(&state));
    Text file = {.arena = &training->scratch};
    if (is_for_checkpoint(training))
        checkpoint_write(&file, &state);
    else
        TRY(export_model(&file, (Bytes){training->snapshot.data, training->snapshot.size}, &state));
    training->file.bytes = bytes_of_text(&file);
    training->file.done = 0;
    return OK;
}

/* The image stands in for the file in the client's part of limits.max_buffered, until that has gone. */
static Status send_piece(Training *training)
{
    size_t left = training->file.bytes.size - training->file.done;
    Compute__V1__TrainResponse__Piece piece = COMPUTE__V1__TRAIN_RESPONSE__PIECE__INIT;
    piece.last = left <= PIECE_BYTES;
    piece.data = (ProtobufCBinaryData){piece.last ? left : PIECE_BYTES,
                                       (uint8_t *)training->file.bytes.data + training->file.done};
    training->file.done += piece.data.len;
    if (piece.last)
        training_give_back(training, &training->image);

    Compute__V1__TrainResponse response = COMPUTE__V1__TRAIN_RESPONSE__INIT;
    response.kind_case = COMPUTE__V1__TRAIN_RESPONSE__KIND_PIECE;
    response.piece = &piece;
    return training_send(training, &response, piece.last ? training_await_request : send_piece);
}

static Status on_fetched(Training *training)
{
    return training_offload(training, write_file, send_piece);
}

Status training_fetch(Training *training)
{
    const Compute__V1__TrainRequest__Fetch *fetch = training->request->fetch;
    if (!is_for_checkpoint(training) && fetch->file != COMPUTE__V1__TRAIN_REQUEST__FILE__FILE_MODEL)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "file: expected a checkpoint or the model, got number %d", (int)fetch->file);
    if (fetch->client_state.len > MAX_CLIENT_STATE)
        return status_error(STATUS_INVALID_ARGUMENT, "client_state: expected at most %d bytes, got %zu",
                            MAX_CLIENT_STATE, fetch->client_state.len);
    TRY(image_take(training));
    return holdings_fetch(training, is_for_checkpoint(training), on_fetched);
}
