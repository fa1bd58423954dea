#include "client/computectl/training/options.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "client/computectl/function_file.h"
#include "common/quantity.h"

static Status refuse(const Arguments *arguments, Option option, const char *expected)
{
    return status_error(STATUS_INVALID_ARGUMENT, "%s needs %s, got \"%s\"", OPTION_INFO[option].long_name,
                        expected, arguments->options[option]);
}

/* These leave the value as it is if the option was not given. */

static Status read_count(const Arguments *arguments, Option option, int64_t *count)
{
    const char *text = arguments->options[option];
    if (!text)
        return OK;
    bool is_seed = option == OPTION_SEED;
    char *end = NULL;
    errno = 0;
    *count = strtoll(text, &end, 10);
    if (errno || *end || *count < !is_seed || (!is_seed && *count > INT32_MAX))
        return refuse(arguments, option, is_seed ? "a whole number from 0" : "a whole number from 1");
    return OK;
}

/* What is no number reads as NaN. */
static void read_real(const Arguments *arguments, Option option, double *real)
{
    char *end = "";
    if (arguments->options[option])
        *real = strtod(arguments->options[option], &end);
    if (*end)
        *real = NAN;
}

/* The first is the default. A hyphen will do for an underscore. */
static Status read_choice(Arena *arena, const Arguments *arguments, Option option, const char *first,
                          const char *second, const char **out_choice)
{
    char *text = arena_format(arena, "%s", arguments->options[option] ? arguments->options[option] : first);
    for (char *hyphen; (hyphen = strchr(text, '-'));)
        *hyphen = '_';
    *out_choice = !strcasecmp(text, first) ? first : second;
    return !strcasecmp(text, *out_choice)
               ? OK
               : refuse(arguments, option, arena_format(arena, "%s or %s", first, second));
}

static Status parse_method(Arena *arena, const Arguments *arguments, TrainOptions *options)
{
    TRY(read_count(arguments, OPTION_EPOCHS, &options->epochs));
    TRY(read_count(arguments, OPTION_BATCH, &options->batch));
    TRY(read_count(arguments, OPTION_SEED, &options->seed));
    TRY(read_choice(arena, arguments, OPTION_OPTIMIZER, "adam", "sgd", &options->optimizer));
    TRY(read_choice(arena, arguments, OPTION_LOSS, "cross_entropy", "mse", &options->loss));
    TRY(read_choice(arena, arguments, OPTION_PRECISION, "f32", "mixed", &options->precision));
    options->has_classes = strcmp(options->loss, "mse") != 0;
    read_real(arguments, OPTION_LR, &options->learning_rate);
    if (!isfinite(options->learning_rate) || options->learning_rate <= 0)
        return refuse(arguments, OPTION_LR, "a number above 0, such as 0.001");
    if (strcmp(options->optimizer, "sgd") != 0)
        return arguments->options[OPTION_MOMENTUM]
                   ? status_error(STATUS_INVALID_ARGUMENT, "--momentum goes with --optimizer sgd")
                   : OK;
    options->momentum = 0.9;
    read_real(arguments, OPTION_MOMENTUM, &options->momentum);
    return options->momentum >= 0 && options->momentum < 1
               ? OK
               : refuse(arguments, OPTION_MOMENTUM, "a number from 0 to below 1");
}

static Status add_input(Arena *arena, const char *word, DataFiles *files)
{
    const char *equals = strchr(word, '=');
    if (!equals || equals == word || !equals[1])
        return status_error(STATUS_INVALID_ARGUMENT,
                            "\"%s\": expected an input's name and its file, as in x=X.npy", word);
    Input input = {INPUT_FILE, arena_string(arena, word, (size_t)(equals - word)), .path = equals + 1};
    FOR_EACH (earlier, files->inputs)
        if (!strcmp(earlier->name, input.name))
            return status_error(STATUS_INVALID_ARGUMENT, "\"%s\" is given twice", input.name);
    LIST_PUSH(arena, files->inputs, input);
    return OK;
}

static Status parse_data(Arena *arena, const Arguments *arguments, TrainOptions *options)
{
    for (int index = 1; index < arguments->operands.count; index++)
        TRY(add_input(arena, arguments->operands.items[index], &options->data));
    FOR_EACH (word, arguments->values[OPTION_TEST])
        TRY(add_input(arena, *word, &options->test));
    options->data.labels = arguments->options[OPTION_LABELS];
    options->test.labels = arguments->options[OPTION_TEST_LABELS];
    if (!options->data.labels)
        return status_error(STATUS_INVALID_ARGUMENT, "train needs --labels FILE");
    if (!options->test.labels != !options->test.inputs.count)
        return status_error(STATUS_INVALID_ARGUMENT, "--test NAME=FILE and --test-labels FILE go together");
    return OK;
}

static Status parse_files(Arena *arena, const Arguments *arguments, TrainOptions *options)
{
    const char *const *given = arguments->options;
    FunctionFile file;
    options->model = arguments->operands.items[0];
    if (!function_file_parse(arena, options->model, &file) ||
        strcasecmp(strrchr(file.path, '.'), ".onnx") != 0)
        return status_error(STATUS_INVALID_ARGUMENT, "train needs a file called MODEL.onnx, got \"%s\"",
                            options->model);
    options->output = given[OPTION_OUTPUT];
    if (!options->output)
        return status_error(STATUS_INVALID_ARGUMENT, "train needs -o OUT.onnx, for the trained model");
    options->keeps_checkpoint = given[OPTION_CHECKPOINT];
    options->checkpoint = options->keeps_checkpoint ? given[OPTION_CHECKPOINT]
                                                    : arena_format(arena, "%s.checkpoint", options->output);
    const char *every = given[OPTION_CHECKPOINT_EVERY];
    if (every && !(quantity_parse(every, QUANTITY_TIME, &options->checkpoint_interval) &&
                   options->checkpoint_interval > 0))
        return refuse(arguments, OPTION_CHECKPOINT_EVERY, "a time such as 30s or 10m");
    return OK;
}

Status train_options_parse(Arena *arena, const Arguments *arguments, TrainOptions *out_options)
{
    const char *const *given = arguments->options;
    *out_options = (TrainOptions){.epochs = 1, .batch = 32, .learning_rate = 0.001};
    if (given[OPTION_DEVICE] && given[OPTION_DEVICES])
        return status_error(STATUS_INVALID_ARGUMENT, "give --device or --devices, and not both");
    out_options->devices = given[OPTION_DEVICE] ? given[OPTION_DEVICE] : given[OPTION_DEVICES];
    TRY(parse_files(arena, arguments, out_options));
    TRY(parse_data(arena, arguments, out_options));
    return parse_method(arena, arguments, out_options);
}

ComputeRequest *train_options_request(const TrainOptions *options, const char *function)
{
    ComputeRequest *request = compute_request_new(function);
    compute_request_set_string(request, "optimizer", options->optimizer);
    compute_request_set_string(request, "loss", options->loss);
    compute_request_set_string(request, "precision", options->precision);
    compute_request_set_float(request, "learning_rate", options->learning_rate);
    compute_request_set_float(request, "momentum", options->momentum);
    compute_request_set_integer(request, "seed", options->seed);
    if (options->devices)
        compute_request_set_string(request, "devices", options->devices);
    return request;
}
