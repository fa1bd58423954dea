/* Train's messages. One request is held at a time, so a client that sends more waits for gRPC's window. */
#include "daemon/service/methods.h"
#include "daemon/training/training.h"

static Status dispatch(Training *training)
{
    if (!training->request) {
        training->is_finished = true;
        return OK;
    }
    if (training->request->kind_case == COMPUTE__V1__TRAIN_REQUEST__KIND_BATCHES)
        return training_take_batches(training);
    if (training->request->kind_case == COMPUTE__V1__TRAIN_REQUEST__KIND_FETCH)
        return training_fetch(training);
    return status_error(STATUS_INVALID_ARGUMENT, "the training has started; expected `batches` or `fetch`");
}

Status training_read(Training *training, Phase *on_request)
{
    training->on_client = on_request;
    training->caller->is_idle = true;
    rpc_call_read_next(training->call);
    return OK;
}

Status training_await_request(Training *training)
{
    arena_free(&training->scratch);
    return training_read(training, dispatch);
}

static void on_sent(void *owner)
{
    Training *training = owner;
    training_enter(training, training->on_client);
}

Status training_send(Training *training, const Compute__V1__TrainResponse *response, Phase *next)
{
    training->on_client = next;
    training->caller->is_idle = true;
    return rpc_call_send(training->call, &response->base, on_sent);
}

static void on_cancel(void *owner)
{
    training_expect(owner);
    training_arrive(owner, rpc_cancelled());
}

Status handle_train(void *context, RpcCall *call, const RpcMessage *request)
{
    Training *training = rpc_call_owner(call);
    if (!training) {
        training = NEW(rpc_call_arena(call), Training);
        *training = (Training){context, call, caller_of(call), .on_client = training_start};
        rpc_call_set_owner(call, training, on_cancel);
    }
    training->caller->is_idle = false;
    training->request = request ? request->fields : NULL;
    training->contents = request ? request->raw : (RpcSpans){0};
    training_enter(training, training->on_client);
    return OK;
}
