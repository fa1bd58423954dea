/* Tuning. The call itself waits on a thread of its own, so that the caller's can ask how it is going. */
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>

#include "client/lib/error.h"
#include "client/lib/reports.h"
#include "client/lib/request.h"
#include "common/clock.h"
#include "common/file.h"
#include "proto/compute.pb-c.h"

#define WATCH_PERIOD (250 * MILLISECOND)
#define WATCH_LIMIT (5 * SECOND)

typedef struct {
    ComputeClient *client;
    Arena arena;
    Compute__V1__TuneRequest message;
    Status status;
    void *response;
} TuneCall;

static void *make_call(void *context)
{
    TuneCall *call = context;
    Rpc rpc = {METHOD_TUNE, &call->message, 1, &compute__v1__tune_response__descriptor};
    call->status = client_call(call->client, &rpc, &call->arena, &call->response);
    return NULL;
}

static bool ends_soon(pthread_t thread)
{
    int64_t until = clock_calendar() + WATCH_PERIOD;
    return pthread_timedjoin_np(thread, NULL, &(struct timespec){until / SECOND, until % SECOND}) !=
           ETIMEDOUT;
}

/* NULL if there is no news: the tuning may not have arrived yet, or have just ended. */
static char *watch(ComputeClient *client, const Compute__V1__WatchTuneRequest *message)
{
    Arena arena = {0};
    void *response = NULL;
    char *json;
    Rpc rpc = {METHOD_WATCH_TUNE, message, 1, &compute__v1__tune_response__descriptor};
    Status status = client_call_within(client, &rpc, WATCH_LIMIT, &arena, &response);
    compute_error_free(report_give(&arena, status, response, &json));
    return json;
}

static Status call_and_watch(TuneCall *call, ComputeTuneProgress *progress, void *context)
{
    uint64_t label;
    if (getrandom(&label, sizeof label, 0) != sizeof label)
        return status_from_errno(errno, "cannot make a label");
    Compute__V1__WatchTuneRequest message = COMPUTE__V1__WATCH_TUNE_REQUEST__INIT;
    message.label = call->message.label = arena_format(&call->arena, "%016" PRIx64, label);
    pthread_t thread;
    int error = pthread_create(&thread, NULL, make_call, call);
    if (error)
        return status_from_errno(error, "cannot start a thread");
    while (!ends_soon(thread)) {
        char *json = watch(call->client, &message);
        if (json && !message.stop)
            message.stop = !progress(json, context);
        free(json);
    }
    return call->status;
}

ComputeError *compute_tune(ComputeClient *client, const ComputeRequest *request, double budget_seconds,
                           ComputeTuneProgress *progress, void *context, char **out_json)
{
    TuneCall call = {.client = client, .message = COMPUTE__V1__TUNE_REQUEST__INIT};
    call.message.budget_seconds = budget_seconds;
    Status status = request_to_message(&call.arena, request, SEND_ALL_DATA, &call.message.call);
    if (!status && progress) {
        status = call_and_watch(&call, progress, context);
    } else if (!status) {
        make_call(&call);
        status = call.status;
    }
    return report_give(&call.arena, status, call.response, out_json);
}
