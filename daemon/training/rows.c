#include "daemon/training/rows.h"

#include <inttypes.h>
#include <string.h>

#include "daemon/service/wire.h"
#include "daemon/training/settings.h"

typedef Compute__V1__TrainRequest__Tensor Header;

enum { MAX_STEPS_IN_REQUEST = 1 << 14 };

static Status read_tensor(Training *training, const Header *header, RpcSpan data, int place)
{
    Tensor *tensor = &training->batches.tensors[place];
    TRY(wire_read_type(header->datatype, header->shape, header->n_shape, tensor));
    if (tensor->rank == 0 || tensor->shape[0] == 0)
        return status_error(STATUS_INVALID_ARGUMENT, "expected a first axis with at least one row");
    if ((uint64_t)tensor_bytes(tensor) != data.size)
        return status_error(STATUS_INVALID_ARGUMENT, "expected %" PRId64 " bytes, got %zu",
                            tensor_bytes(tensor), data.size);
    training->batches.unread[place] = data;
    return OK;
}

static Status read_labels(Training *training, const Header *header, RpcSpan data)
{
    int place = training_input_count(training);
    Tensor *labels = &training->batches.tensors[place];
    labels->name = "training.labels";
    TRY(read_tensor(training, header, data, place));
    bool has_classes = training->settings.loss == LOSS_CROSS_ENTROPY;
    if (has_classes ? dtype_is_float(labels->type) : labels->type != DTYPE_F32)
        return status_error(STATUS_INVALID_ARGUMENT, "expected %s, got %s",
                            has_classes ? "class numbers of an integer type" : "f32 for mean squared error",
                            dtype_name(labels->type));
    training->batches.rows = labels->shape[0];
    return data.size ? OK : status_error(STATUS_INVALID_ARGUMENT, "expected at least one in each row");
}

static Status read_input(Training *training, const Header *header, RpcSpan data)
{
    const Signature *signature = &training->function->signature;
    int place = 0;
    while (place < signature->inputs.count && strcmp(signature->inputs.items[place].name, header->name) != 0)
        place++;
    if (place == signature->inputs.count)
        return status_error(STATUS_INVALID_ARGUMENT, "%s has no such input", signature->name);
    Tensor *tensor = &training->batches.tensors[place];
    if (tensor->name)
        return status_error(STATUS_INVALID_ARGUMENT, "it is given twice");
    tensor->name = signature->inputs.items[place].name;
    TRY(read_tensor(training, header, data, place));
    if (tensor->shape[0] != training->batches.rows)
        return status_error(STATUS_INVALID_ARGUMENT, "it has %" PRId64 " rows, and the labels have %" PRId64,
                            tensor->shape[0], training->batches.rows);
    return OK;
}

static Status read_tensors(Training *training, const Compute__V1__TrainRequest__Batches *asked)
{
    const Signature *signature = &training->function->signature;
    const RpcSpans *contents = &training->contents;
    if (!asked->labels)
        return status_error(STATUS_INVALID_ARGUMENT, "the batches have no labels");
    if ((size_t)contents->count != asked->n_inputs + 1)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "expected contents for %zu inputs and the labels, got %d", asked->n_inputs,
                            contents->count);
    TRY(status_context(read_labels(training, asked->labels, contents->items[asked->n_inputs]), "the labels"));
    for (size_t i = 0; i < asked->n_inputs; i++)
        TRY(status_context(read_input(training, asked->inputs[i], contents->items[i]), "input \"%.256s\"",
                           asked->inputs[i]->name));
    for (int i = 0; i < signature->inputs.count; i++)
        if (!training->batches.tensors[i].name)
            return status_error(STATUS_INVALID_ARGUMENT, "input \"%s\" of %s is missing",
                                signature->inputs.items[i].name, signature->name);
    return OK;
}

Status rows_read(Training *training)
{
    const Compute__V1__TrainRequest__Batches *asked = training->request->batches;
    int count = training_input_count(training) + 1;
    training->batches.tensors = NEW_ARRAY(&training->scratch, Tensor, count);
    training->batches.unread = NEW_ARRAY(&training->scratch, RpcSpan, count);
    TRY(settings_check_learning_rate(asked->learning_rate));
    TRY(read_tensors(training, asked));

    int64_t rows = training->batches.rows, size = asked->batch_size ? asked->batch_size : rows;
    int64_t steps = (rows + size - 1) / size;
    if (steps > MAX_STEPS_IN_REQUEST)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "expected at most %d batches in one request, got %" PRId64, MAX_STEPS_IN_REQUEST,
                            steps);
    training->batches.size = size;
    training->batches.rows_done = 0;
    compute__v1__train_response__stepped__init(&training->batches.answer);
    WIRE_REPEAT(&training->scratch, &training->batches.answer, steps,
                &compute__v1__train_response__step__descriptor, steps);
    return OK;
}
