#include "compiler/compile.h"

#include "compiler/given.h"
#include "compiler/graph/print.h"
#include "compiler/graph/rows.h"
#include "compiler/graph/verify.h"
#include "compiler/lang/lang.h"
#include "compiler/lower/lower.h"
#include "compiler/onnx/onnx.h"
#include "compiler/plan/build.h"
#include "compiler/schedule/automatic/automatic.h"
#include "compiler/schedule/passes.h"

typedef struct {
    Arena *arena;
    const CompileRequest *request;

    Graph *graph;
    OpSchedules op_schedules;
    Schedule schedule;
    Kernels kernels;
    Plan *plan;
} Compilation;

static Status import_with(Compilation *job, Exprs fixed_dims)
{
    const FunctionCall *call = &job->request->call;
    job->graph = graph_new(job->arena, call->name);
    job->graph->fixed_dims = fixed_dims;
    job->graph->kernel_target = target_kind_name(job->request->target.kind);
    job->op_schedules = given_sources(job->arena, job->request, job->graph->kernel_target);
    TRY(call->kind == FUNCTION_ONNX ? onnx_import(job->graph, call, &job->op_schedules)
                                    : lang_import(job->graph, call));
    settle_outputs(job->graph);
    TRY(graph_verify(job->graph));
    return call->batched ? graph_prove_rows(job->graph, call->batched) : OK;
}

/* Specialising is the same import with some dimensions as constants. */
static Status import_function(Compilation *job)
{
    TRY(import_with(job, (Exprs){0}));
    Exprs fixed_dims = choose_fixed_dims(job->graph);
    return fixed_dims.count ? import_with(job, fixed_dims) : OK;
}

static Status schedule_stages(Compilation *job)
{
    job->schedule = (Schedule){.graph = job->graph,
                               .target = &job->request->target,
                               .is_automatic = !job->request->no_automatic_schedule,
                               .op_by_op = job->request->op_by_op};
    TRY(given_blocks(job->graph, job->request, &job->op_schedules, &job->schedule.given));
    TRY(rewrite_stages(&job->schedule));
    TRY(inline_stages(&job->schedule));
    TRY(arrange_storage(&job->schedule));
    TRY(schedule_check_blocks(&job->schedule));
    choose_loops(&job->schedule);
    TRY(graph_verify(job->graph));
    return lower_stages(&job->schedule, &job->kernels);
}

static void refine_for_cpu(Compilation *job, Kernel *kernel)
{
    kernel->body = unroll_loops(kernel->body);
    kernel->body = hoist_addresses(job->arena, kernel->body);
    kernel->body = vectorize_loops(kernel->body, job->request->target.vector_lanes);
}

static void refine_for_gpu(Compilation *job, Kernel *kernel)
{
    kernel->has_narrow_indices = indices_fit_32_bits(job->graph, kernel->body);
    kernel->body = widen_accesses(kernel->body, job->request->target.vector_lanes);
}

static Status write_kernels(Compilation *job)
{
    const Target *target = &job->request->target;
    KernelSource *sources = NEW_ARRAY(job->arena, KernelSource, job->kernels.count);
    for (int i = 0; i < job->kernels.count; i++) {
        Kernel kernel = job->kernels.items[i];
        kernel.body = flatten_addresses(kernel.body);
        if (!target_is_gpu(target))
            kernel.body = split_edges(job->arena, kernel.body);
        TRY(check_unrolled_size(&kernel));
        (target_is_gpu(target) ? refine_for_gpu : refine_for_cpu)(job, &kernel);
        sources[i] = emit_kernel(job->arena, &kernel, target);
        TRY(check_source_size(&kernel, sources[i].text));
    }
    job->plan = build_plan(job->graph, job->request->call.file, job->kernels, sources);
    return OK;
}

Status compile_function(Arena *arena, const CompileRequest *request, Plan **out_plan)
{
    Compilation job = {.arena = arena, .request = request};
    TRY(import_function(&job));
    TRY(schedule_stages(&job));
    TRY(write_kernels(&job));
    *out_plan = job.plan;
    return OK;
}

static void print_loops(Text *text, Kernels kernels)
{
    FOR_EACH (kernel, kernels) {
        text_format(text, "%s", kernel == kernels.items ? "" : "\n");
        kernel_print(text, kernel);
    }
}

static void print_sources(Text *text, const Plan *plan)
{
    for (int i = 0; i < plan->kernels.count; i++)
        text_format(text, "%s/* kernel %d */\n%s", i ? "\n" : "", i, plan->kernels.items[i].source);
}

Status explain_function(Arena *arena, const CompileRequest *request, ExplainStage stage, Text *out_text)
{
    Compilation job = {.arena = arena, .request = request};
    TRY(import_function(&job));
    if (stage >= EXPLAIN_SCHEDULE)
        TRY(schedule_stages(&job));
    if (stage >= EXPLAIN_SOURCE)
        TRY(write_kernels(&job));
    if (stage == EXPLAIN_SCHEDULE || stage == EXPLAIN_LOOPS)
        TRY(given_print_hint(request, out_text));
    switch (stage) {
    case EXPLAIN_GRAPH: graph_print(out_text, job.graph); break;
    case EXPLAIN_SCHEDULE: schedule_print(out_text, &job.schedule); break;
    case EXPLAIN_LOOPS: print_loops(out_text, job.kernels); break;
    case EXPLAIN_SOURCE: print_sources(out_text, job.plan); break;
    }
    return OK;
}

static Status describe_op_file(Arena *arena, SourceFile file, FileContents *contents)
{
    Names defined = {0}, named = {0};
    TRY(lang_describe(arena, file, &contents->functions));
    TRY(lang_list_scheduled(arena, &file, &named));
    FOR_EACH (function, contents->functions)
        LIST_PUSH(arena, defined, function->name);
    FOR_EACH (name, named)
        if (!names_contain(defined, *name))
            LIST_PUSH(arena, contents->scheduled, *name);
    return OK;
}

Status describe_file(Arena *arena, FunctionKind kind, SourceFile file, const char *name,
                     FileContents *out_contents)
{
    *out_contents = (FileContents){0};
    if (kind == FUNCTION_OP)
        return describe_op_file(arena, file, out_contents);
    Signature signature = {0};
    TRY(onnx_describe(arena, file, &signature));
    signature.name = name;
    LIST_PUSH(arena, out_contents->functions, signature);
    return OK;
}
