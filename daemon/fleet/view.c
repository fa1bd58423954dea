#include "daemon/fleet/view.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "common/prefix.h"
#include "common/text.h"

static bool is_of_backend(const VisibleDevice *item, const char *backend)
{
    size_t length = strlen(backend);
    return strncasecmp(item->name, backend, length) == 0 && item->name[length] == ':';
}

void view_add(DeviceView *view, int device, const char *backend)
{
    if (view->set & ONE_DEVICE(device))
        return;
    uint8_t number = 0;
    for (int i = 0; i < view->count; i++)
        number += is_of_backend(&view->items[i], backend);
    VisibleDevice *item = &view->items[view->count++];
    item->device = (uint8_t)device;
    snprintf(item->name, sizeof item->name, "%.10s:%d", backend, number);
    view->set |= ONE_DEVICE(device);
}

void view_remove(DeviceView *view, DeviceSet devices)
{
    int count = 0;
    for (int i = 0; i < view->count; i++)
        if (!(devices & ONE_DEVICE(view->items[i].device)))
            view->items[count++] = view->items[i];
    view->count = count;
    view->set &= ~devices;
}

const char *view_name(const DeviceView *view, int device)
{
    for (int i = 0; i < view->count; i++)
        if (view->items[i].device == device)
            return view->items[i].name;
    return "a device";
}

DeviceSet view_find(const DeviceView *view, const char *name)
{
    name = skip_prefix(skip_prefix(name, "/"), "device:");
    DeviceSet named = 0;
    for (const VisibleDevice *item = view->items; item < view->items + view->count; item++)
        if (strcasecmp(name, item->name) == 0 || is_of_backend(item, name))
            named |= ONE_DEVICE(item->device);
    return named;
}

Status view_refuse(const DeviceView *view, const char *name)
{
    Arena arena = {0};
    Text known = {.arena = &arena};
    for (int i = 0; i < view->count; i++)
        text_format(&known, "%s%s", i ? ", " : "", view->items[i].name);
    Status refusal = status_error(STATUS_NOT_FOUND, "no device \"%s\" (there is %s)", name,
                                  view->count ? text_string(&known) : "none");
    arena_free(&arena);
    return refusal;
}
