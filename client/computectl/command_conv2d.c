/* conv2d: runs the built-in NC1HWC0 convolution on random data, times it, and checks every element. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/computectl/commands.h"
#include "client/computectl/convolution_check.h"
#include "client/computectl/elements.h"
#include "client/computectl/outputs.h"
#include "client/computectl/progress.h"
#include "client/computectl/table.h"
#include "client/computectl/tile_plan.h"

enum { TIMED_RUNS = 10 };

typedef struct {
    Session *session;
    Convolution conv;
    const TilePlan *plan;     /* NULL unless one was asked for */
    const char *device;       /* NULL until the daemon has chosen, if the user did not */
    Tensor x, w;              /* plain */
    Tensor y;                 /* blocked */
    double median_ms;         /* of the convolution alone */
    const Mismatch *mismatch; /* NULL if y is right */
} Trial;

/* A bare number is a place in the caller's list of devices. The daemon judges anything else. */
static Status choose_device(Trial *trial, const char *word)
{
    trial->device = word;
    if (!*word || word[strspn(word, "0123456789")])
        return OK;
    char *json = NULL;
    json_t *report = NULL;
    TRY(session_report(trial->session, compute_list_devices(trial->session->client, &json), &json, &report));
    const json_t *devices = json_object_get(report, "devices");
    const json_t *device = json_array_get(devices, strtoul(word, NULL, 10));
    if (!device)
        return status_error(STATUS_NOT_FOUND, "no device %s: you have %zu, numbered from 0", word,
                            json_array_size(devices));
    trial->device = field_text(device, "name");
    return OK;
}

/* A function in model_dir may hide a built-in op, so the result's shape cannot be taken on trust. */
static Status copy_output(Arena *arena, const ComputeResult *result, Tensor *tensor)
{
    const ComputeTensor *output = compute_result_find(result, "y");
    Tensor view = {0};
    if (output)
        TRY(output_view(output, &view));
    const char *expected = tensor_type_string(arena, tensor);
    const char *actual = output ? tensor_type_string(arena, &view) : "no such output";
    if (strcmp(expected, actual) != 0)
        return status_error(STATUS_FAILED_PRECONDITION, "output \"y\": expected %s, got %s", expected,
                            actual);
    tensor->data = arena_copy(arena, view.data, compute_tensor_bytes(output));
    return OK;
}

/* Fills in the data of `output`, and keeps later requests on the same device. */
static Status run(Trial *trial, ComputeRequest *request, Tensor *output)
{
    Arena *arena = trial->session->arena;
    if (trial->device)
        compute_request_set_string(request, "device", trial->device);
    ComputeResult *result = NULL;
    progress_start("compiling and running");
    TRY(status_from_client(compute_run(trial->session->client, request, &result)));
    trial->device = arena_format(arena, "%s", compute_result_device(result));
    Status status = copy_output(arena, result, output);
    compute_result_free(result);
    return status;
}

static Status set_input(ComputeRequest *request, const char *name, const Tensor *tensor)
{
    return status_from_client(compute_request_set_input(request, name, dtype_name(tensor->type), tensor->rank,
                                                        tensor->shape, tensor->data));
}

static Status convert(Trial *trial, const char *op, const Tensor *plain, Tensor *blocked)
{
    ComputeRequest *request = compute_request_new(op);
    Status status = set_input(request, "x", plain);
    if (!status)
        status = run(trial, request, blocked);
    compute_request_free(request);
    return status_context(status, "%s", op);
}

static Status measure(Trial *trial, const ComputeRequest *request)
{
    Session *session = trial->session;
    char *json = NULL;
    json_t *report = NULL;
    progress_start("timing");
    TRY(session_report(session, compute_bench(session->client, request, TIMED_RUNS, 0, &json), &json,
                       &report));
    trial->median_ms = field_number(report, "median_ms");
    return OK;
}

static Status convolve(Trial *trial, ComputeRequest *request)
{
    Tensor x = trial->conv.x.blocked, w = trial->conv.w.blocked;
    TRY(convert(trial, "nchw_to_nc1hwc0", &trial->x, &x));
    TRY(convert(trial, "oihw_to_c1hwoc0", &trial->w, &w));
    TRY(set_input(request, "x", &x));
    TRY(set_input(request, "w", &w));
#define X(field, name, meaning, least) compute_request_set_integer(request, #field, trial->conv.field);
    CONVOLUTION_ATTRIBUTES(X)
#undef X
    if (trial->plan && tensor_count(&trial->conv.y.blocked)) /* an empty result has no sum to tile */
        compute_request_set_string(request, "compute_schedule",
                                   tile_plan_schedule(trial->session->arena, trial->plan));
    trial->y = trial->conv.y.blocked;
    TRY(status_context(run(trial, request, &trial->y), "conv2d_nc1hwc0"));
    return measure(trial, request);
}

static json_t *trial_to_json(const Trial *trial)
{
    const Convolution *conv = &trial->conv;
    const Mismatch *wrong = trial->mismatch;
    json_t *element = NULL;
    if (wrong) /* JSON has no NaN or infinity, so those become null */
        element = json_pack("{s[IIII] sf so?}", "index", (json_int_t)wrong->image, (json_int_t)wrong->channel,
                            (json_int_t)wrong->row, (json_int_t)wrong->column, "expected", wrong->expected,
                            "actual", json_real(wrong->actual));
    json_t *report =
        json_pack("{ss so so so sf sb so*}", "device", trial->device, "x", shape_to_json(&conv->x.blocked),
                  "w", shape_to_json(&conv->w.blocked), "y", shape_to_json(&conv->y.blocked), "median_ms",
                  trial->median_ms, "success", !wrong, "mismatch", element);
    if (trial->plan)
        tile_plan_add_to_json(trial->session->arena, trial->plan, report);
    return report;
}

static void print_trial(const Trial *trial)
{
    Arena *arena = trial->session->arena;
    const ConvolutionShapes *shapes[] = {&trial->conv.x, &trial->conv.w, &trial->conv.y};
    Table table = {.arena = arena};
    for (int index = 0; index < COUNT_OF(shapes); index++)
        table_add(&table, "%s\t%s\tas %s", shapes[index]->plain.name,
                  tensor_type_string(arena, &shapes[index]->plain),
                  tensor_type_string(arena, &shapes[index]->blocked));
    table_print(&table, stdout);
    if (trial->plan)
        tile_plan_print(arena, trial->plan);
    printf("median %.4f ms of %d runs on %s\n", trial->median_ms, TIMED_RUNS, trial->device);
    if (!trial->mismatch)
        puts("Compare success.");
}

static Status present(const Trial *trial)
{
    if (!session_print_json(trial->session, session_keep(trial->session, trial_to_json(trial))))
        print_trial(trial);
    const Mismatch *wrong = trial->mismatch;
    if (!wrong)
        return OK;
    fflush(stdout); /* so that the verdict comes last in a log of both streams */
    return status_error(STATUS_INTERNAL,
                        "compare failed: y[%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64
                        "] in NCHW is %g, expected %g%s",
                        wrong->image, wrong->channel, wrong->row, wrong->column, wrong->actual,
                        wrong->expected, wrong->channel < trial->conv.cout ? "" : " in a spare channel");
}

static Tensor random_tensor(Arena *arena, Tensor tensor)
{
    tensor.data = arena_alloc(arena, (size_t)tensor_bytes(&tensor));
    elements_fill_random(&tensor);
    return tensor;
}

static Status plan_tiles(Trial *trial)
{
    Session *session = trial->session;
    const char *const *options = session->arguments.options;
    Tile given;
    TRY(session_misuse(session, tile_parse(options[OPTION_PLAN], options[OPTION_TILES], &given)));
    if (!options[OPTION_PLAN])
        return OK;
    TilePlan *plan = NEW(session->arena, TilePlan);
    trial->plan = plan;
    return tile_plan(session->arena, &trial->conv, given, plan);
}

Status command_conv2d(Session *session)
{
    const char *const *operands = session->arguments.operands.items;
    Trial trial = {.session = session};
    TRY(session_misuse(session, convolution_parse(operands, &trial.conv)));
    TRY(plan_tiles(&trial));
    if (session->arguments.operands.count > CONVOLUTION_OPERAND_COUNT)
        TRY(choose_device(&trial, operands[CONVOLUTION_OPERAND_COUNT]));
    trial.x = random_tensor(session->arena, trial.conv.x.plain);
    trial.w = random_tensor(session->arena, trial.conv.w.plain);

    ComputeRequest *request = compute_request_new("conv2d_nc1hwc0");
    Status status = convolve(&trial, request);
    compute_request_free(request);
    TRY(status);

    progress_start("checking");
    trial.mismatch = convolution_check(session->arena, &trial.conv, &trial.x, &trial.w, &trial.y);
    progress_stop();
    return present(&trial);
}
