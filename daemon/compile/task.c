#include "daemon/compile/task.h"

#include <string.h>

#include "compiler/tuning/encode.h"

/* Both ends are the same program, so plain data with no padding or pointers can go as it is. */
static void put_plain(Text *out, const void *data, size_t size)
{
    bytes_put_blob(out, (Bytes){data, size});
}

static void get_plain(ByteReader *reader, void *out_data, size_t size)
{
    Bytes blob = bytes_get_blob(reader);
    if (blob.size != size)
        reader->failed = true;
    else if (size > 0)
        memcpy(out_data, blob.data, size);
}

static Status check_finished(const ByteReader *reader, const char *what)
{
    if (!bytes_finished(reader))
        return status_error(STATUS_INTERNAL, "%s was garbled between the daemon and a compile process", what);
    return OK;
}

static void put_attributes(Text *out, const Attribute *attributes, int count)
{
    bytes_put_integer(out, count);
    for (int i = 0; i < count; i++) {
        bytes_put_string(out, attributes[i].name);
        bytes_put_integer(out, attributes[i].kind);
        bytes_put_integer(out, attributes[i].integer);
        put_plain(out, &attributes[i].real, sizeof attributes[i].real);
        bytes_put_integer(out, attributes[i].is_required);
        bytes_put_integer(out, attributes[i].is_input);
    }
}

static Attribute *get_attributes(Arena *arena, ByteReader *reader, int *out_count)
{
    *out_count = bytes_get_count(reader);
    Attribute *attributes = NEW_ARRAY(arena, Attribute, *out_count);
    for (int i = 0; i < *out_count; i++) {
        attributes[i].name = bytes_get_string(reader);
        attributes[i].kind = bytes_get_index(reader, ATTRIBUTE_BOOL + 1);
        attributes[i].integer = bytes_get_integer(reader);
        get_plain(reader, &attributes[i].real, sizeof attributes[i].real);
        attributes[i].is_required = bytes_get_integer(reader);
        attributes[i].is_input = bytes_get_integer(reader);
    }
    return attributes;
}

static void put_names(Text *out, Names names)
{
    bytes_put_integer(out, names.count);
    FOR_EACH (name, names)
        bytes_put_string(out, *name);
}

Names task_get_names(Arena *arena, ByteReader *reader)
{
    Names names = {0};
    for (int left = bytes_get_count(reader); left > 0; left--)
        LIST_PUSH(arena, names, bytes_get_string(reader));
    return names;
}

static void put_file(Text *out, SourceFile file)
{
    bytes_put_string(out, file.name);
    put_plain(out, file.bytes, file.size);
}

static SourceFile get_file(ByteReader *reader)
{
    const char *name = bytes_get_string(reader);
    Bytes text = bytes_get_blob(reader);
    return (SourceFile){name, text.data, text.size};
}

/* A file goes once, with the first of its ops. The others refer to that one. */
static void put_callees(Text *out, Callees callees)
{
    bytes_put_integer(out, callees.count);
    for (int i = 0; i < callees.count; i++) {
        int first = 0;
        while (callees.items[first].file.bytes != callees.items[i].file.bytes)
            first++;
        bytes_put_string(out, callees.items[i].name);
        bytes_put_integer(out, first);
        if (first == i)
            put_file(out, callees.items[i].file);
    }
}

static Callees get_callees(Arena *arena, ByteReader *reader)
{
    Callees callees = {.count = bytes_get_count(reader)};
    callees.items = NEW_ARRAY(arena, Callee, callees.count);
    for (int i = 0; i < callees.count; i++) {
        callees.items[i].name = bytes_get_string(reader);
        int first = bytes_get_index(reader, i + 1);
        callees.items[i].file = first == i ? get_file(reader) : callees.items[first].file;
    }
    return callees;
}

static void put_pins(Text *out, const CompileRequest *request)
{
    bytes_put_integer(out, request->other_targets.count);
    FOR_EACH (target, request->other_targets)
        put_plain(out, target, sizeof *target);
    bytes_put_integer(out, request->pins.count);
    FOR_EACH (pin, request->pins) {
        bytes_put_string(out, pin->glob);
        bytes_put_integer(out, pin->site);
    }
}

static void get_pins(Arena *arena, ByteReader *reader, CompileRequest *request)
{
    for (int left = bytes_get_count(reader); left > 0; left--) {
        Target target = {0};
        get_plain(reader, &target, sizeof target);
        LIST_PUSH(arena, request->other_targets, target);
    }
    for (int left = bytes_get_count(reader); left > 0; left--) {
        Pin pin = {.glob = bytes_get_string(reader)};
        pin.site = bytes_get_index(reader, request->other_targets.count + 1);
        LIST_PUSH(arena, request->pins, pin);
    }
}

void task_encode_variant(Text *out, const CompileTask *task)
{
    const CompileRequest *request = &task->request;
    bytes_put_string(out, task->backend);
    put_plain(out, &request->target, sizeof request->target);
    put_pins(out, request);
    put_plain(out, &request->training, sizeof request->training);
    put_plain(out, request->schedule.bytes, request->schedule.size);
    bytes_put_integer(out, request->stored_schedules.count);
    FOR_EACH (stored, request->stored_schedules) {
        put_file(out, stored->file);
        bytes_put_integer(out, stored->is_for_function);
        put_names(out, stored->callees);
    }
    bytes_put_integer(out, request->op_by_op);
    bytes_put_integer(out, request->checks_numerics);
    bytes_put_integer(out, request->no_automatic_schedule);
    bytes_put_integer(out, request->mixes_precision);
    bytes_put_integer(out, request->fixes_sizes);
    bytes_put_integer(out, request->surveys);
    bytes_put_integer(out, request->dumps);
    put_names(out, request->dump_globs);
    bytes_put_hash(out, request->tuned_key);
    put_attributes(out, request->call.attributes, request->call.attribute_count);
    bytes_put_integer(out, (int64_t)request->call.batched);
    put_names(out, request->call.gradients);
    bytes_put_integer(out, request->call.input_count);
    for (int i = 0; i < request->call.input_count; i++) {
        bytes_put_integer(out, request->call.inputs[i].type);
        bytes_put_integer(out, request->call.inputs[i].rank);
    }
    bytes_put_integer(out, request->call.carried_count);
    for (int i = request->call.input_count - request->call.carried_count; i < request->call.input_count; i++)
        bytes_put_string(out, request->call.inputs[i].name);
}

/* Returns the inputs, for the caller to complete. */
static Tensor *get_variant(Arena *arena, ByteReader *reader, CompileTask *task)
{
    CompileRequest *request = &task->request;
    task->backend = bytes_get_string(reader);
    get_plain(reader, &request->target, sizeof request->target);
    get_pins(arena, reader, request);
    get_plain(reader, &request->training, sizeof request->training);
    Bytes schedule = bytes_get_blob(reader);
    request->schedule = (SourceFile){.bytes = schedule.data, .size = schedule.size};
    for (int left = bytes_get_count(reader); left > 0; left--) {
        StoredSchedule stored = {.file = get_file(reader)};
        stored.is_for_function = bytes_get_integer(reader);
        stored.callees = task_get_names(arena, reader);
        LIST_PUSH(arena, request->stored_schedules, stored);
    }
    request->op_by_op = bytes_get_integer(reader);
    request->checks_numerics = bytes_get_integer(reader);
    request->no_automatic_schedule = bytes_get_integer(reader);
    request->mixes_precision = bytes_get_integer(reader);
    request->fixes_sizes = bytes_get_integer(reader);
    request->surveys = bytes_get_integer(reader);
    request->dumps = bytes_get_integer(reader);
    request->dump_globs = task_get_names(arena, reader);
    request->tuned_key = bytes_get_hash(reader);
    request->call.attributes = get_attributes(arena, reader, &request->call.attribute_count);
    request->call.batched = (InputSet)bytes_get_integer(reader);
    request->call.gradients = task_get_names(arena, reader);
    request->call.input_count = bytes_get_count(reader);
    Tensor *inputs = NEW_ARRAY(arena, Tensor, request->call.input_count);
    for (int i = 0; i < request->call.input_count; i++) {
        inputs[i].type = bytes_get_index(reader, DTYPE_COUNT);
        inputs[i].rank = bytes_get_index(reader, MAX_RANK + 1);
    }
    request->call.carried_count = bytes_get_index(reader, request->call.input_count + 1);
    for (int i = request->call.input_count - request->call.carried_count; i < request->call.input_count; i++)
        inputs[i].name = bytes_get_string(reader);
    request->call.inputs = inputs;
    return inputs;
}

static bool is_small(const Tensor *tensor)
{
    return tensor_bytes(tensor) <= SMALL_TENSOR_BYTES;
}

void task_encode(Text *out, const CompileTask *task)
{
    const FunctionCall *call = &task->request.call;
    task_encode_variant(out, task);
    for (int i = 0; i < call->input_count; i++) {
        const Tensor *input = &call->inputs[i];
        bytes_put_string(out, input->name);
        put_plain(out, input->shape, input->rank * sizeof *input->shape);
        if (is_small(input))
            put_plain(out, input->data, tensor_bytes(input));
    }
    bytes_put_integer(out, call->kind);
    bytes_put_string(out, call->file.name);
    bytes_put_string(out, call->name);
    put_callees(out, call->callees);
    tuned_put(out, task->request.tuned);
    bytes_put_string(out, task->request.schedule.name);
    bytes_put_integer(out, task->kind);
    bytes_put_string(out, task->path);
    bytes_put_integer(out, task->stage);
    bytes_put_integer(out, task->builds_kernels);
    bytes_put_string(out, task->cache.folder);
    bytes_put_integer(out, task->cache.max_size);
    bytes_put_integer(out, task->max_memory);
}

Status task_decode(Arena *arena, Bytes bytes, CompileTask *out_task)
{
    *out_task = (CompileTask){.source = -1};
    ByteReader reader = {.rest = bytes};
    FunctionCall *call = &out_task->request.call;
    Tensor *inputs = get_variant(arena, &reader, out_task);
    for (Tensor *input = inputs; input != inputs + call->input_count; input++) {
        input->name = bytes_get_string(&reader);
        get_plain(&reader, input->shape, input->rank * sizeof *input->shape);
        if (is_small(input)) {
            Bytes values = bytes_get_blob(&reader);
            input->data = arena_copy(arena, values.data, values.size);
        }
    }
    call->kind = bytes_get_index(&reader, FUNCTION_OP + 1);
    call->file.name = bytes_get_string(&reader);
    call->name = bytes_get_string(&reader);
    call->callees = get_callees(arena, &reader);
    out_task->request.tuned = tuned_get(arena, &reader);
    out_task->request.schedule.name = bytes_get_string(&reader);
    out_task->kind = bytes_get_index(&reader, TASK_INTERPRET + 1);
    out_task->path = bytes_get_string(&reader);
    out_task->stage = bytes_get_index(&reader, EXPLAIN_SOURCE + 1);
    out_task->builds_kernels = bytes_get_integer(&reader);
    out_task->cache.folder = bytes_get_string(&reader);
    out_task->cache.max_size = bytes_get_integer(&reader);
    out_task->max_memory = bytes_get_integer(&reader);
    return check_finished(&reader, "a task");
}

void task_result_encode(Text *out, const TaskResult *result)
{
    bytes_put_status(out, result->status);
    put_plain(out, &result->counts, sizeof result->counts);
    bytes_put_blob(out, result->output);
}

Status task_result_decode(Bytes bytes, TaskResult *result)
{
    ByteReader reader = {.rest = bytes};
    result->status = bytes_get_status(&reader);
    get_plain(&reader, &result->counts, sizeof result->counts);
    result->output = bytes_get_blob(&reader);
    return check_finished(&reader, "a result");
}

Status task_result_take_status(TaskResult *result)
{
    Status status = result->status;
    result->status = OK;
    return status;
}

static void put_parameters(Text *out, const Parameter *parameters, int count)
{
    bytes_put_integer(out, count);
    for (int i = 0; i < count; i++) {
        const Parameter *parameter = &parameters[i];
        bytes_put_string(out, parameter->name);
        bytes_put_string(out, parameter->text);
        bytes_put_integer(out, parameter->type);
        bytes_put_integer(out, parameter->any_type);
        bytes_put_integer(out, parameter->rank - ANY_RANK);
        for (int axis = 0; axis < parameter->rank; axis++) {
            bytes_put_integer(out, parameter->shape[axis]);
            bytes_put_string(out, parameter->size_names[axis]);
        }
    }
}

static Parameter *get_parameters(Arena *arena, ByteReader *reader, int *out_count)
{
    *out_count = bytes_get_count(reader);
    Parameter *parameters = NEW_ARRAY(arena, Parameter, *out_count);
    for (int i = 0; i < *out_count; i++) {
        Parameter *parameter = &parameters[i];
        parameter->name = bytes_get_string(reader);
        parameter->text = bytes_get_string(reader);
        parameter->type = bytes_get_index(reader, DTYPE_COUNT);
        parameter->any_type = bytes_get_integer(reader);
        parameter->rank = bytes_get_index(reader, MAX_RANK + 1 - ANY_RANK) + ANY_RANK;
        for (int axis = 0; axis < parameter->rank; axis++) {
            parameter->shape[axis] = bytes_get_integer(reader);
            parameter->size_names[axis] = bytes_get_string(reader);
        }
    }
    return parameters;
}

static void signature_encode(Text *out, const Signature *signature)
{
    bytes_put_string(out, signature->name);
    bytes_put_string(out, signature->text);
    put_parameters(out, signature->inputs.items, signature->inputs.count);
    put_parameters(out, signature->outputs.items, signature->outputs.count);
    put_attributes(out, signature->attributes.items, signature->attributes.count);
    put_names(out, signature->calls);
    bytes_put_string(out, signature->lacks);
    bytes_put_integer(out, signature->has_kernels);
}

Status task_describe(Arena *arena, const FunctionCall *call, Bytes *out_output)
{
    FileContents contents;
    TRY(describe_file(arena, call->kind, call->file, call->name, &contents));
    Text output = {.arena = arena};
    bytes_put_hash(&output, hash_bytes(call->file.bytes, call->file.size));
    bytes_put_integer(&output, contents.functions.count);
    FOR_EACH (signature, contents.functions) {
        Text encoded = {.arena = arena};
        signature_encode(&encoded, signature);
        bytes_put_blob(&output, bytes_of_text(&encoded));
    }
    put_names(&output, contents.scheduled);
    *out_output = bytes_of_text(&output);
    return OK;
}

Status signature_decode(Arena *arena, Bytes bytes, Signature *out_signature)
{
    ByteReader reader = {.rest = bytes};
    *out_signature = (Signature){.name = bytes_get_string(&reader)};
    out_signature->text = bytes_get_string(&reader);
    out_signature->inputs.items = get_parameters(arena, &reader, &out_signature->inputs.count);
    out_signature->outputs.items = get_parameters(arena, &reader, &out_signature->outputs.count);
    out_signature->attributes.items = get_attributes(arena, &reader, &out_signature->attributes.count);
    out_signature->calls = task_get_names(arena, &reader);
    out_signature->lacks = bytes_get_string(&reader);
    out_signature->has_kernels = bytes_get_index(&reader, 2);
    return check_finished(&reader, "a signature");
}
