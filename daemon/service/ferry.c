#include "daemon/service/ferry.h"

#include <inttypes.h>

#include "common/clock.h"
#include "daemon/owned.h"
#include "daemon/service/cargo.h"
#include "daemon/thread_pool.h"

/* Less than this is done sooner than another thread could be woken. */
enum { MOST_BYTES_READ_ON_LOOP = 256 << 10, MOST_CLASSIFIED_ON_LOOP = 4096 };

typedef struct {
    Route route;
    Tensor tensor; /* with its data in the region */
    Loan *loan;    /* a use of the route's, if it has one */
    Classes classes;
} Passenger;

/* The other thread touches only the arena, the passengers, `is_outward` and `outcome`. */
typedef struct Ferry {
    Arena arena;
    Execution *execution;
    FerryDone *done;
    LIST(Passenger) passengers;
    bool is_outward;
    int64_t started_at;
    Status outcome, interruption;
    bool has_thread;
    uv_work_t work;
    struct Ferry *next;
} Ferry;

static Status carry(Ferry *ferry, Passenger *passenger)
{
    const Tensor *tensor = &passenger->tensor;
    if (!ferry->is_outward)
        return loan_read(passenger->loan, passenger->route.offset, tensor_bytes(tensor), tensor->data);
    if (passenger->loan)
        return loan_write(passenger->loan, passenger->route.offset, tensor_bytes(tensor), tensor->data);
    classes_choose(&ferry->arena, tensor, &passenger->classes);
    return OK;
}

static void cross(uv_work_t *work)
{
    Ferry *ferry = work->data;
    FOR_EACH (passenger, ferry->passengers)
        if (!ferry->outcome)
            ferry->outcome = carry(ferry, passenger);
}

static void land(Ferry *ferry)
{
    Execution *execution = ferry->execution;
    FOR_EACH (passenger, ferry->passengers)
        if (passenger->loan)
            loan_release(passenger->loan);
    *(ferry->is_outward ? &execution->output_time : &execution->input_time) +=
        clock_now() - ferry->started_at;
    if (!ferry->is_outward)
        execution->ferry = NULL;
    if (ferry->interruption)
        status_free(ferry->outcome);
    ferry->done(execution, ferry->interruption ? ferry->interruption : ferry->outcome);
    owned_free(ferry);
}

static Ferry *create_ferry(Execution *execution, FerryDone *done)
{
    Ferry *ferry = execution->ferry = NEW_OWNED(Ferry);
    ferry->execution = execution;
    ferry->done = done;
    ferry->started_at = clock_now();
    ferry->work.data = ferry;
    return ferry;
}

/* ---- Taking turns at the threads ---- */

static void leave_queue(uv_work_t *work, int unused);

static bool have_one_user(const Execution *a, const Execution *b)
{
    return a->invocation.caller->client == b->invocation.caller->client &&
           a->invocation.routes.owner.user == b->invocation.routes.owner.user;
}

static bool user_has_its_share(const Ferry *ferry, const Ferry *const *crossing, int count)
{
    int own = 0;
    for (int i = 0; i < count; i++)
        own += have_one_user(crossing[i]->execution, ferry->execution);
    return own >= THREADS_FOR_ONE_USERS_FERRIES;
}

static void give_threads(Daemon *daemon)
{
    const Ferry *crossing[THREADS_FOR_FERRIES];
    int count = 0;
    for (const Ferry *ferry = daemon->ferries; ferry; ferry = ferry->next)
        if (ferry->has_thread)
            crossing[count++] = ferry;
    for (Ferry *ferry = daemon->ferries; ferry && count < THREADS_FOR_FERRIES; ferry = ferry->next) {
        if (ferry->has_thread || user_has_its_share(ferry, crossing, count))
            continue;
        ferry->has_thread = true;
        crossing[count++] = ferry;
        uv_queue_work(&daemon->loop, &ferry->work, cross, leave_queue);
    }
}

/* NULL finds the end. */
static Ferry **find_link(Daemon *daemon, const Ferry *ferry)
{
    Ferry **link = &daemon->ferries;
    while (*link != ferry)
        link = &(*link)->next;
    return link;
}

static void leave_queue(uv_work_t *work, int unused)
{
    (void)unused;
    Ferry *ferry = work->data;
    *find_link(ferry->execution->daemon, ferry) = ferry->next;
    give_threads(ferry->execution->daemon);
    land(ferry);
}

static void set_out(Ferry *ferry, bool is_brief)
{
    if (is_brief || ferry->outcome) {
        cross(&ferry->work);
        land(ferry);
    } else {
        *find_link(ferry->execution->daemon, NULL) = ferry;
        give_threads(ferry->execution->daemon);
    }
}

/* The region must stay until the other thread has done with it, which is at once if that has not begun. */
void ferry_interrupt(Execution *execution, Status reason)
{
    Ferry *ferry = execution->ferry;
    status_free(ferry->interruption);
    ferry->interruption = reason;
    if (ferry->has_thread)
        uv_cancel((uv_req_t *)&ferry->work);
    else
        leave_queue(&ferry->work, 0);
}

/* ---- Boarding ---- */

static Status board(Ferry *ferry, const Route *route, Tensor tensor)
{
    Passenger passenger = {*route, .tensor = tensor};
    if (route->loan)
        TRY(routes_retain_loan(&ferry->execution->invocation.routes, route, &passenger.loan));
    LIST_PUSH(&ferry->arena, ferry->passengers, passenger);
    return OK;
}

bool ferry_has_inputs(const Execution *execution)
{
    return execution->invocation.routes.inputs.count > 0 && !execution->has_ferried_inputs;
}

void ferry_inputs(Execution *execution, FerryDone *done)
{
    const Invocation *invocation = &execution->invocation;
    Ferry *ferry = create_ferry(execution, done);
    int64_t bytes = 0;
    execution->has_ferried_inputs = true;
    FOR_EACH (route, invocation->routes.inputs) {
        Tensor input = cargo_input(execution, route->place);
        bytes += tensor_bytes(&input);
        if (!ferry->outcome)
            ferry->outcome = status_context(board(ferry, route, input), "input \"%s\" of %s", input.name,
                                            invocation->signature.name);
    }
    set_out(ferry, bytes <= MOST_BYTES_READ_ON_LOOP);
}

static Status board_output(Ferry *ferry, const Route *route)
{
    TRY(board(ferry, route, execution_output(ferry->execution, route->place)));
    Passenger *passenger = &ferry->passengers.items[ferry->passengers.count - 1];
    if (route->classes) {
        const Invocation *invocation = &ferry->execution->invocation;
        passenger->classes = classes_for(
            invocation->function, invocation->signature.outputs.items[route->place].name, route->classes);
        return classes_measure(&passenger->tensor, &passenger->classes);
    }
    int64_t bytes = tensor_bytes(&passenger->tensor);
    if (bytes > route->size)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "it takes %" PRId64 " bytes, and its " REGION_SIZE_PARAMETER " is %" PRId64,
                            bytes, route->size);
    return loan_check(passenger->loan, route->offset, bytes);
}

void ferry_outputs(Execution *execution, FerryDone *done)
{
    const Invocation *invocation = &execution->invocation;
    const Signature *signature = &invocation->signature;
    Ferry *ferry = create_ferry(execution, done);
    ferry->is_outward = true;
    ferry->outcome = execution_check_awaited(execution);
    FOR_EACH (route, invocation->routes.outputs)
        if (!ferry->outcome)
            ferry->outcome = status_context(board_output(ferry, route), "output \"%s\" of %s",
                                            signature->outputs.items[route->place].name, signature->name);
    bool writes = false;
    int64_t elements = 0;
    FOR_EACH (passenger, ferry->passengers) {
        writes |= passenger->loan != NULL;
        elements += tensor_count(&passenger->tensor);
    }
    set_out(ferry, !writes && elements <= MOST_CLASSIFIED_ON_LOOP);
}

const Classes *ferry_classes(const Execution *execution, const Route *route)
{
    return &execution->ferry->passengers.items[route - execution->invocation.routes.outputs.items].classes;
}
