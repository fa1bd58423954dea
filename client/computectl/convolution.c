#include "client/computectl/convolution.h"

#include <inttypes.h>
#include <stdlib.h>

enum { LARGEST_TENSOR_MIB = 1000 };       /* so that x and w together fit in a request */
static const double MOST_PRODUCTS = 1e11; /* minutes of the reference's time */

/* The upper limit lets any two operands be multiplied in 64 bits. */
static Status parse_number(const char *word, const char *label, int least, int64_t *out_number)
{
    char *end = NULL;
    *out_number = strtoll(word, &end, 10);
    if (end == word || *end || *out_number < least || *out_number > INT32_MAX)
        return status_error(STATUS_INVALID_ARGUMENT, "%s: expected a whole number from %d to %d, got \"%s\"",
                            label, least, INT32_MAX, word);
    return OK;
}

static Status count_windows(const char *axis, int64_t padded, int64_t kernel, int64_t stride,
                            int64_t dilation, int64_t *out_count)
{
    int64_t dilated = (kernel - 1) * dilation + 1;
    if (dilated > padded)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "the dilated kernel's %s is %" PRId64 ", but the padded input's is only %" PRId64,
                            axis, dilated, padded);
    *out_count = (padded - dilated) / stride + 1;
    return OK;
}

static int64_t count_blocks(int64_t channels)
{
    return (channels + CHANNEL_BLOCK - 1) / CHANNEL_BLOCK;
}

static ConvolutionShapes image_shapes(const char *name, int64_t batch, int64_t channels, int64_t height,
                                      int64_t width)
{
    return (ConvolutionShapes){
        {name, DTYPE_F16, 4, {batch, channels, height, width}, NULL},
        {name, DTYPE_F16, 5, {batch, count_blocks(channels), height, width, CHANNEL_BLOCK}, NULL},
    };
}

static Status derive_shapes(Convolution *conv)
{
    int64_t out_height = 0, out_width = 0;
    TRY(count_windows("height", conv->pad_top + conv->height + conv->pad_bottom, conv->kh, conv->stride_h,
                      conv->dilation_h, &out_height));
    TRY(count_windows("width", conv->pad_left + conv->width + conv->pad_right, conv->kw, conv->stride_w,
                      conv->dilation_w, &out_width));
    conv->x = image_shapes("x", conv->batch, conv->cin, conv->height, conv->width);
    conv->y = image_shapes("y", conv->batch, conv->cout, out_height, out_width);
    conv->w = (ConvolutionShapes){
        {"w", DTYPE_F16, 4, {conv->cout, conv->cin, conv->kh, conv->kw}, NULL},
        {"w", DTYPE_F16, 5, {count_blocks(conv->cin), conv->kh, conv->kw, conv->cout, CHANNEL_BLOCK}, NULL},
    };
    return OK;
}

static Status check_size(const Convolution *conv)
{
    const Tensor *tensors[] = {&conv->x.blocked, &conv->w.blocked, &conv->y.blocked};
    for (int index = 0; index < COUNT_OF(tensors); index++) {
        int64_t bytes = tensor_bytes(tensors[index]);
        if (bytes < 0 || bytes > (int64_t)LARGEST_TENSOR_MIB << 20)
            return status_error(STATUS_INVALID_ARGUMENT, "the sizes are too large: %s would be over %d MiB",
                                tensors[index]->name, LARGEST_TENSOR_MIB);
    }
    double products =
        (double)tensor_count(&conv->y.plain) * (double)conv->cin * (double)(conv->kh * conv->kw);
    if (products > MOST_PRODUCTS)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "the sizes are too large to check: they make %.3g products, and the limit is %g",
                            products, MOST_PRODUCTS);
    return OK;
}

Status convolution_parse(const char *const *words, Convolution *out_convolution)
{
#define X(field, name, meaning, least) \
    TRY(parse_number(*words++, name " (" meaning ")", least, &out_convolution->field));
    CONVOLUTION_OPERANDS(X)
#undef X
    TRY(derive_shapes(out_convolution));
    return check_size(out_convolution);
}
