#include "daemon/training/plans.h"

#include <string.h>

#include "daemon/training/places.h"

typedef LIST(Tensor) Tensors;

/* ---- Inputs ---- */

/* The compiler is sent a small input's values, though it reads none of a step's. */
static void add_input(Arena *arena, Tensors *inputs, Tensor tensor, const char *suffix)
{
    static const char no_values[SMALL_TENSOR_BYTES];
    tensor.name = arena_format(arena, "%s%s", tensor.name ? tensor.name : "shard", suffix);
    tensor.data = (void *)no_values;
    LIST_PUSH(arena, *inputs, tensor);
}

static const char *const moment_suffixes[MAX_MOMENTS] = {".first_moment", ".second_moment"};

static void list_model_inputs(Arena *arena, const Replica *replica, Tensors *inputs)
{
    const Training *training = replica->training;
    int count = training_input_count(training);
    add_input(arena, inputs, (Tensor){"training.counters", DTYPE_U64, 1, {COUNTER_COUNT}, NULL}, "");
    add_input(arena, inputs, replica->tensors[count], "");
    FOR_EACH (tensor, training->learned.tensors)
        add_input(arena, inputs, *tensor, "");
    if (training->step.kind == STEP_WHOLE)
        for (int order = 0; order < optimizer_moment_count(training->settings.optimizer); order++)
            for (int i = 0; i < training->learned.weight_count; i++)
                add_input(arena, inputs, training->learned.tensors.items[i], moment_suffixes[order]);
    for (int i = 0; i < count; i++)
        add_input(arena, inputs, replica->tensors[i], "");
}

static void list_update_inputs(Arena *arena, const Replica *replica, Tensors *inputs)
{
    Tensor shard = replica->holdings.items[0].sides[0]->value;
    add_input(arena, inputs, shard, "");
    for (int order = 0; order < optimizer_moment_count(replica->training->settings.optimizer); order++)
        add_input(arena, inputs, shard, moment_suffixes[order]);
    for (int part = 0; part < replica->training->step.parts; part++)
        add_input(arena, inputs, shard, GRADIENT_SUFFIX);
}

static Tensors list_inputs(Arena *arena, const Replica *replica)
{
    Tensors inputs = {0};
    add_input(arena, &inputs, (Tensor){"training.controls", DTYPE_F32, 1, {CONTROL_COUNT}, NULL}, "");
    (replica->training->step.kind == STEP_UPDATE ? list_update_inputs : list_model_inputs)(arena, replica,
                                                                                           &inputs);
    return inputs;
}

static bool is_alike(const Tensor *a, const Tensor *b)
{
    return a->type == b->type && a->rank == b->rank &&
           memcmp(a->shape, b->shape, (size_t)a->rank * sizeof *a->shape) == 0;
}

static bool serves_step(Replica *replica)
{
    const Training *training = replica->training;
    const PlanQuery *query = &plan_of(replica)->query;
    const FunctionCall *call = &query->task.request.call;
    if (!query->plan)
        return false;
    if (training->step.kind == STEP_UPDATE)
        return call->input_count == FIRST_SHARD_MOMENT + replica->holdings.count + training->step.parts;
    int count = training_input_count(training);
    for (int i = 0; i < count; i++)
        if (!is_alike(&replica->tensors[i], &call->inputs[call->input_count - count + i]))
            return false;
    return is_alike(&replica->tensors[count], &call->inputs[LABELS_INPUT]);
}

/* ---- Plans ---- */

/* Most batches are like the first. All the others share a plan, so that lengths which vary compile little. */
static bool has_usual_shapes(StepPlan *plan, Tensors inputs)
{
    Hash shapes = {0};
    FOR_EACH (input, inputs)
        shapes = hash_extend(shapes, input->shape, (size_t)input->rank * sizeof *input->shape);
    if (!plan->has_usual_shapes)
        plan->usual_shapes = shapes;
    plan->has_usual_shapes = true;
    return hash_equal(plan->usual_shapes, shapes);
}

static CompileTask make_task(Replica *replica)
{
    const Training *training = replica->training;
    const Settings *settings = &training->settings;
    StepPlan *plan = plan_of(replica);
    Tensors inputs = list_inputs(&plan->arena, replica);
    CompileRequest request = {
        .call = function_call(&plan->arena, training->function),
        .training = {training->step.kind, settings->optimizer, settings->loss, settings->scales_loss},
        .target = replica->station->info.target,
        .mixes_precision = settings->mixes_precision,
        .fixes_sizes = has_usual_shapes(plan, inputs),
    };
    request.call.inputs = inputs.items;
    request.call.input_count = inputs.count;
    return (CompileTask){.kind = TASK_PLAN,
                         .source = training->function->snapshot->memfd,
                         .request = request,
                         .backend = arena_format(&plan->arena, "%s", replica->station->info.backend)};
}

static void release_plan(Training *training, StepPlan *plan)
{
    if (plan->query.plan)
        plan_cache_release(&training->daemon->plans, plan->query.plan);
    plan->query.plan = NULL;
    arena_free(&plan->arena);
}

static void on_planned(void *owner, Status failure)
{
    Replica *replica = owner;
    if (!failure)
        places_lay_out_area(replica);
    training_arrive(replica->training, failure);
}

void plans_acquire(Replica *replica)
{
    if (serves_step(replica))
        return;
    Training *training = replica->training;
    StepPlan *plan = plan_of(replica);
    release_plan(training, plan);
    plan->query = (PlanQuery){
        .arena = &plan->arena,
        .function = training->function,
        .task = make_task(replica),
        .client = training->caller->client,
        .priority = training->caller->client->priority,
        .done = on_planned,
        .owner = replica,
    };
    training_expect(training);
    plan_cache_acquire(&training->daemon->plans, &plan->query);
}

int plans_withdraw(Replica *replica)
{
    PlanQuery *query = &plan_of(replica)->query;
    if (!query->awaited)
        return 0;
    plan_cache_withdraw(&replica->training->daemon->plans, query);
    return 1;
}

void plans_release(Replica *replica)
{
    for (StepKind kind = 0; kind < STEP_KIND_COUNT; kind++)
        release_plan(replica->training, &replica->plans[kind]);
}
