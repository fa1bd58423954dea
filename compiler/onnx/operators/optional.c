/* Optionals that stay inside a model. Import knows of each whether it has an element, so one that has
 * is simply that element. */
#include "compiler/onnx/operator.h"

static Status import_element(Node *node)
{
    node->outputs[0] = node->inputs[0];
    return node->inputs[0] ? OK : node_invalid("input 0 is required");
}

static Status import_has_element(Node *node)
{
    node_define(node, node_output(node, 0, DTYPE_BOOL, (Tuple){0}),
                expr_bool(node->pool, node->inputs[0] != NULL));
    return OK;
}

const Operator optional_operators[] = {
    {"Optional", "|v", .import = import_element},
    {"OptionalGetElement", "v", .import = import_element},
    {"OptionalHasElement", "|v", .import = import_has_element},
    {0},
};
