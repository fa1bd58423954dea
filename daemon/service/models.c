/* What the inference protocol tells of a function: whether it is ready, its tensors and its statistics. */
#include <string.h>

#include "common/clock.h"
#include "daemon/clients/caller.h"
#include "daemon/daemon.h"
#include "daemon/fleet/placement.h"
#include "daemon/repository/batch_size.h"
#include "daemon/repository/interface.h"
#include "daemon/service/listing.h"
#include "daemon/service/methods.h"
#include "daemon/service/wire.h"

static char *platform_name(const Function *function)
{
    if (function->model)
        return model_is_ensemble(function->model) ? "ensemble" : "onnxruntime_onnx";
    return function->kind == FUNCTION_ONNX ? "onnx_onnxv1" : "computed_op";
}

/* The protocol cannot say that any rank will do, so such a tensor is shown with one axis of any size. */
static int64_t *copy_shape(Arena *arena, const Parameter *parameter, size_t *out_rank)
{
    static const int64_t any_shape[] = {ANY_SIZE};
    bool any_rank = parameter->rank == ANY_RANK;
    *out_rank = any_rank ? 1 : (size_t)parameter->rank;
    return arena_copy(arena, any_rank ? any_shape : parameter->shape, *out_rank * sizeof(int64_t));
}

static void put_in_order(Arena *arena, Ports declared, Parameter **parameters, int count)
{
    Parameter *ordered = NEW_ARRAY(arena, Parameter, declared.count);
    for (int i = 0; i < declared.count; i++)
        ordered[i] = *parameter_find(*parameters, count, declared.items[i].outer.name);
    if (declared.count > 0)
        *parameters = ordered;
}

/* With its tensors in the order of its configuration, if that lists them. */
static Signature shown_signature(Arena *arena, const Function *function)
{
    Signature signature = function->signature;
    Interface declared = function->model ? function->model->declared : (Interface){0};
    put_in_order(arena, declared.inputs, &signature.inputs.items, signature.inputs.count);
    put_in_order(arena, declared.outputs, &signature.outputs.items, signature.outputs.count);
    return signature;
}

/* Those that serve, the lowest first. */
static ListingList list_versions(Arena *arena, const Daemon *daemon, const Listing *listing)
{
    ListingList versions = {0};
    const Listing *other;
    if (listing->origin != ORIGIN_MODEL_DIR)
        LIST_PUSH(arena, versions, listing);
    TAILQ_FOREACH(other, &daemon->registry.model_dir, link)
    if (listing->origin == ORIGIN_MODEL_DIR && other->function && strcmp(other->name, listing->name) == 0)
        LIST_PUSH(arena, versions, other);
    listings_sort(versions);
    return versions;
}

static Status find_ready(Daemon *daemon, RpcCall *call, const char *name, const char *version,
                         const Listing **out_listing)
{
    return registry_find_ready(&daemon->registry, caller_of(call)->client, name, version, out_listing);
}

Status handle_model_ready(void *context, RpcCall *call, const RpcMessage *request)
{
    Daemon *daemon = context;
    const Inference__ModelReadyRequest *asked = request->fields;
    const Listing *listing;
    Status missing = find_ready(daemon, call, asked->name, asked->version, &listing);
    const Caller *caller = caller_of(call);
    if (!missing)
        missing = listing_check_callable(listing, caller);
    Inference__ModelReadyResponse response = INFERENCE__MODEL_READY_RESPONSE__INIT;
    if (!missing && !listing->function->is_cold && fleet_is_ready(&daemon->fleet)) {
        DeviceChoice allowed = listing->function->devices;
        DeviceSet barred = placement_barred_devices(&daemon->fleet, allowed.cpus, allowed.gpus);
        response.ready = (fleet_devices_up(&daemon->fleet) & caller->view.set & ~barred) != 0;
    }
    status_free(missing);
    rpc_reply(call, &response.base);
    return OK;
}

static void describe_tensors(Arena *arena, const Parameter *parameters, size_t count,
                             Inference__ModelMetadataResponse__TensorMetadata **tensors)
{
    for (size_t i = 0; i < count; i++) {
        tensors[i]->name = utf8_for_reply(arena, parameters[i].name);
        tensors[i]->datatype = wire_text(dtype_wire_name(parameters[i].type));
        tensors[i]->shape = copy_shape(arena, &parameters[i], &tensors[i]->n_shape);
    }
}

Status handle_model_metadata(void *context, RpcCall *call, const RpcMessage *request)
{
    Arena *arena = rpc_call_arena(call);
    const Inference__ModelMetadataRequest *asked = request->fields;
    const Listing *listing;
    TRY(find_ready(context, call, asked->name, asked->version, &listing));
    Signature signature = shown_signature(arena, listing->function);
    const ProtobufCMessageDescriptor *tensor =
        &inference__model_metadata_response__tensor_metadata__descriptor;

    Inference__ModelMetadataResponse response = INFERENCE__MODEL_METADATA_RESPONSE__INIT;
    response.name = asked->name;
    ListingList versions = list_versions(arena, context, listing);
    response.versions = NEW_ARRAY(arena, char *, versions.count);
    FOR_EACH (version, versions)
        if (!asked->version[0] || *version == listing)
            response.versions[response.n_versions++] = wire_text((*version)->file.version);
    response.platform = platform_name(listing->function);
    WIRE_REPEAT(arena, &response, inputs, tensor, signature.inputs.count);
    WIRE_REPEAT(arena, &response, outputs, tensor, signature.outputs.count);
    describe_tensors(arena, signature.inputs.items, response.n_inputs, response.inputs);
    describe_tensors(arena, signature.outputs.items, response.n_outputs, response.outputs);
    rpc_reply(call, &response.base);
    return OK;
}

/* Each type's name in a configuration is its name on the wire, after "TYPE_". */
static Inference__DataType config_type(Arena *arena, DType type)
{
    const char *name = arena_format(arena, "TYPE_%s", dtype_wire_name(type));
    return protobuf_c_enum_descriptor_get_value_by_name(&inference__data_type__descriptor, name)->value;
}

/* ModelInput and ModelOutput are distinct types with the same fields. Each starts as config.pbtxt has it. */
#define CONFIGURE_TENSORS(arena, config, field, descriptor, parameters)                                     \
    do {                                                                                                    \
        __typeof__((config).field) given = (config).n_##field ? (config).field : NULL;                      \
        WIRE_REPEAT(arena, &(config), field, descriptor, (parameters).count);                               \
        for (int i = 0; i < (parameters).count; i++) {                                                      \
            __typeof__(*given) tensor = (config).field[i];                                                  \
            *tensor = given ? *given[i] : *tensor;                                                          \
            tensor->name = utf8_for_reply(arena, (parameters).items[i].name);                               \
            tensor->data_type = config_type(arena, (parameters).items[i].type);                             \
            tensor->dims =                                                                                  \
                copy_shape(arena, &(parameters).items[i], &tensor->n_dims) + ((config).max_batch_size > 0); \
            tensor->n_dims -= (config).max_batch_size > 0;                                                  \
        }                                                                                                   \
    } while (0)

static Inference__ModelVersionPolicy *default_policy(Arena *arena)
{
    Inference__ModelVersionPolicy *policy = wire_message(arena, &inference__model_version_policy__descriptor);
    policy->policy_choice_case = INFERENCE__MODEL_VERSION_POLICY__POLICY_CHOICE_LATEST;
    policy->latest = wire_message(arena, &inference__model_version_policy__latest__descriptor);
    policy->latest->num_versions = 1;
    return policy;
}

static Inference__ModelEnsembling *visible_steps(Arena *arena, const Inference__ModelEnsembling *ensemble,
                                                 const Client *client)
{
    Inference__ModelEnsembling *visible = wire_message(arena, &inference__model_ensembling__descriptor);
    visible->step = NEW_ARRAY(arena, Inference__ModelEnsembling__Step *, ensemble->n_step);
    for (size_t i = 0; i < ensemble->n_step; i++)
        if (client_may_see(client, ensemble->step[i]->model_name))
            visible->step[visible->n_step++] = ensemble->step[i];
    return visible;
}

/* With the defaults that Triton fills in. */
static Inference__ModelConfig complete_config(Arena *arena, const Model *model, const Client *client)
{
    Inference__ModelConfig config = *model->config;
    if (!config.version_policy)
        config.version_policy = default_policy(arena);
    if (model_is_ensemble(model)) {
        config.ensemble_scheduling = visible_steps(arena, config.ensemble_scheduling, client);
        return config;
    }
    config.backend = "onnxruntime";
    if (!config.default_model_filename[0])
        config.default_model_filename = "model.onnx";
    return config;
}

Status handle_model_config(void *context, RpcCall *call, const RpcMessage *request)
{
    Arena *arena = rpc_call_arena(call);
    const Inference__ModelConfigRequest *asked = request->fields;
    const Listing *listing;
    TRY(find_ready(context, call, asked->name, asked->version, &listing));
    Signature signature = shown_signature(arena, listing->function);

    Inference__ModelConfig config = INFERENCE__MODEL_CONFIG__INIT;
    config.backend = "computed";
    if (listing->function->model)
        config = complete_config(arena, listing->function->model, caller_of(call)->client);
    config.name = asked->name;
    config.max_batch_size = batch_size_shown(listing->function);
    config.platform = platform_name(listing->function);
    CONFIGURE_TENSORS(arena, config, input, &inference__model_input__descriptor, signature.inputs);
    CONFIGURE_TENSORS(arena, config, output, &inference__model_output__descriptor, signature.outputs);
    Inference__ModelConfigResponse response = INFERENCE__MODEL_CONFIG_RESPONSE__INIT;
    response.config = &config;
    rpc_reply(call, &response.base);
    return OK;
}

static Inference__StatisticDuration *duration(Arena *arena, Tally tally)
{
    Inference__StatisticDuration *message = wire_message(arena, &inference__statistic_duration__descriptor);
    message->count = tally.count;
    message->ns = tally.nanoseconds;
    return message;
}

static void report_executions(Arena *arena, const FunctionStatistics *statistics,
                              Inference__ModelStatistics *report)
{
    report->batch_stats = NEW_ARRAY(arena, Inference__InferBatchStatistics *, MAX_BATCH_REQUESTS);
    for (int size = 1; size <= MAX_BATCH_REQUESTS; size++) {
        const ExecutionTallies *executions = &statistics->executions[size];
        if (!executions->infer.count)
            continue;
        Inference__InferBatchStatistics *times =
            wire_message(arena, &inference__infer_batch_statistics__descriptor);
        times->batch_size = (uint64_t)size;
        times->compute_input = duration(arena, executions->input);
        times->compute_infer = duration(arena, executions->infer);
        times->compute_output = duration(arena, executions->output);
        report->batch_stats[report->n_batch_stats++] = times;
        report->execution_count += executions->infer.count;
    }
}

static void report_statistics(Arena *arena, const Listing *listing, Inference__ModelStatistics *report)
{
    const FunctionStatistics *statistics = &listing->function->statistics;
    report->name = wire_text(listing->name);
    report->version = wire_text(listing->file.version);
    report->last_inference = (uint64_t)(statistics->last_inference / MILLISECOND);
    report->inference_count = statistics->rows;
    report_executions(arena, statistics, report);
    Inference__InferStatistics *times = wire_message(arena, &inference__infer_statistics__descriptor);
    times->success = duration(arena, statistics->success);
    times->fail = duration(arena, statistics->fail);
    times->queue = duration(arena, statistics->queue);
    times->compute_input = duration(arena, statistics->input);
    times->compute_infer = duration(arena, statistics->infer);
    times->compute_output = duration(arena, statistics->output);
    report->inference_stats = times;
}

Status handle_model_statistics(void *context, RpcCall *call, const RpcMessage *request)
{
    Daemon *daemon = context;
    Arena *arena = rpc_call_arena(call);
    const Inference__ModelStatisticsRequest *asked = request->fields;
    ListingList listings = {0};
    if (asked->name[0]) {
        const Listing *listing;
        TRY(find_ready(daemon, call, asked->name, asked->version, &listing));
        if (asked->version[0])
            LIST_PUSH(arena, listings, listing);
        else
            listings = list_versions(arena, daemon, listing);
    } else {
        listings = registry_list(arena, &daemon->registry, caller_of(call)->client, LIST_READY);
    }
    Inference__ModelStatisticsResponse response = INFERENCE__MODEL_STATISTICS_RESPONSE__INIT;
    WIRE_REPEAT(arena, &response, model_stats, &inference__model_statistics__descriptor, listings.count);
    for (int i = 0; i < listings.count; i++)
        report_statistics(arena, listings.items[i], response.model_stats[i]);
    rpc_reply(call, &response.base);
    return OK;
}
