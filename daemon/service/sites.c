#include "daemon/service/sites.h"

#include <string.h>

#include "daemon/rpc/utf8.h"

typedef struct {
    Arena *arena;
    Fleet *fleet;
    Placement main;
    DeviceSet avoided;
    Sites sites;
    CompileRequest *request;
} Chooser;

/* Names that mean the same devices are one site, so that nothing is cut between them. */
static Status find_site(Chooser *chooser, const Station *station, DeviceSet devices, int *out_site)
{
    Sites *sites = &chooser->sites;
    for (*out_site = 0; *out_site < sites->count; ++*out_site)
        if (sites->items[*out_site].devices == devices)
            return OK;
    if (sites->count == MAX_SITES)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "a request may use at most %d devices", MAX_SITES);
    sites->items[sites->count++] = (Site){devices, station->index};
    LIST_PUSH(chooser->arena, chooser->request->other_targets, station->info.target);
    return OK;
}

static Status place_pin(Chooser *chooser, const GivenPin *given)
{
    Placement placement = chooser->main;
    placement.name = given->device;
    placement.soft = false;
    placement.avoided |= chooser->avoided;
    const Station *station;
    DeviceSet devices;
    Pin pin = {.glob = given->glob};
    Status unplaced = placement_choose(chooser->fleet, placement, &station, &devices);
    if (unplaced && !chooser->main.soft)
        return unplaced;
    if (unplaced)
        status_free(unplaced);
    else
        TRY(find_site(chooser, station, devices, &pin.site));
    LIST_PUSH(chooser->arena, chooser->request->pins, pin);
    return OK;
}

Status sites_choose(Arena *arena, Fleet *fleet, const Invocation *invocation, DeviceSet avoided_by_pins,
                    Sites *out_sites, CompileTask *out_task)
{
    const Station *station;
    DeviceSet devices;
    TRY(placement_choose(fleet, invocation->placement, &station, &devices));
    *out_task = invocation_task(invocation, station->info.backend, &station->info.target);
    Sites sites = {NEW_ARRAY(arena, Site, invocation->pins.count + 1), 1};
    sites.items[0] = (Site){devices, station->index};
    Chooser chooser = {arena, fleet, invocation->placement, avoided_by_pins, sites, &out_task->request};
    FOR_EACH (given, invocation->pins)
        TRY(status_context(place_pin(&chooser, given), "placing \"%s\"", given->glob));
    *out_sites = chooser.sites;
    return OK;
}

DeviceSet sites_unlike_main(const Fleet *fleet, Sites sites)
{
    const Target *main = &fleet->stations[sites.items[0].device]->info.target;
    DeviceSet unlike = 0;
    FOR_EACH (site, sites)
        if (memcmp(&fleet->stations[site->device]->info.target, main, sizeof *main) != 0)
            unlike |= site->devices;
    return unlike;
}

const char *sites_describe(Arena *arena, Sites sites, const DeviceView *view, const Program *program)
{
    Text text = {.arena = arena};
    FOR_EACH (node, program->nodes) {
        char *name = utf8_for_reply(arena, node->name);
        for (char *newline = name; (newline = strchr(newline, '\n'));)
            *newline = '?';
        text_format(&text, "%s=%s\n", name, view_name(view, sites.items[node->site].device));
    }
    return text_string(&text);
}
