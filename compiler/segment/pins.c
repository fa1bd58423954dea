#include "compiler/segment/pins.h"

#include <fnmatch.h>
#include <string.h>

#include "common/spelling.h"

enum { SHOWN_NAMES = 5, LONGEST_SHOWN = 200 };

/* A name may hold brackets, and still means itself. */
static bool matches(const char *glob, const char *name)
{
    return strcmp(glob, name) == 0 || fnmatch(glob, name, 0) == 0;
}

static bool matches_name(const char *glob, const NodeName *node)
{
    return matches(glob, node->name);
}

static bool matches_output(const char *glob, const NodeName *node)
{
    FOR_EACH (output, node->outputs)
        if (**output && matches(glob, *output))
            return true;
    return false;
}

static bool pin_matching(const Pin *pin, bool (*test)(const char *, const NodeName *), NodeNames nodes,
                         PlacedNode *placed)
{
    bool found = false;
    for (int i = 0; i < nodes.count; i++) {
        if (test(pin->glob, &nodes.items[i])) {
            placed[i].site = pin->site;
            found = true;
        }
    }
    return found;
}

/* Exporters put a path before the part that people remember, so a name that holds the pattern comes first. */
static const char *nearest_name(Arena *arena, const char *glob, Names names)
{
    const char *anywhere = arena_format(arena, "*%s*", glob);
    FOR_EACH (name, names)
        if (fnmatch(anywhere, *name, FNM_CASEFOLD) == 0)
            return *name;
    return spelling_nearest(glob, names.items, names.count);
}

static Status refuse_pin(Arena *arena, const char *glob, NodeNames nodes)
{
    Names names = {0};
    FOR_EACH (node, nodes)
        LIST_PUSH(arena, names, node->name);
    if (names.count == 0)
        return status_error(STATUS_INVALID_ARGUMENT, "no node matches \"%s\", as there are none", glob);
    Text shown = {.arena = arena};
    for (int i = 0; i < names.count && i < SHOWN_NAMES; i++)
        text_format(&shown, "%s%.*s", i ? ", " : "", LONGEST_SHOWN, names.items[i]);
    if (names.count > SHOWN_NAMES)
        text_format(&shown, " and %d more, which --log-placement lists", names.count - SHOWN_NAMES);
    return status_error(STATUS_INVALID_ARGUMENT,
                        "no node matches \"%s\"; the nearest is \"%.*s\" (it has %s)", glob, LONGEST_SHOWN,
                        nearest_name(arena, glob, names), text_string(&shown));
}

Status pins_apply(Arena *arena, Pins pins, NodeNames nodes, PlacedNodes *out_nodes)
{
    *out_nodes = (PlacedNodes){0};
    FOR_EACH (node, nodes)
        LIST_PUSH(arena, *out_nodes, (PlacedNode){.name = node->name});
    FOR_EACH (pin, pins)
        if (!pin_matching(pin, matches_name, nodes, out_nodes->items) &&
            !pin_matching(pin, matches_output, nodes, out_nodes->items))
            return refuse_pin(arena, pin->glob, nodes);
    return OK;
}
