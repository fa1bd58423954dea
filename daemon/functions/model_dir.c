#include "daemon/functions/model_dir.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "common/file.h"
#include "common/log.h"
#include "daemon/repository/model_read.h"
#include "daemon/rpc/utf8.h"

enum { MAX_SPECIFIC_VERSIONS = 1024 };

/* One model's folder. */
typedef struct {
    Arena *arena;
    const char *root, *name;
    Model *model;
    Names versions; /* the lowest first */
    FoundFiles *found;
} Folder;

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

/* Numbers in names sort by value. */
Status model_dir_list(Arena *arena, const char *folder, Names *out_entries)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, is_visible, versionsort);
    if (count < 0)
        return status_from_errno(errno, "cannot read the folder %s", folder);
    for (int i = 0; i < count; i++) {
        LIST_PUSH(arena, *out_entries, arena_format(arena, "%s", entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
    return OK;
}

bool model_dir_has_folder(const char *folder, const char *name)
{
    Arena arena = {0};
    bool has = folder && !strchr(name, '/') && file_is_folder(arena_format(&arena, "%s/%s", folder, name));
    arena_free(&arena);
    return has;
}

static bool is_version(const char *name)
{
    return name[strspn(name, "0123456789")] == '\0' && (name[0] != '0' || name[1] == '\0');
}

static bool holds(const Folder *folder, const char *version, const char *file_name)
{
    struct stat about;
    return lstat(arena_format(folder->arena, "%s/%s/%s/%s", folder->root, folder->name, version, file_name),
                 &about) == 0;
}

static const char *model_file_name(const Folder *folder)
{
    const char *given = folder->model ? folder->model->config->default_model_filename : "";
    return given[0] ? given : "model.onnx";
}

/* A model with external files may be a folder of that name, with model.onnx inside. */
static void add_version(Folder *folder, const char *version, Status failure)
{
    Arena *arena = folder->arena;
    const char *path = arena_format(arena, "%s/%s/%s", folder->name, version, model_file_name(folder));
    if (model_is_ensemble(folder->model) || !version[0] || (failure && folder->model))
        path = arena_format(arena, "%s/config.pbtxt", folder->name);
    else if (file_is_folder(arena_format(arena, "%s/%s", folder->root, path)))
        path = arena_format(arena, "%s/model.onnx", path);
    FunctionFile file = {FUNCTION_ONNX, folder->name, path, .version = version};
    LIST_PUSH(arena, *folder->found, (FoundFile){file, model_retain(folder->model), failure});
}

/* For a model that cannot be served at any version. */
static void add_failure(Folder *folder, Status failure)
{
    add_version(folder, folder->versions.count ? folder->versions.items[folder->versions.count - 1] : "",
                failure);
}

/* With no back end named, Triton goes by the file's name. */
static void add_without_onnx(Folder *folder)
{
    static const char *const others[][2] = {
        {"model.py", "python"},           {"model.plan", "tensorrt"},         {"model.pt", "pytorch"},
        {"model.graphdef", "tensorflow"}, {"model.savedmodel", "tensorflow"}, {"model.xml", "openvino"},
    };
    Status failure = OK;
    FOR_EACH (version, folder->versions)
        for (int i = 0; i < COUNT_OF(others) && !failure; i++)
            if (holds(folder, *version, others[i][0]))
                failure = status_context(model_refuse_back_end(others[i][1]), "%s/%s/%s", folder->name,
                                         *version, others[i][0]);
    if (!failure && folder->model)
        failure = status_error(STATUS_NOT_FOUND, "no version has the model's file; put it at %s/1/%s",
                               folder->name, model_file_name(folder));
    if (failure)
        add_failure(folder, failure);
}

static void add_specific(Folder *folder, Names usable, const Inference__ModelVersionPolicy__Specific *policy)
{
    Names added = {0};
    for (size_t i = 0; i < policy->n_versions && i < MAX_SPECIFIC_VERSIONS; i++) {
        const char *version = arena_format(folder->arena, "%" PRId64, policy->versions[i]);
        if (names_contain(added, version))
            continue;
        LIST_PUSH(folder->arena, added, version);
        add_version(folder, version,
                    names_contain(usable, version)
                        ? OK
                        : status_error(STATUS_NOT_FOUND, "version_policy names %s, but %s/%s has no model",
                                       version, folder->name, version));
    }
}

static void add_by_policy(Folder *folder, Names usable)
{
    const Inference__ModelVersionPolicy *policy =
        folder->model ? folder->model->config->version_policy : NULL;
    int before = folder->found->count;
    int64_t count = 1;
    switch (policy ? policy->policy_choice_case : 0) {
    case INFERENCE__MODEL_VERSION_POLICY__POLICY_CHOICE_LATEST: count = policy->latest->num_versions; break;
    case INFERENCE__MODEL_VERSION_POLICY__POLICY_CHOICE_ALL: count = usable.count; break;
    case INFERENCE__MODEL_VERSION_POLICY__POLICY_CHOICE_SPECIFIC:
        count = 0;
        add_specific(folder, usable, policy->specific);
        break;
    default: break;
    }
    for (int i = count < usable.count ? usable.count - (int)count : 0; i < usable.count; i++)
        add_version(folder, usable.items[i], OK);
    if (folder->found->count == before)
        add_failure(folder, status_error(STATUS_INVALID_ARGUMENT,
                                         "%s/config.pbtxt: version_policy serves no version", folder->name));
}

/* An ensemble's version folder is empty, and so is often lost on the way. */
static void add_versions(Folder *folder)
{
    Names usable = {0};
    FOR_EACH (version, folder->versions)
        if (model_is_ensemble(folder->model) || holds(folder, *version, model_file_name(folder)))
            LIST_PUSH(folder->arena, usable, *version);
    if (usable.count == 0 && model_is_ensemble(folder->model))
        LIST_PUSH(folder->arena, usable, "1");
    if (usable.count > 0)
        add_by_policy(folder, usable);
    else
        add_without_onnx(folder);
}

static void read_folder(Folder *folder, const char *path, const char *config)
{
    Names entries = {0};
    log_failure(model_dir_list(folder->arena, path, &entries));
    FOR_EACH (entry, entries)
        if (is_version(*entry))
            LIST_PUSH(folder->arena, folder->versions, *entry);
    Status failure = model_read(path, folder->name, config, &folder->model);
    if (failure)
        add_failure(folder, failure);
    else
        add_versions(folder);
    model_release(folder->model);
}

void found_file_release(FoundFile *found)
{
    model_release(found->model);
    status_free(found->failure);
    *found = (FoundFile){.file = found->file};
}

void model_dir_read(Arena *arena, const char *folder, const char *entry, const char *config,
                    FoundFiles *found)
{
    const char *path = arena_format(arena, "%s/%s", folder, entry), *shown = utf8_for_reply(arena, entry);
    int before = found->count;
    FunctionFile file;
    if (file_is_folder(path))
        read_folder(&(Folder){arena, folder, entry, .found = found}, path, config);
    else if (function_file_from_name(arena, entry, &file))
        LIST_PUSH(arena, *found, (FoundFile){.file = file});
    if (found->count == before || strcmp(shown, entry) == 0)
        return;
    log_warning("%s/%s is skipped: no client could name it, as it is not UTF-8", folder, shown);
    while (found->count > before)
        found_file_release(&found->items[--found->count]);
}
