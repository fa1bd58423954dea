#include "client/lib/training_messages.h"

#include <string.h>

typedef Compute__V1__TrainRequest__Start Start;
typedef Compute__V1__TrainRequest__Tensor Heading;
typedef Inference__InferParameterEntry Setting;

#define IS(setting, KIND) \
    ((setting)->value->parameter_choice_case == INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_##KIND##_PARAM)

/* ---- Settings ---- */

static Status expected(const Setting *setting, const char *what)
{
    return status_error(STATUS_INVALID_ARGUMENT, "\"%s\" needs %s", setting->key, what);
}

/* On the wire, 0 stands for the default. */
static Status read_number(const Setting *setting, bool may_be_zero, double *out_number)
{
    if (!IS(setting, DOUBLE) && !IS(setting, INT64))
        return expected(setting, "a number");
    *out_number = IS(setting, DOUBLE) ? setting->value->double_param : (double)setting->value->int64_param;
    return may_be_zero || *out_number > 0 ? OK : expected(setting, "a number above 0");
}

static bool says(const Setting *setting, const char *word)
{
    return IS(setting, STRING) && !strcmp(setting->value->string_param, word);
}

static void read_devices(Arena *arena, const char *names, Start *start)
{
    LIST(char *) devices = {0};
    for (char *rest = arena_format(arena, "%s", names); rest;)
        LIST_PUSH(arena, devices, strsep(&rest, ","));
    start->devices = devices.items;
    start->n_devices = (size_t)devices.count;
}

static Status read_words(Arena *arena, const Setting *setting, Start *start)
{
    if (!strcmp(setting->key, "optimizer")) {
        if (says(setting, "sgd"))
            start->optimizer = COMPUTE__V1__TRAIN_REQUEST__OPTIMIZER__OPTIMIZER_SGD;
        return says(setting, "sgd") || says(setting, "adam") ? OK : expected(setting, "adam or sgd");
    }
    if (!strcmp(setting->key, "loss")) {
        if (says(setting, "mse"))
            start->loss = COMPUTE__V1__TRAIN_REQUEST__LOSS__LOSS_MEAN_SQUARED_ERROR;
        return says(setting, "mse") || says(setting, "cross_entropy")
                   ? OK
                   : expected(setting, "cross_entropy or mse");
    }
    bool is_precision = !strcmp(setting->key, "precision");
    if (!is_precision && strcmp(setting->key, "devices") != 0)
        return status_error(
            STATUS_INVALID_ARGUMENT,
            "training has no setting \"%s\"; there are optimizer, loss, learning_rate, momentum, "
            "beta1, beta2, epsilon, seed, precision and devices",
            setting->key);
    if (!IS(setting, STRING))
        return expected(setting, "a string");
    if (is_precision)
        start->precision = setting->value->string_param;
    else
        read_devices(arena, setting->value->string_param, start);
    return OK;
}

static Status read_setting(Arena *arena, const Setting *setting, Start *start)
{
    const struct {
        const char *name;
        double *field;
    } numbers[] = {{"learning_rate", &start->learning_rate},
                   {"momentum", &start->momentum},
                   {"beta1", &start->beta1},
                   {"beta2", &start->beta2},
                   {"epsilon", &start->epsilon}};
    for (int index = 0; index < COUNT_OF(numbers); index++)
        if (!strcmp(setting->key, numbers[index].name))
            return read_number(setting, numbers[index].field == &start->momentum, numbers[index].field);
    if (strcmp(setting->key, "seed") != 0)
        return read_words(arena, setting, start);
    start->seed = (uint64_t)setting->value->int64_param;
    return IS(setting, INT64) ? OK : expected(setting, "an integer");
}

static Status read_settings(Arena *arena, const Inference__ModelInferRequest *call, Start *out_start)
{
    compute__v1__train_request__start__init(out_start);
    out_start->function = call->model_name;
    for (size_t index = 0; index < call->n_parameters; index++)
        TRY(read_setting(arena, call->parameters[index], out_start));
    return OK;
}

Status training_start_message(Arena *arena, const ComputeRequest *request, size_t checkpoint_size,
                              Compute__V1__TrainRequest *out_message)
{
    Inference__ModelInferRequest *call = NULL;
    TRY(request_to_message(arena, request, SEND_DECIDING_DATA, &call));
    compute__v1__train_request__init(out_message);
    out_message->kind_case = COMPUTE__V1__TRAIN_REQUEST__KIND_START;
    out_message->start = NEW(arena, Start);
    TRY(read_settings(arena, call, out_message->start));
    out_message->start->checkpoint_bytes = checkpoint_size;
    return OK;
}

/* ---- Batches ---- */

static Heading *make_heading(Arena *arena, const char *name, const char *datatype, const int64_t *shape,
                             size_t rank)
{
    Heading *heading = NEW(arena, Heading);
    compute__v1__train_request__tensor__init(heading);
    heading->name = (char *)name;
    heading->datatype = (char *)datatype;
    heading->shape = (int64_t *)shape;
    heading->n_shape = rank;
    return heading;
}

static void add_tensors(Arena *arena, const Inference__ModelInferRequest *call, const Tensor *labels,
                        Compute__V1__TrainRequest *message)
{
    Compute__V1__TrainRequest__Batches *batches = message->batches;
    batches->inputs = NEW_ARRAY(arena, Heading *, call->n_inputs);
    message->contents = NEW_ARRAY(arena, ProtobufCBinaryData, call->n_inputs + 1);
    for (size_t index = 0; index < call->n_inputs; index++) {
        const Inference__ModelInferRequest__InferInputTensor *input = call->inputs[index];
        batches->inputs[batches->n_inputs++] =
            make_heading(arena, input->name, input->datatype, input->shape, input->n_shape);
        message->contents[message->n_contents++] = call->raw_input_contents[index];
    }
    batches->labels =
        make_heading(arena, "", dtype_wire_name(labels->type), labels->shape, (size_t)labels->rank);
    message->contents[message->n_contents++] =
        (ProtobufCBinaryData){(size_t)tensor_bytes(labels), labels->data};
}

Status training_batches_message(Arena *arena, const ComputeRequest *request, uint32_t batch_size,
                                unsigned flags, Compute__V1__TrainRequest *out_message)
{
    if (flags & ~COMPUTE_TRAINING_EVALUATE)
        return status_error(STATUS_INVALID_ARGUMENT, "batches take no flag but COMPUTE_TRAINING_EVALUATE");
    const Tensor *labels = request_labels(request);
    if (!labels->data)
        return status_error(STATUS_INVALID_ARGUMENT, "there are no labels; call compute_request_set_labels");
    Inference__ModelInferRequest *call = NULL;
    Start settings;
    TRY(request_to_message(arena, request, SEND_ALL_DATA, &call));
    TRY(read_settings(arena, call, &settings));

    Compute__V1__TrainRequest__Batches *batches = NEW(arena, Compute__V1__TrainRequest__Batches);
    compute__v1__train_request__batches__init(batches);
    batches->batch_size = batch_size;
    batches->evaluate = flags != 0;
    batches->learning_rate = settings.learning_rate;
    compute__v1__train_request__init(out_message);
    out_message->kind_case = COMPUTE__V1__TRAIN_REQUEST__KIND_BATCHES;
    out_message->batches = batches;
    add_tensors(arena, call, labels, out_message);
    return OK;
}
