/* Finds devices for a request's sites: its main one, and those to which it pins nodes. */
#pragma once

#include "daemon/service/invocation.h"

typedef struct {
    DeviceSet devices; /* that may run its segments; once one has, only that one */
    int device;        /* the one that has, or else the one that it was planned for */
} Site;

typedef struct {
    Site *items; /* numbered as in the task's pins */
    int count;
} Sites;

/* Chooses them, and gives the task that plans the invocation for them. With soft placement, a pin that cannot
 * be met without `avoided_by_pins` goes to the main site. */
MUST_USE Status sites_choose(Arena *arena, Fleet *fleet, const Invocation *invocation,
                             DeviceSet avoided_by_pins, Sites *out_sites, CompileTask *out_task);

/* The devices of those sites whose target is not the main one's. */
DeviceSet sites_unlike_main(const Fleet *fleet, Sites sites);

/* A line NODE=DEVICE for each of the program's nodes. */
const char *sites_describe(Arena *arena, Sites sites, const DeviceView *view, const Program *program);
