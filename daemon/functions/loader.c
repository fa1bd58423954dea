/* Another thread reads the configurations. Each file is then described, and each composite is written and
 * described once its members have been. */
#include <string.h>

#include "common/file.h"
#include "daemon/functions/file_load.h"
#include "daemon/owned.h"

static void free_if_idle(Loader *loader)
{
    if (loader->unfinished > 0)
        return;
    for (int i = 0; i < loader->count; i++) {
        composite_release(&loader->loads[i].composite);
        file_close(&loader->loads[i].memfd);
        loaded_file_release(&loader->files[i]);
    }
    FOR_EACH (found, loader->found)
        found_file_release(found);
    owned_free(loader);
}

void loader_cancel(Loader *loader)
{
    for (int i = 0; i < loader->count; i++) {
        if (loader->loads[i].compilation) {
            compile_pool_cancel(loader->loads[i].compilation);
            loader->unfinished--;
        }
    }
    Loader *next = TAILQ_NEXT(loader, link);
    if (next && loader == TAILQ_FIRST(&loader->registry->loaders))
        alarm_set(next->pacer, 0);
    TAILQ_REMOVE(&loader->registry->loaders, loader, link);
    alarm_free(loader->pacer);
    loader->pacer = NULL;
    free_if_idle(loader);
}

/* The loader may be gone afterwards. */
static void end_work(Loader *loader)
{
    loader->unfinished--;
    if (!loader->pacer)
        free_if_idle(loader);
    else if (loader->unfinished == 0)
        alarm_set(loader->pacer, 0);
}

/* ---- Each file ---- */

static void on_described(void *owner, TaskResult *result)
{
    FileLoad *load = owner;
    load->compilation = NULL;
    loaded_file_fill(&load->loader->arena, load->loaded, result);
    if (load->is_assembled)
        assembly_finish(load);
    end_work(load->loader);
}

static void describe(FileLoad *load)
{
    Loader *loader = load->loader;
    const FunctionFile *file = &load->loaded->file;
    CompileTask task = function_file_task(file);
    task.source = load->memfd;
    task.path = arena_format(&loader->arena, "%s/%s", loader->order.folder, file->file_name);
    CompileClaim claim = {.client = NOBODY, .priority = PRIORITY_NORMAL};
    load->compilation = compile_pool_submit(loader->pool, &task, claim, on_described, load);
    loader->unfinished++;
}

static void write_composite(uv_work_t *work)
{
    FileLoad *load = work->data;
    load->writing_failure = composite_write(&load->composite, &load->memfd);
}

static void on_written(uv_work_t *work, int cancelled)
{
    (void)cancelled;
    FileLoad *load = work->data;
    composite_release(&load->composite);
    load->loaded->failure = status_context(load->writing_failure, "%s", load->loaded->file.file_name);
    if (!load->loaded->failure && load->loader->pacer)
        describe(load);
    end_work(load->loader);
}

static bool assemble_some(Loader *loader)
{
    bool has_moved = false;
    for (FileLoad *load = loader->loads; load < loader->loads + loader->count; load++) {
        if (!assembly_try(load))
            continue;
        has_moved = true;
        if (load->composite.graph.data) {
            loader->unfinished++;
            uv_queue_work(loader->pool->loop, &load->writing, write_composite, on_written);
        }
    }
    return has_moved;
}

/* ---- The whole ---- */

static void scan(uv_work_t *work)
{
    Loader *loader = work->data;
    const LoadOrder *order = &loader->order;
    FOR_EACH (entry, loader->entries) {
        const char *config = order->name && strcmp(order->name, *entry) == 0 ? order->config : NULL;
        model_dir_read(&loader->arena, order->folder, *entry, config, &loader->found);
    }
}

static void describe_found(Loader *loader)
{
    assembly_choose(loader);
    loader->files = NEW_ARRAY(&loader->arena, LoadedFile, loader->found.count);
    loader->loads = NEW_ARRAY(&loader->arena, FileLoad, loader->found.count);
    FOR_EACH (found, loader->found) {
        if (loader->order.name && !names_contain(loader->chosen, found->file.name))
            continue;
        FileLoad *load = &loader->loads[loader->count];
        *load = (FileLoad){loader, &loader->files[loader->count++], found->model, .writing.data = load,
                           .memfd = -1};
        *load->loaded = (LoadedFile){found->file, .failure = status_copy(found->failure)};
        if (!found->failure && !model_is_ensemble(found->model))
            describe(load);
    }
}

static void on_scanned(uv_work_t *work, int cancelled)
{
    (void)cancelled;
    Loader *loader = work->data;
    if (loader->pacer)
        describe_found(loader);
    end_work(loader);
}

static void finish(Loader *loader)
{
    LoopCallback *done = loader->done;
    void *owner = loader->owner;
    if (!loader->order.only_waits)
        registry_publish(loader->registry, loader->files, loader->count,
                         loader->order.name ? &loader->chosen : NULL);
    loader_cancel(loader);
    done(owner);
}

/* For whenever it has the turn, and nothing is unfinished. */
static void go_on(void *context)
{
    Loader *loader = context;
    if (loader->entries.count > 0 && !loader->scanning.data) {
        loader->scanning.data = loader;
        loader->unfinished++;
        uv_queue_work(loader->pool->loop, &loader->scanning, scan, on_scanned);
        return;
    }
    while (loader->unfinished == 0 && assemble_some(loader))
        continue;
    if (loader->unfinished == 0)
        finish(loader);
}

Status loader_start(Registry *registry, CompilePool *pool, LoadOrder order, LoopCallback *done, void *owner,
                    Loader **out_loader)
{
    Loader *loader = NEW_OWNED(Loader);
    Arena *arena = &loader->arena;
    Status failure = order.folder ? model_dir_list(arena, order.folder, &loader->entries) : OK;
    if (failure) {
        owned_free(loader);
        return status_context(failure, "model_dir");
    }
    loader->registry = registry;
    loader->pool = pool;
    loader->order = (LoadOrder){arena_duplicate(arena, order.folder), arena_duplicate(arena, order.name),
                                arena_duplicate(arena, order.config), order.only_waits};
    loader->pacer = alarm_create(pool->loop, go_on, loader);
    loader->done = done;
    loader->owner = owner;
    if (TAILQ_EMPTY(&registry->loaders))
        alarm_set(loader->pacer, 0);
    TAILQ_INSERT_TAIL(&registry->loaders, loader, link);
    *out_loader = loader;
    return OK;
}
