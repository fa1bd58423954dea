/* The devices that a caller sees, under the names that it knows them by. Nothing that a caller is told names
 * a device in any other way. */
#pragma once

#include "common/status.h"
#include "scheduler/scheduler.h"

typedef struct {
    uint8_t device; /* its place in the fleet */
    char name[15];  /* "cuda:0": numbered from 0 for each back end, in the view's order */
} VisibleDevice;

/* Plain data. It starts zeroed. */
typedef struct {
    DeviceSet set;
    bool shows_faults; /* why a device is down, which may name the machine's cards and cores */
    int count;
    VisibleDevice items[MAX_DEVICES];
} DeviceView;

/* One that is there already keeps its place. */
void view_add(DeviceView *view, int device, const char *backend);

/* The others keep their names. */
void view_remove(DeviceView *view, DeviceSet devices);

/* "a device" for one that it does not show. */
const char *view_name(const DeviceView *view, int device);

/* Those that "cuda:1", "/device:CPU:1" or just "cuda" means. */
DeviceSet view_find(const DeviceView *view, const char *name);

/* The NOT_FOUND for a name that means none. */
MUST_USE Status view_refuse(const DeviceView *view, const char *name);
