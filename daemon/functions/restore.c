#include "daemon/functions/restore.h"

#include "common/file.h"
#include "common/log.h"
#include "daemon/functions/uploads.h"
#include "daemon/owned.h"
#include "daemon/store/store.h"

typedef struct {
    struct Restorer *restorer;
    const char *client;
    StoredFile *stored;
    LoadedFile loaded;
    Compilation *compilation; /* NULL unless it is being checked */
} Restoral;

typedef struct Restorer {
    Arena arena;
    Registry *registry;
    ClientTable *clients;
    uv_work_t work;
    const char *state_dir;
    LIST(Restoral) restorals;
    int unfinished;
    bool is_reading, is_cancelled;
} Restorer;

static void free_restorer(Restorer *restorer)
{
    FOR_EACH (restoral, restorer->restorals) {
        if (restoral->compilation)
            compile_pool_cancel(restoral->compilation);
        loaded_file_release(&restoral->loaded);
        file_close(&restoral->stored->source);
    }
    owned_free(restorer);
}

/* Some of the file's names may have been replaced or unloaded since. */
static void list_file(Restorer *restorer, const Restoral *restoral)
{
    Arena *arena = &restorer->arena;
    const LoadedFile *loaded = &restoral->loaded;
    Names names = restoral->stored->names;
    Upload upload = {
        .shelf =
            registry_shelf(restorer->registry, client_table_reserve(restorer->clients, restoral->client)),
        .file = &loaded->file,
        .size = restoral->stored->header.size,
        .schedules = names_contain(names, loaded->file.file_name) ? loaded->schedules : NULL,
    };
    FOR_EACH (function, loaded->functions)
        if (names_contain(names, (*function)->signature.name))
            LIST_PUSH(arena, upload.functions, *function);
    if (loaded->failure) {
        log_warning("%s of client %s did not load: %s", loaded->file.file_name, restoral->client,
                    status_message(loaded->failure));
        upload.failed = names;
        upload.failure = loaded->failure;
    }
    uploads_add(arena, restorer->registry, &upload);
}

static void finish_one(Restorer *restorer)
{
    if (--restorer->unfinished > 0)
        return;
    FOR_EACH (restoral, restorer->restorals)
        list_file(restorer, restoral);
    registry_end_restoring(restorer->registry);
    free_restorer(restorer);
}

static void on_described(void *owner, TaskResult *result)
{
    Restoral *restoral = owner;
    restoral->compilation = NULL;
    loaded_file_fill(&restoral->restorer->arena, &restoral->loaded, result);
    file_close(&restoral->stored->source);
    finish_one(restoral->restorer);
}

static void describe(Restorer *restorer, Restoral *restoral)
{
    CompileTask task = function_file_task(&restoral->loaded.file);
    task.source = restoral->stored->source;
    CompileClaim claim = {.client = NOBODY, .priority = PRIORITY_NORMAL};
    restoral->compilation =
        compile_pool_submit(restorer->registry->plans->pool, &task, claim, on_described, restoral);
    restorer->unfinished++;
}

static void on_read(uv_work_t *work, int cancelled)
{
    (void)cancelled;
    Restorer *restorer = work->data;
    restorer->is_reading = false;
    if (restorer->is_cancelled) {
        free_restorer(restorer);
        return;
    }
    restorer->unfinished = 1; /* the reading itself */
    FOR_EACH (restoral, restorer->restorals)
        if (!restoral->loaded.failure)
            describe(restorer, restoral);
    finish_one(restorer);
}

/* It takes the failure. */
static LoadedFile unloaded_file(Arena *arena, const StoredFile *stored)
{
    const char *name = stored->header.file_name;
    LoadedFile loaded = {.file = {FUNCTION_ONNX, name, name, "1"}, .failure = stored->failure};
    if (!function_file_from_name(arena, name, &loaded.file) && !loaded.failure)
        loaded.failure = status_error(STATUS_DATA_LOSS, "%s holds neither a model nor ops", stored->label);
    return loaded;
}

static void read_store(uv_work_t *work)
{
    Restorer *restorer = work->data;
    Arena *arena = &restorer->arena;
    StoredClients clients = store_read_all(arena, restorer->state_dir);
    FOR_EACH (client, clients)
        FOR_EACH (stored, client->files)
            LIST_PUSH(arena, restorer->restorals,
                      (Restoral){restorer, client->client, stored, unloaded_file(arena, stored), NULL});
}

void restore_start(Registry *registry, ClientTable *clients)
{
    Restorer *restorer = registry->restorer = NEW_OWNED(Restorer);
    restorer->registry = registry;
    restorer->clients = clients;
    restorer->state_dir = arena_format(&restorer->arena, "%s", registry->state_dir);
    restorer->is_reading = true;
    restorer->work.data = restorer;
    uv_queue_work(registry->loop, &restorer->work, read_store, on_read);
}

void restore_cancel(Restorer *restorer)
{
    restorer->is_cancelled = true;
    if (!restorer->is_reading)
        free_restorer(restorer);
}
