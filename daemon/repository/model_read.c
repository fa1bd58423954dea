#include "daemon/repository/model_read.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "common/file.h"
#include "daemon/owned.h"
#include "daemon/repository/config_json.h"
#include "proto/text_format.h"

enum { MAX_TENSORS = 1024 };

#define invalid(...) status_error(STATUS_INVALID_ARGUMENT, __VA_ARGS__)

Status model_refuse_back_end(const char *back_end)
{
    const char *remedy = "export the model to ONNX, and serve that as model.onnx";
    if (strstr(back_end, "python"))
        remedy = "run this Python code in the client, or write its arithmetic as an ONNX model or an op";
    else if (strstr(back_end, "onnx"))
        remedy = "write `backend: \"onnxruntime\"`, and no platform";
    else if (strstr(back_end, "tensorrt"))
        remedy = "serve the ONNX model that the TensorRT engine was built from";
    else if (strstr(back_end, "pytorch"))
        remedy = "export the TorchScript model to ONNX with torch.onnx.export";
    else if (strstr(back_end, "tensorflow"))
        remedy = "convert the TensorFlow model to ONNX with tf2onnx";
    return status_error(STATUS_UNIMPLEMENTED, "the back end \"%s\" is not served; %s", back_end, remedy);
}

Status model_refuse_bytes(const char *tensor)
{
    return status_error(
        STATUS_UNIMPLEMENTED,
        "%s is BYTES (TYPE_STRING), which is not served; tokenise or decode in the client, and "
        "send numbers",
        tensor);
}

static Status check_back_end(const Inference__ModelConfig *config)
{
    if (config->backend[0] && strcmp(config->backend, "onnxruntime") != 0)
        return model_refuse_back_end(config->backend);
    bool is_ensemble = strcmp(config->platform, "ensemble") == 0;
    if (config->platform[0] && !is_ensemble && strcmp(config->platform, "onnxruntime_onnx") != 0)
        return model_refuse_back_end(config->platform);
    if (is_ensemble != (config->ensemble_scheduling != NULL))
        return invalid("an ensemble needs both `platform: \"ensemble\"` and ensemble_scheduling");
    return OK;
}

/* To ignore one of these would change the answers. */
static Status check_ignored(Names ignored)
{
    static const char *const refusals[][2] = {
        {"sequence_batching", "pass the state as inputs and outputs, which may be kept on the device"},
        {"batch_input", "have the client send that input"},
        {"batch_output", "pad the requests in the client"},
    };
    for (int i = 0; i < COUNT_OF(refusals); i++)
        if (names_contain(ignored, refusals[i][0]))
            return status_error(STATUS_UNIMPLEMENTED, "%s is not served; remove it, and %s", refusals[i][0],
                                refusals[i][1]);
    return OK;
}

/* ---- Tensors ---- */

static Status read_shape(bool batches, const int64_t *dims, size_t count, Parameter *parameter)
{
    if (count + batches > MAX_RANK)
        return invalid("expected at most %d axes", MAX_RANK);
    parameter->shape[0] = ANY_SIZE;
    parameter->rank = batches;
    for (size_t i = 0; i < count; i++) {
        if (dims[i] < ANY_SIZE)
            return invalid("expected sizes, or -1 for any, got %" PRId64, dims[i]);
        parameter->shape[parameter->rank++] = dims[i];
    }
    return OK;
}

/* Gives how many axes are open, and the product of the others. */
static int measure(const Parameter *parameter, int64_t *out_count)
{
    Tensor fixed = {0};
    for (int axis = 0; axis < parameter->rank; axis++)
        if (parameter->shape[axis] != ANY_SIZE)
            fixed.shape[fixed.rank++] = parameter->shape[axis];
    *out_count = tensor_count(&fixed);
    return parameter->rank - fixed.rank;
}

static Status read_reshape(bool batches, const Inference__ModelTensorReshape *reshape, Port *port)
{
    int64_t outer_count, inner_count;
    TRY(read_shape(batches, reshape->shape, reshape->n_shape, &port->inner));
    if (measure(&port->outer, &outer_count) != measure(&port->inner, &inner_count) ||
        outer_count != inner_count || outer_count < 0)
        return invalid("dims and reshape must have as many elements, and as many sizes of -1");
    port->is_reshaped = true;
    return OK;
}

static Status read_port(const Model *model, const int64_t *dims, size_t count,
                        const Inference__ModelTensorReshape *reshape, Port *port)
{
    TRY(read_shape(model_batches(model), dims, count, &port->outer));
    if (count == 0 && !reshape && !model_is_ensemble(model))
        port->outer.rank = ANY_RANK;
    port->inner = port->outer;
    return reshape ? read_reshape(model_batches(model), reshape, port) : OK;
}

static Status add_port(Model *model, Ports *ports, const char *name, Inference__DataType type)
{
    Port port = {.outer = {name, .type = DTYPE_F32}};
    port.outer.any_type = !model_read_type(type, &port.outer.type);
    if (type == INFERENCE__DATA_TYPE__TYPE_STRING)
        return model_refuse_bytes("it");
    if (!name[0] || ports_find(*ports, name))
        return invalid("each needs a name of its own");
    if (port.outer.any_type && model_is_ensemble(model))
        return invalid("give its data_type");
    LIST_PUSH(&model->arena, *ports, port);
    return OK;
}

/* ModelInput and ModelOutput are distinct types with the same fields. */
#define READ_PORTS(model, field, ports)                                                                \
    for (size_t i = 0; i < (model)->config->n_##field; i++) {                                          \
        __typeof__(**(model)->config->field) *given = (model)->config->field[i];                       \
        Status failure = add_port(model, &(ports), given->name, given->data_type);                     \
        if (!failure)                                                                                  \
            failure = read_port(model, given->dims, given->n_dims, given->reshape, &(ports).items[i]); \
        TRY(status_context(failure, #field " \"%s\"", given->name));                                   \
    }

static Status read_ports(Model *model)
{
    if (model->config->n_input + model->config->n_output > MAX_TENSORS)
        return invalid("expected at most %d inputs and outputs", MAX_TENSORS);
    READ_PORTS(model, input, model->declared.inputs)
    READ_PORTS(model, output, model->declared.outputs)
    return OK;
}

/* ---- The rest ---- */

/* KIND_AUTO takes its GPUs if there are any, and otherwise the CPUs, as placement does anyway. */
static Status add_devices(const Inference__ModelInstanceGroup *group, DeviceChoice *choice)
{
    bool is_cpu = group->kind == INFERENCE__MODEL_INSTANCE_GROUP__KIND__KIND_CPU;
    choice->cpus |= group->kind != INFERENCE__MODEL_INSTANCE_GROUP__KIND__KIND_GPU;
    choice->gpus |= is_cpu || group->n_gpus ? 0 : UINT64_MAX;
    for (size_t i = 0; i < group->n_gpus; i++) {
        if (is_cpu || group->gpus[i] < 0 || group->gpus[i] >= 64)
            return invalid(
                "instance_group: `gpus` takes numbers from 0 to 63, and does not go with KIND_CPU");
        choice->gpus |= (uint64_t)1 << group->gpus[i];
    }
    return OK;
}

static Status check_ensemble(const Inference__ModelConfig *config)
{
    size_t count = config->ensemble_scheduling->n_step;
    if (count == 0 || count > MAX_ENSEMBLE_STEPS || config->n_output == 0)
        return invalid("an ensemble needs an output, and from 1 to %d steps", MAX_ENSEMBLE_STEPS);
    return OK;
}

static Status check_config(Model *model, const char *folder, const char *name)
{
    const Inference__ModelConfig *config = model->config;
    TRY(check_back_end(config));
    TRY(check_ignored(model->ignored));
    if (config->name[0] && strcmp(config->name, name) != 0)
        return invalid("its name is \"%s\", but its folder's is \"%s\"; make them the same", config->name,
                       name);
    if (config->max_batch_size < 0)
        return invalid("max_batch_size: expected 0 or more, got %d", config->max_batch_size);
    if (strstr(config->default_model_filename, "../"))
        return invalid("default_model_filename: expected a name inside the version's folder");
    if (model_is_ensemble(model))
        TRY(check_ensemble(config));
    model->devices = config->n_instance_group ? (DeviceChoice){0} : ANY_DEVICE;
    for (size_t i = 0; i < config->n_instance_group; i++)
        TRY(add_devices(config->instance_group[i], &model->devices));
    TRY(read_ports(model));
    TRY(model_read_labels(model, folder));
    return model_read_warm_ups(model, folder);
}

static Status read_text(Model *model, const char *path, const char *json, Bytes *out_text)
{
    if (json)
        return config_text_from_json(&model->arena, json, out_text);
    struct stat about;
    if (stat(path, &about) == 0 && !S_ISREG(about.st_mode))
        return invalid("%s is not a regular file", model->file_name);
    return file_read(&model->arena, path, TEXT_FORMAT_MAX_BYTES, out_text);
}

static Status fill(Model *model, const char *folder, const char *name, const char *json)
{
    Arena *arena = &model->arena;
    Bytes text;
    TextMessage read;
    model->file_name = arena_format(arena, json ? "the config of %s" : "%s/config.pbtxt", name);
    TRY(read_text(model, arena_format(arena, "%s/config.pbtxt", folder), json, &text));
    TRY(text_format_read(arena, model->file_name, text, &inference__model_config__descriptor, &read));
    model->hash = hash_bytes(text.data, text.size);
    model->config = read.message;
    model->ignored = (Names){read.skipped.items, read.skipped.count, read.skipped.capacity};
    return status_context(check_config(model, folder, name), "%s", model->file_name);
}

Status model_read(const char *folder, const char *name, const char *json, Model **out_model)
{
    static const Inference__ModelConfig empty = INFERENCE__MODEL_CONFIG__INIT;
    Model *model = *out_model = model_retain(NEW_OWNED(Model));
    model->config = &empty;
    struct stat about;
    if (json || lstat(arena_format(&model->arena, "%s/config.pbtxt", folder), &about) == 0)
        return fill(model, folder, name, json);
    model_release(model);
    *out_model = NULL;
    return OK;
}
