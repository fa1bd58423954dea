#include "compiler/onnx/operator.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "compiler/onnx/model/elements.h"
#include "compiler/onnx/sequence.h"

const Family operator_families[] = {
#define X(name, title) {title, name##_operators},
    OPERATOR_FAMILIES(X)
#undef X
        {0},
};

bool onnx_is_default_domain(const char *domain)
{
    return !*domain || strcmp(domain, "ai.onnx") == 0;
}

/* Whether a row's name is the operator's, after its domain and a dot unless that is the default. */
static bool row_matches(const Operator *row, const Onnx__Node *node, bool is_default_domain)
{
    if (is_default_domain)
        return *row->name == *node->op_type && strcmp(row->name, node->op_type) == 0 &&
               !strchr(row->name, '.');
    size_t length = strlen(node->domain);
    return strncmp(row->name, node->domain, length) == 0 && row->name[length] == '.' &&
           strcmp(row->name + length + 1, node->op_type) == 0;
}

const Operator *operator_row(const Onnx__Node *node)
{
    bool is_default_domain = onnx_is_default_domain(node->domain);
    for (const Family *family = operator_families; family->rows; family++)
        for (const Operator *row = family->rows; row->name; row++)
            if (row_matches(row, node, is_default_domain))
                return row;
    return NULL;
}

Status operator_find(const Onnx__Node *node, const Operator **out_row)
{
    *out_row = operator_row(node);
    if (*out_row)
        return OK;
    if (!onnx_is_default_domain(node->domain))
        return status_error(STATUS_UNIMPLEMENTED, "operator %s.%s", node->domain, node->op_type);
    if (!*node->op_type)
        return status_error(STATUS_INVALID_ARGUMENT, "no operator is given");
    return status_error(STATUS_UNIMPLEMENTED, "operator %s", node->op_type);
}

/* 0 if the operator takes no operand there. */
static char operand_letter(const Operator *row, size_t position)
{
    size_t required = strcspn(row->operands, "|*"), length = strlen(row->operands);
    if (row->operands[required] == '|' && row->operands[length - 1] == '*' && position + 2 >= length)
        return row->operands[length - 2];
    if (position < required)
        return row->operands[position];
    if (row->operands[required] == '*')
        return row->operands[required - 1];
    return row->operands[position + 1 < length ? position + 1 : length];
}

Status operator_check_counts(const Operator *row, const Onnx__Node *node)
{
    size_t required = strcspn(row->operands, "|*");
    if (row->operands[required] == '*' && node->n_inputs > required)
        required = node->n_inputs;
    for (size_t i = 0; i < required; i++)
        if (i >= node->n_inputs || !*node->inputs[i])
            return status_error(STATUS_INVALID_ARGUMENT, "input %zu is required", i);
    if (node->n_inputs > 0 && !operand_letter(row, node->n_inputs - 1))
        return status_error(STATUS_INVALID_ARGUMENT, "%zu inputs are too many", node->n_inputs);
    if (node->n_outputs == 0 || (!*node->outputs[0] && !row->may_omit_first))
        return status_error(STATUS_INVALID_ARGUMENT, "output 0 is required");
    if (row->extra_outputs == ANY_NUMBER_OF_OUTPUTS)
        return OK;
    for (size_t i = (size_t)row->extra_outputs + 1; i < node->n_outputs; i++)
        if (*node->outputs[i])
            return status_error(STATUS_UNIMPLEMENTED, "output %zu of %s", i, row->name);
    return OK;
}

/* Finds, in a list of items that `separator` divides, the first whose text up to any colon is `key`. */
static const char *find_item(const char *list, char separator, const char *key)
{
    const char stops[] = {separator, ':', 0};
    size_t length = strlen(key);
    while (list) {
        if (strcspn(list, stops) == length && strncmp(list, key, length) == 0)
            return list;
        const char *end = strchr(list, separator);
        list = end ? end + 1 : NULL;
    }
    return NULL;
}

/* What follows the attribute's name in the row. NULL if the row lacks it. */
static const char *attribute_word(Arena *arena, const Operator *row, const char *name)
{
    const char *item = find_item(row->attributes, ' ', name);
    if (!item)
        return NULL;
    const char *after_name = strchr(item, ':') + 1;
    return arena_string(arena, after_name, strcspn(after_name, " "));
}

/* UNSET if the word is a list of values. */
static Onnx__Attribute__Kind kind_named(const char *word)
{
    static const struct {
        const char *word;
        Onnx__Attribute__Kind kind;
    } kinds[] = {
        {"int", ONNX__ATTRIBUTE__KIND__INT},       {"ints", ONNX__ATTRIBUTE__KIND__INTS},
        {"float", ONNX__ATTRIBUTE__KIND__FLOAT},   {"floats", ONNX__ATTRIBUTE__KIND__FLOATS},
        {"string", ONNX__ATTRIBUTE__KIND__STRING}, {"strings", ONNX__ATTRIBUTE__KIND__STRINGS},
        {"tensor", ONNX__ATTRIBUTE__KIND__TENSOR}, {"graph", ONNX__ATTRIBUTE__KIND__GRAPH},
        {"type", ONNX__ATTRIBUTE__KIND__INT},
    };
    for (int i = 0; i < COUNT_OF(kinds); i++)
        if (strcmp(word, kinds[i].word) == 0)
            return kinds[i].kind;
    return ONNX__ATTRIBUTE__KIND__UNSET;
}

Onnx__Attribute__Kind operator_attribute_kind(Arena *arena, const Operator *row, const char *name)
{
    const char *word = attribute_word(arena, row, name);
    if (!word)
        return ONNX__ATTRIBUTE__KIND__UNSET;
    if (kind_named(word))
        return kind_named(word);
    return isdigit((unsigned char)*word) || *word == '-' ? ONNX__ATTRIBUTE__KIND__INT
                                                         : ONNX__ATTRIBUTE__KIND__STRING;
}

bool operator_lists_values(Arena *arena, const Operator *row, const char *name)
{
    const char *word = attribute_word(arena, row, name);
    return word && !kind_named(word);
}

static Status check_choice(Arena *arena, const Operator *row, const Onnx__Attribute *attribute,
                           const char *choices)
{
    const char *value = attribute->kind == ONNX__ATTRIBUTE__KIND__INT
                            ? arena_format(arena, "%" PRId64, attribute->integer)
                            : attribute_text(arena, attribute);
    if (find_item(choices, '|', value))
        return OK;
    return status_error(STATUS_UNIMPLEMENTED, "%s with %s=%s", row->name, attribute->name, value);
}

Status operator_check_attribute(Arena *arena, const Operator *row, const Onnx__Attribute *attribute)
{
    const char *word = attribute_word(arena, row, attribute->name);
    if (!word)
        return status_error(STATUS_UNIMPLEMENTED, "attribute %s of %s", attribute->name, row->name);
    bool is_hollow = (attribute->kind == ONNX__ATTRIBUTE__KIND__TENSOR && !attribute->tensor) ||
                     (attribute->kind == ONNX__ATTRIBUTE__KIND__GRAPH && !attribute->graph);
    if (attribute->kind != operator_attribute_kind(arena, row, attribute->name) || is_hollow)
        return status_error(STATUS_INVALID_ARGUMENT, "attribute %s: expected %s", attribute->name, word);
    DType type = DTYPE_F32;
    if (strcmp(word, "type") == 0)
        return onnx_element_type(attribute->integer, &type);
    return kind_named(word) ? OK : check_choice(arena, row, attribute, word);
}

/* What the letter asks for, if the operand is not that. */
static const char *unmet_requirement(char letter, const Stage *operand)
{
    DType type = operand->type;
    bool wants_sequence = tolower(letter) == 's';
    if (tolower(letter) != 'v' && wants_sequence != (sequence_items(operand) != NULL))
        return wants_sequence ? "a sequence" : "a tensor";
    switch (tolower(letter)) {
    case 'n': return type == DTYPE_BOOL ? "a number type" : NULL;
    case 'f': return dtype_is_float(type) ? NULL : "a float type";
    case 'i': return type == DTYPE_BOOL || dtype_is_float(type) ? "an integer type" : NULL;
    case 'b': return type == DTYPE_BOOL ? NULL : "bool";
    default: return NULL;
    }
}

Status operator_check_types(Node *node)
{
    bool has_type = false;
    for (int i = 0; i < node->input_count; i++) {
        const Stage *input = node->inputs[i];
        if (!input)
            continue;
        char letter = operand_letter(node->row, (size_t)i);
        const char *expected = unmet_requirement(letter, input);
        if (isupper(letter) && has_type && input->type != node->type)
            expected = dtype_name(node->type);
        if (expected)
            return node_invalid("input \"%s\": expected %s, got %s", node->proto->inputs[i], expected,
                                sequence_items(input) ? "a sequence" : dtype_name(input->type));
        if (isupper(letter)) {
            node->type = input->type;
            has_type = true;
        }
    }
    return OK;
}
