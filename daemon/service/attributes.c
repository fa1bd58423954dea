/* Float attributes travel to the device as inputs do, so that one plan serves every value of them. */
#include "daemon/service/invocation.h"

/* NULL where the compiler must see what was given, or not given, in order to refuse it. */
static double *float_value(Arena *arena, const Attribute *declared, const Attribute *given)
{
    if (declared->kind != ATTRIBUTE_FLOAT ||
        (given->name ? given->kind == ATTRIBUTE_BOOL : declared->is_required))
        return NULL;
    const Attribute *chosen = given->name ? given : declared;
    double value = chosen->kind == ATTRIBUTE_FLOAT ? chosen->real : (double)chosen->integer;
    return arena_copy(arena, &value, sizeof value);
}

void invocation_pass_attributes(Arena *arena, Invocation *invocation)
{
    const Signature *signature = &invocation->function->signature;
    FunctionCall *call = &invocation->call;
    Tensor *inputs = invocation->inputs;
    Attribute *attributes = NEW_ARRAY(arena, Attribute, signature->attributes.count);
    call->input_count = signature->inputs.count;
    for (int i = 0; i < signature->attributes.count; i++) {
        const Attribute *declared = &signature->attributes.items[i], *given = &invocation->attributes[i];
        double *value = float_value(arena, declared, given);
        if (value) {
            inputs[call->input_count++] = (Tensor){.name = declared->name, .type = DTYPE_F64, .data = value};
            attributes[call->attribute_count++] =
                (Attribute){.name = declared->name, .kind = ATTRIBUTE_FLOAT, .is_input = true};
        } else if (given->name) {
            attributes[call->attribute_count++] = *given;
        }
    }
    call->inputs = inputs;
    call->attributes = attributes;
}
