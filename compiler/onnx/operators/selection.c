/* Operators that keep some elements or slices, so that the size of their result depends on data. */
#include "compiler/graph/routines/routines.h"
#include "compiler/onnx/evaluate.h"
#include "compiler/onnx/operator.h"
#include "compiler/onnx/support/partition.h"

/* A tensor as a list: of its slices along an axis, or of its elements if the node names no axis. */
typedef struct {
    Stage *stage;
    bool is_flat;
    int axis;
    Tuple shape; /* in which the list is on `axis` */
} Items;

static Status list_items(const Node *node, Items *out_items)
{
    Stage *input = node->inputs[0];
    *out_items = (Items){input, .is_flat = !node_attribute(node, "axis")};
    out_items->shape = out_items->is_flat ? TUPLE(stage_count(input, node->pool)) : shape_of(input);
    return out_items->is_flat ? OK
                              : resolve_axis(node_integer(node, "axis", 0), input->rank, &out_items->axis);
}

static const Expr *read_items(const Items *items, Tuple position)
{
    return read_at(items->stage,
                   items->is_flat ? position_of_element(shape_of(items->stage), position.at[0]) : position);
}

static Stage *declare_some(Node *node, const Items *items, const Expr *count)
{
    return node_output(node, 0, node->type, tuple_with(items->shape, items->axis, count));
}

static Status import_nonzero(Node *node)
{
    Items items;
    TRY(list_items(node, &items));
    Stage *marks = node_helper(node, "marks", DTYPE_BOOL, items.shape);
    Partition kept = partition_by(node, node_define(node, marks, read_items(&items, axes_of(marks))));
    const Expr *count = NULL;
    TRY(evaluate_count(node, kept.count, &count));
    Stage *result = node_output(node, 0, DTYPE_I64, TUPLE(expr_index(node->pool, items.stage->rank), count));
    Tuple position = position_of_element(shape_of(items.stage), partition_item(&kept, result->axes[1]));
    const Expr *index = expr_index(node->pool, 0);
    for (int axis = 0; axis < position.count; axis++) {
        const Expr *is_axis = expr_equal(result->axes[0], expr_index(node->pool, axis));
        index = axis ? expr_select(is_axis, position.at[axis], index) : position.at[0];
    }
    node_define(node, result, index);
    return OK;
}

/* Where the condition and the list differ in length, the rest of the longer is left out. */
static Status import_compress(Node *node)
{
    Stage *condition = node->inputs[1];
    Items items;
    TRY(list_items(node, &items));
    if (condition->rank != 1)
        return node_invalid("condition: expected a list, got a tensor of rank %d", condition->rank);
    const Expr *length = expr_min(condition->shape[0], items.shape.at[items.axis]), *count = NULL;
    Stage *marks = node_helper(node, "marks", DTYPE_BOOL, TUPLE(length));
    Partition kept = partition_by(node, node_define(node, marks, read_at(condition, axes_of(marks))));
    TRY(evaluate_count(node, kept.count, &count));
    Stage *result = declare_some(node, &items, count);
    const Expr *item = partition_item(&kept, result->axes[items.axis]);
    node_define(node, result, read_items(&items, tuple_with(axes_of(result), items.axis, item)));
    return OK;
}

/* ---- Unique ---- */

/* Sorting brings equal items together in a group, with the earliest at its head. */
typedef struct {
    const Expr *length;
    Stage *order;    /* the item at each place */
    Partition heads; /* of places */
    Stage *groups;   /* of each item */
} Grouping;

/* One row for each item, which holds all of its elements. */
static Stage *list_keys(Node *node, const Items *items)
{
    Tuple slice = tuple_with(items->shape, items->axis, expr_index(node->pool, 1));
    Stage *keys = node_helper(node, "keys", node->type,
                              TUPLE(items->shape.at[items->axis], tuple_product(node->pool, slice)));
    Tuple position = tuple_with(position_of_element(slice, keys->axes[1]), items->axis, keys->axes[0]);
    return node_define(node, keys, read_items(items, position));
}

static const Expr *item_at(const Grouping *grouping, const Expr *place)
{
    return read_index_at(grouping->order, TUPLE(place), grouping->length);
}

static const Expr *group_of(const Grouping *grouping, const Expr *item)
{
    return read_index_at(grouping->groups, TUPLE(item), grouping->length);
}

static const Expr *first_of(const Grouping *grouping, const Expr *group)
{
    return item_at(grouping, partition_item(&grouping->heads, group));
}

static const Expr *size_of(const Grouping *grouping, const Expr *group)
{
    const Expr *next = expr_add_by(group, 1), *count = read_at(grouping->heads.count, (Tuple){0});
    const Expr *end =
        expr_select(expr_less(next, count),
                    partition_item(&grouping->heads, expr_min(next, expr_add_by(grouping->length, -1))),
                    grouping->length);
    return expr_sub(end, partition_item(&grouping->heads, group));
}

static Stage *mark_heads(Node *node, const Grouping *grouping, Stage *keys)
{
    Stage *marks = node_helper(node, "heads", DTYPE_BOOL, TUPLE(grouping->length));
    Tuple parts = node_reduction_vars(node, TUPLE(keys->shape[1]));
    const Expr *zero = expr_index(node->pool, 0), *place = marks->axes[0];
    const Expr *before = item_at(grouping, expr_max(zero, expr_add_by(place, -1)));
    const Expr *differs = sort_tells_apart(read_at(keys, TUPLE(before, parts.at[0])),
                                           read_at(keys, TUPLE(item_at(grouping, place), parts.at[0])));
    const Expr *any_differs =
        expr_cast(DTYPE_BOOL, reduce_over(EXPR_MAX, expr_cast(DTYPE_U8, differs), parts));
    return node_define(node, marks, expr_or(expr_equal(place, zero), any_differs));
}

static Grouping group_items(Node *node, const Items *items)
{
    Stage *keys = list_keys(node, items);
    Tuple shape = TUPLE(keys->shape[0]);
    Grouping grouping = {shape.at[0], node_helper(node, "order", DTYPE_I64, shape),
                         .groups = node_helper(node, "groups", DTYPE_I64, shape)};
    graph_sort(node->graph, grouping.order, (Sort){.keys = keys, .wanted = grouping.length});
    grouping.heads = partition_by(node, mark_heads(node, &grouping, keys));
    const Expr *place = expr_var("place", grouping.length);
    graph_scatter(node->graph, grouping.groups,
                  &(Scatter){.var_count = 1,
                             .vars = {place},
                             .position = {read_at(grouping.order, TUPLE(place))},
                             .value = expr_add_by(read_at(grouping.heads.totals, TUPLE(place)), -1)});
    return grouping;
}

/* The order in which the result lists groups: as they are sorted, or else as they first occur. */
typedef struct {
    Grouping grouping;
    bool is_sorted;
    Partition firsts; /* of items, unless it is sorted */
} Listing;

static Listing list_groups(Node *node, const Items *items)
{
    Listing listing = {group_items(node, items), .is_sorted = node_integer(node, "sorted", 1)};
    if (listing.is_sorted)
        return listing;
    Stage *marks = node_helper(node, "firsts", DTYPE_BOOL, TUPLE(listing.grouping.length));
    const Expr *first = first_of(&listing.grouping, group_of(&listing.grouping, marks->axes[0]));
    listing.firsts = partition_by(node, node_define(node, marks, expr_equal(first, marks->axes[0])));
    return listing;
}

static const Expr *listed_item(const Listing *listing, const Expr *entry)
{
    return listing->is_sorted ? first_of(&listing->grouping, entry) : partition_item(&listing->firsts, entry);
}

static const Expr *listed_size(const Listing *listing, const Expr *entry)
{
    const Grouping *grouping = &listing->grouping;
    return size_of(grouping, listing->is_sorted ? entry : group_of(grouping, listed_item(listing, entry)));
}

static const Expr *entry_of(const Listing *listing, const Expr *item)
{
    const Expr *group = group_of(&listing->grouping, item);
    if (listing->is_sorted)
        return group;
    return expr_add_by(read_at(listing->firsts.totals, TUPLE(first_of(&listing->grouping, group))), -1);
}

static Status import_unique(Node *node)
{
    Items items;
    TRY(list_items(node, &items));
    Listing listing = list_groups(node, &items);
    const Expr *count = NULL;
    TRY(evaluate_count(node, listing.grouping.heads.count, &count));
    Stage *result = declare_some(node, &items, count);
    const Expr *item = listed_item(&listing, result->axes[items.axis]);
    node_define(node, result, read_items(&items, tuple_with(axes_of(result), items.axis, item)));
    const struct {
        const Expr *length, *(*element)(const Listing *listing, const Expr *index);
    } extras[] = {{count, listed_item}, {listing.grouping.length, entry_of}, {count, listed_size}};
    for (int i = 0; i < COUNT_OF(extras); i++) {
        if (!node_wants(node, i + 1))
            continue;
        Stage *extra = node_output(node, i + 1, DTYPE_I64, TUPLE(extras[i].length));
        node_define(node, extra, extras[i].element(&listing, extra->axes[0]));
    }
    return OK;
}

const Operator selection_operators[] = {
    {"NonZero", "A", .import = import_nonzero},
    {"Compress", "Ab", import_compress, .attributes = "axis:int"},
    {"Unique", "A", import_unique, "axis:int sorted:int", .extra_outputs = 3},
    {0},
};
