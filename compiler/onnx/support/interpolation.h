/* Reading a tensor between its elements. Each axis has a table of taps, which say which elements to read and
 * how to weigh them, so that the arithmetic on coordinates is shared by all channels. */
#pragma once

#include "compiler/onnx/node.h"

/* The number is how far the filter reaches on each side. */
typedef enum { FILTER_NEAREST = 0, FILTER_LINEAR = 1, FILTER_CUBIC = 2 } Filter;

#define USUAL_CUBIC_SLOPE (-0.75)

/* What the attribute "mode" says, in any opset's words. */
Filter filter_read(const Node *node, Filter fallback);

/* The weight of an element at that distance. `slope` is the cubic's at a distance of 1. */
const Expr *filter_weight(Filter filter, double slope, const Expr *distance);

/* Both have the shape [places..., taps]. */
typedef struct {
    Stage *sources; /* indices into the axis */
    Stage *weights;
    bool has_gaps; /* whether a source may be negative, which stands for an element that is zero */
} Taps;

/* One tap of a filter at one place. */
typedef struct {
    const Expr *source, *weight;
} Tap;

/* Declares the tables. Their bodies are to be written in the axes of `sources`. */
Taps taps_declare(Node *node, int axis, DType type, Tuple places, const Expr *count);
void taps_define(Node *node, Taps *taps, Tap tap);

/* The place that the tables are computing, and the index of the element under its tap, for a filter that is
 * centred on `coordinate`. That may be outside the axis. */
Tuple taps_place(const Taps *taps);
const Expr *taps_source(const Taps *taps, const Expr *coordinate);

/* That source, with its weight. */
Tap taps_around(const Taps *taps, Filter filter, const Expr *coordinate);

/* The nearest index within [0, size), and the index itself or else a gap. */
const Expr *index_clamped(const Expr *index, const Expr *size);
const Expr *index_or_gap(const Expr *index, const Expr *size);

/* The weighted sum around one point of `input`, which holds no reduction. `outer` is the position on the
 * leading axes, and each later axis has its taps and its place in them. */
const Expr *interpolate(Stage *input, Tuple outer, const Taps *taps, const Tuple *places);

/* Checks that there are elements to read on the axes from `first` on, and not too many around each point. */
MUST_USE Status interpolation_check(const Node *node, const Stage *input, int first, Filter filter);
