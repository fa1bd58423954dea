#include "daemon/draft.h"

#include <string.h>

#include "common/log.h"
#include "config/devices.h"
#include "config/grants.h"
#include "daemon/functions/model_dir.h"
#include "daemon/systemd/activation.h"

Status draft_read(Draft *draft, const char *path)
{
    TRY(config_load(&draft->arena, path, &draft->config));
    activation_add_listeners(&draft->arena, &draft->config);
    log_choose_format(draft->config.log.format);
    FOR_EACH (warning, draft->config.warnings)
        log_warning("%s", *warning);
    return OK;
}

static Status check_grants(Draft *draft)
{
    Words names = {0}, uncounted = {0};
    FOR_EACH (device, draft->devices) {
        LIST_PUSH(&draft->arena, names, device->name);
        if (device->missing)
            LIST_PUSH(&draft->arena, uncounted, device->info.backend);
    }
    return grants_check(&draft->arena, &draft->config, names, uncounted);
}

Status draft_find_devices(Draft *draft)
{
    draft->devices = inventory_take(&draft->arena, &draft->config);
    return check_grants(draft);
}

/* ---- Reading again ---- */

static bool same_text(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static bool same_address(const Listener *a, const Listener *b)
{
    return same_text(a->unix_path, b->unix_path) && same_text(a->tcp_address, b->tcp_address) &&
           !a->tls.certificate == !b->tls.certificate;
}

/* Puts them in the order that the server knows them by. */
static bool match_listeners(const Config *old, Config *fresh)
{
    Listener *listeners = fresh->listeners.items;
    int count = fresh->listeners.count;
    for (int i = 0; i < count && count == old->listeners.count; i++) {
        int found = i;
        while (found < count && !same_address(&old->listeners.items[i], &listeners[found]))
            found++;
        if (found == count)
            return false;
        Listener displaced = listeners[i];
        listeners[i] = listeners[found];
        listeners[found] = displaced;
    }
    return count == old->listeners.count;
}

static Status check_reloadable(const Config *old, Config *fresh)
{
    const struct {
        const char *change;
        bool is_absent;
    } changes[] = {
        {"an address under listen has changed", match_listeners(old, fresh)},
        {"the address under http has changed", same_address(&old->http, &fresh->http)},
        {"state_dir has changed", same_text(old->state_dir, fresh->state_dir)},
        {"log.format has changed", fresh->log.format == old->log.format},
        {"the clients section has gone", fresh->has_clients || !old->has_clients},
        {"limits.max_request has changed", old->limits.max_request == fresh->limits.max_request},
        {"limits.max_buffered has changed", old->limits.max_buffered == fresh->limits.max_buffered},
    };
    for (int i = 0; i < COUNT_OF(changes); i++)
        if (!changes[i].is_absent)
            return status_error(STATUS_FAILED_PRECONDITION, "%s, which takes a restart", changes[i].change);
    return OK;
}

static Status check_model_dir(const char *folder)
{
    Arena arena = {0};
    Status failure = folder ? model_dir_list(&arena, folder, &(Names){0}) : OK;
    arena_free(&arena);
    return status_context(failure, "model_dir");
}

static bool same_device(const DeviceSpec *a, const DeviceSpec *b)
{
    return same_text(a->name, b->name) && same_text(a->isa, b->isa) && a->memory == b->memory &&
           a->preallocate == b->preallocate && devices_same_card(a->card, b->card) &&
           a->core_count == b->core_count &&
           (a->core_count == 0 || memcmp(a->cores, b->cores, a->core_count * sizeof *a->cores) == 0);
}

static bool same_devices(const Config *a, const Config *b)
{
    bool same = a->finds_gpus == b->finds_gpus && a->devices.count == b->devices.count;
    for (int i = 0; same && i < a->devices.count; i++)
        same = same_device(&a->devices.items[i], &b->devices.items[i]);
    return same;
}

static Status copy_devices(Draft *draft, Inventory devices)
{
    Arena *arena = &draft->arena;
    FOR_EACH (device, devices)
        LIST_PUSH(arena, draft->devices,
                  (FoundDevice){arena_format(arena, "%s", device->name), device->info,
                                device->missing ? arena_format(arena, "%s", device->missing) : NULL});
    return check_grants(draft);
}

Status draft_read_again(Draft *draft, const Config *config, Inventory devices)
{
    TRY(draft_read(draft, config->path));
    TRY(check_reloadable(config, &draft->config));
    TRY(check_model_dir(draft->config.model_dir));
    /* A driver that hangs must not hold up a reload that does not concern it. */
    return same_devices(config, &draft->config) ? copy_devices(draft, devices) : draft_find_devices(draft);
}
