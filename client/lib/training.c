/* Training, over one stream. */
#include <stdlib.h>
#include <string.h>

#include "client/lib/error.h"
#include "client/lib/reports.h"
#include "client/lib/training_messages.h"

typedef Compute__V1__TrainRequest Request;
typedef Compute__V1__TrainResponse Response;

enum { PIECE_BYTES = 1 << 20 };

#define ANSWER(NAME) COMPUTE__V1__TRAIN_RESPONSE__KIND_##NAME

struct ComputeTraining {
    Arena arena; /* holds the training itself */
    ClientStream *stream;
    Bytes client_state;
    size_t unanswered;

    Arena latest; /* holds what the caller was last given */
    ComputeStep *steps;
    size_t step_count;
};

static Status receive(ComputeTraining *training, Arena *arena, Compute__V1__TrainResponse__KindCase kind,
                      Response **out_response)
{
    void *response = NULL;
    TRY(client_stream_receive(training->stream, &compute__v1__train_response__descriptor, arena, &response));
    *out_response = response;
    return (*out_response)->kind_case == kind
               ? OK
               : status_error(STATUS_INTERNAL, "the daemon answered a training out of turn");
}

static void forget_latest(ComputeTraining *training)
{
    arena_free(&training->latest);
    training->latest = (Arena){0};
    training->step_count = 0;
}

/* ---- Starting and ending ---- */

static Status send_checkpoint(ComputeTraining *training, Bytes checkpoint)
{
    Request message = COMPUTE__V1__TRAIN_REQUEST__INIT;
    message.kind_case = COMPUTE__V1__TRAIN_REQUEST__KIND_CHECKPOINT_PIECE;
    for (size_t done = 0; done < checkpoint.size; done += PIECE_BYTES) {
        size_t left = checkpoint.size - done;
        message.checkpoint_piece =
            (ProtobufCBinaryData){left < PIECE_BYTES ? left : PIECE_BYTES, (uint8_t *)checkpoint.data + done};
        TRY(client_stream_send(training->stream, &message.base));
    }
    return OK;
}

static Status start(Arena *arena, ComputeClient *client, const ComputeRequest *request, Bytes checkpoint,
                    ComputeTraining *training, Response **out_response)
{
    Request message;
    TRY(training_start_message(arena, request, checkpoint.size, &message));
    training->stream = client_stream_open(&training->arena, client, METHOD_TRAIN);
    TRY(client_stream_send(training->stream, &message.base));
    TRY(send_checkpoint(training, checkpoint));
    TRY(receive(training, arena, ANSWER(STARTED), out_response));
    ProtobufCBinaryData *state = &(*out_response)->started->client_state;
    training->client_state = (Bytes){arena_copy(&training->arena, state->data, state->len), state->len};
    return OK;
}

ComputeError *compute_training_start(ComputeClient *client, const ComputeRequest *request,
                                     const void *checkpoint, size_t checkpoint_size,
                                     ComputeTraining **out_training, char **out_json)
{
    Arena own = {0}, arena = {0};
    ComputeTraining *training = NEW(&own, ComputeTraining);
    training->arena = own;
    Response *response = NULL;
    Status status = start(&arena, client, request, (Bytes){checkpoint, checkpoint_size}, training, &response);
    ComputeError *error = report_give(&arena, status, status ? NULL : response->started, out_json);
    if (error)
        compute_training_free(training);
    *out_training = error ? NULL : training;
    return error;
}

const void *compute_training_client_state(const ComputeTraining *training, size_t *out_size)
{
    *out_size = training->client_state.size;
    return training->client_state.data;
}

void compute_training_free(ComputeTraining *training)
{
    if (!training)
        return;
    if (training->stream)
        client_stream_close(training->stream, training->unanswered == 0);
    forget_latest(training);
    Arena arena = training->arena;
    arena_free(&arena);
}

/* ---- Steps ---- */

ComputeError *compute_training_send(ComputeTraining *training, const ComputeRequest *request,
                                    uint32_t batch_size, unsigned flags)
{
    Arena arena = {0};
    Request message;
    Status status = training_batches_message(&arena, request, batch_size, flags, &message);
    if (!status)
        status = client_stream_send(training->stream, &message.base);
    training->unanswered += !status;
    arena_free(&arena);
    return error_from_status(status);
}

static Status receive_steps(ComputeTraining *training)
{
    if (!training->unanswered)
        return status_error(STATUS_FAILED_PRECONDITION, "nothing is left to receive; send batches first");
    Response *response = NULL;
    TRY(receive(training, &training->latest, ANSWER(STEPPED), &response));
    training->unanswered--;
    training->step_count = response->stepped->n_steps;
    training->steps = NEW_ARRAY(&training->latest, ComputeStep, training->step_count);
    for (size_t index = 0; index < training->step_count; index++) {
        const Compute__V1__TrainResponse__Step *step = response->stepped->steps[index];
        training->steps[index] = (ComputeStep){step->loss, (int64_t)step->rows, (int64_t)step->labels,
                                               (int64_t)step->correct, step->skipped};
    }
    return OK;
}

ComputeError *compute_training_receive(ComputeTraining *training, size_t *out_step_count)
{
    forget_latest(training);
    Status status = receive_steps(training);
    if (out_step_count)
        *out_step_count = training->step_count;
    return error_from_status(status);
}

const ComputeStep *compute_training_step(const ComputeTraining *training, size_t index)
{
    return index < training->step_count ? &training->steps[index] : NULL;
}

/* ---- Files ---- */

static Status receive_piece(ComputeTraining *training, Text *file, bool *out_is_last)
{
    Arena arena = {0};
    Response *response = NULL;
    Status status = receive(training, &arena, ANSWER(PIECE), &response);
    if (!status && response->piece->data.len)
        text_append(file, response->piece->data.data, response->piece->data.len);
    *out_is_last = !status && response->piece->last;
    arena_free(&arena);
    return status;
}

static Status fetch_pieces(ComputeTraining *training, Compute__V1__TrainRequest__Fetch *wanted, Text *file)
{
    if (training->unanswered)
        return status_error(STATUS_FAILED_PRECONDITION, "receive the steps of all that was sent first");
    Request message = COMPUTE__V1__TRAIN_REQUEST__INIT;
    message.kind_case = COMPUTE__V1__TRAIN_REQUEST__KIND_FETCH;
    message.fetch = wanted;
    TRY(client_stream_send(training->stream, &message.base));
    for (bool is_last = false; !is_last;)
        TRY(receive_piece(training, file, &is_last));
    return OK;
}

static ComputeError *fetch(ComputeTraining *training, Compute__V1__TrainRequest__File kind,
                           Bytes client_state, const void **out_data, size_t *out_size)
{
    Compute__V1__TrainRequest__Fetch wanted = COMPUTE__V1__TRAIN_REQUEST__FETCH__INIT;
    wanted.file = kind;
    wanted.client_state = (ProtobufCBinaryData){client_state.size, (uint8_t *)client_state.data};
    forget_latest(training);
    Text file = {.arena = &training->latest};
    Status status = fetch_pieces(training, &wanted, &file);
    *out_data = status ? NULL : text_string(&file);
    *out_size = status ? 0 : file.length;
    return error_from_status(status);
}

ComputeError *compute_training_get_checkpoint(ComputeTraining *training, const void *client_state,
                                              size_t client_state_size, const void **out_data,
                                              size_t *out_size)
{
    return fetch(training, COMPUTE__V1__TRAIN_REQUEST__FILE__FILE_CHECKPOINT,
                 (Bytes){client_state, client_state_size}, out_data, out_size);
}

ComputeError *compute_training_get_model(ComputeTraining *training, const void **out_data, size_t *out_size)
{
    return fetch(training, COMPUTE__V1__TRAIN_REQUEST__FILE__FILE_MODEL, (Bytes){0}, out_data, out_size);
}
