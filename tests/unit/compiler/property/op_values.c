/* Random expressions. Each is kept small enough that f32 holds its whole-number values exactly. */
#include <float.h>
#include <math.h>

#include "tests/unit/compiler/property/op_writer.h"

enum { LARGEST_EXACT = 1 << 22, LARGEST_FACTOR = 1 << 11, CLAMPED = 60, LARGEST_SMOOTH = 4 };

/* What a kernel's exp, erf and the like may be off by, relative to the size of their results. */
static const double function_error = 2e-6;

static bool is_float(const OpWriter *writer)
{
    return dtype_is_float(writer->type);
}

/* Integers wrap, which is exact at any size. */
static OpValue at_most(const OpWriter *writer, OpValue value, double limit)
{
    if (value.bound <= limit || !is_float(writer))
        return value;
    int end = (int)fmin(limit, CLAMPED);
    return (OpValue){WRITE(writer, "clamp(%s, -%d, %d)", value.text, end, end), end, value.error};
}

/* The result of `steps` operations, which round if their operands are inexact. */
static OpValue rounded(const char *text, double bound, double error, double steps)
{
    return (OpValue){text, bound, error > 0 ? error + steps * bound * FLT_EPSILON : 0};
}

static OpValue exact_value(OpWriter *writer, int depth)
{
    bool may_round = writer->may_round;
    writer->may_round = false;
    OpValue value = random_value(writer, depth);
    writer->may_round = may_round;
    return value;
}

static OpValue multiply(const OpWriter *writer, OpValue a, OpValue b)
{
    a = at_most(writer, a, LARGEST_FACTOR);
    b = at_most(writer, b, LARGEST_FACTOR);
    return rounded(WRITE(writer, "(%s * %s)", a.text, b.text), a.bound * b.bound,
                   a.error * (b.bound + b.error) + b.error * a.bound, 1);
}

static OpValue random_leaf(OpWriter *writer)
{
    const char *type = writer->type_name;
    if (random_percent(writer->random, 88))
        return random_read(writer, false);
    if (writer->indices.count && random_percent(writer->random, 50)) {
        OpIndex index = RANDOM_ITEM(writer->random, writer->indices);
        if (index.extent.kind != EXTENT_REST)
            return (OpValue){WRITE(writer, "%s(%s)", type, index.name),
                             (double)extent_at_most(writer, index.extent), 0};
    }
    /* An error bound cannot follow an infinity. */
    static const char *const constants[] = {"0",    "1",    "2",    "3",    "n % 4", "shift",
                                            "flip", "gain", "bias", "loss", "nan",   "inf"};
    const char *constant = constants[random_below(writer->random, COUNT_OF(constants) - writer->is_inexact)];
    return (OpValue){WRITE(writer, "%s(%s)", type, constant), LARGEST_DATUM, 0};
}

static OpValue random_binary(OpWriter *writer, int depth)
{
    OpValue a = at_most(writer, random_value(writer, depth), LARGEST_EXACT);
    OpValue b = at_most(writer, random_value(writer, depth), LARGEST_EXACT);
    const char *const infixes[] = {"+", "+", "-", is_float(writer) ? "+" : "/", is_float(writer) ? "-" : "%"};
    int choice = random_below(writer->random, 10);
    if (choice < COUNT_OF(infixes))
        return rounded(WRITE(writer, "(%s %s %s)", a.text, infixes[choice], b.text), a.bound + b.bound,
                       a.error + b.error, 1);
    if (choice < 8)
        return multiply(writer, a, b);
    return (OpValue){WRITE(writer, "%s(%s, %s)", choice % 2 ? "max" : "min", a.text, b.text),
                     fmax(a.bound, b.bound), fmax(a.error, b.error)};
}

/* `@` stands for the operand. */
static const char *fill_in(const OpWriter *writer, const char *form, const char *operand)
{
    Text text = {.arena = writer->arena};
    for (; *form; form++)
        *form == '@' ? text_format(&text, "%s", operand) : text_append(&text, form, 1);
    return text_string(&text);
}

static OpValue random_smooth(OpWriter *writer, int depth)
{
    /* With the largest value and slope of each, for operands up to LARGEST_SMOOTH. */
    static const struct {
        const char *form;
        double bound, slope;
    } functions[] = {
        {"exp(@)", 55, 55},   {"tanh(@)", 1, 1},     {"erf(@)", 1, 1.2},  {"sigmoid(@)", 1, 1},
        {"sin(@)", 1, 1},     {"cos(@)", 1, 1},      {"(@ / 3)", 2, 1},   {"(1 / (@ + 5))", 1, 1},
        {"log(@ + 5)", 3, 1}, {"sqrt(@ + 5)", 3, 1}, {"(@ * 0.3)", 2, 1}, {"pow(@ + 5, 1.5)", 27, 5},
    };
    OpValue x = at_most(writer, random_value(writer, depth), LARGEST_SMOOTH);
    int i = random_below(writer->random, COUNT_OF(functions));
    return (OpValue){fill_in(writer, functions[i].form, x.text), functions[i].bound,
                     x.error * functions[i].slope + functions[i].bound * function_error};
}

static OpValue random_unary(OpWriter *writer, int depth)
{
    static const char *const for_numbers[] = {"(-@)", "abs(@)", "max(@, 0)", "(@ % 3)"};
    static const char *const for_floats[] = {"floor(@ / 2)", "ceil(@ / 4)", "round(@ * 0.5)"};
    OpValue x = at_most(writer, exact_value(writer, depth), LARGEST_EXACT);
    if (random_percent(writer->random, 10))
        return (OpValue){
            WRITE(writer, "clamp(%s, lowest(%s), highest(%s))", x.text, writer->type_name, writer->type_name),
            x.bound, 0};
    const char *form = is_float(writer) && random_percent(writer->random, 30)
                           ? RANDOM_PICK(writer->random, for_floats)
                           : RANDOM_PICK(writer->random, for_numbers);
    return (OpValue){fill_in(writer, form, x.text), fmax(x.bound, 3), 0};
}

/* No conversion makes a float's value larger, short of rounding it, so long as f16 can hold it. */
OpValue random_conversion(OpWriter *writer, int depth, DType *out_type)
{
    OpValue x = at_most(writer, exact_value(writer, depth), LARGEST_FACTOR);
    *out_type = (DType)random_below(writer->random, DTYPE_COUNT);
    bool could_saturate = is_float(writer) && !dtype_is_float(*out_type);
    if (could_saturate) /* an infinity would become the type's largest number */
        x.text = WRITE(writer, "clamp(%s, -%.0f, %.0f)", x.text, x.bound, x.bound);
    return (OpValue){WRITE(writer, "%s(%s)", dtype_name(*out_type), x.text), fmax(x.bound * 1.01, 1), 0};
}

static OpValue random_round_trip(OpWriter *writer, int depth)
{
    DType type;
    OpValue x = random_conversion(writer, depth, &type);
    return (OpValue){WRITE(writer, "%s(%s)", writer->type_name, x.text), x.bound, 0};
}

const char *random_condition(OpWriter *writer, int depth)
{
    static const char *const comparisons[] = {"<", "<=", ">", ">=", "==", "!="};
    static const char *const on_indices[] = {"@ < 3", "@ % 2 == 0", "@ * 2 >= m", "@ == p - 1", "@ != 1"};
    static const char *const joints[] = {"&&", "&&", "||", "||", "==", "!="};
    static const char *const flags[] = {"flip", "wide", "gain > bias", "true", "false"};
    Random *random = writer->random;
    if (random_percent(random, 15)) {
        const char *first = random_condition(writer, 0), *joint = RANDOM_PICK(random, joints);
        return WRITE(writer, "((%s) %s !(%s))", first, joint, random_condition(writer, 0));
    }
    if (random_percent(random, 10))
        return RANDOM_PICK(random, flags);
    if (writer->indices.count && random_percent(random, 45)) {
        OpIndex a = RANDOM_ITEM(random, writer->indices), b = RANDOM_ITEM(random, writer->indices);
        if (a.extent.kind != EXTENT_REST && b.extent.kind != EXTENT_REST && a.name != b.name)
            return WRITE(writer, "%s %s %s", a.name, RANDOM_PICK(random, comparisons), b.name);
        if (a.extent.kind != EXTENT_REST)
            return fill_in(writer, RANDOM_PICK(random, on_indices), a.name);
    }
    const char *a = exact_value(writer, depth).text, *b = exact_value(writer, 0).text;
    return WRITE(writer, "%s %s %s", a, RANDOM_PICK(random, comparisons), b);
}

static OpValue random_choice(OpWriter *writer, int depth)
{
    const char *condition = random_condition(writer, depth);
    OpValue a = random_value(writer, depth), b = random_value(writer, depth);
    return (OpValue){WRITE(writer, "(%s ? %s : %s)", condition, a.text, b.text), fmax(a.bound, b.bound),
                     fmax(a.error, b.error)};
}

static OpValue random_sum(OpWriter *writer, const char *ranges, double terms, int depth)
{
    OpValue term;
    if (random_percent(writer->random, 60)) {
        OpValue factor = random_read(writer, true);
        term = multiply(writer, factor, random_read(writer, true));
    } else {
        term = random_value(writer, depth);
    }
    term = at_most(writer, term, LARGEST_EXACT / terms);
    return rounded(WRITE(writer, "sum[%s](%s)", ranges, term.text), term.bound * terms, term.error * terms,
                   terms);
}

/* Over an empty range it is infinite. Infinities are exact, but an error bound cannot follow them. */
static OpValue random_extreme(OpWriter *writer, const char *ranges, int depth)
{
    OpValue value = random_value(writer, depth);
    const char *name = random_percent(writer->random, 50) ? "max" : "min";
    value.text = WRITE(writer, "%s[%s](%s)", name, ranges, value.text);
    if (writer->is_inexact)
        value.text = WRITE(writer, "clamp(%s, -%.0f, %.0f)", value.text, value.bound, value.bound);
    return value;
}

/* Rounding may decide which of an inexact body's values is the extreme, but one of them always is. */
static OpValue random_search(OpWriter *writer, const char *ranges, int depth)
{
    const char *name = random_percent(writer->random, 50) ? "argmax" : "argmin";
    OpValue body = random_value(writer, depth);
    return (OpValue){WRITE(writer, body.error > 0 ? "%s(%s[%s](%s) < 99)" : "%s(min(%s[%s](%s), 99))",
                           writer->type_name, name, ranges, body.text),
                     99, 0};
}

OpValue random_reduction_over(OpWriter *writer, const char *ranges, int count, double terms, int depth)
{
    const char *type = writer->type_name;
    int choice = random_below(writer->random, 20);
    if (choice < 2) {
        const char *condition = random_condition(writer, depth);
        return (OpValue){
            WRITE(writer, "prod[%s](%s ? %s(%d) : 1)", ranges, condition, type, is_float(writer) ? -1 : 3), 1,
            0};
    }
    if (choice < 5 && count == 1)
        return random_search(writer, ranges, depth);
    return choice < 9 ? random_extreme(writer, ranges, depth) : random_sum(writer, ranges, terms, depth);
}

OpValue random_reduction(OpWriter *writer, int depth)
{
    Random *random = writer->random;
    const OpTensor *latest = writer->defined.count ? writer->defined.items[writer->defined.count - 1] : NULL;
    int outer = writer->indices.count, count = random_percent(random, 70) ? 1 : random_between(random, 2, 3);
    Text ranges = {.arena = writer->arena};
    double terms = 1;
    for (int i = 0; i < count; i++) {
        const Extent *liked = latest && i < latest->rank ? &latest->shape[latest->rank - 1 - i] : NULL;
        terms *= (double)extent_at_most(writer, open_index(writer, &ranges, liked));
    }
    const OpIndex *limit = outer && random_percent(random, 10) ? &writer->indices.items[outer - 1] : NULL;
    if (limit && limit->extent.kind != EXTENT_REST && count == 1) {
        const OpIndex *index = &writer->indices.items[outer];
        ranges = (Text){.arena = writer->arena};
        text_format(&ranges, "%s < min(%s + 1, %s)", index->name, limit->name,
                    extent_text(writer, index->extent));
    }
    writer->reductions_left--;
    OpValue value = random_reduction_over(writer, text_string(&ranges), count, terms, depth);
    writer->indices.count = outer;
    return value;
}

OpValue random_value(OpWriter *writer, int depth)
{
    if (writer->may_round && depth > 0 && random_percent(writer->random, 40))
        return random_smooth(writer, depth - 1);
    int choice = random_below(writer->random, 20);
    if (depth <= 0 || choice < 3)
        return random_leaf(writer);
    if (choice < 7 && writer->reductions_left > 0)
        return random_reduction(writer, depth - 1);
    if (choice == 13)
        return random_round_trip(writer, depth - 1);
    if (choice < 14)
        return random_binary(writer, depth - 1);
    return choice < 18 ? random_unary(writer, depth - 1) : random_choice(writer, depth - 1);
}
