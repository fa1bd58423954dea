#include "daemon/service/listing.h"

#include "daemon/clients/caller.h"
#include "daemon/daemon.h"
#include "daemon/fleet/placement.h"
#include "daemon/service/methods.h"
#include "daemon/service/wire.h"

static void describe_tensor(Arena *arena, const Parameter *parameter, Compute__V1__Function__Tensor *tensor)
{
    tensor->name = utf8_for_reply(arena, parameter->name);
    tensor->datatype = wire_text(parameter->any_type ? "" : dtype_wire_name(parameter->type));
    tensor->any_rank = parameter->rank == ANY_RANK;
    tensor->n_shape = tensor->n_size_names = tensor->any_rank ? 0 : (size_t)parameter->rank;
    tensor->shape = arena_copy(arena, parameter->shape, sizeof parameter->shape);
    tensor->size_names = NEW_ARRAY(arena, char *, tensor->n_shape);
    for (size_t axis = 0; axis < tensor->n_shape; axis++)
        tensor->size_names[axis] =
            utf8_for_reply(arena, parameter->size_names[axis] ? parameter->size_names[axis] : "");
}

static void describe_attribute(Arena *arena, const Attribute *attribute,
                               Inference__InferParameterEntry *entry)
{
    switch (attribute->kind) {
    case ATTRIBUTE_INTEGER: wire_set_integer(arena, entry, attribute->name, attribute->integer); break;
    case ATTRIBUTE_FLOAT: wire_set_double(arena, entry, attribute->name, attribute->real); break;
    case ATTRIBUTE_BOOL: wire_set_bool(arena, entry, attribute->name, attribute->integer); break;
    }
    if (attribute->is_required)
        entry->value = NULL;
}

static void describe_signature(Arena *arena, const Signature *signature, Compute__V1__Function *message)
{
    message->declared_name = wire_text(signature->name);
    message->signature = wire_text(signature->text ? signature->text : "");
    WIRE_REPEAT(arena, message, inputs, &compute__v1__function__tensor__descriptor, signature->inputs.count);
    for (int i = 0; i < signature->inputs.count; i++)
        describe_tensor(arena, &signature->inputs.items[i], message->inputs[i]);
    WIRE_REPEAT(arena, message, outputs, &compute__v1__function__tensor__descriptor,
                signature->outputs.count);
    for (int i = 0; i < signature->outputs.count; i++)
        describe_tensor(arena, &signature->outputs.items[i], message->outputs[i]);
    WIRE_REPEAT(arena, message, attributes, &inference__infer_parameter_entry__descriptor,
                signature->attributes.count);
    for (int i = 0; i < signature->attributes.count; i++)
        describe_attribute(arena, &signature->attributes.items[i], message->attributes[i]);
}

void listing_describe(Arena *arena, const Listing *listing, Compute__V1__Function *message)
{
    static char *const origins[] = {[ORIGIN_BUILT_IN] = "built_in",
                                    [ORIGIN_MODEL_DIR] = "model_dir",
                                    [ORIGIN_UPLOAD] = "upload",
                                    [ORIGIN_TEMPORARY] = "upload"};
    message->name = message->declared_name = wire_text(listing->name);
    message->state = listing_has_loaded(listing) ? "ready" : "failed";
    message->reason = wire_reason(arena, listing->failure);
    message->kind = listing->file.kind == FUNCTION_ONNX ? "onnx" : "op";
    message->origin = origins[listing->origin];
    message->version = wire_text(listing->file.version);
    if (listing->schedules)
        message->kind = "schedules";
    if (listing->function)
        describe_signature(arena, &listing->function->signature, message);
}

Status listing_check_callable(const Listing *listing, const Caller *caller)
{
    const Function *function = listing->function;
    if (!function)
        return OK;
    DeviceSet barred =
        placement_barred_devices(caller->table->fleet, function->devices.cpus, function->devices.gpus);
    TRY(placement_check_barred((Placement){&caller->view, .barred = barred}));
    return tenant_check_function(&caller->client->tenant, function->hash);
}

/* Consumes the failure. */
static char *reason_of(Arena *arena, Status failure)
{
    char *reason = wire_reason(arena, failure);
    status_free(failure);
    return reason;
}

Status handle_list_functions(void *context, RpcCall *call, const RpcMessage *request)
{
    Daemon *daemon = context;
    Arena *arena = rpc_call_arena(call);
    const Compute__V1__ListFunctionsRequest *asked = request->fields;
    const Client *caller = caller_of(call)->client;
    ListingList listings = {0};
    if (asked->name[0]) {
        const Listing *listing;
        TRY(registry_find(&daemon->registry, caller, asked->name, "", &listing));
        LIST_PUSH(arena, listings, listing);
    } else {
        listings = registry_list(arena, &daemon->registry, caller, LIST_ALL);
    }
    Compute__V1__ListFunctionsResponse response = COMPUTE__V1__LIST_FUNCTIONS_RESPONSE__INIT;
    WIRE_REPEAT(arena, &response, functions, &compute__v1__function__descriptor, listings.count);
    for (int i = 0; i < listings.count; i++) {
        listing_describe(arena, listings.items[i], response.functions[i]);
        Status refusal = listing_check_callable(listings.items[i], caller_of(call));
        if (refusal)
            response.functions[i]->state =
                status_code(refusal) == STATUS_FAILED_PRECONDITION ? "failed" : "set_aside";
        response.functions[i]->reason =
            reason_of(arena, refusal ? refusal : listing_explain(listings.items[i], caller));
    }
    rpc_reply(call, &response.base);
    return OK;
}

Status handle_repository_index(void *context, RpcCall *call, const RpcMessage *request)
{
    Daemon *daemon = context;
    Arena *arena = rpc_call_arena(call);
    const Inference__RepositoryIndexRequest *asked = request->fields;
    const Client *caller = caller_of(call)->client;
    ListingList listings = registry_list(arena, &daemon->registry, caller, LIST_FUNCTIONS);
    Inference__RepositoryIndexResponse response = INFERENCE__REPOSITORY_INDEX_RESPONSE__INIT;
    response.models = wire_messages(arena, &inference__repository_index_response__model_index__descriptor,
                                    (size_t)listings.count);
    FOR_EACH (item, listings) {
        const Listing *listing = *item;
        Status refusal = listing_check_callable(listing, caller_of(call));
        bool is_cold = listing->function && listing->function->is_cold;
        bool is_ready = listing->function && !refusal && !is_cold;
        char *reason = reason_of(arena, refusal ? refusal : listing_explain(listing, caller));
        if (asked->ready && !is_ready)
            continue;
        Inference__RepositoryIndexResponse__ModelIndex *model = response.models[response.n_models++];
        model->name = wire_text(listing->name);
        model->version = wire_text(listing->file.version);
        model->state = is_ready ? "READY" : is_cold ? "LOADING" : "UNAVAILABLE";
        model->reason = reason;
    }
    rpc_reply(call, &response.base);
    return OK;
}
