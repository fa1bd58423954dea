#include "compiler/compile.h"

#include "compiler/given.h"
#include "compiler/gradient/outputs.h"
#include "compiler/graph/print.h"
#include "compiler/graph/rows.h"
#include "compiler/graph/verify.h"
#include "compiler/lang/lang.h"
#include "compiler/lower/draw.h"
#include "compiler/lower/lower.h"
#include "compiler/onnx/onnx.h"
#include "compiler/plan/build.h"
#include "compiler/schedule/automatic/automatic.h"
#include "compiler/schedule/passes.h"
#include "compiler/segment/blocks.h"
#include "compiler/segment/cut.h"
#include "compiler/segment/steps.h"
#include "compiler/training/import.h"
#include "compiler/tuning/trace.h"

/* The whole function, up to where it is cut. */
typedef struct {
    Arena *arena;
    const CompileRequest *request;

    PlacedNodes nodes;
    int *node_sites; /* by `Stage.node` */
    Graph *graph;
    Part part;
    int summed_count; /* of a training step's outputs */
    OpSchedules op_schedules;
    ScheduleBlocks *given; /* for each site */
} Compilation;

/* One segment of it, from there on. */
typedef struct {
    Arena *arena;
    const CompileRequest *request;
    const Target *target;
    Graph *graph;
    ScheduleBlocks given;
    Provenance provenance;

    Schedule schedule;
    Kernels kernels;
    Plan *plan;
} SegmentJob;

const Target *compile_target(const CompileRequest *request, int site)
{
    return site == 0 ? &request->target : &request->other_targets.items[site - 1];
}

static const char *target_name(const Compilation *job, int site)
{
    return target_kind_name(compile_target(job->request, site)->kind);
}

/* ---- The whole function ---- */

static bool is_at_one_site(PlacedNodes nodes)
{
    FOR_EACH (node, nodes)
        if (node->site != nodes.items[0].site)
            return false;
    return true;
}

/* Node 0 stands for what belongs to no node, such as a kernel that replaces all of an op's statements. */
static Status place_nodes(Compilation *job)
{
    const FunctionCall *call = &job->request->call;
    NodeNames names = {0};
    TRY((call->kind == FUNCTION_ONNX ? onnx_list_nodes : lang_list_nodes)(job->arena, call, &names));
    TRY(status_context(pins_apply(job->arena, job->request->pins, names, &job->nodes), "%s", call->name));
    job->node_sites = NEW_ARRAY(job->arena, int, names.count + 1);
    for (int i = 0; i < names.count; i++)
        job->node_sites[i + 1] = job->nodes.items[i].site;
    if (names.count > 0 && is_at_one_site(job->nodes))
        job->node_sites[0] = job->node_sites[1];
    return OK;
}

/* An op whose statements are at several sites runs by its body, and by no kernel. */
static void choose_kernel_targets(const Compilation *job, Graph *graph)
{
    graph->is_differentiated = job->request->call.gradients.count || job->request->training.kind;
    if (is_at_one_site(job->nodes)) {
        graph->kernel_target = target_name(job, job->node_sites[0]);
        return;
    }
    graph->node_targets = NEW_ARRAY(job->arena, const char *, job->nodes.count + 1);
    for (int node = 0; node <= job->nodes.count; node++)
        graph->node_targets[node] = target_name(job, job->node_sites[node]);
}

static Status differentiate(Compilation *job)
{
    if (job->part.kind != PART_LAST)
        return status_error(STATUS_UNIMPLEMENTED, "there is no gradient through long loops, or through "
                                                  "loops, branches and sizes that depend on data");
    return graph_output_gradients(job->graph, job->request->call.gradients);
}

static Status import_call(Compilation *job)
{
    const FunctionCall *call = &job->request->call;
    if (job->request->training.kind)
        return training_import(job->graph, call, job->request->training, &job->op_schedules,
                               &job->summed_count);
    return call->kind == FUNCTION_ONNX ? onnx_import(job->graph, call, &job->op_schedules, &job->part)
                                       : lang_import(job->graph, call);
}

static Status import_with(Compilation *job, Exprs fixed_dims)
{
    const FunctionCall *call = &job->request->call;
    job->graph = graph_new(job->arena, call->name);
    job->graph->fixed_dims = fixed_dims;
    job->graph->watches_subgraphs = job->request->checks_numerics;
    if (job->request->dumps) {
        job->graph->values = NEW(job->arena, NodeValues);
        *job->graph->values = (NodeValues){job->arena, .globs = job->request->dump_globs};
    }
    choose_kernel_targets(job, job->graph);
    job->op_schedules = given_sources(job->arena, job->request, job->graph->kernel_target);
    TRY(import_call(job));
    if (call->batched && job->part.kind != PART_LAST)
        return status_error(STATUS_UNIMPLEMENTED, "its sizes or its control flow depend on data");
    if (call->gradients.count)
        TRY(status_context(differentiate(job), "%s", call->name));
    settle_outputs(job->graph);
    TRY(graph_verify(job->graph));
    return call->batched ? graph_prove_rows(job->graph, call->batched) : OK;
}

/* Specialising is the same import with some dimensions as constants. */
static Status import_function(Compilation *job)
{
    TRY(import_with(job, (Exprs){0}));
    Exprs fixed_dims = job->request->fixes_sizes ? job->graph->dims : choose_fixed_dims(job->graph);
    return fixed_dims.count ? import_with(job, fixed_dims) : OK;
}

/* A block's `when` adds guards, which every segment must have. So this comes before the cut. */
static Status gather_blocks(Compilation *job)
{
    int site_count = job->request->other_targets.count + 1;
    job->given = NEW_ARRAY(job->arena, ScheduleBlocks, site_count);
    for (int site = 0; site < site_count; site++)
        TRY(given_blocks(job->graph, job->request, &job->op_schedules, target_name(job, site),
                         &job->given[site]));
    return OK;
}

/* ---- Each segment ---- */

static SegmentJob start_segment(const Compilation *job, Graph *piece, int site)
{
    return (SegmentJob){job->arena,
                        job->request,
                        compile_target(job->request, site),
                        piece,
                        .given = blocks_for_piece(job->graph, piece, job->given[site]),
                        .provenance = provenance_of(piece, job->nodes)};
}

static void start_schedule(SegmentJob *job)
{
    job->schedule = (Schedule){.graph = job->graph,
                               .target = job->target,
                               .given = job->given,
                               .is_automatic = !job->request->no_automatic_schedule,
                               .op_by_op = job->request->op_by_op,
                               .checks_numerics = job->request->checks_numerics};
    job->schedule.tuned =
        tuned_for_target(job->arena, job->request->tuned, tuned_target_name(job->arena, job->target));
    if (job->schedule.tuned.count || job->request->surveys)
        job->schedule.survey = NEW(job->arena, Topics);
    if (job->request->mixes_precision)
        round_operands(&job->schedule);
}

static Status schedule_stages(SegmentJob *job)
{
    start_schedule(job);
    TRY(rewrite_stages(&job->schedule));
    TRY(inline_stages(&job->schedule));
    TRY(arrange_storage(&job->schedule));
    TRY(schedule_check_blocks(&job->schedule));
    choose_loops(&job->schedule);
    TRY(graph_verify(job->graph));
    return lower_stages(&job->schedule, &job->kernels);
}

static void refine_for_cpu(SegmentJob *job, Kernel *kernel)
{
    kernel->body = unroll_loops(kernel->body);
    kernel->body = hoist_addresses(job->arena, kernel->body);
    kernel->body = tensorize_loops(kernel->body, job->target);
    kernel->body = vectorize_loops(kernel->body, job->target->vector_lanes);
}

static void refine_for_gpu(SegmentJob *job, Kernel *kernel)
{
    kernel->has_narrow_indices = indices_fit_32_bits(job->graph, kernel->body);
    kernel->body = widen_accesses(kernel->body, job->target->vector_lanes);
}

static Status write_kernels(SegmentJob *job)
{
    const Target *target = job->target;
    KernelSource *sources = NEW_ARRAY(job->arena, KernelSource, job->kernels.count);
    for (int i = 0; i < job->kernels.count; i++) {
        Kernel kernel = job->kernels.items[i];
        kernel.body = flatten_addresses(kernel.body);
        if (!target_is_gpu(target) && !kernel.is_procedure)
            kernel.body = split_edges(job->arena, kernel.body);
        TRY(check_unrolled_size(&kernel));
        if (!kernel.is_procedure)
            (target_is_gpu(target) ? refine_for_gpu : refine_for_cpu)(job, &kernel);
        sources[i] = emit_kernel(job->arena, &kernel, target);
        TRY(check_source_size(&kernel, sources[i].text));
    }
    job->plan = build_plan(job->graph, job->request->call.file, job->kernels, sources, &job->provenance);
    return OK;
}

static Status cut_function(const Compilation *job, Cut *out_cut)
{
    if (job->summed_count)
        return training_cut(job->graph, job->summed_count, out_cut);
    return job->request->dumps
               ? cut_in_steps(job->graph, job->node_sites, job->request->checks_numerics, out_cut)
               : cut_graph(job->graph, job->node_sites, out_cut);
}

static Status plan_segments(Compilation *job, Program *program)
{
    Cut cut;
    TRY(cut_function(job, &cut));
    const Piece *pieces = cut_extract(&cut, &program->slot_count);
    cut_correct_sites(&cut, pieces, job->nodes);
    if (job->request->dumps)
        program->dump = steps_describe(&cut, pieces);
    for (int i = 0; i < cut.sites.count; i++) {
        int site = cut.sites.items[i];
        SegmentJob segment = start_segment(job, pieces[i].graph, site);
        TRY(schedule_stages(&segment));
        TRY(write_kernels(&segment));
        if (job->request->surveys)
            program->survey = trace_launches(&segment.schedule, segment.plan);
        program_add_segment(job->arena, program, (Segment){site, segment.plan, .slots = pieces[i].slots});
    }
    return OK;
}

Status compile_program(Arena *arena, const CompileRequest *request, Program **out_program)
{
    Compilation job = {.arena = arena, .request = request};
    TRY(place_nodes(&job));
    TRY(import_function(&job));
    TRY(gather_blocks(&job));
    Program *program = *out_program = NEW(arena, Program);
    *program = (Program){.input_count = job.graph->inputs.count,
                         .output_count = job.graph->outputs.count,
                         .nodes = job.nodes,
                         .part = job.part};
    return plan_segments(&job, program);
}

Status compile_function(Arena *arena, const CompileRequest *request, Plan **out_plan)
{
    Program *program;
    TRY(compile_program(arena, request, &program));
    *out_plan = program->segments.items[0].plan;
    return OK;
}

/* ---- Explaining ---- */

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

static void print_sequel(Text *text, Part part, ExplainStage stage)
{
    if (part.kind != PART_LAST)
        text_format(text, "%s This is the first part. The %s compiled once it has run.\n",
                    stage >= EXPLAIN_DRAWING ? "//" : "#",
                    part.kind == PART_CUT ? "rest depends on its results, and is" : "loop that follows is");
}

Status explain_function(Arena *arena, const CompileRequest *request, ExplainStage stage, Text *out_text)
{
    Compilation whole = {.arena = arena, .request = request};
    TRY(place_nodes(&whole));
    TRY(import_function(&whole));
    SegmentJob job = {arena, request, &request->target, .graph = whole.graph};
    if (stage == EXPLAIN_GRAPH)
        start_schedule(&job);
    if (stage >= EXPLAIN_SCHEDULE) {
        TRY(gather_blocks(&whole));
        job = start_segment(&whole, whole.graph, 0);
        TRY(schedule_stages(&job));
    }
    if (stage == EXPLAIN_SCHEDULE && job.schedule.survey)
        trace_records(&job.schedule);
    if (stage >= EXPLAIN_SOURCE)
        TRY(write_kernels(&job));
    if (stage == EXPLAIN_SCHEDULE || stage == EXPLAIN_LOOPS)
        TRY(given_print_hint(request, out_text));
    switch (stage) {
    case EXPLAIN_GRAPH: graph_print(out_text, job.graph); break;
    case EXPLAIN_SCHEDULE: schedule_print(out_text, &job.schedule); break;
    case EXPLAIN_LOOPS: print_loops(out_text, job.kernels); break;
    case EXPLAIN_DRAWING: draw_kernels(out_text, &job.schedule, job.kernels, whole.nodes); break;
    case EXPLAIN_SOURCE: print_sources(out_text, job.plan); break;
    }
    print_sequel(out_text, whole.part, stage);
    return OK;
}
