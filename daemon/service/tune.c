/* Tune, and WatchTune, which reports on one that is under way. */
#include <string.h>

#include "common/clock.h"
#include "daemon/service/methods.h"
#include "daemon/service/tuning.h"
#include "daemon/service/wire.h"
#include "proto/compute.pb-c.h"
#include "proto/parameters.h"

enum { DEFAULT_BUDGET_SECONDS = 60, MOST_BUDGET_SECONDS = 24 * 60 * 60 };

static char *copy_for_reply(Arena *arena, const char *text)
{
    return utf8_for_reply(arena, text ? text : "");
}

static void describe_win(Arena *arena, const Tuning *tuning, const Win *win,
                         Compute__V1__TuneResponse__Win *message)
{
    const Move *move = &win->move;
    message->record =
        wire_text(tuned_id(arena, &(TunedRecord){.target = tuning->target, .subject = move->subject}));
    message->stage = copy_for_reply(arena, move->stage);
    message->shape = copy_for_reply(arena, move->subject.shape);
    message->decision = copy_for_reply(arena, move->pick.decision);
    message->before = copy_for_reply(arena, move->held);
    message->after = copy_for_reply(arena, move->pick.value);
    message->before_ms = (double)win->before / MILLISECOND;
    message->after_ms = (double)win->after / MILLISECOND;
}

static Compute__V1__TuneResponse describe(Arena *arena, const Tuning *tuning)
{
    Compute__V1__TuneResponse response = COMPUTE__V1__TUNE_RESPONSE__INIT;
    response.state = wire_text(tuning->outcome ? tuning->outcome : "searching");
    response.device = copy_for_reply(arena, tuning->device_name);
    response.target = copy_for_reply(arena, tuning->target);
    response.stage = copy_for_reply(arena, tuning->outcome ? NULL : tuning->move.stage);
    response.seconds = (double)(clock_now() - tuning->execution.arrived_at) / SECOND;
    response.candidates = (uint32_t)tuning->judged;
    response.failed = (uint32_t)tuning->failed;
    response.wrong = (uint32_t)tuning->wrong;
    response.run_ms = (double)tuning->run_time / MILLISECOND;
    WIRE_REPEAT(arena, &response, wins, &compute__v1__tune_response__win__descriptor, tuning->wins.count);
    for (int i = 0; i < tuning->wins.count; i++) {
        describe_win(arena, tuning, &tuning->wins.items[i], response.wins[i]);
        response.saved_ms += response.wins[i]->before_ms - response.wins[i]->after_ms;
    }
    return response;
}

static void on_over(Tuning *tuning)
{
    Compute__V1__TuneResponse response = describe(rpc_call_arena(tuning->execution.call), tuning);
    execution_reply(&tuning->execution, &response.base);
}

Status handle_tune(void *context, RpcCall *call, const RpcMessage *request)
{
    const Compute__V1__TuneRequest *asked = request->fields;
    double seconds = asked->budget_seconds == 0 ? DEFAULT_BUDGET_SECONDS : asked->budget_seconds;
    if (!(seconds > 0 && seconds <= MOST_BUDGET_SECONDS))
        return status_error(STATUS_INVALID_ARGUMENT, "expected a budget of up to 24 hours, got %g s",
                            seconds);
    RpcMessage wrapped;
    TRY(invocation_unwrap(call, request, &wrapped));
    Arena *arena = rpc_call_arena(call);
    Tuning *tuning = NEW(arena, Tuning);
    *tuning = (Tuning){.execution = {.daemon = context, .call = call},
                       .label = arena_format(arena, "%s", asked->label),
                       .budget = (int64_t)(seconds * SECOND),
                       .on_over = on_over};
    Invocation *invocation = &tuning->execution.invocation;
    TRY(invocation_read(context, call, &wrapped, DATA_REQUIRED, invocation));
    TRY(invocation_permit_looking_inside(invocation));
    if (invocation->place || invocation->keeps.count)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "`tune` works on one device and keeps no outputs; leave out %s",
                            invocation->place ? PLACE_PARAMETER : "compute_keep");
    tuning_start(tuning);
    return OK;
}

static Tuning *find_tuning(const Client *client, const char *label)
{
    const Caller *caller;
    TAILQ_FOREACH(caller, &client->calls, client_link)
    {
        Tuning *tuning =
            rpc_call_method(caller->call)->handle == handle_tune ? rpc_call_owner(caller->call) : NULL;
        if (tuning && strcmp(tuning->label, label) == 0)
            return tuning;
    }
    return NULL;
}

Status handle_watch_tune(void *context, RpcCall *call, const RpcMessage *request)
{
    (void)context;
    const Compute__V1__WatchTuneRequest *asked = request->fields;
    Tuning *tuning = find_tuning(caller_of(call)->client, asked->label);
    if (!tuning)
        return status_error(STATUS_NOT_FOUND, "none of your tunings has the label \"%s\"", asked->label);
    Compute__V1__TuneResponse response = describe(rpc_call_arena(call), tuning);
    if (asked->stop)
        tuning_stop(tuning, "stopped");
    rpc_reply(call, &response.base);
    return OK;
}
