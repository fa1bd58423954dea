#include "daemon/fleet/tenant.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/clock.h"

enum { MOST_CRASHES = 3, MINUTES_SET_ASIDE = 10 };

void tenant_note_crash(Tenant *tenant, Hash function, const char *reason)
{
    int64_t now = clock_now();
    CrashRecord *record = tenant->crashes;
    for (int i = 1; i < REMEMBERED_CRASHERS && !hash_equal(record->function, function); i++)
        if (hash_equal(tenant->crashes[i].function, function) ||
            tenant->crashes[i].forgotten_at < record->forgotten_at)
            record = &tenant->crashes[i];
    if (!hash_equal(record->function, function) || record->forgotten_at <= now)
        *record = (CrashRecord){.function = function};
    record->count++;
    record->forgotten_at = now + SECOND * 60 * MINUTES_SET_ASIDE;
    snprintf(record->reason, sizeof record->reason, "%s", reason);
}

Status tenant_check_function(const Tenant *tenant, Hash function)
{
    for (const CrashRecord *record = tenant->crashes; record < tenant->crashes + REMEMBERED_CRASHERS;
         record++)
        if (record->count >= MOST_CRASHES && hash_equal(record->function, function) &&
            record->forgotten_at > clock_now())
            return status_error(
                STATUS_INTERNAL,
                "it is set aside for %d minutes, or until it is changed or the daemon reloads, "
                "since %d of your calls cost a worker; the last: %s",
                MINUTES_SET_ASIDE, record->count, record->reason);
    return OK;
}

void tenant_forgive_crashes(Tenant *tenant)
{
    memset(tenant->crashes, 0, sizeof tenant->crashes);
}

bool tenant_has_room(const Tenant *tenant, int device, int64_t bytes)
{
    return !tenant->memory_limit || bytes <= tenant->memory_limit - tenant->kept_bytes[device];
}

Status tenant_refuse_memory(const Tenant *tenant, int device, int64_t bytes)
{
    return status_error(STATUS_RESOURCE_EXHAUSTED,
                        "this needs %" PRId64 " bytes of device memory beside your %" PRId64
                        " of kept tensors, and your `memory` quota is %" PRId64,
                        bytes, tenant->kept_bytes[device], tenant->memory_limit);
}
