#include "daemon/repository/check.h"

#include <signal.h>
#include <stdio.h>

#include "common/log.h"
#include "daemon/functions/loader.h"

static void print_verdict(const Listing *listing)
{
    printf("%s%s%s: ", listing->name, listing->file.version[0] ? ", version " : "", listing->file.version);
    if (listing->failure) {
        printf("UNAVAILABLE: %s\n", status_message(listing->failure));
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
    const Registry *registry = owner;
    Arena arena = {0};
    ListingList listings = registry_list(&arena, registry, NOBODY, LIST_FUNCTIONS);
    FOR_EACH (listing, listings)
        if ((*listing)->origin == ORIGIN_MODEL_DIR)
            print_verdict(*listing);
    arena_free(&arena);
    uv_stop(registry->loop);
}

void check_model_dir_and_print(const Config *config)
{
    static PlanCache plans;
    uv_loop_t loop;
    CompilePool pool;
    Registry registry;
    Loader *loader;
    if (!config->model_dir || uv_loop_init(&loop) != 0)
        return;
    signal(SIGPIPE, SIG_IGN);
    compile_pool_open(&pool, &loop, config);
    plan_cache_open(&plans, &pool, NULL);
    registry_open(&registry, &loop, &plans, NULL, config->state_dir);
    Status failure = loader_start(&registry, &pool, (LoadOrder){.folder = config->model_dir}, print_verdicts,
                                  &registry, &loader);
    if (!failure)
        uv_run(&loop, UV_RUN_DEFAULT);
    log_failure(failure);
    registry_close(&registry);
    plan_cache_close(&plans);
    compile_pool_close(&pool);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
}
