#include "common/tensor.h"

#include <inttypes.h>

static int64_t shape_product(const Tensor *tensor, int64_t product)
{
    bool empty = false;
    for (int axis = 0; axis < tensor->rank; axis++) {
        int64_t size = tensor->shape[axis];
        if (size == 0)
            empty = true;
        else if (size < 0 || __builtin_mul_overflow(product, size, &product) || product > INT64_C(1) << 62)
            return -1;
    }
    return empty ? 0 : product;
}

int64_t tensor_count(const Tensor *tensor)
{
    return shape_product(tensor, 1);
}

int64_t tensor_bytes(const Tensor *tensor)
{
    return shape_product(tensor, dtype_size(tensor->type));
}

void tensor_print_type(Text *text, const Tensor *tensor)
{
    text_format(text, "%s[", dtype_name(tensor->type));
    for (int axis = 0; axis < tensor->rank; axis++)
        text_format(text, "%s%" PRId64, axis ? ", " : "", tensor->shape[axis]);
    text_format(text, "]");
}

const char *tensor_type_string(Arena *arena, const Tensor *tensor)
{
    Text text = {.arena = arena};
    tensor_print_type(&text, tensor);
    return text_string(&text);
}
