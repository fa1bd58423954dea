/* Makes of each described file what its configuration asks for, and of each ensemble a graph of its steps. */
#include <inttypes.h>
#include <string.h>

#include "daemon/functions/file_load.h"
#include "daemon/repository/interface.h"
#include "daemon/repository/model_read.h"

/* ---- What depends on what ---- */

static void add_name(Arena *arena, Names *names, const char *name)
{
    if (!names_contain(*names, name))
        LIST_PUSH(arena, *names, name);
}

static void add_steps_of(Arena *arena, const Model *model, Names *steps)
{
    const Inference__ModelEnsembling *ensemble = model ? model->config->ensemble_scheduling : NULL;
    for (size_t i = 0; ensemble && i < ensemble->n_step && i < MAX_ENSEMBLE_STEPS; i++)
        add_name(arena, steps, arena_format(arena, "%s", ensemble->step[i]->model_name));
}

static void find_all_steps(Loader *loader, FoundFile *found)
{
    Names *steps = &found->file.steps;
    add_steps_of(&loader->arena, found->model, steps);
    for (int i = 0; i < steps->count; i++)
        FOR_EACH (other, loader->found)
            if (strcmp(other->file.name, steps->items[i]) == 0)
                add_steps_of(&loader->arena, other->model, steps);
}

/* An op is loaded with its file. */
static const char *file_of(Loader *loader, const char *name)
{
    const Listing *listing = listings_find(&loader->registry->model_dir, NOBODY, name);
    return listing ? arena_format(&loader->arena, "%s", listing->file.name) : name;
}

static void choose_for_name(Loader *loader, const char *name)
{
    Arena *arena = &loader->arena;
    Names wanted = {0};
    add_name(arena, &wanted, name);
    FOR_EACH (found, loader->found)
        if (strcmp(found->file.name, name) == 0)
            FOR_EACH (step, found->file.steps)
                add_name(arena, &wanted, *step);
    FOR_EACH (one, wanted)
        add_name(arena, &loader->chosen, file_of(loader, *one));
    const Listing *listing;
    TAILQ_FOREACH(listing, &loader->registry->model_dir, link)
    FOR_EACH (step, listing->file.steps)
        if (!listing->is_unloaded && names_contain(wanted, *step))
            add_name(arena, &loader->chosen, file_of(loader, listing->name));
}

void assembly_choose(Loader *loader)
{
    FOR_EACH (found, loader->found)
        find_all_steps(loader, found);
    if (loader->order.name)
        choose_for_name(loader, loader->order.name);
}

/* ---- Finding steps ---- */

/* The best that has been seen for one step. */
typedef struct {
    const char *name, *version; /* the second is NULL for the highest */
    Function *function;
    const char *found_version;
    Status failure; /* borrowed */
} Search;

static void consider(Search *search, const char *version, Function *function, Status failure)
{
    if (search->version && function && strcmp(search->version, version) != 0)
        return;
    if (!function) {
        search->failure = failure;
    } else if (!search->function || strverscmp(version, search->found_version) > 0) {
        search->function = function;
        search->found_version = version;
    }
}

static void search_listings(const Loader *loader, const Listings *listings, Search *search)
{
    const Listing *listing;
    TAILQ_FOREACH(listing, listings, link)
    {
        bool is_replaced = listing->origin == ORIGIN_MODEL_DIR &&
                           (!loader->order.name || names_contain(loader->chosen, listing->file.name));
        if (!is_replaced && strcmp(listing->name, search->name) == 0)
            consider(search, listing->file.version, listing->function, listing->failure);
    }
}

static void search_everywhere(const Loader *loader, Search *search)
{
    for (const LoadedFile *loaded = loader->files; loaded < loader->files + loader->count; loaded++) {
        if (loaded->failure && strcmp(loaded->file.name, search->name) == 0)
            consider(search, loaded->file.version, NULL, loaded->failure);
        FOR_EACH (function, loaded->functions)
            if (strcmp((*function)->signature.name, search->name) == 0)
                consider(search, loaded->file.version, *function, OK);
    }
    search_listings(loader, &loader->registry->model_dir, search);
    if (!search->function && !search->failure)
        search_listings(loader, &loader->registry->built_in, search);
}

static Status find_step(Loader *loader, const Inference__ModelEnsembling__Step *step, Function **out_function)
{
    Search search = {.name = step->model_name};
    if (step->model_version >= 0)
        search.version = arena_format(&loader->arena, "%" PRId64, step->model_version);
    search_everywhere(loader, &search);
    if (!search.function && step->model_version == 0) { /* as when it is left out */
        search.version = NULL;
        search_everywhere(loader, &search);
    }
    *out_function = search.function;
    if (search.function && search.function->signature.lacks)
        return status_error(STATUS_UNIMPLEMENTED, "not implemented: %s", search.function->signature.lacks);
    if (search.function)
        return OK;
    if (search.failure)
        return status_context(status_copy(search.failure), "it is unavailable");
    if (search.version)
        return status_error(STATUS_NOT_FOUND, "model_dir serves no version %s of it; see its version_policy",
                            search.version);
    return status_error(STATUS_NOT_FOUND, "model_dir has no such model; add it, or remove the step");
}

static bool waits_for_steps(const FileLoad *load)
{
    const Loader *loader = load->loader;
    for (const FileLoad *other = loader->loads; other < loader->loads + loader->count; other++)
        if ((!other->is_assembled || other->composite.graph.data) &&
            names_contain(load->loaded->file.steps, other->loaded->file.name))
            return true;
    return false;
}

/* ---- Assembling ---- */

/* One graph runs on one device. Where its steps allow none in common, it may have any of theirs. */
static DeviceChoice choose_devices(DeviceChoice own, Functions steps)
{
    DeviceChoice common = ANY_DEVICE, any = {0};
    FOR_EACH (step, steps) {
        DeviceChoice allowed = (*step)->devices;
        common = (DeviceChoice){common.cpus && allowed.cpus, common.gpus & allowed.gpus};
        any = (DeviceChoice){any.cpus || allowed.cpus, any.gpus | allowed.gpus};
    }
    DeviceChoice chosen = common.cpus || common.gpus ? common : any;
    return (DeviceChoice){chosen.cpus && own.cpus, chosen.gpus & own.gpus};
}

static void borrow_labels(Model *model, const Inference__ModelEnsembling__Step *step,
                          const Function *function)
{
    for (size_t i = 0; i < step->n_output_map; i++)
        model_borrow_labels(model, step->output_map[i]->value, function->model, step->output_map[i]->key);
}

static Status assemble_ensemble(FileLoad *load)
{
    Arena *arena = &load->loader->arena;
    Model *model = load->model;
    const Inference__ModelEnsembling *ensemble = model->config->ensemble_scheduling;
    Functions steps = {0};
    for (int i = 0; i < (int)ensemble->n_step; i++) {
        Function *function = NULL;
        TRY(composite_step_context(find_step(load->loader, ensemble->step[i], &function), ensemble, i));
        LIST_PUSH(arena, steps, function);
        borrow_labels(model, ensemble->step[i], function);
    }
    load->devices = choose_devices(model->devices, steps);
    TRY(interface_check_warm_ups(arena, model, &model->declared));
    return composite_of_ensemble(arena, model, steps, &load->composite);
}

static Status assemble_model(FileLoad *load)
{
    Arena *arena = &load->loader->arena;
    Function *function = load->loaded->functions.items[0];
    Interface interface;
    if (function->signature.lacks)
        return OK;
    load->devices = load->model->devices;
    TRY(interface_match(arena, load->model, &function->signature, &interface));
    TRY(interface_check_warm_ups(arena, load->model, &interface));
    if (interface_needs_graph(&interface, &function->signature))
        return composite_of_model(arena, load->model, &interface, function, &load->composite);
    interface_narrow(&interface, &function->signature);
    function_configure(function, load->model, load->devices);
    return OK;
}

static Status assemble(FileLoad *load, bool is_cycle)
{
    if (is_cycle)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "it is among its own steps, so the ensembles form a cycle");
    return model_is_ensemble(load->model) ? assemble_ensemble(load) : assemble_model(load);
}

/* The compiler knows such a tensor only as ONNX's, and no remedy. */
static void advise_on_strings(LoadedFile *loaded)
{
    if (!loaded->failure || !strstr(status_message(loaded->failure), "tensors of strings"))
        return;
    Status advised =
        status_context(model_refuse_bytes("such a tensor"), "%s", status_message(loaded->failure));
    status_free(loaded->failure);
    loaded->failure = advised;
}

bool assembly_try(FileLoad *load)
{
    LoadedFile *loaded = load->loaded;
    bool is_cycle = names_contain(loaded->file.steps, loaded->file.name);
    if (load->is_assembled || (!loaded->failure && !is_cycle && waits_for_steps(load)))
        return false;
    load->is_assembled = true;
    advise_on_strings(loaded);
    if (loaded->failure || !load->model)
        return true;
    Status failure = status_context(assemble(load, is_cycle), "%s", load->model->file_name);
    if (failure)
        composite_release(&load->composite);
    if (failure || load->composite.graph.data)
        loaded_file_release(loaded);
    loaded->failure = failure;
    return true;
}

void assembly_finish(FileLoad *load)
{
    FOR_EACH (function, load->loaded->functions) {
        (*function)->is_composite = true;
        function_configure(*function, load->model, load->devices);
    }
}
