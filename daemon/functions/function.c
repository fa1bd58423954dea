#include "daemon/functions/function.h"

#include <string.h>
#include <strings.h>

#include "daemon/owned.h"

bool function_file_from_name(Arena *arena, const char *file_name, FunctionFile *out_file)
{
    const char *ending = strrchr(file_name, '.');
    if (!ending || ending == file_name ||
        (strcasecmp(ending, ".onnx") != 0 && strcasecmp(ending, ".op") != 0))
        return false;
    *out_file = (FunctionFile){
        .kind = strcasecmp(ending, ".op") == 0 ? FUNCTION_OP : FUNCTION_ONNX,
        .name = arena_string(arena, file_name, (size_t)(ending - file_name)),
        .file_name = file_name,
        .version = "1",
    };
    return true;
}

bool function_files_are_versions(const FunctionFile *a, const FunctionFile *b)
{
    return strchr(a->file_name, '/') && strchr(b->file_name, '/') && strcmp(a->name, b->name) == 0;
}

CompileTask function_file_task(const FunctionFile *file)
{
    return (CompileTask){
        .kind = TASK_DESCRIBE,
        .source = -1,
        .request.call = {.kind = file->kind, .file.name = file->file_name, .name = file->name},
    };
}

Status function_create(Snapshot *snapshot, Bytes encoded_signature, Snapshots callees,
                       Function **out_function)
{
    Function *function = function_retain(NEW_OWNED(Function));
    Arena *arena = &function->arena;
    function->kind = snapshot->kind;
    function->devices = ANY_DEVICE;
    function->snapshot = snapshot_retain(snapshot);
    function->hash = snapshot->hash;
    if (function->kind == FUNCTION_OP)
        function->hash = hash_extend(snapshot->hash, encoded_signature.data, encoded_signature.size);
    FOR_EACH (callee, callees) {
        LIST_PUSH(arena, function->callees, snapshot_retain(*callee));
        function->hash = hash_extend(function->hash, &(*callee)->hash, sizeof(Hash));
    }
    function->encoded_signature =
        (Bytes){arena_copy(arena, encoded_signature.data, encoded_signature.size), encoded_signature.size};
    Status failure = signature_decode(arena, function->encoded_signature, &function->signature);
    if (failure)
        function_release(function);
    else
        *out_function = function;
    return failure;
}

static Status read_description(Arena *arena, Bytes description, Snapshot *snapshot, LoadedFile *loaded)
{
    ByteReader reader = {.rest = description};
    snapshot->hash = bytes_get_hash(&reader);
    for (int left = bytes_get_count(&reader); left > 0; left--) {
        Function *function = NULL;
        TRY(function_create(snapshot, bytes_get_blob(&reader), (Snapshots){0}, &function));
        LIST_PUSH(arena, loaded->functions, function);
    }
    Names scheduled = task_get_names(arena, &reader);
    FOR_EACH (name, scheduled)
        LIST_PUSH(&snapshot->arena, snapshot->scheduled, arena_format(&snapshot->arena, "%s", *name));
    if (scheduled.count > 0)
        loaded->schedules = snapshot_retain(snapshot);
    else if (loaded->functions.count == 0)
        return status_error(STATUS_INVALID_ARGUMENT, "%s defines no op and no schedule", snapshot->file_name);
    return OK;
}

void loaded_file_fill(Arena *arena, LoadedFile *loaded, TaskResult *described)
{
    Snapshot *snapshot = NULL;
    Status failure = task_result_take_status(described);
    if (!failure)
        failure = snapshot_create(loaded->file.kind, loaded->file.file_name, described->source, &snapshot);
    if (!failure)
        failure = read_description(arena, described->output, snapshot, loaded);
    snapshot_release(snapshot);
    if (failure)
        loaded_file_release(loaded);
    loaded->failure = failure;
}

void loaded_file_release(LoadedFile *loaded)
{
    FOR_EACH (function, loaded->functions)
        function_release(*function);
    snapshot_release(loaded->schedules);
    status_free(loaded->failure);
    *loaded = (LoadedFile){.file = loaded->file};
}

void function_configure(Function *function, Model *model, DeviceChoice devices)
{
    function->model = model_retain(model);
    function->devices = devices;
    function->is_cold = model && model->warm_ups.count > 0;
}

static void copy_types(Parameter *parameters, const Parameter *originals, int count)
{
    for (int i = 0; i < count; i++) {
        parameters[i].type = originals[i].type;
        parameters[i].any_type = originals[i].any_type;
        parameters[i].rank = originals[i].rank;
        memcpy(parameters[i].shape, originals[i].shape, sizeof parameters[i].shape);
    }
}

void function_inherit(Function *function, const Function *original)
{
    Signature *signature = &function->signature;
    function_configure(function, original->model, original->devices);
    function->is_composite = original->is_composite;
    copy_types(signature->inputs.items, original->signature.inputs.items, signature->inputs.count);
    copy_types(signature->outputs.items, original->signature.outputs.items, signature->outputs.count);
}

bool function_is_same(const Function *a, const Function *b)
{
    bool is_configured_alike =
        a->model && b->model ? hash_equal(a->model->hash, b->model->hash) : a->model == b->model;
    return hash_equal(a->hash, b->hash) && is_configured_alike && a->devices.cpus == b->devices.cpus &&
           a->devices.gpus == b->devices.gpus;
}

FunctionCall function_call(Arena *arena, const Function *function)
{
    FunctionCall call = {
        .kind = function->kind, .file.name = function->snapshot->file_name, .name = function->signature.name};
    for (int i = 0; i < function->callees.count; i++)
        LIST_PUSH(arena, call.callees,
                  (Callee){function->signature.calls.items[i], snapshot_text(function->callees.items[i])});
    return call;
}

Function *function_retain(Function *function)
{
    function->references++;
    return function;
}

void function_release(Function *function)
{
    if (!function || --function->references > 0)
        return;
    FOR_EACH (callee, function->callees)
        snapshot_release(*callee);
    snapshot_release(function->snapshot);
    model_release(function->model);
    owned_free(function);
}
