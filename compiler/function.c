#include "compiler/function.h"

#include <string.h>

int names_position(Names names, const char *name)
{
    for (int i = 0; i < names.count; i++)
        if (strcmp(names.items[i], name) == 0)
            return i;
    return -1;
}

bool names_contain(Names names, const char *name)
{
    return names_position(names, name) >= 0;
}

enum { INPUT_SET_BITS = 64 };

bool input_set_has(InputSet set, int place)
{
    return place < INPUT_SET_BITS && (set >> place & 1);
}

static int64_t declared_rows(const Parameter *parameter)
{
    return parameter->rank == ANY_RANK ? ANY_SIZE : parameter->shape[0];
}

static const char *name_of_rows(const Parameter *parameter)
{
    return parameter->rank != ANY_RANK && parameter->size_names[0] ? parameter->size_names[0] : "";
}

InputSet signature_guess_batched(const Signature *signature, FunctionKind kind, const Tensor *inputs)
{
    const Parameter *parameters = signature->inputs.items;
    InputSet batched = 0;
    for (int i = 0; i < signature->inputs.count && i < INPUT_SET_BITS; i++) {
        int first = batched ? __builtin_ctzll(batched) : i;
        int64_t declared = inputs[i].rank ? declared_rows(&parameters[i]) : 0;
        bool may_grow = declared == ANY_SIZE || (declared == 1 && kind == FUNCTION_ONNX);
        if (may_grow && inputs[i].shape[0] == inputs[first].shape[0] &&
            strcmp(name_of_rows(&parameters[i]), name_of_rows(&parameters[first])) == 0)
            batched |= (InputSet)1 << i;
    }
    return batched;
}
