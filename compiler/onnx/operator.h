/* The operator table. Each file in operators/ holds one family's rows and the code that they name. */
#pragma once

#include "compiler/onnx/node.h"

enum { ANY_NUMBER_OF_OUTPUTS = -1 };

/* An elementwise operator's result from one element of each operand; NULL stands for one left out. */
typedef const Expr *Formula(const Node *node, const Expr *const *x);

struct Operator {
    const char *name; /* after its domain and a dot, unless that is the default */

    /* A letter for each operand's type: a(ny), n(umber), f(loat), i(nteger) or b(ool); or s(equence), or
     * v(alue) for either a tensor or a sequence. Those in capitals have one type between them. Those after
     * `|` are optional, and `*` repeats the last. */
    const char *operands;

    /* Adds the node's stages and sets its outputs. The node has been checked against this row. */
    Status (*import)(Node *node);

    /* Words of the form NAME:KIND. A kind is int, ints, float, floats, string, strings, tensor, graph or type
     * (an element type's code), or lists the values that are implemented, as in `mode:edge|wrap`. */
    const char *attributes;

    int extra_outputs;   /* beyond the first, or ANY_NUMBER_OF_OUTPUTS */
    bool may_omit_first; /* of its outputs */

    /* These tell apart the rows that share an `import`. */
    Formula *formula;
    const Expr *(*function)(const Expr *x); /* a formula that needs only its first operand */
    ExprKind kind;
};

/* Each family's NAME_operators, which ends with a row that has no name, and its title in the manual. */
// clang-format off
#define OPERATOR_FAMILIES(X) \
    X(arithmetic, "Arithmetic") \
    X(transcendental, "Transcendental") \
    X(activation, "Activation") \
    X(logic, "Logic") \
    X(bits, "Bits") \
    X(reduce, "Reduction") \
    X(softmax, "Normalisation") \
    X(normalization, "Normalisation") \
    X(convolution, "Convolution") \
    X(pooling, "Pooling") \
    X(region, "Pooling") \
    X(resize, "Resampling") \
    X(sampling, "Resampling") \
    X(signal, "Signals") \
    X(quantization, "Quantisation") \
    X(product, "Products") \
    X(einsum, "Products") \
    X(attention, "Attention") \
    X(linear_attention, "Attention") \
    X(loss, "Losses") \
    X(reshape, "Reshaping") \
    X(rearrange, "Rearranging") \
    X(blocks, "Rearranging") \
    X(slice, "Rearranging") \
    X(gather, "Gathering and scattering") \
    X(running, "Scanning and sorting") \
    X(selection, "Selecting") \
    X(detection, "Selecting") \
    X(generator, "Generating") \
    X(ngrams, "Text") \
    X(control, "Control flow") \
    X(optional, "Optionals and sequences") \
    X(sequences, "Optionals and sequences") \
    X(recurrent, "Recurrent") \
    X(random, "Random") \
    X(contributed, "ONNX Runtime's") \
    X(contributed_products, "ONNX Runtime's") \
    /* end */
// clang-format on

#define X(name, title) extern const Operator name##_operators[];
OPERATOR_FAMILIES(X)
#undef X

typedef struct {
    const char *title;
    const Operator *rows;
} Family;

/* Ends with one that has no rows. */
extern const Family operator_families[];

/* NULL if the table lacks it. */
const Operator *operator_row(const Onnx__Node *node);

/* UNSET if the row has no such attribute. */
Onnx__Attribute__Kind operator_attribute_kind(Arena *arena, const Operator *row, const char *name);

/* Whether the row accepts only some values of an attribute that it has. */
bool operator_lists_values(Arena *arena, const Operator *row, const char *name);

bool onnx_is_default_domain(const char *domain);

/* An UNIMPLEMENTED message from these three is just the name of what we lack. */
MUST_USE Status operator_find(const Onnx__Node *node, const Operator **out_row);
MUST_USE Status operator_check_counts(const Operator *row, const Onnx__Node *node);
MUST_USE Status operator_check_attribute(Arena *arena, const Operator *row, const Onnx__Attribute *attribute);

/* Checks the operands' types, and sets `node->type`. */
MUST_USE Status operator_check_types(Node *node);
