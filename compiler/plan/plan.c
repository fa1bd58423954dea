#include "compiler/plan/plan.h"

#include <stdlib.h>
#include <string.h>

#include "common/integer.h"

static int64_t floor_divide(int64_t a, int64_t b)
{
    if (b == 0)
        return 0;
    if (a == INT64_MIN && b == -1)
        return INT64_MAX;
    return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static int64_t floor_remainder(int64_t a, int64_t b)
{
    if (b == 0 || b == -1)
        return 0;
    int64_t remainder = a % b;
    return remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

static int64_t combine(SizeOp op, int64_t a, int64_t b)
{
    switch (op) {
    case SIZE_ADD: return saturating_add(a, b);
    case SIZE_MUL: return saturating_multiply(a, b);
    case SIZE_DIV: return floor_divide(a, b);
    case SIZE_MOD: return floor_remainder(a, b);
    case SIZE_MINIMUM: return a < b ? a : b;
    case SIZE_MAXIMUM: return a > b ? a : b;
    case SIZE_LESS: return a < b;
    default: return a == b;
    }
}

static int64_t element_of(const Tensor *input, int64_t place)
{
    int64_t element = -1;
    if (input->data && place < tensor_count(input))
        memcpy(&element, (const char *)input->data + place * (int64_t)sizeof element, sizeof element);
    return element;
}

void plan_evaluate(const Plan *plan, const Tensor *inputs, int64_t *out_sizes)
{
    for (int i = 0; i < plan->sizes.count; i++) {
        PlanSize size = plan->sizes.items[i];
        if (size.op == SIZE_CONSTANT)
            out_sizes[i] = size.a;
        else if (size.op == SIZE_INPUT_AXIS)
            out_sizes[i] = inputs ? inputs[size.a].shape[size.b] : 0;
        else if (size.op == SIZE_INPUT_ELEMENT)
            out_sizes[i] = inputs ? element_of(&inputs[size.a], size.b) : 0;
        else
            out_sizes[i] = combine(size.op, out_sizes[size.a], out_sizes[size.b]);
    }
}

static bool input_matches(const PlanTensor *wanted, const Tensor *input, const int64_t *sizes)
{
    for (int axis = 0; axis < wanted->rank; axis++)
        if (input->shape[axis] != sizes[wanted->shape[axis]])
            return false;
    if (!wanted->pinned || wanted->pinned_size == 0)
        return true;
    return input->data && tensor_bytes(input) == (int64_t)wanted->pinned_size &&
           memcmp(input->data, wanted->pinned, wanted->pinned_size) == 0;
}

bool plan_bind(const Plan *plan, const Tensor *inputs, int64_t *out_sizes)
{
    for (int i = 0; i < plan->inputs.count; i++)
        if (inputs[i].type != plan->inputs.items[i].type || inputs[i].rank != plan->inputs.items[i].rank)
            return false;
    plan_evaluate(plan, inputs, out_sizes);
    for (int i = 0; i < plan->inputs.count; i++)
        if (!input_matches(&plan->inputs.items[i], &inputs[i], out_sizes))
            return false;
    FOR_EACH (guard, plan->guards)
        if (out_sizes[*guard] == 0)
            return false;
    return true;
}

typedef LIST(PlanBuffer) Weights;

static Weights list_weights(Arena *arena, const Plan *plan)
{
    Weights weights = {0};
    bool *is_listed = NEW_ARRAY(arena, bool, plan->buffers.count);
    FOR_EACH (launch, plan->launches) {
        FOR_EACH (id, launch->buffers) {
            const PlanBuffer *buffer = &plan->buffers.items[*id];
            bool is_constant = buffer->home == BUFFER_SOURCE || buffer->home == BUFFER_LITERAL ||
                               buffer->home == BUFFER_PREPARED;
            if (is_constant && !is_listed[*id])
                LIST_PUSH(arena, weights, *buffer);
            is_listed[*id] = true;
        }
    }
    return weights;
}

static int compare_keys(const void *a, const void *b)
{
    return memcmp(&((const PlanBuffer *)a)->key, &((const PlanBuffer *)b)->key, sizeof(Hash));
}

/* `shared` is sorted by key. */
static int64_t sum_weights(Weights weights, const int64_t *sizes, Weights shared)
{
    int64_t total = 0;
    FOR_EACH (weight, weights) {
        if (shared.count && bsearch(weight, shared.items, (size_t)shared.count, sizeof *weight, compare_keys))
            continue;
        if (__builtin_add_overflow(total, sizes[weight->bytes], &total))
            return INT64_MAX;
    }
    return total;
}

int64_t plan_weight_bytes(const Plan *plan, const int64_t *sizes)
{
    Arena arena = {0};
    int64_t total = sum_weights(list_weights(&arena, plan), sizes, (Weights){0});
    arena_free(&arena);
    return total;
}

int64_t plan_unshared_weight_bytes(const Plan *plan, const Plan *other)
{
    Arena arena = {0};
    int64_t *sizes = NEW_ARRAY(&arena, int64_t, plan->sizes.count);
    plan_evaluate(plan, NULL, sizes);
    Weights shared = other ? list_weights(&arena, other) : (Weights){0};
    if (shared.count > 1)
        qsort(shared.items, (size_t)shared.count, sizeof *shared.items, compare_keys);
    int64_t total = sum_weights(list_weights(&arena, plan), sizes, shared);
    arena_free(&arena);
    return total;
}
