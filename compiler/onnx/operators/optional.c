/* Optional tensors that stay inside a model. Import knows of each whether it has an element, so one that has
 * is simply that tensor. */
#include "compiler/onnx/operator.h"

static Status import_element(Node *node)
{
    node->outputs[0] = node->inputs[0];
    return OK;
}

static Status import_has_element(Node *node)
{
    node_define(node, node_output(node, 0, DTYPE_BOOL, (Tuple){0}),
                expr_bool(node->pool, node->inputs[0] != NULL));
    return OK;
}

const Operator optional_operators[] = {
    {"Optional", "a", import_element, .attributes = NULL},
    {"OptionalGetElement", "a", import_element, .attributes = NULL},
    {"OptionalHasElement", "|a", import_has_element, .attributes = NULL},
    {0},
};
