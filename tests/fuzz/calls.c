#include "tests/fuzz/calls.h"

/* Sizes of one name must agree, and the axes that `...` stands for mostly must. A request to explain has no
 * data, so they may be vast. */
static int64_t pick_size(Dice dice, const char *name)
{
    static const int64_t sizes[] = {0, 1, 2, 3, 4, 4, 7, 8, 16, 16, 33, 64, 100003, INT64_C(1) << 40};
    for (; name && *name; name++)
        dice.state = dice.state * 31 + (unsigned char)*name;
    return sizes[dice_roll(&dice, COUNT_OF(sizes))];
}

static Status make_input(Arena *arena, Dice dice, const Parameter *parameter, Tensor *tensor)
{
    bool has_rank = parameter->rank != ANY_RANK;
    *tensor = (Tensor){parameter->name, parameter->type, .rank = 1 + dice_roll(&dice, 3)};
    if (parameter->any_type && dice_roll(&dice, 3) == 0)
        tensor->type = (DType)dice_roll(&dice, DTYPE_COUNT);
    if (has_rank)
        tensor->rank = parameter->rank;
    for (int axis = 0; axis < tensor->rank; axis++) {
        int64_t declared = has_rank ? parameter->shape[axis] : ANY_SIZE;
        const char *name = has_rank ? parameter->size_names[axis] : NULL;
        tensor->shape[axis] = declared == ANY_SIZE ? pick_size(dice, name) : declared;
    }
    int64_t bytes = tensor_bytes(tensor);
    if (bytes < 0)
        return status_error(STATUS_INVALID_ARGUMENT, "no request can have such an input");
    if (bytes <= SMALL_TENSOR_BYTES) {
        uint8_t *data = tensor->data = arena_alloc(arena, (size_t)bytes);
        for (int64_t at = 0; at < bytes; at += dtype_size(tensor->type))
            data[at] = (uint8_t)dice_roll(&dice, tensor->type == DTYPE_BOOL ? 2 : 4);
    }
    return OK;
}

static Status make_arguments(Arena *arena, Dice *dice, const Signature *signature, FunctionCall *call)
{
    Tensor *inputs = NEW_ARRAY(arena, Tensor, signature->inputs.count);
    FOR_EACH (parameter, signature->inputs)
        TRY(make_input(arena, *dice, parameter, &inputs[call->input_count++]));
    Attribute *attributes = NEW_ARRAY(arena, Attribute, signature->attributes.count);
    FOR_EACH (declared, signature->attributes) {
        int value = 1 + dice_roll(dice, declared->kind == ATTRIBUTE_BOOL ? 1 : 3);
        if (declared->is_required)
            attributes[call->attribute_count++] =
                (Attribute){declared->name, declared->kind, .integer = value, .real = value};
    }
    call->inputs = inputs;
    call->attributes = attributes;
    return OK;
}

/* No batch is empty. */
static InputSet pick_batched(const Signature *signature, const FunctionCall *call)
{
    InputSet batched = signature_guess_batched(signature, call->kind, call->inputs);
    return batched && call->inputs[__builtin_ctzll(batched)].shape[0] > 0 ? batched : 0;
}

static void pick_options(Arena *arena, Dice *dice, const Signature *signature, CompileRequest *request)
{
    FunctionCall *call = &request->call;
    Target targets[] = {target_for_isa(ISA_GENERIC), target_for_isa(ISA_AVX2), target_for_isa(ISA_AVX512),
                        target_for_cuda(90), target_for_opencl()};
    request->target = targets[dice_roll(dice, COUNT_OF(targets))];
    switch (dice_roll(dice, 12)) {
    case 0: request->checks_numerics = request->op_by_op = true; break;
    case 1: request->mixes_precision = true; break;
    case 2: request->fixes_sizes = true; break;
    case 3: request->dumps = true; break;
    case 4: call->batched = pick_batched(signature, call); break;
    case 5:
        if (call->input_count)
            LIST_PUSH(arena, call->gradients, call->inputs[dice_roll(dice, call->input_count)].name);
        break;
    default: break;
    }
}

Status compile_some_call(Arena *arena, FunctionKind kind, Bytes file)
{
    CompileRequest request = {.call = {.kind = kind, .file = {"file", file.data, file.size}}};
    FileContents contents;
    TRY(describe_file(arena, kind, request.call.file, "model", &contents));
    if (contents.functions.count == 0)
        return OK;
    Dice dice = dice_for(file);
    const Signature *signature = &contents.functions.items[dice_roll(&dice, contents.functions.count)];
    if (signature->lacks)
        return status_error(STATUS_UNIMPLEMENTED, "%s", signature->lacks);
    request.call.name = signature->name;
    TRY(make_arguments(arena, &dice, signature, &request.call));
    pick_options(arena, &dice, signature, &request);
    return compile_and_bind(arena, &request);
}

Status compile_and_bind(Arena *arena, const CompileRequest *request)
{
    Program *program;
    TRY(compile_program(arena, request, &program));
    if (!program_bind(program, request->call.inputs, NEW_ARRAY(arena, int64_t, program->size_count)))
        return status_error(STATUS_INTERNAL, "the plan refuses its own request");
    return OK;
}
