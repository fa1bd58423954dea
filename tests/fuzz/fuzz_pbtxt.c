/* A model's config.pbtxt, or the JSON that may stand for it, up to the graph that serves the model. The
 * model, and each step of an ensemble, takes any f32 `x` and gives any f32 `y`. */
#include "daemon/repository/composite.h"
#include "daemon/repository/interface.h"
#include "daemon/repository/model_read.h"
#include "tests/fuzz/fuzz.h"

static Status compose(Arena *arena, const Model *model, Function *function, Composite *composite)
{
    Interface interface = model->declared;
    if (!model_is_ensemble(model))
        TRY(interface_match(arena, model, &function->signature, &interface));
    TRY(interface_check_warm_ups(arena, model, &interface));
    if (model_is_ensemble(model)) {
        Functions steps = {0};
        for (size_t i = 0; i < model->config->ensemble_scheduling->n_step; i++)
            LIST_PUSH(arena, steps, function);
        return composite_of_ensemble(arena, model, steps, composite);
    }
    if (interface_needs_graph(&interface, &function->signature))
        return composite_of_model(arena, model, &interface, function, composite);
    interface_narrow(&interface, &function->signature);
    return OK;
}

static Status run(Arena *arena, Bytes input)
{
    Function function = {.kind = FUNCTION_OP, .signature.name = "model"};
    LIST_PUSH(arena, function.signature.inputs, (Parameter){"x", DTYPE_F32, .rank = ANY_RANK});
    LIST_PUSH(arena, function.signature.outputs, (Parameter){"y", DTYPE_F32, .rank = ANY_RANK});
    const char *text = arena_string(arena, input.data, input.size);
    Model *model;
    Status failure = model_read(FUZZ_FOLDER, "model", text[0] == '{' ? text : NULL, &model);
    if (!failure && !model)
        return status_error(STATUS_INTERNAL, "run this from the project's root");
    if (!failure)
        failure = compose(arena, model, &function, &(Composite){0});
    model_release(model);
    return failure;
}

const FuzzTarget fuzz_target = {.run = run};
