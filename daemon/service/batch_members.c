/* Requests join in the order in which the scheduler would have run them, and only as far in virtual time as
 * the leader's client gets with its own. So riding in a batch brings a client nothing beyond its weight. */
#include "daemon/service/batch_members.h"

#include <string.h>

#include "common/clock.h"
#include "common/integer.h"
#include "daemon/service/lateness.h"
#include "daemon/service/specialised.h"

/* The loop's thread does the searching and the copying, so both are bounded. */
enum { MOST_JOBS_SEEN = 256, MOST_SEATS_SEEN = 64, MOST_BYTES_COPIED = 32 << 20 };

#define USUAL_BATCH_TIME (40 * MILLISECOND)
#define LONGEST_BATCH_TIME SECOND

/* One client's requests that could join. */
typedef struct {
    Execution **next, **end;
    bool holds_back; /* it has more than these */
    double time;     /* virtual, counting those that have joined */
} Offer;

typedef struct {
    Members *members;
    const Execution *leader;
    int device;
    int64_t row_time;
    bool is_contended;
    int64_t rows_left, bytes_left, memory;

    Execution *found[MOST_JOBS_SEEN];
    int found_count, jobs_seen;
    Offer offers[MOST_SEATS_SEEN + 1];
    int offer_count, seats_seen;
} Search;

/* ---- Which requests fit together ---- */

int64_t request_rows(const Execution *execution, InputSet batched)
{
    return execution->invocation.inputs[__builtin_ctzll(batched)].shape[0];
}

bool request_may_batch(const Execution *execution)
{
    for (int i = 0; i < execution->invocation.call.input_count; i++)
        if (tensor_bytes(&execution->invocation.inputs[i]) == 0)
            return false;
    return execution->run.on_turn && !execution->specialised && !execution->kept &&
           !execution->invocation.call.gradients.count;
}

static bool input_fits(const Search *search, const Execution *other, int place)
{
    const Execution *leader = search->leader;
    const Tensor *ours = &leader->invocation.inputs[place], *theirs = &other->invocation.inputs[place];
    bool is_batched = input_set_has(search->members->batched, place);
    for (int axis = is_batched; axis < ours->rank; axis++)
        if (ours->shape[axis] != theirs->shape[axis])
            return false;
    if (is_batched)
        return theirs->shape[0] == request_rows(other, search->members->batched);
    return memcmp((const char *)leader->region->memory.data + leader->offsets[place],
                  (const char *)other->region->memory.data + other->offsets[place],
                  (size_t)tensor_bytes(ours)) == 0;
}

/* A variant covers the target, the attributes, the options, and the inputs' types and ranks. */
static bool is_same_call(const Execution *a, const Execution *b)
{
    return a->invocation.function == b->invocation.function && hash_equal(a->query.variant, b->query.variant);
}

static bool is_set_aside(const Run *run)
{
    Status refusal = tenant_check_function(run->tenant, run->load.function);
    bool is_refused = refusal;
    status_free(refusal);
    return is_refused;
}

static bool may_join(const Search *search, const Run *run)
{
    if (run->on_turn != specialised_on_turn || !fleet_may_withdraw(run, search->device))
        return false;
    const Execution *other = run->owner;
    if (!is_same_call(search->leader, other) || !request_may_batch(other) || is_set_aside(run) ||
        other->region_bytes > search->bytes_left)
        return false;
    for (int i = 0; i < other->invocation.call.input_count; i++)
        if (!input_fits(search, other, i))
            return false;
    return true;
}

/* ---- Limits ---- */

static bool has_room(const Execution *execution, int device, int64_t memory)
{
    enum { PART_OF_DEVICE = 4 };
    const Run *run = &execution->run;
    return memory <= execution->daemon->fleet.stations[device]->info.memory / PART_OF_DEVICE &&
           tenant_has_room(run->tenant, device, memory + run->private_weights);
}

bool members_have_room(const Members *members, int device, int64_t memory)
{
    for (int i = 0; i < members->count; i++)
        if (!has_room(members->items[i], device, memory))
            return false;
    return true;
}

/* A slow function may still have a few requests in a batch. */
int64_t members_time_allowed(int64_t request_time)
{
    enum { FEW = 4 };
    int64_t few = integer_min(FEW * request_time, LONGEST_BATCH_TIME);
    int64_t time = few > USUAL_BATCH_TIME ? few : USUAL_BATCH_TIME;
    return time > request_time ? time : request_time;
}

static int64_t most_rows(const Search *search, const RequestKind *kind)
{
    enum { PART_OF_RUN_TIME = 4, PART_OF_TIME_LEFT = 2 };
    int64_t time =
        members_time_allowed(kind->row_time * request_rows(search->leader, search->members->batched));
    time = integer_min(time, lateness_time_left(search->leader) / PART_OF_TIME_LEFT);
    time = integer_min(time, search->leader->daemon->fleet.limits->max_run_time / PART_OF_RUN_TIME);
    return integer_min(time / kind->row_time, request_kind_most_rows(kind, clock_now()));
}

/* ---- Offers ---- */

static double virtual_cost(const Search *search, const Execution *execution)
{
    return (double)(search->row_time * request_rows(execution, search->members->batched)) /
           execution->run.tenant->share.weight;
}

/* A client that gave all its requests would be away while it made more, and lose its share of that time. So
 * on a device that others use, it gives half. `joined` are in the batch already. */
static Offer *add_offer(Search *search, const Seat *seat, int joined)
{
    Execution **first = search->found + search->found_count;
    int count = 0, most = search->offer_count ? MAX_BATCH_REQUESTS : MOST_JOBS_SEEN / 2;
    for (const Job *job = seat->first; job && most-- > 0 && search->jobs_seen++ < MOST_JOBS_SEEN;
         job = job->links[search->device].next)
        if (may_join(search, job->owner))
            first[count++] = ((const Run *)job->owner)->owner;
    int given = search->is_contended ? (joined + count + 1) / 2 - joined : count;
    search->found_count += given;
    Offer *offer = &search->offers[search->offer_count++];
    *offer = (Offer){first, first + given, .holds_back = given < count, .time = seat->node.key};
    return offer;
}

/* A heap's children come after their parent, so none below one that is past the horizon can join. */
static void add_offers(Search *search, const HeapNode *node, const Seat *leader_seat, double horizon)
{
    for (; node && search->seats_seen++ < MOST_SEATS_SEEN; node = node->next) {
        if (node->key > horizon)
            continue;
        if (node != &leader_seat->node)
            add_offer(search, (const Seat *)node, 0);
        add_offers(search, node->child, leader_seat, horizon);
    }
}

/* One that is holding requests back stays in the order, so that the batch ends when it would be next. */
static Offer *earliest_offer(Search *search)
{
    Offer *earliest = NULL;
    for (Offer *offer = search->offers; offer < search->offers + search->offer_count; offer++)
        if ((offer->next < offer->end || offer->holds_back) && (!earliest || offer->time < earliest->time))
            earliest = offer;
    return earliest;
}

static bool join(Search *search, Execution *execution)
{
    Members *members = search->members;
    int64_t rows = request_rows(execution, members->batched), memory = search->memory + execution->run.memory;
    if (rows > search->rows_left || execution->region_bytes > search->bytes_left ||
        !has_room(execution, search->device, memory) || !members_have_room(members, search->device, memory))
        return false;
    members->items[members->count++] = execution;
    search->rows_left -= rows;
    search->bytes_left -= execution->region_bytes;
    search->memory = memory;
    return true;
}

static void take_offers(Search *search, double horizon)
{
    while (search->members->count < MAX_BATCH_REQUESTS) {
        Offer *offer = earliest_offer(search);
        if (!offer || offer->next == offer->end || offer->time > horizon)
            return;
        if (join(search, *offer->next))
            offer->time += virtual_cost(search, *offer->next++);
        else
            *offer = (Offer){0};
    }
}

static bool is_contended(const Station *station, const Heap *waiting, const Seat *leader_seat)
{
    const HeapNode *least = waiting->least;
    return (least && (least != &leader_seat->node || least->child)) ||
           clock_now() - station->changed_tenant_at < 2 * LONGEST_BATCH_TIME;
}

void members_choose(Members *members, int device, const RequestKind *kind)
{
    const Execution *leader = members->items[0];
    const Fleet *fleet = &leader->daemon->fleet;
    const Heap *waiting = &fleet->scheduler.devices[device].classes[leader->run.priority].waiting;
    const Seat *seat = &leader->run.tenant->share.seats[device][leader->run.priority];
    Search search = {.members = members,
                     .leader = leader,
                     .device = device,
                     .row_time = kind->row_time,
                     .is_contended = is_contended(fleet->stations[device], waiting, seat),
                     .bytes_left = MOST_BYTES_COPIED - leader->region_bytes,
                     .memory = leader->run.memory};
    search.rows_left = most_rows(&search, kind) - request_rows(leader, members->batched);
    if (search.rows_left <= 0)
        return;
    Offer *own = add_offer(&search, seat, 1);
    double horizon = own->time += virtual_cost(&search, leader);
    for (Execution **next = own->next; next < own->end; next++)
        horizon += virtual_cost(&search, *next);
    add_offers(&search, waiting->least, seat, horizon);
    take_offers(&search, horizon);
}
