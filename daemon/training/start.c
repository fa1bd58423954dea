/* Answers a `start`: finds what is to be learned, and gives the devices its first values or a checkpoint's.
 */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "daemon/compile/learned.h"
#include "daemon/service/wire.h"
#include "daemon/training/checkpoint.h"
#include "daemon/training/holdings.h"
#include "daemon/training/settings.h"

/* A board with many weights is slow to move, so it starts with some room for batches. */
enum { WEIGHTS_PER_AREA = 16 };

/* ---- Filling the image, on another thread ---- */

static bool is_same_tensor(const StateTensor *a, const StateTensor *b)
{
    return a->role == b->role && strcmp(a->tensor.name, b->tensor.name) == 0 &&
           a->tensor.type == b->tensor.type && a->tensor.rank == b->tensor.rank &&
           memcmp(a->tensor.shape, b->tensor.shape, (size_t)a->tensor.rank * sizeof *a->tensor.shape) == 0;
}

static Status restore_tensor(Arena *arena, const TrainingState *saved, const StateTensor *wanted)
{
    FOR_EACH (found, saved->tensors) {
        if (is_same_tensor(found, wanted)) {
            memcpy(wanted->tensor.data, found->tensor.data, (size_t)tensor_bytes(&wanted->tensor));
            return OK;
        }
    }
    const char *type = tensor_type_string(arena, &wanted->tensor);
    return status_error(STATUS_INVALID_ARGUMENT,
                        "the checkpoint is of another model: it has no \"%s\" that is %s",
                        wanted->tensor.name, type);
}

static Status check_progress(const TrainingState *saved, const char *optimizer)
{
    if (strcmp(saved->optimizer, optimizer) != 0)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "the checkpoint's optimizer is %.16s, and the training's is %s", saved->optimizer,
                            optimizer);
    if (saved->updates < 0 || saved->updates > saved->steps || saved->steps > INT64_MAX / 2 ||
        saved->steps_at_scale < 0 || saved->steps_at_scale > saved->steps || !isfinite(saved->loss_scale) ||
        saved->loss_scale <= 0)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "the checkpoint's counts of steps, or its loss scale, make no sense");
    return OK;
}

static Status restore_checkpoint(Training *training, const TrainingState *state)
{
    TrainingState saved = {0};
    TRY(checkpoint_read(&training->scratch, training->file.bytes, &saved));
    TRY(check_progress(&saved, state->optimizer));
    FOR_EACH (wanted, state->tensors)
        TRY(restore_tensor(&training->scratch, &saved, wanted));
    if (saved.tensors.count != state->tensors.count)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "the checkpoint is of another model: it has %d tensors, and not %d",
                            saved.tensors.count, state->tensors.count);
    training->progress =
        (TrainingState){state->optimizer, saved.steps,          saved.updates,
                        saved.loss_scale, saved.steps_at_scale, .client_state = saved.client_state};
    return OK;
}

static Status fill_image(Training *training)
{
    memset(training->image->memory.data, 0,
           (size_t)image_moment_offset(training, optimizer_moment_count(training->settings.optimizer)));
    TrainingState state = image_describe(training, true);
    if (training->file.region) {
        TRY(restore_checkpoint(training, &state));
    } else {
        for (int i = 0; i < training->learned.tensors.count; i++) {
            const Tensor *first = &training->learned.tensors.items[i];
            memcpy(state.tensors.items[i].tensor.data, first->data, (size_t)tensor_bytes(first));
        }
    }
    image_copy_shared(training, true);
    return OK;
}

/* ---- Phases, the last first ---- */

static Status answer(Training *training)
{
    Compute__V1__TrainResponse__Started started = COMPUTE__V1__TRAIN_RESPONSE__STARTED__INIT;
    Bytes client_state = training->progress.client_state;
    started.steps = (uint64_t)training->progress.steps;
    started.client_state = (ProtobufCBinaryData){client_state.size, (uint8_t *)client_state.data};
    started.devices = NEW_ARRAY(&training->scratch, char *, training->replicas.count);
    FOR_EACH (replica, training->replicas)
        started.devices[started.n_devices++] =
            wire_text(view_name(&training->caller->view, replica->station->index));
    for (int i = 0; i < training->learned.weight_count; i++)
        started.weights += (uint64_t)tensor_count(&training->learned.tensors.items[i]);

    Compute__V1__TrainResponse response = COMPUTE__V1__TRAIN_RESPONSE__INIT;
    response.kind_case = COMPUTE__V1__TRAIN_RESPONSE__KIND_STARTED;
    response.started = &started;
    TRY(training_send(training, &response, training_await_request));
    training->progress.client_state = (Bytes){0};
    training_give_back(training, &training->image);
    training_give_back(training, &training->file.region);
    return OK;
}

static Status load_devices(Training *training)
{
    return holdings_load(training, answer);
}

static Status make_image(Training *training)
{
    TRY(image_take(training));
    return training_offload(training, fill_image, load_devices);
}

static Status take_piece(Training *training);

static Status await_checkpoint(Training *training)
{
    if (training->file.done < training->file.bytes.size)
        return training_read(training, take_piece);
    int64_t likely_area = training_is_divided(training) ? training->learned_bytes / WEIGHTS_PER_AREA : 0;
    return board_reserve(training, likely_area, make_image);
}

static Status take_piece(Training *training)
{
    const Compute__V1__TrainRequest *request = training->request;
    size_t size = training->file.bytes.size, done = training->file.done;
    if (!request || request->kind_case != COMPUTE__V1__TRAIN_REQUEST__KIND_CHECKPOINT_PIECE)
        return status_error(STATUS_INVALID_ARGUMENT, "expected a checkpoint of %zu bytes, got %zu", size,
                            done);
    ProtobufCBinaryData piece = request->checkpoint_piece;
    if (piece.len > size - done)
        return status_error(STATUS_INVALID_ARGUMENT, "expected a checkpoint of %zu bytes, got at least %zu",
                            size, done + piece.len);
    if (piece.len > 0)
        memcpy((char *)training->file.region->memory.data + done, piece.data, piece.len);
    training->file.done += piece.len;
    return await_checkpoint(training);
}

static Status make_room(Training *training)
{
    TRY(holdings_create(training));
    uint64_t size = training->request->start->checkpoint_bytes;
    if (size > 0) {
        TRY(status_context(caller_take_region(training->caller, size > INT64_MAX ? INT64_MAX : (int64_t)size,
                                              &training->file.region),
                           "the checkpoint"));
        training->file.bytes = (Bytes){training->file.region->memory.data, size};
    }
    return await_checkpoint(training);
}

static Status take_learned(Training *training, TaskResult *result)
{
    TRY(task_result_take_status(result));
    training->learned_arena = result->arena;
    result->arena = (Arena){0};
    TRY(shared_memory_map(training->function->snapshot->memfd, false, &training->snapshot));
    return learned_decode(&training->learned_arena, result->output,
                          (Bytes){training->snapshot.data, training->snapshot.size}, &training->learned);
}

static void on_listed(void *owner, TaskResult *result)
{
    Training *training = owner;
    training->compilation = NULL;
    training_arrive(training, take_learned(training, result));
}

Status training_start(Training *training)
{
    if (!training->request || training->request->kind_case != COMPUTE__V1__TRAIN_REQUEST__KIND_START)
        return status_error(STATUS_INVALID_ARGUMENT, "expected `start` in a training's first request");
    TRY(settings_read(training, training->request->start));
    const Client *client = training->caller->client;
    CompileTask task = {.kind = TASK_LEARNED,
                        .source = training->function->snapshot->memfd,
                        .request.call = function_call(&training->scratch, training->function)};
    training_expect(training);
    training->compilation =
        compile_pool_submit(&training->daemon->compiles, &task,
                            (CompileClaim){client, client->priority, false}, on_listed, training);
    return training_then(training, make_room);
}
