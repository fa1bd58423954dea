#include "client/computectl/convolution_check.h"

#include <math.h>

#include "client/computectl/elements.h"

/* How far a sum kept in f32 may stray, as a share of its terms' magnitudes. A product of two f16s is exact in
 * f32, and each addition errs by up to 2^-24 of a partial sum. With random signs, both the partial sums and
 * the errors grow as the root of the number of terms, so together they keep in step with the magnitudes, in
 * any order of adding. The factor of 8 is for the unluckiest of many elements. */
static const double SUMMING_ERROR = 8 * 0x1p-24;

typedef struct {
    double value, magnitudes;
} Sum;

static const float *widen(Arena *arena, const Tensor *tensor)
{
    int64_t count = tensor_count(tensor);
    float *values = NEW_ARRAY(arena, float, count);
    for (int64_t index = 0; index < count; index++)
        values[index] = (float)element_value(tensor, index);
    return values;
}

/* One output element, from one CHW image and one output channel's IHW weights. */
static Sum sum_window(const Convolution *conv, const float *image, const float *filter, int64_t out_row,
                      int64_t out_column)
{
    Sum sum = {0};
    for (int64_t channel = 0; channel < conv->cin; channel++)
        for (int64_t down = 0; down < conv->kh; down++)
            for (int64_t across = 0; across < conv->kw; across++) {
                int64_t row = out_row * conv->stride_h + down * conv->dilation_h - conv->pad_top;
                int64_t column = out_column * conv->stride_w + across * conv->dilation_w - conv->pad_left;
                if (row < 0 || row >= conv->height || column < 0 || column >= conv->width)
                    continue;
                double term = (double)image[(channel * conv->height + row) * conv->width + column] *
                              filter[(channel * conv->kh + down) * conv->kw + across];
                sum.value += term;
                sum.magnitudes += fabs(term);
            }
    return sum;
}

static double round_to_f16(double value)
{
    return f16_to_float(f16_from_float((float)value));
}

/* Whether `actual` is what some f32 sum of these terms rounds to. A NaN never is. */
static bool is_rounding_of(double actual, Sum sum)
{
    double error = SUMMING_ERROR * sum.magnitudes;
    return actual >= round_to_f16(sum.value - error) && actual <= round_to_f16(sum.value + error);
}

/* Where element `index` of an NC1HWC0 tensor lies in the image. */
static Mismatch locate(const Tensor *blocked, int64_t index)
{
    int64_t at[MAX_RANK] = {0};
    for (int axis = blocked->rank - 1; axis >= 0; axis--) {
        at[axis] = index % blocked->shape[axis];
        index /= blocked->shape[axis];
    }
    return (Mismatch){
        .image = at[0], .channel = at[1] * CHANNEL_BLOCK + at[4], .row = at[2], .column = at[3]};
}

const Mismatch *convolution_check(Arena *arena, const Convolution *conv, const Tensor *x, const Tensor *w,
                                  const Tensor *y)
{
    const float *images = widen(arena, x), *filters = widen(arena, w);
    int64_t count = tensor_count(y);
    for (int64_t index = 0; index < count; index++) {
        Mismatch element = locate(y, index);
        Sum sum = {0};
        if (element.channel < conv->cout)
            sum = sum_window(conv, images + element.image * conv->cin * conv->height * conv->width,
                             filters + element.channel * conv->cin * conv->kh * conv->kw, element.row,
                             element.column);
        element.expected = sum.value;
        element.actual = element_value(y, index);
        if (!is_rounding_of(element.actual, sum))
            return arena_copy(arena, &element, sizeof element);
    }
    return NULL;
}
