#include "config/devices.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "config/config.h"

enum { MAX_CORES = 1024 };

typedef LIST(int) Cores;

static Status read_backend(Arena *arena, const Node *node, void *out)
{
    static const char *const built[] = {"cpu"}, *const planned[] = {"cuda", "opencl"};
    for (int i = 0; i < COUNT_OF(planned); i++)
        if (strcasecmp(node->text, planned[i]) == 0)
            return node_error(node, "the back end \"%s\" is not supported by this version, which has cpu",
                              planned[i]);
    return value_read_choice(arena, node, built, COUNT_OF(built), out);
}

static Status read_isa(Arena *arena, const Node *node, void *out)
{
    static const char *const choices[] = {"auto", "avx512", "avx2", "neon", "generic"};
    const char **isa = out;
    TRY(value_read_choice(arena, node, choices, COUNT_OF(choices), isa));
    if (*isa == choices[0])
        *isa = NULL;
    return OK;
}

/* Gives -1 if no core's number is there. */
static int parse_core(const char **text)
{
    *text += strspn(*text, " ");
    if (!isdigit((unsigned char)**text))
        return -1;
    char *end;
    long core = strtol(*text, &end, 10);
    *text = end + strspn(end, " ");
    return core < MAX_CORES ? (int)core : -1;
}

static bool has_core(const int *cores, int count, int core)
{
    for (int i = 0; i < count; i++)
        if (cores[i] == core)
            return true;
    return false;
}

/* "3", "0-3" or "0-3,8", as taskset has it. */
static Status read_core_ranges(Arena *arena, const Node *node, void *out)
{
    Cores *cores = out;
    TRY(value_expect_scalar(node, "0 or 0-3"));
    const char *text = node->text;
    do {
        int first = parse_core(&text), last = first;
        if (*text == '-') {
            text++;
            last = parse_core(&text);
        }
        if (first < 0 || last < first || (*text && *text != ','))
            return node_error(node, "cores: cannot read \"%s\"; write numbers below %d, like [0, 1] or 0-3",
                              node->text, MAX_CORES);
        for (int core = first; core <= last; core++) {
            if (has_core(cores->items, cores->count, core))
                return node_error(node, "cores: core %d is listed twice", core);
            LIST_PUSH(arena, *cores, core);
        }
    } while (*text++);
    return OK;
}

static Status read_cores(Arena *arena, const Node *node, void *out)
{
    if (strcasecmp(node->text, "all") == 0)
        return OK;
    if (node->kind == NODE_SCALAR && node->text[strspn(node->text, "0123456789")] == '\0')
        return node_error(node, "cores: %s could be a count or a core; list the cores, like [%s] or 0-3",
                          node->text, node->text);
    Cores cores = {0};
    TRY(value_read_each(arena, node, read_core_ranges, &cores));
    DeviceSpec *device = out;
    device->cores = cores.items;
    device->core_count = cores.count;
    return OK;
}

static Status read_device_settings(Arena *arena, const Node *node, DeviceSpec *device)
{
    if (node->kind == NODE_SCALAR)
        return read_backend(arena, node, &device->backend);

    /* The back end decides what the other keys mean, so a mistake in it is the one to report. */
    FOR_EACH (child, node->children)
        if (strcmp(child->key, "backend") == 0 && child->kind != NODE_EMPTY)
            TRY(read_backend(arena, child, &device->backend));
    Setting settings[] = {
        {"backend", read_backend, &device->backend},
        {"cores", read_cores, device},
        {"memory", value_read_size, &device->memory},
        {"isa", read_isa, &device->isa},
        {.key = "cards"},
        {.key = "preallocate"},
    };
    return value_read_settings(arena, node, settings, COUNT_OF(settings));
}

static bool overlap(const DeviceSpec *a, const DeviceSpec *b)
{
    for (int i = 0; i < a->core_count; i++)
        if (has_core(b->cores, b->core_count, a->cores[i]))
            return true;
    return a->core_count == 0 || b->core_count == 0;
}

static Status read_device(Arena *arena, const Node *node, void *out)
{
    Config *config = out;
    if (config->devices.count == MAX_DEVICES)
        return node_error(node, "there may be at most %d devices", MAX_DEVICES);
    DeviceSpec device = {0};
    TRY(read_device_settings(arena, node, &device));
    if (!device.backend)
        return node_error(node, "this device needs a back end, as in `backend: cpu`");

    int number = 0;
    FOR_EACH (earlier, config->devices) {
        if (strcmp(earlier->backend, device.backend) != 0)
            continue;
        number++;
        if (overlap(earlier, &device))
            earlier->shares_cores = device.shares_cores = true;
    }
    device.name = arena_format(arena, "%s:%d", device.backend, number);
    LIST_PUSH(arena, config->devices, device);
    return OK;
}

Status devices_read(Arena *arena, const Node *node, void *out)
{
    return value_read_each(arena, node, read_device, out);
}
