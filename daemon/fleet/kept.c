#include "daemon/fleet/kept.h"

#include <errno.h>
#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#include "common/clock.h"
#include "common/file.h"
#include "compiler/function.h"

/* Each may take one of the 65,530 mappings that a worker may have, and its kernels need many of them. A
 * client may hold as many as are still free, so none can take them all. */
enum { MAX_KEPT_TENSORS = 32768 };

static int compare_handles(const void *left, const void *right)
{
    return strcmp(left, right);
}

/* ---- Leases ---- */

static void await_first_ending(KeptTable *table)
{
    if (TAILQ_EMPTY(&table->leases))
        alarm_clear(table->alarm);
    else
        alarm_set(table->alarm, TAILQ_FIRST(&table->leases)->expires_at - clock_now());
}

/* A lease that was given is never cut short, even if a reload has made new ones shorter. */
static void start_lease(KeptTensor *tensor)
{
    KeptTable *table = tensor->table;
    int64_t end;
    if (__builtin_add_overflow(clock_now(), table->limits->tensor_lease, &end))
        end = INT64_MAX;
    if (end > tensor->expires_at)
        tensor->expires_at = end;

    KeptTensor *before = TAILQ_LAST(&table->leases, KeptLeases);
    while (before && before->expires_at > tensor->expires_at)
        before = TAILQ_PREV(before, KeptLeases, link);
    if (before)
        TAILQ_INSERT_AFTER(&table->leases, before, tensor, link);
    else
        TAILQ_INSERT_HEAD(&table->leases, tensor, link);
    await_first_ending(table);
}

void kept_renew(KeptTensor *tensor)
{
    TAILQ_REMOVE(&tensor->table->leases, tensor, link);
    start_lease(tensor);
}

static void end_leases(void *context)
{
    KeptTable *table = context;
    int64_t now = clock_now();
    for (KeptTensor *tensor = TAILQ_FIRST(&table->leases), *next; tensor && tensor->expires_at <= now;
         tensor = next) {
        next = TAILQ_NEXT(tensor, link);
        if (tensor->uses > 0)
            kept_renew(tensor);
        else
            kept_withdraw(tensor);
    }
    await_first_ending(table);
}

/* ---- A tensor's life ---- */

/* With this many random bits none is guessed or drawn twice, by this daemon or a later one. */
static Status draw_handle(char out_handle[HANDLE_SIZE])
{
    uint8_t bits[HANDLE_RANDOM_BYTES];
    if (getrandom(bits, sizeof bits, 0) != sizeof bits)
        return status_from_errno(errno, "cannot draw a handle");
    for (size_t i = 0; i < sizeof bits; i++)
        snprintf(out_handle + 2 * i, 3, "%02x", bits[i]);
    return OK;
}

Status kept_create(KeptTable *table, Tenant *client, Station *station, const Tensor *type,
                   KeptTensor **out_tensor)
{
    if (client->kept_count >= MAX_KEPT_TENSORS - table->count)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "you keep %d tensors, and may have no more; free some",
                            client->kept_count);
    KeptTensor fresh = {.client = client, .station = station, .value = *type, .table = table, .uses = 1};
    fresh.buffer = (KeptBuffer){++table->last_id, tensor_bytes(type)};
    if (fresh.buffer.bytes < 0)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "a tensor to be kept has too many elements");
    if (!tenant_has_room(client, station->index, fresh.buffer.bytes))
        return status_surely_failed(tenant_refuse_memory(client, station->index, fresh.buffer.bytes));
    if (fresh.buffer.bytes > station->info.memory)
        return status_error(STATUS_RESOURCE_EXHAUSTED,
                            "a tensor of %" PRId64 " bytes needs more device memory than the %" PRId64
                            " that there is",
                            fresh.buffer.bytes, station->info.memory);
    TRY(draw_handle(fresh.handle));

    bool is_small = fresh.buffer.bytes <= SMALL_TENSOR_BYTES;
    KeptTensor *tensor = malloc(sizeof *tensor + (is_small ? (size_t)fresh.buffer.bytes : 0));
    if (tensor)
        *tensor = fresh;
    if (!tensor || !tsearch(tensor, &table->by_handle, compare_handles)) {
        free(tensor);
        return status_from_errno(ENOMEM, "cannot keep a tensor");
    }
    tensor->value.name = NULL;
    tensor->value.data = is_small ? tensor + 1 : NULL;
    table->count++;
    client->kept_count++;
    client->kept_bytes[station->index] += tensor->buffer.bytes;
    if (client->memory_limit)
        residents_fit_tenant(&station->residents, client, NULL,
                             client->memory_limit - client->kept_bytes[station->index]);
    *out_tensor = tensor;
    return OK;
}

static void destroy(KeptTensor *tensor)
{
    Station *station = tensor->station;
    station_free_buffer(station, tensor->buffer.id);
    tdelete(tensor, &tensor->table->by_handle, compare_handles);
    tensor->table->count--;
    tensor->client->kept_count--;
    tensor->client->kept_bytes[station->index] -= tensor->is_lost ? 0 : tensor->buffer.bytes;
    free(tensor);
}

void kept_publish(KeptTensor *tensor)
{
    tensor->is_published = true;

    start_lease(tensor);
}

void kept_withdraw(KeptTensor *tensor)
{
    tensor->is_published = false;
    TAILQ_REMOVE(&tensor->table->leases, tensor, link);
    await_first_ending(tensor->table);
    if (tensor->uses == 0)
        destroy(tensor);
}

KeptTensor *kept_retain(KeptTensor *tensor)
{
    if (tensor)
        tensor->uses++;
    return tensor;
}

void kept_release(KeptTensor *tensor)
{
    if (!tensor || --tensor->uses > 0)
        return;
    if (tensor->is_published)
        kept_renew(tensor);
    else
        destroy(tensor);
}

void kept_note_loss(KeptTable *table, const Station *station)
{
    for (KeptTensor *tensor = TAILQ_FIRST(&table->leases); tensor; tensor = TAILQ_NEXT(tensor, link)) {
        if (tensor->station != station || tensor->is_lost)
            continue;
        tensor->is_lost = true;
        tensor->client->kept_bytes[station->index] -= tensor->buffer.bytes;
    }
}

void kept_confine(KeptTable *table, const Tenant *client, DeviceSet devices)
{
    for (KeptTensor *tensor = TAILQ_FIRST(&table->leases), *next; tensor; tensor = next) {
        next = TAILQ_NEXT(tensor, link);
        if (tensor->client == client && !(devices & ONE_DEVICE(tensor->station->index)))
            kept_withdraw(tensor);
    }
}

/* ---- Finding ---- */

KeptTensor *kept_find(const KeptTable *table, const Tenant *client, const char *handle)
{
    KeptTensor *const *node = tfind(handle, &table->by_handle, compare_handles);
    return node && (*node)->is_published && (*node)->client == client ? *node : NULL;
}

Status kept_not_found(const char *handle)
{
    return status_error(
        STATUS_NOT_FOUND,
        "no kept tensor \"%.64s\"; one goes when it is freed, its lease ends or the daemon stops", handle);
}

Status kept_look_up(const KeptTable *table, const Tenant *client, const DeviceView *view, const char *handle,
                    KeptTensor **out_tensor)
{
    KeptTensor *tensor = kept_find(table, client, handle);
    if (!tensor || !(view->set & ONE_DEVICE(tensor->station->index)))
        return status_surely_failed(kept_not_found(handle));
    if (tensor->is_lost)
        return status_error(STATUS_FAILED_PRECONDITION,
                            "the kept tensor %s was lost with the worker of %s; put or compute it again",
                            handle, view_name(view, tensor->station->index));
    kept_renew(tensor);
    *out_tensor = tensor;
    return OK;
}

void kept_open(KeptTable *table, uv_loop_t *loop, const Limits *limits)
{
    *table = (KeptTable){.limits = limits, .alarm = alarm_create(loop, end_leases, table)};
    TAILQ_INIT(&table->leases);
}

void kept_close(KeptTable *table)
{
    tdestroy(table->by_handle, free);
    alarm_free(table->alarm);
}
