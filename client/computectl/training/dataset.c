#include "client/computectl/training/dataset.h"

#include <inttypes.h>
#include <string.h>

#include "client/computectl/outputs.h"
#include "client/computectl/progress.h"
#include "client/computectl/tensor_file.h"

enum { COLUMN_ALIGNMENT = 64 };

/* ---- Sending ---- */

void *dataset_buffer(Arena *arena, const Dataset *dataset, int64_t most_rows)
{
    return arena_alloc(arena, dataset->row_bytes * (size_t)most_rows +
                                  (size_t)dataset->columns.count * COLUMN_ALIGNMENT);
}

Status dataset_fill(const Dataset *dataset, const int64_t *rows, int64_t count, void *buffer,
                    ComputeRequest *request)
{
    char *place = buffer;
    FOR_EACH (column, dataset->columns) {
        Tensor part = column->taken;
        part.shape[0] = count;
        column_gather(column, rows, count, place);
        const char *type = dtype_name(part.type);
        TRY(status_from_client(
            column->is_labels
                ? compute_request_set_labels(request, type, part.rank, part.shape, place)
                : compute_request_set_input(request, part.name, type, part.rank, part.shape, place)));
        place += (tensor_bytes(&part) / COLUMN_ALIGNMENT + 1) * COLUMN_ALIGNMENT;
    }
    return OK;
}

/* ---- Opening ---- */

static Declared read_declared(const json_t *entry)
{
    Declared declared = {.name = field_text(entry, "name"), .type = DTYPE_F32};
    dtype_from_wire_name(field_text(entry, "datatype"), &declared.type);
    const json_t *size;
    FOR_EACH_JSON (size, entry, "shape")
        if (declared.rank < MAX_RANK)
            declared.shape[declared.rank++] = json_integer_value(size);
    if (json_is_true(json_object_get(entry, "any_rank")))
        declared.rank = -1;
    return declared;
}

static Status add_column(Arena *arena, Dataset *dataset, const Column *column)
{
    int64_t rows = column->stored.shape[0];
    if (dataset->columns.count && rows != dataset->rows)
        return status_error(STATUS_INVALID_ARGUMENT, "%s has %" PRId64 " rows, but %s has %" PRId64,
                            column->path, rows, dataset->columns.items[0].path, dataset->rows);
    dataset->rows = rows;
    dataset->row_bytes += column_row_bytes(column);
    LIST_PUSH(arena, dataset->columns, *column);
    return OK;
}

static Status check_names(Arena *arena, const DataFiles *files, const json_t *function)
{
    FOR_EACH (input, files->inputs) {
        Text names = {.arena = arena};
        bool is_known = false;
        const json_t *entry;
        FOR_EACH_JSON (entry, function, "inputs") {
            text_format(&names, "%s%s", names.length ? ", " : "", field_text(entry, "name"));
            is_known |= !strcmp(field_text(entry, "name"), input->name);
        }
        if (!is_known)
            return status_error(STATUS_INVALID_ARGUMENT, "the model has no input \"%s\"; it has: %s",
                                input->name, text_string(&names));
    }
    return OK;
}

static Status open_input(Arena *arena, const DataFiles *files, Declared declared, Dataset *dataset)
{
    Column column = {0};
    FOR_EACH (input, files->inputs)
        if (!strcmp(input->name, declared.name))
            column.path = input->path;
    if (!column.path)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "the input \"%s\" has no data to go with %s; add %s=FILE", declared.name,
                            files->labels, declared.name);
    TRY(tensor_file_map(arena, column.path, declared.name, &column.stored));
    TRY(column_fit_input(arena, &column, &declared));
    return add_column(arena, dataset, &column);
}

static bool has_open_sizes(const Declared *declared)
{
    for (int axis = 1; axis < declared->rank; axis++)
        if (declared->shape[axis] < 0)
            return true;
    return declared->rank < 0;
}

/* Runs the model on the first row, since labels cannot be checked without the number of classes. */
static Status measure_output(Session *session, const json_t *function, const Dataset *inputs,
                             Declared *output)
{
    Declared first = read_declared(json_array_get(json_object_get(function, "inputs"), 0));
    int64_t count =
        first.rank > 0 && first.shape[0] > 0 && first.shape[0] <= inputs->rows ? first.shape[0] : 1;
    ComputeRequest *request = compute_request_new(field_text(function, "name"));
    ComputeResult *result = NULL;
    Status status = dataset_fill(inputs, NEW_ARRAY(session->arena, int64_t, count), count,
                                 dataset_buffer(session->arena, inputs, count), request);
    if (!status) {
        progress_start("finding the output's shape");
        status = status_from_client(compute_run(session->client, request, &result));
    }
    Tensor measured;
    if (!status)
        status = output_view(compute_result_output(result, 0), &measured);
    if (!status) {
        output->rank = measured.rank;
        memcpy(output->shape + 1, measured.shape + 1, sizeof measured.shape - sizeof *measured.shape);
        output->shape[0] = -1;
    }
    compute_result_free(result);
    compute_request_free(request);
    return status;
}

Status dataset_open(Session *session, const DataFiles *files, const json_t *function, bool has_classes,
                    Dataset *out_dataset)
{
    Arena *arena = session->arena;
    *out_dataset = (Dataset){0};
    TRY(check_names(arena, files, function));
    const json_t *entry;
    FOR_EACH_JSON (entry, function, "inputs")
        TRY(open_input(arena, files, read_declared(entry), out_dataset));

    Column labels = {.path = files->labels, .is_labels = true};
    TRY(tensor_file_map(arena, labels.path, "labels", &labels.stored));
    entry = json_array_get(json_object_get(function, "outputs"), 0);
    if (!entry)
        return status_error(STATUS_INVALID_ARGUMENT, "the model has no output");
    Declared output = read_declared(entry);
    if (has_open_sizes(&output))
        TRY(measure_output(session, function, out_dataset, &output));
    TRY(has_classes ? column_fit_labels(arena, &labels, &output)
                    : column_fit_targets(arena, &labels, &output));
    return add_column(arena, out_dataset, &labels);
}

/* ---- Inspecting ---- */

Status dataset_check_finite(const Dataset *dataset, const int64_t *rows, int64_t count)
{
    for (int64_t index = 0; index < count; index++)
        FOR_EACH (column, dataset->columns)
            if (!column_row_is_finite(column, rows[index]))
                return status_error(STATUS_INVALID_ARGUMENT,
                                    "%s: row %" PRId64 " (counting from 0) holds a NaN or an infinity",
                                    column->path, rows[index]);
    return OK;
}

Hash dataset_hash(const Dataset *dataset)
{
    Hash hash = {0};
    FOR_EACH (column, dataset->columns) {
        const Tensor *stored = &column->stored;
        hash = hash_extend_string(hash, dtype_name(stored->type));
        hash = hash_extend(hash, stored->shape, sizeof *stored->shape * (size_t)stored->rank);
        hash = hash_extend(hash, stored->data, (size_t)tensor_bytes(stored));
    }
    return hash;
}
