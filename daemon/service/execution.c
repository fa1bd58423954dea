#include "daemon/service/execution.h"

#include <string.h>

#include "common/clock.h"
#include "daemon/service/batch.h"
#include "daemon/service/cargo.h"
#include "daemon/service/driver.h"
#include "daemon/service/ferry.h"
#include "daemon/service/outcome.h"

const Program *execution_program(const Execution *execution)
{
    return execution->query.plan->program;
}

const Plan *execution_plan(const Execution *execution)
{
    return execution_program(execution)->segments.items[0].plan;
}

const char *execution_device(const Execution *execution)
{
    return view_name(execution->invocation.placement.view, execution->sites.items[0].device);
}

int64_t execution_launches(const Execution *execution)
{
    return execution->earlier_parts.launches + program_count_launches(execution_program(execution));
}

/* ---- Ending ---- */

/* The client is answered first, which frees the execution; so this works from a copy. */
static void end(Execution *original, Status failure, const ProtobufCMessage *response)
{
    reservation_end(&original->daemon->fleet, &original->reservation);
    Execution execution = *original;
    int64_t ended_at = clock_now() - execution.output_time;
    StatusCode code = status_code(failure);
    Client *client = execution.is_counted ? caller_of(execution.call)->client : NULL;
    if (!failure && !execution.on_ended)
        rpc_reply(execution.call, response);
    else if (!execution.on_ended)
        rpc_fail(execution.call, failure);

    if (execution.is_counted)
        outcome_count(&execution, client, code, ended_at);
    alarm_free(execution.timeout);
    cargo_release(&execution);
    carried_clear(&execution.carried);
    arena_free(&execution.part_arena);
    if (execution.query.plan)
        plan_cache_release(&execution.daemon->plans, execution.query.plan);
    function_release(execution.invocation.function);
    record_set_release(execution.records);
    if (execution.on_ended)
        execution.on_ended(original, failure);
}

void execution_end(Execution *execution)
{
    end(execution, OK, NULL);
}

void execution_reply(Execution *execution, const ProtobufCMessage *response)
{
    end(execution, OK, response);
}

void execution_fail(Execution *execution, Status failure)
{
    end(execution, failure, NULL);
}

static void end_if_failed(Execution *execution, Status failure)
{
    if (failure && execution->on_failed)
        execution->on_failed(execution, failure);
    else if (failure)
        end(execution, failure, NULL);
}

/* Between turns of the loop, an execution is always held, or waiting for a plan, a ferry or a run. */
void execution_interrupt(Execution *execution, Status reason)
{
    if (execution->query.awaited) {
        plan_cache_withdraw(&execution->daemon->plans, &execution->query);
        end_if_failed(execution, reason);
    } else if (execution->ferry) {
        ferry_interrupt(execution, reason);
    } else if (execution->hold.since) {
        end_if_failed(execution, reason);
    } else if (execution->batching.batch) {
        batch_leave(execution, reason);
    } else {
        fleet_cancel(&execution->daemon->fleet, &execution->run, reason);
    }
}

static void on_cancel(void *owner)
{
    execution_interrupt(owner, rpc_cancelled());
}

static Status timed_out(void)
{
    return status_error(STATUS_DEADLINE_EXCEEDED, "the request's timeout parameter has passed");
}

/* The client hears at once, though a kernel that is running may take a while to stop. */
static void on_timeout(void *context)
{
    Execution *execution = context;
    rpc_call_abort(execution->call, timed_out());
}

Status execution_check_awaited(const Execution *execution)
{
    int64_t timeout = execution->invocation.timeout;
    if (timeout && clock_now() - execution->arrived_at >= timeout)
        return timed_out();
    return execution->call ? rpc_call_check_awaited(execution->call) : OK;
}

/* ---- Moving to other devices ---- */

static Status ask_for_plan(Execution *execution);

/* Starts again from the choice of devices. If there are none, this is false, and nothing has called back. */
static bool place_again(Execution *execution, DeviceSet avoided)
{
    CachedPlan *old = execution->query.plan;
    PlanCache *plans = &execution->daemon->plans;
    execution->invocation.placement.avoided |= avoided;
    execution->invocation.placement.has_moved = true;
    Status unplaced = ask_for_plan(execution);
    bool is_placed = !unplaced;
    status_free(unplaced);
    if (is_placed && old)
        plan_cache_release(plans, old);
    return is_placed;
}

/* Another kind of device may have the type, the kernel or the toolchain that one of these lacks. The pins'
 * devices are suspected first. If it fails without them too, the main one was at fault, and they come back.
 */
static bool moves_after_compile(Execution *execution, Status failure)
{
    StatusCode code = status_code(failure);
    if (!execution->invocation.placement.soft ||
        (code != STATUS_UNIMPLEMENTED && code != STATUS_FAILED_PRECONDITION))
        return false;
    DeviceSet suspects = sites_unlike_main(&execution->daemon->fleet, execution->sites);
    execution->avoided_by_pins = suspects ? execution->avoided_by_pins | suspects : 0;
    return place_again(execution, suspects ? 0 : execution->sites.items[0].devices);
}

static bool moves_after_run(Execution *execution, Status failure)
{
    if (execution->run.was_turned_away)
        return place_again(execution, 0);
    return execution->invocation.placement.soft && status_code(failure) == STATUS_RESOURCE_EXHAUSTED &&
           place_again(execution, ONE_DEVICE(execution->run.job.device));
}

/* ---- Going on to the next part ---- */

static void acquire_plan(Execution *execution, Arena *arena, CompileTask task);

/* On the same devices. The execution may have ended by the time this returns. */
static void change_plan(Execution *execution, CompileTask task)
{
    if (execution->query.plan)
        plan_cache_release(&execution->daemon->plans, execution->query.plan);
    arena_free(&execution->part_arena);
    acquire_plan(execution, &execution->part_arena, task);
}

/* Its sizes come from data, so they are never fixed. */
static void ask_for_part(Execution *execution)
{
    CompileTask task = execution->query.task;
    task.request.fixes_sizes = false;
    execution->earlier_parts.ended_at = clock_now();
    change_plan(execution, task);
}

void execution_run_task(Execution *execution, CompileTask task, int repeats)
{
    execution->repeats = repeats;
    change_plan(execution, task);
}

static Status finish_part(Execution *execution, const WorkerReply *reply)
{
    const Run *run = &execution->run;
    int64_t trip_time = run->next_launch ? 0 : clock_now() - run->sent_at - reply->held_time;
    execution->earlier_parts.count++;
    execution->earlier_parts.launches +=
        (int64_t)program_count_launches(execution_program(execution)) * (reply->turns ? reply->turns : 1);
    execution->earlier_parts.run_time +=
        execution->held_time - execution->earlier_parts.held_time + trip_time;
    execution->earlier_parts.held_time = execution->held_time;
    TRY(driver_check_time(execution, execution->earlier_parts.run_time));
    TRY(carried_take_outputs(execution, reply->turns));
    ask_for_part(execution);
    return OK;
}

/* A loop might need a new plan for every turn. */
static Status check_compile_time(Execution *execution)
{
    int64_t limit = execution->daemon->fleet.limits->max_compile_time, now = clock_now();
    if (execution->earlier_parts.count == 0 || execution->carried.loops.count == 0)
        return OK;
    execution->earlier_parts.compile_time += now - execution->earlier_parts.ended_at;
    execution->earlier_parts.ended_at = now;
    if (execution->earlier_parts.compile_time < limit)
        return OK;
    return status_error(STATUS_DEADLINE_EXCEEDED,
                        "%s: compiling its loops took longer than limits.max_compile_time, %.3g s",
                        execution->invocation.function->signature.name, (double)limit / SECOND);
}

/* No worker sees the whole of such a function, so none can repeat or time it. */
static bool is_in_pieces(const Execution *execution)
{
    return execution->earlier_parts.count > 0 || execution_program(execution)->segments.count > 1 ||
           execution->invocation.dumps;
}

static void repeat_parts(Execution *execution)
{
    carried_clear(&execution->carried);
    memset(&execution->earlier_parts, 0, sizeof execution->earlier_parts);
    ask_for_part(execution);
}

static void report_parts(Execution *execution)
{
    execution->on_ran(execution, &(WorkerReply){.held_time = execution->held_time,
                                                .repeat_times = {&execution->held_time, .count = 1}});
}

/* ---- Running ---- */

static void on_driven(Execution *execution, Status failure, const WorkerReply *reply)
{
    Function *function = execution->invocation.function;
    if (failure && moves_after_run(execution, failure)) {
        status_free(failure);
    } else if (failure) {
        end_if_failed(execution, status_context(failure, "%s", function->signature.name));
    } else if (execution_program(execution)->part.kind != PART_LAST) {
        failure = finish_part(execution, reply);
        if (failure)
            end(execution, status_context(failure, "%s", function->signature.name), NULL);
    } else if (is_in_pieces(execution)) {
        report_parts(execution);
    } else {
        if (!execution->repeats && !execution->invocation.guards && !execution->invocation.checks_numerics) {
            function->statistics.times[execution->run.job.device] = reply->held_time;
            function->statistics.memory[execution->run.job.device] = execution->run.memory;
        }
        execution->on_ran(execution, reply);
    }
}

void execution_repeat(Execution *execution, int repeats)
{
    if (execution->earlier_parts.count > 0) {
        repeat_parts(execution);
        return;
    }
    execution->repeats = is_in_pieces(execution) ? 0 : repeats;
    end_if_failed(execution, driver_start(execution));
}

static void on_inputs_ferried(Execution *execution, Status failure)
{
    end_if_failed(execution, failure ? failure : driver_start(execution));
}

/* The region is shared by all clients, so none of it is taken for a request that cannot run. */
static Status run_planned(Execution *execution)
{
    TRY(execution_check_awaited(execution));
    TRY(check_compile_time(execution));
    TRY(cargo_lay_out(execution));
    DeviceSet full = 0;
    Status over_quota = driver_check_quota(execution, &full);
    if (over_quota && execution->invocation.placement.soft && place_again(execution, full)) {
        status_free(over_quota);
        return OK;
    }
    TRY(over_quota);
    TRY(cargo_load(execution));
    if (!ferry_has_inputs(execution))
        return driver_start(execution);
    ferry_inputs(execution, on_inputs_ferried);
    return OK;
}

static void on_planned(void *owner, Status failure)
{
    Execution *execution = owner;
    if (failure && moves_after_compile(execution, failure))
        status_free(failure);
    else
        end_if_failed(execution, failure ? failure : run_planned(execution));
}

static void acquire_plan(Execution *execution, Arena *arena, CompileTask task)
{
    const Invocation *invocation = &execution->invocation;
    carried_complete_call(arena, execution, &task.request.call);
    execution->query = (PlanQuery){
        .arena = arena,
        .function = invocation->function,
        .task = task,
        .client = invocation->caller->client,
        .priority = invocation->placement.priority,
        .done = on_planned,
        .owner = execution,
    };
    plan_cache_acquire(&execution->daemon->plans, &execution->query);
}

/* Unless this fails, the execution may have ended by the time it returns. */
static Status ask_for_plan(Execution *execution)
{
    Daemon *daemon = execution->daemon;
    Arena *arena = execution->call ? rpc_call_arena(execution->call) : execution->own_arena;
    const Invocation *invocation = &execution->invocation;
    CompileTask task;
    TRY(sites_choose(arena, &daemon->fleet, invocation, execution->avoided_by_pins, &execution->sites,
                     &task));
    task.request.surveys = task.request.fixes_sizes = execution->surveys;
    record_set_apply(execution->records, &invocation->function->signature, &task.request);
    acquire_plan(execution, arena, task);
    return OK;
}

static Status begin(Execution *execution)
{
    const Invocation *invocation = &execution->invocation;
    TRY(execution_check_awaited(execution));
    if (invocation->home)
        TRY(cargo_hold_kept_inputs(execution));
    execution->records = record_set_retain(book_view(&execution->daemon->book, invocation->caller->client));
    if (execution->call)
        rpc_call_set_owner(execution->call, execution, on_cancel);
    reservation_start(&execution->daemon->fleet, &execution->reservation, &invocation->placement);
    if (invocation->timeout) {
        execution->timeout = alarm_create(&execution->daemon->loop, on_timeout, execution);
        int64_t left = invocation->timeout - (clock_now() - execution->arrived_at);
        alarm_set(execution->timeout, left > 0 ? left : 0);
    }
    return ask_for_plan(execution);
}

void execution_start_invoked(Execution *execution)
{
    execution->on_driven = on_driven;
    function_retain(execution->invocation.function);
    end_if_failed(execution, begin(execution));
}

void execution_start(Execution *execution, const RpcMessage *request)
{
    execution->arrived_at = clock_now();
    execution->on_driven = on_driven;
    Status failure =
        invocation_read(execution->daemon, execution->call, request, DATA_REQUIRED, &execution->invocation);
    if (!failure && execution->profile)
        failure = invocation_permit_looking_inside(&execution->invocation);
    if (!failure || execution->invocation.function)
        function_retain(execution->invocation.function);
    end_if_failed(execution, failure ? failure : begin(execution));
}
