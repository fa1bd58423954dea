#include "compiler/onnx/learned.h"

#include <string.h>

#include "compiler/onnx/model/model.h"

enum { MEAN_OPERAND = 3, VARIANCE_OPERAND = 4 };

/* From that operand on, an operator takes settings, and not values to learn. */
static const struct {
    const char *name;
    size_t first;
} settings[] = {
    {"BatchNormalization", MEAN_OPERAND},
    {"Clip", 1},
    {"DequantizeLinear", 1},
    {"Dropout", 1},
    {"NegativeLogLikelihoodLoss", 1},
    {"NonMaxSuppression", 2},
    {"OneHot", 1},
    {"Pad", 1},
    {"Pow", 1},
    {"QuantizeLinear", 1},
    {"Range", 0},
    {"Resize", 1},
    {"RotaryEmbedding", 1},
    {"SoftmaxCrossEntropyLoss", 1},
    {"Upsample", 1},
};

/* What these make a setting of is one too. */
static const char *const conveyors[] = {"Cast",    "Concat", "Expand",  "Gather",   "Identity",
                                        "Reshape", "Slice",  "Squeeze", "Unsqueeze"};

typedef struct {
    int reads;
    bool is_setting, is_statistic;
} Use;

typedef struct {
    const OnnxModel *model;
    Use *uses; /* by place in the model's scope */
    Use of_inner_value;
} Survey;

static Use *use_of(Survey *survey, const char *name)
{
    const ScopeValue *value = scope_find(&survey->model->scope, name);
    survey->of_inner_value = (Use){0};
    return value ? &survey->uses[value - survey->model->scope.values.items] : &survey->of_inner_value;
}

static size_t first_setting(Survey *survey, const Onnx__Node *node)
{
    for (int i = 0; i < COUNT_OF(settings); i++)
        if (strcmp(settings[i].name, node->op_type) == 0)
            return settings[i].first;
    for (int i = 0; node->n_outputs > 0 && i < COUNT_OF(conveyors); i++)
        if (strcmp(conveyors[i], node->op_type) == 0 && use_of(survey, node->outputs[0])->is_setting)
            return 0;
    return SIZE_MAX;
}

static void survey_graph(Survey *survey, const Onnx__Graph *graph)
{
    for (size_t left = graph->n_nodes; left > 0; left--) {
        const Onnx__Node *node = graph->nodes[left - 1];
        size_t first = first_setting(survey, node);
        for (size_t i = 0; i < node->n_inputs; i++) {
            Use *use = use_of(survey, node->inputs[i]);
            use->reads++;
            use->is_setting |= i >= first;
        }
        for (size_t i = 0; i < node->n_attributes; i++)
            if (node->attributes[i]->graph)
                survey_graph(survey, node->attributes[i]->graph);
    }
}

static bool may_change(const Tensor *tensor)
{
    return tensor->type == DTYPE_F32 && tensor->rank > 0 && tensor_count(tensor) > 0;
}

static bool is_own_statistic(Survey *survey, const char *name)
{
    FOR_EACH (tensor, survey->model->initializers)
        if (strcmp(tensor->name, name) == 0)
            return may_change(tensor) && use_of(survey, name)->reads == 1;
    return false;
}

/* Statistics that something else reads too cannot follow one node's batches, so they stay as they are. */
static void find_statistics(Survey *survey, const Onnx__Node *node)
{
    if (strcmp(node->op_type, "BatchNormalization") != 0 || node->n_inputs <= VARIANCE_OPERAND)
        return;
    const char *mean = node->inputs[MEAN_OPERAND], *variance = node->inputs[VARIANCE_OPERAND];
    if (is_own_statistic(survey, mean) && is_own_statistic(survey, variance)) {
        use_of(survey, mean)->is_statistic = true;
        use_of(survey, variance)->is_statistic = true;
    }
}

Status onnx_list_learned(Arena *arena, SourceFile file, Learned *out_learned)
{
    OnnxModel model = {0};
    TRY(onnx_model_read(arena, file, &model));
    Survey survey = {&model, .uses = NEW_ARRAY(arena, Use, model.scope.values.count)};
    survey_graph(&survey, model.graph);
    for (size_t i = 0; i < model.graph->n_nodes; i++)
        find_statistics(&survey, model.graph->nodes[i]);

    *out_learned = (Learned){0};
    FOR_EACH (tensor, model.initializers)
        if (may_change(tensor) && !use_of(&survey, tensor->name)->is_setting)
            LIST_PUSH(arena, out_learned->tensors, *tensor);
    out_learned->weight_count = out_learned->tensors.count;
    FOR_EACH (tensor, model.initializers)
        if (use_of(&survey, tensor->name)->is_statistic)
            LIST_PUSH(arena, out_learned->tensors, *tensor);
    if (out_learned->weight_count == 0)
        return status_error(
            STATUS_INVALID_ARGUMENT,
            "there is nothing to train; weights must be f32 initializers with at least one axis");
    return OK;
}
