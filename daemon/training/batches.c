/* Takes a step for each batch of a request. Nothing changes until a step's report has been judged, since it
 * wrote only the other side of the state. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "compiler/graph/scalar.h"
#include "daemon/training/places.h"
#include "daemon/training/plans.h"
#include "daemon/training/rows.h"
#include "daemon/training/runs.h"
#include "daemon/training/settings.h"

static Phase begin_step;

static Compute__V1__TrainResponse__Step *result_of(const Training *training)
{
    return training->batches.answer.steps[training->batches.rows_done / training->batches.size];
}

static const Tensor *labels_of(const Replica *replica)
{
    return &replica->tensors[training_input_count(replica->training)];
}

static int64_t count_labels(const Training *training)
{
    const Tensor *all = &training->batches.tensors[training_input_count(training)];
    return tensor_count(all) / all->shape[0] * training->step.rows;
}

/* ---- After the runs ---- */

static Status end_step(Training *training)
{
    training->batches.rows_done += training->step.rows;
    if (training->batches.rows_done < training->batches.rows)
        return training_then(training, begin_step);
    Compute__V1__TrainResponse response = COMPUTE__V1__TRAIN_RESPONSE__INIT;
    response.kind_case = COMPUTE__V1__TRAIN_RESPONSE__KIND_STEPPED;
    response.stepped = &training->batches.answer;
    return training_send(training, &response, training_await_request);
}

static Status name_step(const Training *training, Status failure)
{
    if (training->step.kind == STEP_EVALUATE)
        return status_context(failure, "evaluating after step %" PRId64, training->progress.steps);
    return status_context(failure, "step %" PRId64, training->progress.steps + 1);
}

static Status commit_step(Training *training)
{
    bool is_skipped = result_of(training)->skipped;
    TRY(name_step(training, settings_count_step(training, is_skipped)));
    training->side ^= !is_skipped;
    return end_step(training);
}

static Status run_update(Training *training)
{
    FOR_EACH (replica, training->replicas)
        if (runs_include(replica))
            settings_write_controls(training, 0, count_labels(training),
                                    places_data(replica, CONTROLS_INPUT));
    return runs_start(training, commit_step);
}

static Status check_labels(Replica *replica, double classes)
{
    const Tensor *labels = labels_of(replica);
    const void *data = places_data(replica, LABELS_INPUT);
    for (int64_t i = 0, count = tensor_count(labels); i < count; i++) {
        int64_t label = scalar_read(labels->type, data, i).integer;
        if (label < 0 || (double)label >= classes)
            return status_error(STATUS_INVALID_ARGUMENT,
                                "the label %" PRId64
                                " is out of range: the model has %.0f classes, numbered from 0",
                                label, classes);
    }
    return OK;
}

static Status gather_reports(Training *training, Compute__V1__TrainResponse__Step *result)
{
    bool has_classes = training->settings.loss == LOSS_CROSS_ENTROPY;
    result->rows = (uint64_t)training->step.rows;
    result->labels = has_classes ? (uint64_t)count_labels(training) : 0;
    FOR_EACH (replica, training->replicas) {
        if (!runs_include(replica))
            continue;
        const float *report = places_data(replica, program_of(replica)->input_count);
        if (has_classes)
            TRY(check_labels(replica, report[REPORT_CLASSES]));
        result->loss += report[REPORT_LOSS] / (double)count_labels(training);
        result->correct += (uint64_t)fmaxf(report[REPORT_CORRECT], 0);
        result->skipped |= !isfinite(report[REPORT_LARGEST_GRADIENT]);
    }
    if (!isfinite(result->loss))
        return status_error(STATUS_INVALID_ARGUMENT,
                            "the loss is %s; lower the learning rate, or check the data",
                            isnan(result->loss) ? "NaN" : "infinite");
    return OK;
}

static Status judge_step(Training *training)
{
    Compute__V1__TrainResponse__Step *result = result_of(training);
    TRY(name_step(training, gather_reports(training, result)));
    if (training->step.kind == STEP_EVALUATE)
        return end_step(training);
    if (training->step.kind == STEP_GRADIENTS && !result->skipped)
        return runs_prepare(training, STEP_UPDATE, run_update);
    return commit_step(training);
}

/* ---- Before them ---- */

static void write_part(Replica *replica, int64_t first_row)
{
    Training *training = replica->training;
    settings_write_controls(training, labels_of(replica)->shape[0], count_labels(training),
                            places_data(replica, CONTROLS_INPUT));
    uint64_t *counters = places_data(replica, COUNTERS_INPUT);
    counters[COUNTER_KEY] =
        training->settings.seed * UINT64_C(0x9e3779b97f4a7c15) + (uint64_t)training->progress.steps;
    counters[COUNTER_FIRST_ROW] = (uint64_t)first_row;

    int count = training_input_count(training), first_slot = program_of(replica)->input_count - count;
    for (int i = 0; i <= count; i++)
        rpc_span_take(&training->batches.unread[i], (size_t)tensor_bytes(&replica->tensors[i]),
                      places_data(replica, i < count ? first_slot + i : LABELS_INPUT));
}

static Status run_batch(Training *training)
{
    int64_t first_row = 0;
    for (int part = 0; part < training->step.parts; part++) {
        write_part(&training->replicas.items[part], first_row);
        first_row += labels_of(&training->replicas.items[part])->shape[0];
    }
    return runs_start(training, judge_step);
}

static void divide_batch(Training *training)
{
    int64_t left = training->batches.rows - training->batches.rows_done;
    int64_t rows = training->step.rows = left < training->batches.size ? left : training->batches.size;
    int parts = training->step.parts = rows < training->replicas.count ? (int)rows : training->replicas.count;
    for (int part = 0; part < parts; part++) {
        Tensor *tensors = training->replicas.items[part].tensors;
        for (int i = 0; i <= training_input_count(training); i++) {
            tensors[i] = training->batches.tensors[i];
            tensors[i].shape[0] = rows / parts + (part < rows % parts);
        }
    }
}

static Status begin_step(Training *training)
{
    if (training->daemon->stopping)
        return status_error(STATUS_UNAVAILABLE, "the daemon is stopping; resume from a checkpoint");
    divide_batch(training);
    StepKind learning = training_is_divided(training) ? STEP_GRADIENTS : STEP_WHOLE;
    return runs_prepare(training, training->request->batches->evaluate ? STEP_EVALUATE : learning, run_batch);
}

Status training_take_batches(Training *training)
{
    TRY(rows_read(training));
    return begin_step(training);
}
