#include "compiler/graph/product_sum.h"

#include "compiler/graph/scalar.h"
#include "compiler/graph/walk.h"

static bool is_size(const Expr *expr)
{
    return expr->is_index && !expr->has_vars && !expr->has_loads;
}

static const Expr *offset_of(const Expr *load, const Tensor *tensor)
{
    const Expr *offset = expr_index(load->pool, 0);
    for (int axis = 0; axis < tensor->rank; axis++)
        offset = expr_add(expr_mul_by(offset, tensor->shape[axis]), load->args[axis]);
    return offset;
}

static bool find_strides(ProductSum *sum, int side, const Expr *reduction, const Expr *offset)
{
    ProductFactor *factor = &sum->factors[side];
    for (int i = 0; i < sum->loops.count; i++) {
        const Expr *var = reduction->args[i + 1];
        const Expr *first = expr_replace(offset, var, expr_index(var->pool, 0));
        const Expr *stride = expr_sub(expr_replace(offset, var, expr_index(var->pool, 1)), first);
        ProductLoop *loop = &sum->loops.items[i];
        if (loop->extent > 1) {
            if (!is_size(stride) || expr_add(first, expr_mul(stride, var)) != offset)
                return false;
            loop->strides[side] = graph_value(stride);
        }
        int64_t reach = loop->strides[side] * (loop->extent - 1);
        *(reach < 0 ? &factor->earliest : &factor->latest) -= reach;
        offset = first;
    }
    factor->origin = offset;
    return true;
}

static bool find_factor(Arena *arena, ProductSum *sum, int side, const Expr *reduction, const Tensor *tensors)
{
    const Expr *load = reduction->args[0]->args[side];
    load = load->kind == EXPR_CAST ? load->args[0] : load;
    if (load->kind != EXPR_LOAD)
        return false;
    const Tensor *tensor = &tensors[load->stage->id];
    int64_t count = tensor_count(tensor);
    sum->factors[side].latest = count - 1;
    if (!find_strides(sum, side, reduction, offset_of(load, tensor)))
        return false;
    float *elements = NEW_ARRAY(arena, float, count);
    for (int64_t i = 0; i < count; i++)
        elements[i] =
            (float)scalar_cast(DTYPE_F32, tensor->type, scalar_read(tensor->type, tensor->data, i)).real;
    sum->factors[side].elements = elements;
    return true;
}

static void put_longest_last(ProductSum *sum)
{
    ProductLoop *last = &sum->loops.items[sum->loops.count - 1];
    FOR_EACH (loop, sum->loops) {
        if (loop->extent > last->extent) {
            ProductLoop longer = *loop;
            *loop = *last;
            *last = longer;
        }
    }
}

ProductSum *product_sum_find(Arena *arena, const Expr *reduction, const Tensor *tensors)
{
    if (reduction->combiner != EXPR_ADD || reduction->type != DTYPE_F32 ||
        reduction->args[0]->kind != EXPR_MUL || reduction->count < 2)
        return NULL;
    ProductSum *sum = NEW(arena, ProductSum);
    for (int i = 1; i < reduction->count; i++) {
        const Expr *extent = reduction->args[i]->extent;
        if (!is_size(extent) || graph_value(extent) < 1)
            return NULL;
        LIST_PUSH(arena, sum->loops, (ProductLoop){.extent = graph_value(extent)});
    }
    if (!find_factor(arena, sum, 0, reduction, tensors) || !find_factor(arena, sum, 1, reduction, tensors))
        return NULL;
    put_longest_last(sum);
    return sum;
}

static double sum_loops(const ProductLoop *loop, int inner_count, const float *a, const float *b)
{
    double total = 0;
    int64_t a_stride = loop->strides[0], b_stride = loop->strides[1];
    if (inner_count == 0)
        for (int64_t i = 0; i < loop->extent; i++)
            total += (double)a[i * a_stride] * b[i * b_stride];
    else
        for (int64_t i = 0; i < loop->extent; i++)
            total += sum_loops(loop + 1, inner_count - 1, a + i * a_stride, b + i * b_stride);
    return total;
}

bool product_sum_compute(const ProductSum *sum, const int64_t origins[2], double *out_total)
{
    const ProductFactor *factors = sum->factors;
    for (int side = 0; side < 2; side++)
        if (origins[side] < factors[side].earliest || origins[side] > factors[side].latest)
            return false;
    *out_total = sum_loops(sum->loops.items, sum->loops.count - 1, factors[0].elements + origins[0],
                           factors[1].elements + origins[1]);
    return true;
}
