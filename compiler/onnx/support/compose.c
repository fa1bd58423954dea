#include "compiler/onnx/support/compose.h"

#include <assert.h>
#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "compiler/onnx/model/model.h"
#include "compiler/onnx/operator.h"

typedef LIST(char *) Words;

static Words split(Arena *arena, char *text, const char *separators)
{
    Words words = {0};
    char *rest = NULL;
    for (char *word = strtok_r(text, separators, &rest); word; word = strtok_r(NULL, separators, &rest))
        LIST_PUSH(arena, words, word);
    return words;
}

static void read_list(Arena *arena, Onnx__Attribute *attribute, char *value)
{
    Words items = split(arena, value, ",");
    attribute->integers = NEW_ARRAY(arena, int64_t, items.count);
    attribute->reals = NEW_ARRAY(arena, float, items.count);
    FOR_EACH (item, items) {
        if (attribute->kind == ONNX__ATTRIBUTE__KIND__INTS)
            attribute->integers[attribute->n_integers++] = strtoll(*item, NULL, 10);
        else
            attribute->reals[attribute->n_reals++] = strtof(*item, NULL);
    }
}

/* From NAME=VALUE. NULL if it passes on an attribute that the node lacks. */
static Onnx__Attribute *read_attribute(const Node *node, const Operator *row, char *word)
{
    char *value = strchr(word, '=');
    assert(value);
    *value++ = 0;
    if (strcmp(value, "@") == 0)
        return (Onnx__Attribute *)node_attribute(node, word);
    Onnx__Attribute *attribute = NEW(node->arena, Onnx__Attribute);
    onnx__attribute__init(attribute);
    attribute->name = word;
    attribute->kind = operator_attribute_kind(node->arena, row, word);
    switch (attribute->kind) {
    case ONNX__ATTRIBUTE__KIND__INT: attribute->integer = strtoll(value, NULL, 10); break;
    case ONNX__ATTRIBUTE__KIND__FLOAT: attribute->real = strtof(value, NULL); break;
    case ONNX__ATTRIBUTE__KIND__STRING:
        attribute->text = (ProtobufCBinaryData){strlen(value), (uint8_t *)value};
        break;
    default: read_list(node->arena, attribute, value);
    }
    return attribute;
}

static Status add_attributes(const Node *node, const Operator *row, Words words, Onnx__Node *proto)
{
    proto->attributes = NEW_ARRAY(node->arena, Onnx__Attribute *, words.count);
    for (int i = 1; i < words.count; i++) {
        Onnx__Attribute *attribute = read_attribute(node, row, words.items[i]);
        if (!attribute)
            continue;
        TRY(operator_check_attribute(node->arena, row, attribute));
        proto->attributes[proto->n_attributes++] = attribute;
    }
    return OK;
}

/* The position of the node's output that a result's word names, or -1 if it is a role. */
static int output_position(const char *word)
{
    return isdigit((unsigned char)*word) ? (int)strtol(word, NULL, 10) : -1;
}

static char *result_name(const Node *node, const char *word)
{
    int position = output_position(word);
    if (position >= 0 && node_wants(node, position))
        return node->proto->outputs[position];
    return arena_format(node->arena, "%s.%s", node_name(node), word);
}

static void add_names(const Node *node, Stages operands, Words results, Onnx__Node *proto)
{
    proto->inputs = NEW_ARRAY(node->arena, char *, operands.count);
    FOR_EACH (operand, operands)
        proto->inputs[proto->n_inputs++] = (char *)(*operand ? (*operand)->name : "");
    proto->outputs = NEW_ARRAY(node->arena, char *, results.count);
    FOR_EACH (word, results)
        proto->outputs[proto->n_outputs++] = result_name(node, *word);
}

static Status import_part(Node *part, Stages operands)
{
    part->opset = NEWEST_OPSET;
    part->input_count = operands.count;
    part->output_count = (int)part->proto->n_outputs;
    part->inputs = NEW_ARRAY(part->arena, Stage *, (size_t)operands.count + strlen(part->row->operands));
    part->outputs = NEW_ARRAY(part->arena, Stage *, part->output_count);
    for (int i = 0; i < operands.count; i++) {
        part->inputs[i] = operands.items[i];
        if (part->inputs[i])
            TRY(node_check_shape(part, shape_of(part->inputs[i])));
    }
    TRY(operator_check_counts(part->row, part->proto));
    TRY(operator_check_types(part));
    return part->row->import(part);
}

Status compose(Node *node, Stage **out_results, Stages operands, const char *format, ...)
{
    Text line = {.arena = node->arena};
    va_list arguments;
    va_start(arguments, format);
    text_vformat(&line, format, arguments);
    va_end(arguments);
    char *operation = strchr(line.data, '=');
    assert(operation);
    *operation++ = 0;
    Words results = split(node->arena, line.data, " "), words = split(node->arena, operation, " ");
    assert(words.count > 0);

    Onnx__Node proto = ONNX__NODE__INIT;
    proto.op_type = words.items[0];
    Node part = *node;
    part.proto = &proto;
    TRY(operator_find(&proto, &part.row));
    TRY(add_attributes(node, part.row, words, &proto));
    add_names(node, operands, results, &proto);
    TRY(import_part(&part, operands));
    for (int i = 0; i < results.count; i++) {
        int position = output_position(results.items[i]);
        if (position >= 0 && position < node->output_count)
            node->outputs[position] = part.outputs[i];
        if (out_results)
            out_results[i] = part.outputs[i];
    }
    return OK;
}

Stage *compose_list(Node *node, const char *role, Tuple items)
{
    Stage *list = node_helper(node, role, DTYPE_I64, TUPLE(expr_index(node->pool, items.count)));
    const Expr *item = items.count ? items.at[items.count - 1] : expr_index(node->pool, 0);
    for (int i = items.count - 2; i >= 0; i--)
        item = expr_select(expr_equal(list->axes[0], expr_index(node->pool, i)), items.at[i], item);
    return node_define(node, list, item);
}

Stage *compose_scalar(Node *node, const char *role, DType type, const Expr *value)
{
    return node_define(node, node_helper(node, role, type, (Tuple){0}), value);
}

Stage *compose_widened(Node *node, const char *role, Stage *operand)
{
    if (dtype_widened(operand->type) == operand->type)
        return operand;
    Stage *wide = node_helper(node, role, dtype_widened(operand->type), shape_of(operand));
    return node_define(node, wide, read_at(operand, axes_of(wide)));
}

Status compose_reshape(Node *node, Stage **out_result, Stage *operand, const char *result, Tuple shape)
{
    TRY(node_check_shape(node, shape));
    return compose(node, out_result, OPERANDS(operand, compose_list(node, "shape", shape)),
                   "%s = Reshape allowzero=1", result);
}
