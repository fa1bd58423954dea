/* Operands of products that narrow integers stand for. */
#include "tests/unit/compiler/property/op_writer.h"

/* A zero point or a scale: one for all, or one for each index along an axis, which may be a summed one. */
static const char *read_parameter(OpWriter *writer, const OpTensor *codes, DType type)
{
    OpTensor *parameter = add_input(writer, type);
    parameter->fills_type = codes->fills_type;
    if (random_percent(writer->random, 60))
        return WRITE(writer, "%s[]", parameter->name);
    int axis = random_below(writer->random, codes->rank);
    parameter->shape[parameter->rank++] = codes->shape[axis];
    return WRITE(writer, "%s[a%d]", parameter->name, axis);
}

static const char *centred(OpWriter *writer, const OpTensor *codes, const char *value)
{
    int choice = random_below(writer->random, 10);
    if (choice < 5)
        return value;
    if (choice < 7) /* which is not always in the range of the codes */
        return WRITE(writer, "(%s - %d)", value,
                     random_between(writer->random, -1, codes->fills_type ? 200 : 3));
    return WRITE(writer, "(%s - %s(%s))", value, writer->type_name,
                 read_parameter(writer, codes, codes->type));
}

/* Sums of i32 are exact whatever the data, so those meet the whole range of their operands. */
const char *write_quantized_operand(OpWriter *writer, const Extent *shape, int rank)
{
    static const DType types[] = {DTYPE_U8, DTYPE_U8, DTYPE_I8, DTYPE_I8, DTYPE_I16};
    bool are_shorts = writer->op->inputs.count && writer->op->inputs.items[0]->type == DTYPE_I16;
    OpTensor *codes = add_input(writer, are_shorts ? DTYPE_I16 : RANDOM_PICK(writer->random, types));
    codes->fills_type = writer->type == DTYPE_I32;
    Text ranges = {.arena = writer->arena}, indices = ranges;
    for (; codes->rank < rank; codes->rank++) {
        const char *comma = codes->rank ? ", " : "";
        codes->shape[codes->rank] = shape[codes->rank];
        text_format(&ranges, "%sa%d < %s", comma, codes->rank, extent_text(writer, shape[codes->rank]));
        text_format(&indices, "%sa%d", comma, codes->rank);
    }
    const char *value = WRITE(writer, "%s(%s[%s])", writer->type_name, codes->name, text_string(&indices));
    const char *steps = centred(writer, codes, value);
    /* Floats are scaled, exactly, to be no larger than other data, which the bounds on rounding assume. */
    bool is_scaled = writer->type == DTYPE_F32 && (steps != value || random_percent(writer->random, 50));
    value =
        is_scaled ? WRITE(writer, "%s * (%s / 8)", steps, read_parameter(writer, codes, DTYPE_F32)) : steps;
    text_format(writer->body, "  real_%s[%s] = %s\n", codes->name, text_string(&ranges), value);
    return WRITE(writer, "real_%s", codes->name);
}
