#include "compiler/graph/values.h"

#include <fnmatch.h>
#include <string.h>

/* A name may hold brackets, and still means itself. */
static bool matches_any(Names globs, const char *name)
{
    FOR_EACH (glob, globs)
        if (strcmp(*glob, name) == 0 || fnmatch(*glob, name, 0) == 0)
            return true;
    return false;
}

static const char *as_in_file_names(Arena *arena, const char *name)
{
    char *dotted = arena_duplicate(arena, name);
    for (char *slash = dotted; (slash = strchr(slash, '/'));)
        *slash = '.';
    return dotted;
}

static bool is_wanted(const NodeValues *values, NodeName node)
{
    if (values->globs.count == 0)
        return true;
    FOR_EACH (output, node.outputs)
        if (**output && matches_any(values->globs, *output))
            return true;
    return matches_any(values->globs, node.name) ||
           matches_any(values->globs, as_in_file_names(values->arena, node.name));
}

void values_note(NodeValues *values, NodeName node, Stage *const *outputs, int output_count)
{
    if (!values)
        return;
    int order = values->node_count++;
    if (!is_wanted(values, node))
        return;
    for (int port = 0; port < output_count; port++)
        if (outputs[port])
            LIST_PUSH(values->arena, values->noted, (NodeValue){{node.name, port, order}, outputs[port]});
}

void values_restart(NodeValues *values)
{
    if (values)
        values->noted.count = values->node_count = 0;
}
