/* The convolution that `conv2d` is asked for: its operands, and the shapes that follow from them. */
#pragma once

#include "common/tensor.h"

enum { CHANNEL_BLOCK = 16 }; /* the C0 of NC1HWC0 */

/* field, name on the command line, what it is, least value */
#define CONVOLUTION_SIZES(X)                 \
    X(batch, "N", "the batch", 0)            \
    X(height, "HI", "the image's height", 0) \
    X(width, "WI", "the image's width", 0)   \
    X(cin, "CIN", "input channels", 0)       \
    X(cout, "COUT", "output channels", 0)    \
    X(kh, "KH", "the kernel's height", 1)    \
    X(kw, "KW", "the kernel's width", 1)

/* These fields are named after the attributes of conv2d_nc1hwc0. */
#define CONVOLUTION_ATTRIBUTES(X)                   \
    X(pad_left, "PADL", "the left padding", 0)      \
    X(pad_right, "PADR", "the right padding", 0)    \
    X(pad_top, "PADT", "the top padding", 0)        \
    X(pad_bottom, "PADB", "the bottom padding", 0)  \
    X(stride_h, "SH", "the vertical stride", 1)     \
    X(stride_w, "SW", "the horizontal stride", 1)   \
    X(dilation_h, "DH", "the vertical dilation", 1) \
    X(dilation_w, "DW", "the horizontal dilation", 1)

#define CONVOLUTION_OPERANDS(X) CONVOLUTION_SIZES(X) CONVOLUTION_ATTRIBUTES(X)
enum { CONVOLUTION_OPERAND_COUNT = 15 };

/* One tensor's two f16 shapes. Neither has data. */
typedef struct {
    Tensor plain;   /* NCHW, or OIHW for the weights */
    Tensor blocked; /* as conv2d_nc1hwc0 has it */
} ConvolutionShapes;

typedef struct {
#define X(field, name, meaning, least) int64_t field;
    CONVOLUTION_OPERANDS(X)
#undef X
    ConvolutionShapes x, w, y;
} Convolution;

/* Reads CONVOLUTION_OPERAND_COUNT words. It refuses a convolution that is too large to send or to check. */
MUST_USE Status convolution_parse(const char *const *words, Convolution *out_convolution);
