#include "backends/backend.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "backends/cpu/cpu.h"
#include "backends/cuda/cuda.h"
#include "backends/opencl/opencl.h"

static const Backend *const backends[] = {&cpu_backend, &cuda_backend, &opencl_backend};

static const Backend *find_by_prefix(const char *name, size_t length)
{
    for (int i = 0; i < COUNT_OF(backends); i++)
        if (strlen(backends[i]->name) == length && strncasecmp(backends[i]->name, name, length) == 0)
            return backends[i];
    return NULL;
}

static Status no_such_backend(const char *name)
{
    Arena arena = {0};
    Text known = {.arena = &arena};
    for (int i = 0; i < COUNT_OF(backends); i++)
        text_format(&known, "%s%s", i ? ", " : "", backends[i]->name);
    Status status = status_error(STATUS_NOT_FOUND, "no back end for \"%s\" (this version has %s)", name,
                                 text_string(&known));
    arena_free(&arena);
    return status;
}

const Backend *backend_find(const char *name)
{
    return find_by_prefix(name, strlen(name));
}

Status backend_enter_sandbox(const char *name)
{
    const Backend *backend = name ? backend_find(name) : NULL;
    return sandbox_enter(backend ? backend->sandbox : SANDBOX_NO_SOCKETS);
}

Status backend_discover(Arena *arena, const DeviceSpec *spec, DeviceInfos *out_infos)
{
    *out_infos = (DeviceInfos){0};
    const Backend *backend = backend_find(spec->backend);
    if (!backend)
        return no_such_backend(spec->backend);
    TRY(backend->discover(arena, spec, out_infos));
    FOR_EACH (info, *out_infos)
        snprintf(info->backend, sizeof info->backend, "%s", backend->name);
    return OK;
}

Status backend_parse_target(const char *name, const Backend **out_backend, Target *out_target)
{
    size_t length = strcspn(name, ":");
    *out_backend = find_by_prefix(name, length);
    if (!*out_backend)
        return no_such_backend(name);
    return (*out_backend)->parse_target(name[length] ? name + length + 1 : NULL, out_target);
}

Component *device_info_add_component(DeviceInfo *info, const char *name, const char *built_against,
                                     const char *loaded)
{
    Component *component = &info->components[info->component_count++];
    snprintf(component->name, sizeof component->name, "%s", name);
    snprintf(component->built_against, sizeof component->built_against, "%s", built_against);
    snprintf(component->loaded, sizeof component->loaded, "%s", loaded);
    return component;
}

void kernel_batch_keep(void *binaries, int index, Bytes binary)
{
    ((Bytes *)binaries)[index] = binary;
}
