/* What the inference protocol tells of a function: whether it is ready, its tensors and its statistics. */
#include "common/clock.h"
#include "daemon/clients/caller.h"
#include "daemon/daemon.h"
#include "daemon/service/methods.h"
#include "daemon/service/wire.h"

static char *platform_name(const Function *function)
{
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
        missing = tenant_check_function(&caller->client->tenant, listing->function->hash);
    Inference__ModelReadyResponse response = INFERENCE__MODEL_READY_RESPONSE__INIT;
    response.ready =
        !missing && fleet_is_ready(&daemon->fleet) && (fleet_devices_up(&daemon->fleet) & caller->view.set);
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
    const Signature *signature = &listing->function->signature;
    const ProtobufCMessageDescriptor *tensor =
        &inference__model_metadata_response__tensor_metadata__descriptor;

    Inference__ModelMetadataResponse response = INFERENCE__MODEL_METADATA_RESPONSE__INIT;
    response.name = asked->name;
    response.n_versions = 1;
    response.versions = (char *[]){wire_text(listing->file.version)};
    response.platform = platform_name(listing->function);
    WIRE_REPEAT(arena, &response, inputs, tensor, signature->inputs.count);
    WIRE_REPEAT(arena, &response, outputs, tensor, signature->outputs.count);
    describe_tensors(arena, signature->inputs.items, response.n_inputs, response.inputs);
    describe_tensors(arena, signature->outputs.items, response.n_outputs, response.outputs);
    rpc_reply(call, &response.base);
    return OK;
}

/* Each type's name in a configuration is its name on the wire, after "TYPE_". */
static Inference__DataType config_type(Arena *arena, DType type)
{
    const char *name = arena_format(arena, "TYPE_%s", dtype_wire_name(type));
    return protobuf_c_enum_descriptor_get_value_by_name(&inference__data_type__descriptor, name)->value;
}

/* ModelInput and ModelOutput are distinct types with the same fields. */
#define CONFIGURE_TENSORS(arena, tensors, parameters)                                          \
    for (int i = 0; i < (parameters).count; i++) {                                             \
        (tensors)[i]->name = utf8_for_reply(arena, (parameters).items[i].name);                \
        (tensors)[i]->data_type = config_type(arena, (parameters).items[i].type);              \
        (tensors)[i]->dims = copy_shape(arena, &(parameters).items[i], &(tensors)[i]->n_dims); \
    }

Status handle_model_config(void *context, RpcCall *call, const RpcMessage *request)
{
    Arena *arena = rpc_call_arena(call);
    const Inference__ModelConfigRequest *asked = request->fields;
    const Listing *listing;
    TRY(find_ready(context, call, asked->name, asked->version, &listing));
    const Signature *signature = &listing->function->signature;

    Inference__ModelConfig config = INFERENCE__MODEL_CONFIG__INIT;
    config.name = asked->name;
    config.platform = platform_name(listing->function);
    config.backend = "computed";
    WIRE_REPEAT(arena, &config, input, &inference__model_input__descriptor, signature->inputs.count);
    WIRE_REPEAT(arena, &config, output, &inference__model_output__descriptor, signature->outputs.count);
    CONFIGURE_TENSORS(arena, config.input, signature->inputs)
    CONFIGURE_TENSORS(arena, config.output, signature->outputs)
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
    report->inference_count = statistics->success.count;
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
        LIST_PUSH(arena, listings, listing);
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
