#include "compiler/onnx/support/gate_activation.h"

#include <strings.h>

#include "compiler/onnx/support/formula.h"

static const struct {
    const char *name;
    int parameter_count; /* alpha, and then beta */
} known_activations[] = {
    {"Relu", 0},       {"Tanh", 0},        {"Sigmoid", 0},
    {"Affine", 2},     {"LeakyRelu", 1},   {"ThresholdedRelu", 1},
    {"ScaledTanh", 2}, {"HardSigmoid", 2}, {"Elu", 1},
    {"Softsign", 0},   {"Softplus", 0},
};

/* Each activation takes the next of those parameters that it has. */
static void take_parameters(const Node *node, int count, size_t used[2], Onnx__Node *proto)
{
    static const char *const lists[] = {"activation_alpha", "activation_beta"}, *const names[] = {"alpha",
                                                                                                  "beta"};
    proto->attributes = NEW_ARRAY(node->arena, Onnx__Attribute *, count);
    for (int i = 0; i < count && i < COUNT_OF(lists); i++) {
        const Onnx__Attribute *list = node_attribute(node, lists[i]);
        if (!list || used[i] == list->n_reals)
            continue;
        Onnx__Attribute *attribute = proto->attributes[proto->n_attributes++] =
            NEW(node->arena, Onnx__Attribute);
        *attribute = (Onnx__Attribute){.name = (char *)names[i], .real = list->reals[used[i]++]};
    }
}

Status gate_activation_read(const Node *node, const char *name, size_t used[2],
                            GateActivation *out_activation)
{
    for (int i = 0; i < COUNT_OF(known_activations); i++) {
        if (strcasecmp(name, known_activations[i].name) != 0)
            continue;
        out_activation->proto = (Onnx__Node){.op_type = (char *)known_activations[i].name, .domain = ""};
        out_activation->row = operator_row(&out_activation->proto);
        take_parameters(node, known_activations[i].parameter_count, used, &out_activation->proto);
        return OK;
    }
    return node_invalid("activations: ONNX has none called \"%s\"", name);
}

const Expr *gate_activation_apply(const Node *node, const GateActivation *activation, const Expr *x)
{
    const Operator *row = activation->row;
    Node inner = *node;
    inner.proto = &activation->proto;
    inner.row = row;
    inner.type = x->type;
    if (row)
        return row->function ? row->function(x) : row->formula(&inner, &x);
    bool is_affine = strcasecmp(activation->proto.op_type, "Affine") == 0;
    const Expr *alpha = number_like(x, node_real(&inner, "alpha", 1));
    const Expr *beta = number_like(x, node_real(&inner, "beta", !is_affine));
    return is_affine ? expr_add(expr_mul(alpha, x), beta)
                     : expr_mul(alpha, expr_unary(EXPR_TANH, expr_mul(beta, x)));
}
