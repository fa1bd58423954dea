#include "daemon/repository/check.h"

#include <signal.h>
#include <stdio.h>

#include "common/log.h"
#include "daemon/fleet/inventory.h"
#include "daemon/fleet/placement.h"
#include "daemon/functions/loader.h"

typedef struct {
    Arena arena;
    const Config *config;
    Registry registry;
    Inventory devices; /* none until a model needs them known, since the drivers may be slow */
} Check;

static bool has_device_for(Check *check, DeviceChoice allowed)
{
    if (allowed.cpus && allowed.gpus == UINT64_MAX)
        return true;
    if (check->devices.count == 0)
        check->devices = inventory_take(&check->arena, check->config);
    FOR_EACH (device, check->devices)
        if (!device->missing &&
            placement_allows_device(device->name, &device->info, allowed.cpus, allowed.gpus))
            return true;
    return false;
}

static void print_verdict(Check *check, const Listing *listing)
{
    bool has_device = !listing->function || has_device_for(check, listing->function->devices);
    printf("%s%s%s: ", listing->name, listing->file.version[0] ? ", version " : "", listing->file.version);
    if (listing->failure || !has_device) {
        printf("UNAVAILABLE: %s\n", listing->failure ? status_message(listing->failure)
                                                     : "instance_group allows none of this machine's "
                                                       "devices; change its kind or gpus, or remove it");
        return;
    }
    printf("READY");
    const Model *model = listing->function ? listing->function->model : NULL;
    if (model && !listing->function->devices.cpus)
        printf(", on GPUs only");
    for (int i = 0; model && i < model->ignored.count; i++)
        printf("%s%s", i ? ", " : "; ignores ", model->ignored.items[i]);
    printf("\n");
}

static void print_verdicts(void *owner)
{
    Check *check = owner;
    ListingList listings = registry_list(&check->arena, &check->registry, NOBODY, LIST_FUNCTIONS);
    FOR_EACH (listing, listings)
        if ((*listing)->origin == ORIGIN_MODEL_DIR)
            print_verdict(check, *listing);
    arena_free(&check->arena);
    uv_stop(check->registry.loop);
}

void check_model_dir_and_print(const Config *config)
{
    static PlanCache plans;
    uv_loop_t loop;
    CompilePool pool;
    Check check = {.config = config};
    Loader *loader;
    if (!config->model_dir || uv_loop_init(&loop) != 0)
        return;
    signal(SIGPIPE, SIG_IGN);
    compile_pool_open(&pool, &loop, config);
    plan_cache_open(&plans, &pool, NULL);
    registry_open(&check.registry, &loop, &plans, NULL, config->state_dir);
    Status failure = loader_start(&check.registry, &pool, (LoadOrder){.folder = config->model_dir},
                                  print_verdicts, &check, &loader);
    if (!failure)
        uv_run(&loop, UV_RUN_DEFAULT);
    log_failure(failure);
    registry_close(&check.registry);
    plan_cache_close(&plans);
    compile_pool_close(&pool);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
}
