#include "daemon/training/settings.h"

#include <math.h>
#include <string.h>

#include "daemon/fleet/placement.h"

typedef Compute__V1__TrainRequest__Start Start;

enum { FIRST_LOSS_SCALE = 1 << 15, LARGEST_LOSS_SCALE = 1 << 24, STEPS_BEFORE_DOUBLING = 2000 };

/* ---- Reading ---- */

static Status check_positive(const char *name, double value)
{
    if (value >= 0 && isfinite(value))
        return OK;
    return status_error(STATUS_INVALID_ARGUMENT, "%s: expected a positive number, got %g", name, value);
}

static Status check_decay(const char *name, double value)
{
    if (value >= 0 && value < 1)
        return OK;
    return status_error(STATUS_INVALID_ARGUMENT, "%s: expected at least 0 and less than 1, got %g", name,
                        value);
}

Status settings_check_learning_rate(double rate)
{
    return check_positive("learning_rate", rate);
}

static double or_else(double value, double fallback)
{
    return value == 0 ? fallback : value;
}

static Status read_optimizer(const Start *start, Settings *settings)
{
    TRY(settings_check_learning_rate(start->learning_rate));
    TRY(check_positive("epsilon", start->epsilon));
    TRY(check_decay("momentum", start->momentum));
    TRY(check_decay("beta1", start->beta1));
    TRY(check_decay("beta2", start->beta2));
    bool is_adam = start->optimizer == COMPUTE__V1__TRAIN_REQUEST__OPTIMIZER__OPTIMIZER_ADAM;
    if (!is_adam && start->optimizer != COMPUTE__V1__TRAIN_REQUEST__OPTIMIZER__OPTIMIZER_SGD)
        return status_error(STATUS_INVALID_ARGUMENT, "optimizer: expected Adam or SGD, got number %d",
                            (int)start->optimizer);
    settings->optimizer = is_adam ? OPTIMIZER_ADAM : OPTIMIZER_SGD;
    settings->learning_rate = or_else(start->learning_rate, 1e-3);
    settings->epsilon = or_else(start->epsilon, 1e-8);
    settings->decays[0] = is_adam ? or_else(start->beta1, 0.9) : start->momentum;
    settings->decays[1] = or_else(start->beta2, 0.999);
    return OK;
}

static Status read_objective(const Start *start, Settings *settings)
{
    bool has_classes = start->loss == COMPUTE__V1__TRAIN_REQUEST__LOSS__LOSS_CROSS_ENTROPY;
    if (!has_classes && start->loss != COMPUTE__V1__TRAIN_REQUEST__LOSS__LOSS_MEAN_SQUARED_ERROR)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "loss: expected cross-entropy or mean squared error, got number %d",
                            (int)start->loss);
    settings->loss = has_classes ? LOSS_CROSS_ENTROPY : LOSS_MEAN_SQUARED_ERROR;
    settings->seed = start->seed;
    settings->mixes_precision = strcmp(start->precision, "mixed") == 0;
    if (!settings->mixes_precision && start->precision[0] && strcmp(start->precision, "f32") != 0)
        return status_error(STATUS_INVALID_ARGUMENT, "precision: expected f32 or mixed, got \"%.64s\"",
                            start->precision);
    return OK;
}

static Status find_function(Training *training, const char *name)
{
    const Listing *listing;
    Caller *caller = training->caller;
    TRY(registry_find_ready(&training->daemon->registry, caller->client, name, "", &listing));
    training->function = function_retain(listing->function);
    caller->function = arena_format(rpc_call_arena(training->call), "%s", name);
    caller->is_public_function = listing->origin < ORIGIN_UPLOAD;
    if (training->function->kind != FUNCTION_ONNX)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "%s is an op, which has no weights; train an ONNX model that calls it", name);
    if (training->function->is_composite)
        return status_error(
            STATUS_INVALID_ARGUMENT,
            "%s is an ensemble, or its config.pbtxt changes its tensors; train an ONNX file itself", name);
    return OK;
}

static Status add_replica(Training *training, const char *device)
{
    Caller *caller = training->caller;
    Arena *arena = rpc_call_arena(training->call);
    Station *station;
    Fleet *fleet = &training->daemon->fleet;
    DeviceChoice allowed = training->function->devices;
    Placement placement = {&caller->view, device,
                           .barred = placement_barred_devices(fleet, allowed.cpus, allowed.gpus)};
    TRY(placement_choose_home(fleet, placement, &station));
    if (caller->home & ONE_DEVICE(station->index))
        return status_error(STATUS_INVALID_ARGUMENT, "devices: %s is named twice",
                            view_name(&caller->view, station->index));
    caller->home |= ONE_DEVICE(station->index);
    training->settings.scales_loss |=
        training->settings.mixes_precision && target_mixed_type(&station->info.target) == DTYPE_F16;
    LIST_PUSH(arena, training->replicas,
              (Replica){training, training->replicas.count, station,
                        .tensors = NEW_ARRAY(arena, Tensor, training_input_count(training) + 1)});
    return OK;
}

Status settings_read(Training *training, const Start *start)
{
    TRY(read_optimizer(start, &training->settings));
    TRY(read_objective(start, &training->settings));
    TRY(find_function(training, start->function));
    training->progress =
        (TrainingState){settings_optimizer_name(&training->settings), .loss_scale = FIRST_LOSS_SCALE};
    for (size_t i = 0; i < start->n_devices; i++)
        TRY(add_replica(training, start->devices[i]));
    return start->n_devices ? OK : add_replica(training, NULL);
}

const char *settings_optimizer_name(const Settings *settings)
{
    return settings->optimizer == OPTIMIZER_ADAM ? "adam" : "sgd";
}

/* ---- Steps ---- */

void settings_write_controls(const Training *training, int64_t rows, int64_t label_count,
                             float out_controls[CONTROL_COUNT])
{
    const Settings *settings = &training->settings;
    bool is_adam = settings->optimizer == OPTIMIZER_ADAM;
    double scale = settings->scales_loss ? training->progress.loss_scale : 1, unbiased[MAX_MOMENTS];
    for (int order = 0; order < MAX_MOMENTS; order++) {
        double decay = settings->decays[order];
        out_controls[CONTROL_DECAYS + order] = (float)decay;
        out_controls[CONTROL_GAINS + order] = (float)(is_adam ? 1 - decay : 1);
        unbiased[order] = is_adam ? 1 - pow(decay, (double)training->progress.updates + 1) : 1;
    }
    double rate = or_else(training->request->batches->learning_rate, settings->learning_rate);
    out_controls[CONTROL_LOSS_WEIGHT] = (float)(scale / (double)label_count);
    out_controls[CONTROL_UNSCALE] = (float)(1 / scale);
    out_controls[CONTROL_ROW_SHARE] = (float)((double)rows / (double)training->step.rows);
    out_controls[CONTROL_STEP_SIZE] = (float)(rate * sqrt(unbiased[1]) / unbiased[0]);
    out_controls[CONTROL_EPSILON] = (float)(settings->epsilon * sqrt(unbiased[1]));
}

Status settings_count_step(Training *training, bool has_overflowed)
{
    TrainingState *progress = &training->progress;
    if (has_overflowed && progress->loss_scale <= 1)
        return status_error(
            STATUS_INVALID_ARGUMENT,
            "the gradients overflow f16 even with no loss scale; lower the learning rate, or train in f32");
    progress->steps++;
    progress->updates += !has_overflowed;
    progress->steps_at_scale += training->settings.scales_loss;
    if (has_overflowed || progress->steps_at_scale >= STEPS_BEFORE_DOUBLING) {
        progress->loss_scale = fmin(progress->loss_scale * (has_overflowed ? 0.5 : 2), LARGEST_LOSS_SCALE);
        progress->steps_at_scale = 0;
    }
    return OK;
}
