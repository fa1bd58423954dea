/* RepositoryModelLoad and RepositoryModelUnload. Each takes its turn among the loads of model_dir. */
#include <string.h>

#include "common/clock.h"
#include "daemon/clients/caller.h"
#include "daemon/daemon.h"
#include "daemon/functions/model_dir.h"
#include "daemon/service/methods.h"
#include "proto/compute.pb-c.h"

#define WAIT_FOR_WARM_UP (10 * MILLISECOND)

typedef Inference__ModelRepositoryParameterEntry Entry;

typedef struct {
    Daemon *daemon;
    RpcCall *call;
    const char *name;
    bool unloads_dependents;
    Loader *loader; /* NULL once it has ended */
    Alarm *patience;
} Change;

static void end(Change *change, Status failure, const ProtobufCMessage *response)
{
    if (change->loader)
        loader_cancel(change->loader);
    alarm_free(change->patience);
    if (failure)
        rpc_fail(change->call, failure);
    else
        rpc_reply(change->call, response);
}

static void on_cancel(void *owner)
{
    end(owner, rpc_cancelled(), NULL);
}

static Status no_such_model(const char *name)
{
    return status_error(STATUS_NOT_FOUND, "model_dir has no model \"%s\"", name);
}

/* Whoever is no admin is refused before the name is looked up. */
static Status start(Change *change, LoadOrder order, LoopCallback *done)
{
    Daemon *daemon = change->daemon;
    const Client *client = caller_of(change->call)->client;
    TRY(client_permit_admin(client));
    if (!client_may_see(client, change->name))
        return no_such_model(change->name);
    if (!daemon->registry.loaded)
        return status_error(STATUS_UNAVAILABLE, "the daemon is still loading its models");
    TRY(loader_start(&daemon->registry, &daemon->compiles, order, done, change, &change->loader));
    rpc_call_set_owner(change->call, change, on_cancel);
    return OK;
}

static Change *new_change(Daemon *daemon, RpcCall *call, const char *name)
{
    return arena_copy(rpc_call_arena(call), &(Change){daemon, call, .name = name}, sizeof(Change));
}

static bool names_an_upload(const Change *change)
{
    const Client *client = caller_of(change->call)->client;
    return listings_find(registry_uploads_of(&change->daemon->registry, client), client, change->name);
}

static bool is_built_in(const Change *change)
{
    return listings_find(&change->daemon->registry.built_in, NOBODY, change->name);
}

/* ---- Loading ---- */

static const Inference__RepositoryModelLoadResponse load_response =
    INFERENCE__REPOSITORY_MODEL_LOAD_RESPONSE__INIT;

static Status find_outcome(const Change *change, bool *out_is_cold)
{
    bool is_listed = false;
    const Listing *listing;
    TAILQ_FOREACH(listing, &change->daemon->registry.model_dir, link)
    {
        if (strcmp(listing->name, change->name) != 0)
            continue;
        TRY(listing_explain(listing, caller_of(change->call)->client));
        *out_is_cold |= listing->function && listing->function->is_cold;
        is_listed = true;
    }
    return is_listed || is_built_in(change) ? OK : no_such_model(change->name);
}

static void answer_load(void *context)
{
    Change *change = context;
    bool is_cold = false;
    Status failure = status_context(find_outcome(change, &is_cold), "cannot load %s", change->name);
    if (!failure && is_cold)
        alarm_set(change->patience, WAIT_FOR_WARM_UP);
    else
        end(change, failure, &load_response.base);
}

static void on_loaded(void *owner)
{
    Change *change = owner;
    Daemon *daemon = change->daemon;
    change->loader = NULL;
    change->patience = alarm_create(&daemon->loop, answer_load, change);
    plan_cache_forget_failures(&daemon->plans);
    warmer_wake(daemon->warmer);
    answer_load(change);
}

static Status read_load_parameter(const Entry *entry, LoadOrder *order)
{
    if (strncmp(entry->key, "file:", strlen("file:")) == 0)
        return status_error(STATUS_UNIMPLEMENTED,
                            "files cannot be sent this way; put them in model_dir, or upload the model with "
                            "`computectl load`");
    if (strcmp(entry->key, "config") != 0 || !entry->value ||
        entry->value->parameter_choice_case !=
            INFERENCE__MODEL_REPOSITORY_PARAMETER__PARAMETER_CHOICE_STRING_PARAM)
        return status_error(STATUS_INVALID_ARGUMENT, "expected only \"config\", as a string");
    order->config = entry->value->string_param[0] ? entry->value->string_param : NULL;
    return OK;
}

Status handle_repository_model_load(void *context, RpcCall *call, const RpcMessage *request)
{
    Daemon *daemon = context;
    const Inference__RepositoryModelLoadRequest *asked = request->fields;
    Change *change = new_change(daemon, call, asked->model_name);
    if (names_an_upload(change) && asked->n_parameters == 0) {
        const Listing *listing;
        TRY(registry_find_ready(&daemon->registry, caller_of(call)->client, change->name, "", &listing));
        end(change, OK, &load_response.base);
        return OK;
    }
    TRY(client_permit_admin(caller_of(call)->client));
    LoadOrder order = {daemon->config.model_dir, .name = change->name};
    for (size_t i = 0; i < asked->n_parameters; i++)
        TRY(status_context(read_load_parameter(asked->parameters[i], &order), "parameter \"%s\"",
                           asked->parameters[i]->key));
    if (order.config && !model_dir_has_folder(order.folder, order.name))
        return status_error(STATUS_INVALID_ARGUMENT,
                            "parameter \"config\" is for a model with a folder; put it at %s/1/model.onnx",
                            order.name);
    return start(change, order, on_loaded);
}

/* ---- Unloading ---- */

static void unload(void *owner)
{
    Change *change = owner;
    Registry *registry = &change->daemon->registry;
    Inference__RepositoryModelUnloadResponse response = INFERENCE__REPOSITORY_MODEL_UNLOAD_RESPONSE__INIT;
    Status failure = OK;
    change->loader = NULL;
    if (listings_find(&registry->model_dir, NOBODY, change->name))
        registry_withdraw(registry, change->name, change->unloads_dependents);
    else if (is_built_in(change))
        failure = status_error(STATUS_FAILED_PRECONDITION, "%s is built in; hide it with a client's `models`",
                               change->name);
    else
        failure = no_such_model(change->name);
    end(change, failure, &response.base);
}

Status handle_repository_model_unload(void *context, RpcCall *call, const RpcMessage *request)
{
    const Inference__RepositoryModelUnloadRequest *asked = request->fields;
    Change *change = new_change(context, call, asked->model_name);
    if (names_an_upload(change)) {
        Compute__V1__UnloadRequest own = COMPUTE__V1__UNLOAD_REQUEST__INIT;
        own.name = asked->model_name;
        return handle_unload(context, call, &(RpcMessage){.fields = &own});
    }
    for (size_t i = 0; i < asked->n_parameters; i++) {
        const Inference__ModelRepositoryParameter *value = asked->parameters[i]->value;
        if (strcmp(asked->parameters[i]->key, "unload_dependents") != 0 || !value ||
            value->parameter_choice_case !=
                INFERENCE__MODEL_REPOSITORY_PARAMETER__PARAMETER_CHOICE_BOOL_PARAM)
            return status_error(STATUS_INVALID_ARGUMENT,
                                "parameter \"%s\": expected only \"unload_dependents\", as a bool",
                                asked->parameters[i]->key);
        change->unloads_dependents = value->bool_param;
    }
    return start(change, (LoadOrder){.only_waits = true}, unload);
}
