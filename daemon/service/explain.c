/* Explain: has a compile process print one stage of a call's compilation. */
#include "daemon/service/invocation.h"
#include "daemon/service/methods.h"
#include "proto/compute.pb-c.h"
#include "proto/parameters.h"

typedef struct {
    RpcCall *call;
    Function *function;
    Compilation *compilation;
} Explanation;

static void on_explained(void *owner, TaskResult *result)
{
    Explanation *explanation = owner;
    function_release(explanation->function);
    if (result->status) {
        rpc_fail(explanation->call, task_result_take_status(result));
        return;
    }
    Compute__V1__ExplainResponse response = COMPUTE__V1__EXPLAIN_RESPONSE__INIT;
    response.text = (ProtobufCBinaryData){result->output.size, (uint8_t *)result->output.data};
    rpc_reply(explanation->call, &response.base);
}

static void on_cancel(void *owner)
{
    Explanation *explanation = owner;
    compile_pool_cancel(explanation->compilation);
    function_release(explanation->function);
    rpc_fail(explanation->call, rpc_cancelled());
}

static Status read_stage(Compute__V1__ExplainRequest__Stage stage, ExplainStage *out_stage)
{
    switch (stage) {
    case COMPUTE__V1__EXPLAIN_REQUEST__STAGE__STAGE_GRAPH: *out_stage = EXPLAIN_GRAPH; return OK;
    case COMPUTE__V1__EXPLAIN_REQUEST__STAGE__STAGE_SCHEDULE: *out_stage = EXPLAIN_SCHEDULE; return OK;
    case COMPUTE__V1__EXPLAIN_REQUEST__STAGE__STAGE_LOOPS: *out_stage = EXPLAIN_LOOPS; return OK;
    case COMPUTE__V1__EXPLAIN_REQUEST__STAGE__STAGE_SOURCE: *out_stage = EXPLAIN_SOURCE; return OK;
    default:
        return status_error(STATUS_INVALID_ARGUMENT, "expected a stage: graph, schedule, loops or source");
    }
}

static Status apply_format(Compute__V1__ExplainRequest__Format format, ExplainStage *stage)
{
    if (format == COMPUTE__V1__EXPLAIN_REQUEST__FORMAT__FORMAT_TEXT)
        return OK;
    if (format != COMPUTE__V1__EXPLAIN_REQUEST__FORMAT__FORMAT_DOT || *stage != EXPLAIN_GRAPH)
        return status_error(STATUS_INVALID_ARGUMENT, "expected the format text, or for the graph, dot");
    *stage = EXPLAIN_DRAWING;
    return OK;
}

static Status task_for_device(Fleet *fleet, const Invocation *invocation, Placement placement,
                              CompileTask *out_task)
{
    const Station *station;
    DeviceSet alike;
    TRY(placement_choose(fleet, placement, &station, &alike));
    *out_task = invocation_task(invocation, station->info.backend, &station->info.target);
    return OK;
}

/* A target that is only a back end's name means a device of that kind: the one that the call would run on, or
 * else one of ours, or else a usual one. */
static Status make_task(Fleet *fleet, const Invocation *invocation, const char *target_name,
                        CompileTask *out_task)
{
    if (!target_name[0])
        return task_for_device(fleet, invocation, invocation->placement, out_task);
    const Backend *backend;
    Target target;
    TRY(backend_parse_target(target_name, &backend, &target));
    if (backend_find(target_name)) {
        if (invocation->placement.name) {
            TRY(task_for_device(fleet, invocation, invocation->placement, out_task));
            if (out_task->request.target.kind == target.kind)
                return OK;
        }
        Status none =
            task_for_device(fleet, invocation,
                            (Placement){.view = invocation->placement.view, .name = target_name}, out_task);
        if (!none)
            return OK;
        status_free(none);
    }
    *out_task = invocation_task(invocation, backend->name, &target);
    return OK;
}

Status handle_explain(void *context, RpcCall *call, const RpcMessage *request)
{
    Daemon *daemon = context;
    const Compute__V1__ExplainRequest *explain = request->fields;
    RpcMessage wrapped;
    Invocation invocation;
    CompileTask task;
    TRY(invocation_unwrap(call, request, &wrapped));
    TRY(invocation_read(daemon, call, &wrapped, DATA_OPTIONAL, &invocation));
    TRY(invocation_permit_looking_inside(&invocation));
    if (invocation.place)
        return status_error(STATUS_UNIMPLEMENTED,
                            "`explain` works on one device; leave --place (" PLACE_PARAMETER ") out");
    TRY(make_task(&daemon->fleet, &invocation, explain->target, &task));
    TRY(read_stage(explain->stage, &task.stage));
    TRY(apply_format(explain->format, &task.stage));
    record_set_apply(book_view(&daemon->book, invocation.caller->client), &invocation.function->signature,
                     &task.request);
    task.kind = TASK_EXPLAIN;
    task.builds_kernels = explain->compile;

    Explanation *explanation = NEW(rpc_call_arena(call), Explanation);
    explanation->call = call;
    explanation->function = function_retain(invocation.function);
    CompileClaim claim = {.client = invocation.caller->client, .priority = invocation.placement.priority};
    explanation->compilation =
        compile_pool_submit(&daemon->compiles, &task, claim, on_explained, explanation);
    rpc_call_set_owner(call, explanation, on_cancel);
    return OK;
}
