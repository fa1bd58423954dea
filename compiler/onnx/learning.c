#include "compiler/onnx/learning.h"

#include "compiler/onnx/subgraph.h"

static Learning *learning_of(const Node *node)
{
    return node->importer ? node->importer->learning : NULL;
}

Learning *node_learning(const Node *node)
{
    Learning *learning = learning_of(node);
    return learning && learning->is_training ? learning : NULL;
}

bool node_is_evaluating(const Node *node)
{
    return learning_of(node) && !node_learning(node);
}

FixedBatch *node_fixed_batch(const Node *node)
{
    return learning_of(node) ? learning_of(node)->fixed_batch : NULL;
}

Substitute *node_statistic(const Node *node, const Stage *stage)
{
    Learning *learning = node_learning(node);
    if (learning)
        FOR_EACH (substitute, learning->substitutes)
            if (substitute->is_statistic && substitute->input == stage)
                return substitute;
    return NULL;
}

/* The part and the sum are two stages, so that each has a gradient of its own. */
Stage *node_whole_batch_mean(Node *node, Stage *mean)
{
    Learning *learning = node_learning(node);
    if (!learning || !learning->row_share)
        return mean;
    Stage *part = node_helper(node, "part", DTYPE_F32, shape_of(mean));
    node_define(node, part,
                expr_mul(expr_cast(DTYPE_F32, read_at(mean, axes_of(part))), learning->row_share));
    Stage *sum = node_helper(node, "sum_of_parts", DTYPE_F32, shape_of(mean));
    LIST_PUSH(node->arena, learning->summed, node_define(node, sum, read_at(part, axes_of(sum))));
    Stage *whole = node_helper(node, "whole", mean->type, shape_of(mean));
    return node_define(node, whole, read_at(sum, axes_of(whole)));
}
