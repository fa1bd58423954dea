/* What a configuration names beside itself: labels, and the samples to warm a model up with. */
#include <inttypes.h>
#include <string.h>

#include "common/confined.h"
#include "common/file.h"
#include "common/utf8.h"
#include "daemon/repository/model_read.h"

enum { MAX_MODEL_BYTES = 512 << 20, MAX_LABEL_BYTES = 16 << 20, MAX_SAMPLE_BYTES = 1 << 30 };
enum { MAX_RUNS = 1000, RANDOM_ELEMENTS = 1021 };

#define invalid(...) status_error(STATUS_INVALID_ARGUMENT, __VA_ARGS__)

/* Clients see what a label file holds, so none may lie outside the model's folder. */
static Status read_file(Model *model, const char *folder, const char *name, size_t limit, Bytes *out_bytes)
{
    if (model->arena.bytes > MAX_MODEL_BYTES)
        return invalid("its labels and warm-up data take more than %d bytes", MAX_MODEL_BYTES);
    int file;
    int64_t size;
    TRY(confined_open(folder, name, &file, &size));
    Status failure = file_read_open(&model->arena, file, name, limit, out_bytes);
    file_close(&file);
    if (!failure)
        model->hash = hash_extend(model->hash, out_bytes->data, out_bytes->size);
    return failure;
}

/* An empty line keeps its number. */
static Status read_labels(Model *model, const char *folder, const char *name, Names *labels)
{
    Bytes text;
    TRY(read_file(model, folder, name, MAX_LABEL_BYTES, &text));
    if (memchr(text.data, 0, text.size))
        return invalid("%s holds a NUL byte; save it as UTF-8, with one label on each line", name);
    for (char *line = (char *)text.data + utf8_mark_length(text.data, text.size), *end; *line; line = end) {
        end = line + strcspn(line, "\r\n");
        size_t ending = strncmp(end, "\r\n", 2) == 0 ? 2 : *end != '\0';
        *end = '\0';
        end += ending;
        LIST_PUSH(&model->arena, *labels, line);
    }
    return OK;
}

Status model_read_labels(Model *model, const char *folder)
{
    model->labels = NEW_ARRAY(&model->arena, Names, model->config->n_output);
    for (size_t i = 0; i < model->config->n_output; i++) {
        const char *name = model->config->output[i]->label_filename;
        if (name[0])
            TRY(status_context(read_labels(model, folder, name, &model->labels[i]), "label_filename"));
    }
    return OK;
}

/* Zeros and ones, which are valid as masks and as indices too. */
static Bytes random_pattern(Arena *arena, DType type)
{
    union {
        uint64_t integer;
        float f32;
        double f64;
    } one = {type == DTYPE_F16 ? f16_from_float(1) : type == DTYPE_BF16 ? bf16_from_float(1) : 1};
    if (type == DTYPE_F32)
        one.f32 = 1;
    if (type == DTYPE_F64)
        one.f64 = 1;
    size_t size = (size_t)dtype_size(type);
    char *elements = arena_alloc(arena, RANDOM_ELEMENTS * size);
    uint32_t state = 1;
    for (size_t i = 0; i < RANDOM_ELEMENTS; i++)
        if ((state = state * 1664525 + 1013904223) >> 31)
            memcpy(elements + i * size, &one, size);
    return (Bytes){elements, RANDOM_ELEMENTS * size};
}

static Status read_pattern(Model *model, const char *folder, const Inference__ModelWarmup__Input *given,
                           int64_t row_bytes, WarmUpInput *input)
{
    if (given->input_data_type_case == INFERENCE__MODEL_WARMUP__INPUT__INPUT_DATA_TYPE_RANDOM_DATA)
        input->pattern = random_pattern(&model->arena, input->tensor.type);
    if (given->input_data_type_case != INFERENCE__MODEL_WARMUP__INPUT__INPUT_DATA_TYPE_INPUT_DATA_FILE)
        return OK;
    const char *name = arena_format(&model->arena, "warmup/%s", given->input_data_file);
    TRY(read_file(model, folder, name, MAX_MODEL_BYTES, &input->pattern));
    if (input->pattern.size < (size_t)row_bytes)
        return invalid("expected %" PRId64 " bytes in %s, got %zu", row_bytes, name, input->pattern.size);
    input->pattern.size = (size_t)row_bytes;
    return OK;
}

static Status read_input(Model *model, const char *folder, const Inference__ModelWarmup__Input *given,
                         int64_t rows, WarmUpInput *input)
{
    Tensor *tensor = &input->tensor;
    if (!given || !model_read_type(given->data_type, &tensor->type) || given->n_dims >= MAX_RANK)
        return invalid("expected a data_type of numbers, and fewer than %d dims", MAX_RANK);
    if (model_batches(model))
        tensor->shape[tensor->rank++] = rows;
    for (size_t i = 0; i < given->n_dims; i++)
        tensor->shape[tensor->rank++] = given->dims[i];
    if (tensor_bytes(tensor) < 0 || tensor_bytes(tensor) > MAX_SAMPLE_BYTES)
        return invalid("expected dims with no -1, for at most %d bytes", MAX_SAMPLE_BYTES);
    return read_pattern(model, folder, given, tensor_bytes(tensor) / rows, input);
}

static Status read_warm_up(Model *model, const char *folder, const Inference__ModelWarmup *given)
{
    WarmUp sample = {given->name, .count = given->count ? (int)given->count : 1};
    int64_t rows = given->batch_size ? given->batch_size : 1;
    int64_t most_rows = model_batches(model) ? model->config->max_batch_size : 1;
    if (rows > most_rows || sample.count > MAX_RUNS)
        return invalid("expected a batch_size of at most %" PRId64 ", and a count of at most %d", most_rows,
                       MAX_RUNS);
    for (size_t i = 0; i < given->n_inputs; i++) {
        WarmUpInput input = {.tensor.name = given->inputs[i]->key};
        TRY(status_context(read_input(model, folder, given->inputs[i]->value, rows, &input), "input \"%s\"",
                           input.tensor.name));
        LIST_PUSH(&model->arena, sample.inputs, input);
    }
    LIST_PUSH(&model->arena, model->warm_ups, sample);
    return OK;
}

Status model_read_warm_ups(Model *model, const char *folder)
{
    for (size_t i = 0; i < model->config->n_model_warmup; i++) {
        const Inference__ModelWarmup *given = model->config->model_warmup[i];
        TRY(status_context(read_warm_up(model, folder, given), "model_warmup \"%s\"", given->name));
    }
    return OK;
}
