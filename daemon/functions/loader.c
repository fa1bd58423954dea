#include "daemon/functions/loader.h"

#include "daemon/functions/model_dir.h"
#include "daemon/owned.h"

typedef struct {
    Loader *loader;
    LoadedFile *loaded;
    Compilation *compilation; /* NULL once it has ended */
} FileLoad;

struct Loader {
    Arena arena;
    Registry *registry;
    int count, unfinished;
    LoadedFile *files;
    FileLoad *loads;
    Alarm *finisher;
    LoopCallback *done;
    void *owner;
};

void loader_cancel(Loader *loader)
{
    for (int i = 0; i < loader->count; i++) {
        if (loader->loads[i].compilation)
            compile_pool_cancel(loader->loads[i].compilation);
        loaded_file_release(&loader->files[i]);
    }
    alarm_free(loader->finisher);
    owned_free(loader);
}

static void finish(void *context)
{
    Loader *loader = context;
    LoopCallback *done = loader->done;
    void *owner = loader->owner;
    registry_publish(loader->registry, loader->files, loader->count);
    loader_cancel(loader);
    done(owner);
}

static void on_described(void *owner, TaskResult *result)
{
    FileLoad *load = owner;
    Loader *loader = load->loader;
    load->compilation = NULL;
    loaded_file_fill(&loader->arena, load->loaded, result);
    if (--loader->unfinished == 0)
        alarm_set(loader->finisher, 0);
}

Status loader_start(Registry *registry, CompilePool *pool, const char *folder, LoopCallback *done,
                    void *owner, Loader **out_loader)
{
    Loader *loader = NEW_OWNED(Loader);
    Arena *arena = &loader->arena;
    FunctionFiles found = {0};
    Status failure = folder ? model_dir_scan(arena, folder, &found) : OK;
    if (failure) {
        owned_free(loader);
        return status_context(failure, "model_dir");
    }
    loader->registry = registry;
    loader->count = loader->unfinished = found.count;
    loader->files = NEW_ARRAY(arena, LoadedFile, found.count);
    loader->loads = NEW_ARRAY(arena, FileLoad, found.count);
    loader->finisher = alarm_create(pool->loop, finish, loader);
    loader->done = done;
    loader->owner = owner;

    CompileClaim claim = {.client = NOBODY, .priority = PRIORITY_NORMAL};
    for (int i = 0; i < found.count; i++) {
        CompileTask task = function_file_task(&found.items[i]);
        task.path = arena_format(arena, "%s/%s", folder, found.items[i].file_name);
        loader->files[i].file = found.items[i];
        FileLoad *load = &loader->loads[i];
        *load = (FileLoad){loader, &loader->files[i],
                           compile_pool_submit(pool, &task, claim, on_described, load)};
    }
    if (found.count == 0)
        alarm_set(loader->finisher, 0);
    *out_loader = loader;
    return OK;
}
