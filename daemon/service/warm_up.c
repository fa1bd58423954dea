#include "daemon/service/warm_up.h"

#include <string.h>

#include "common/clock.h"
#include "common/log.h"
#include "daemon/owned.h"
#include "daemon/service/execution.h"

#define WAIT_FOR_DEVICES (20 * MILLISECOND)

struct Warmer {
    Arena arena;
    Daemon *daemon;
    Alarm *pacer;
    LoopCallback *retry; /* set once it is stopping */
    bool has_caught_up;
    Client client;
    Caller caller;

    Function *function; /* that is being warmed, or NULL */
    DeviceSet devices;  /* that have yet to run all its samples; the lowest is running them */
    int sample, runs_left;

    bool is_running;
    Arena run_arena;
    Execution execution;
};

static Listing *find_listing(const Warmer *warmer, const Function *function)
{
    Listing *listing;
    TAILQ_FOREACH(listing, &warmer->daemon->registry.model_dir, link)
    if (listing->function && (function ? listing->function == function : listing->function->is_cold))
        return listing;
    return NULL;
}

static void end_function(Warmer *warmer)
{
    if (warmer->function)
        warmer->function->is_cold = false;
    function_release(warmer->function);
    warmer->function = NULL;
}

/* ---- One sample on one device ---- */

/* The model goes on serving, since the fault may be a device's. */
static void note_failure(Warmer *warmer, Status failure)
{
    const Function *function = warmer->function;
    Listing *listing = find_listing(warmer, function);
    failure = status_context(failure, "%s: model_warmup \"%s\"", function->model->file_name,
                             function->model->warm_ups.items[warmer->sample].name);
    if (listing && !listing->failure)
        listing->failure = status_copy(failure);
    log_failure(failure);
}

static void on_ended(Execution *execution, Status failure)
{
    Warmer *warmer = execution->daemon->warmer;
    warmer->is_running = false;
    if (failure && !warmer->retry)
        note_failure(warmer, failure);
    else
        status_free(failure);
    if (++warmer->sample == warmer->function->model->warm_ups.count) {
        warmer->sample = 0;
        warmer->devices &= warmer->devices - 1;
    }
    alarm_set(warmer->pacer, 0);
}

static void on_ran(Execution *execution, const WorkerReply *reply)
{
    (void)reply;
    if (--execution->daemon->warmer->runs_left > 0)
        execution_repeat(execution, 0);
    else
        execution_end(execution);
}

static Tensor fill_input(Arena *arena, const WarmUpInput *input)
{
    Tensor tensor = input->tensor;
    size_t size = (size_t)tensor_bytes(&tensor), piece = input->pattern.size;
    char *bytes = tensor.data = arena_alloc(arena, size);
    for (size_t at = 0; piece > 0 && at < size; at += piece)
        memcpy(bytes + at, input->pattern.data, piece < size - at ? piece : size - at);
    return tensor;
}

static void start_sample(Warmer *warmer, const Listing *listing)
{
    Daemon *daemon = warmer->daemon;
    Arena *arena = &warmer->run_arena;
    const WarmUp *sample = &warmer->function->model->warm_ups.items[warmer->sample];
    int device = __builtin_ctzll(warmer->devices);
    warmer->caller = (Caller){&warmer->client, .table = &daemon->clients};
    view_add(&warmer->caller.view, device, daemon->fleet.stations[device]->info.backend);
    warmer->execution = (Execution){daemon, .on_ran = on_ran, .on_ended = on_ended, .own_arena = arena,
                                    .arrived_at = clock_now()};

    Invocation *invocation = &warmer->execution.invocation;
    const Signature *signature = &warmer->function->signature;
    *invocation = invocation_for(daemon, &warmer->caller);
    invocation_choose_function(arena, daemon, listing, invocation);
    invocation->inputs = NEW_ARRAY(arena, Tensor, signature->inputs.count);
    invocation->raw = NEW_ARRAY(arena, RpcSpan, signature->inputs.count);
    for (int i = 0; i < signature->inputs.count; i++)
        invocation->inputs[i] = fill_input(arena, warm_up_find(sample, signature->inputs.items[i].name));
    invocation_pass_attributes(arena, invocation);
    warmer->runs_left = sample->count;
    warmer->is_running = true;
    execution_start_invoked(&warmer->execution);
}

/* ---- Turns ---- */

/* GPUs come before CPUs, as in placement. */
static DeviceSet choose_devices(const Fleet *fleet, const Function *function)
{
    DeviceSet allowed = fleet_devices_up(fleet) &
                        ~placement_barred_devices(fleet, function->devices.cpus, function->devices.gpus);
    DeviceSet gpus = allowed & placement_barred_devices(fleet, true, 0);
    return gpus ? gpus : allowed;
}

static void take_turn(void *context)
{
    Warmer *warmer = context;
    const Daemon *daemon = warmer->daemon;
    if (warmer->is_running)
        return;
    if (warmer->retry) {
        warmer->retry(warmer->daemon);
        return;
    }
    arena_free(&warmer->run_arena);
    const Listing *listing = warmer->function ? find_listing(warmer, warmer->function) : NULL;
    if (listing && warmer->devices) {
        start_sample(warmer, listing);
        return;
    }
    end_function(warmer);
    listing = find_listing(warmer, NULL);
    if (!listing) {
        warmer->has_caught_up |= daemon->registry.loaded;
    } else if (!warmer->has_caught_up && !fleet_is_ready(&daemon->fleet)) {
        alarm_set(warmer->pacer, WAIT_FOR_DEVICES);
    } else {
        warmer->function = function_retain(listing->function);
        warmer->devices = choose_devices(&daemon->fleet, listing->function);
        warmer->sample = 0;
        alarm_set(warmer->pacer, 0);
    }
}

Warmer *warmer_open(Daemon *daemon)
{
    Warmer *warmer = NEW_OWNED(Warmer);
    warmer->daemon = daemon;
    warmer->pacer = alarm_create(&daemon->loop, take_turn, warmer);
    warmer->client =
        (Client){"the warm-up", .is_admin = true, .priority = PRIORITY_NORMAL, .tenant.share.weight = 1};
    return warmer;
}

void warmer_wake(Warmer *warmer)
{
    if (!warmer->retry)
        take_turn(warmer);
}

bool warmer_has_caught_up(const Warmer *warmer)
{
    return warmer->has_caught_up;
}

bool warmer_stop(Warmer *warmer, void (*retry)(void *daemon))
{
    warmer->retry = retry;
    if (warmer->is_running)
        execution_interrupt(&warmer->execution, rpc_cancelled());
    if (warmer->is_running)
        return false;
    end_function(warmer);
    alarm_free(warmer->pacer);
    return true;
}

void warmer_free(Warmer *warmer)
{
    if (!warmer)
        return;
    arena_free(&warmer->run_arena);
    owned_free(warmer);
}
