/* The activations that RNN, GRU and LSTM name in an attribute. */
#pragma once

#include "compiler/onnx/operator.h"

typedef struct {
    const Operator *row; /* NULL for the two that are no operators */
    Onnx__Node proto;    /* its name and parameters */
} GateActivation;

/* Read them in order. `used` starts at zero, and counts the node's alphas and betas that have been taken. */
MUST_USE Status gate_activation_read(const Node *node, const char *name, size_t used[2],
                                     GateActivation *out_activation);

const Expr *gate_activation_apply(const Node *node, const GateActivation *activation, const Expr *x);
