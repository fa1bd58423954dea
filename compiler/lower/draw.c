/* Names appear only in labels, and boxes go by their stages' ids, so no name can change the drawing. */
#include "compiler/lower/draw.h"

#include <inttypes.h>
#include <string.h>

#include "common/utf8.h"
#include "compiler/graph/routine.h"

enum { LONGEST_NAME = 200 }; /* in characters; Graphviz refuses a very long string */

typedef struct {
    Text *text;
    Schedule *schedule;
    PlacedNodes nodes;
    bool *is_drawn;  /* by stage id */
    int *last_label; /* by node: the last cluster that named it */
    int cluster_count;
} Drawing;

/* Within a quoted string. Graphviz gives meanings to `\` and `&` there, and expects UTF-8. */
static void print_name(Text *text, const char *before, const char *name)
{
    text_format(text, "%s", before);
    for (int count = 0; *name && count < LONGEST_NAME; count++) {
        unsigned char first = (unsigned char)*name;
        size_t length = first < ' ' || first == 0x7f ? 0 : utf8_character_length(name);
        if (!length)
            text_format(text, "\\\\x%02x", first);
        else if (first == '&')
            text_format(text, "&amp;");
        else
            text_format(text, "%s%.*s", strchr("\"\\", first) ? "\\" : "", (int)length, name);
        name += length ? length : 1;
    }
    text_format(text, "%s", *name ? "..." : "");
}

static void print_shape(Text *text, const Stage *stage)
{
    Exprs shape = stage_outer_shape(stage);
    text_format(text, "\\n%s[", dtype_name(stage->type));
    FOR_EACH (size, shape)
        text_format(text, "%s%" PRId64, size == shape.items ? "" : ", ", graph_value(*size));
    text_format(text, "]");
}

/* As a `layout` directive would give it, with axes by their places. */
static void print_layout(Text *text, const Layout *layout)
{
    if (layout_is_row_major(layout)) {
        text_format(text, "\\nrow-major");
        return;
    }
    for (int i = 0; i < layout->count; i++) {
        StorageTerm term = layout->terms[i];
        text_format(text, "%si%d", i ? ", " : "\\nlayout ", term.axis);
        if (term.kind != TERM_WHOLE)
            text_format(text, " %c %" PRId64, term.kind == TERM_QUOTIENT ? '/' : '%', term.factor);
    }
}

static void draw_stage(Drawing *drawing, Stage *stage, const char *indent)
{
    if (drawing->is_drawn[stage->id])
        return;
    drawing->is_drawn[stage->id] = true;
    Text *text = drawing->text;
    const StageSchedule *entry = schedule_of(drawing->schedule, stage);
    text_format(text, "%ss%d [label=", indent, stage->id);
    print_name(text, "\"", stage->name);
    print_shape(text, stage);
    print_layout(text, &entry->layout);
    for (int i = entry->inlined.count - 1; i >= 0; i--)
        print_name(text, "\\ninlines ", entry->inlined.items[i]->name);
    text_format(text, "\"%s];\n",
                stage->kind == STAGE_INPUT      ? ", shape=ellipse"
                : stage->kind == STAGE_CONSTANT ? ", shape=note"
                                                : "");
}

static void label_cluster(Drawing *drawing, const Kernel *kernel)
{
    Text *text = drawing->text;
    text_format(text, "    label=\"%s",
                kernel->vendor ? "library call"
                : kernel->call ? "hand-written kernel"
                               : "kernel");
    text_format(text, "%s", kernel->is_prepared ? ", run once" : "");
    for (int i = kernel->nodes.count - 1; i >= 0; i--) {
        int node = kernel->nodes.items[i];
        if (node > 0 && drawing->last_label[node] != drawing->cluster_count)
            print_name(text, "\\n", drawing->nodes.items[node - 1].name);
        drawing->last_label[node] = drawing->cluster_count;
    }
    text_format(text, "\";\n    style=%s;\n", kernel->is_prepared ? "dashed" : "rounded");
}

static Stages computed_by(Arena *arena, const Kernel *kernel)
{
    Stages stages = {0};
    if (kernel->call) {
        FOR_EACH (result, kernel->call->results)
            LIST_PUSH(arena, stages, result->stage);
    } else if (kernel->is_procedure) {
        LIST_PUSH(arena, stages, kernel->result->stage);
    }
    return stages.count ? stages : kernel->stages;
}

/* A stage that takes several kernels is drawn in the first. */
static void draw_kernel(Drawing *drawing, const Kernel *kernel)
{
    Stages stages = computed_by(drawing->schedule->graph->arena, kernel);
    if (!stages.count || drawing->is_drawn[stages.items[0]->id])
        return;
    text_format(drawing->text, "  subgraph cluster_%d {\n", ++drawing->cluster_count);
    label_cluster(drawing, kernel);
    FOR_EACH (stage, stages)
        draw_stage(drawing, *stage, "    ");
    text_format(drawing->text, "  }\n");
}

/* This also draws the inputs and constants, so a constant that nothing reads is left out. */
static void draw_reads(Drawing *drawing, Stage *reader)
{
    if (reader->kind == STAGE_CONSTANT)
        return;
    draw_stage(drawing, reader, "  ");
    Stages reads = stage_list_reads(drawing->schedule->graph->arena, reader);
    for (int i = 0; i < reads.count; i++) {
        bool is_repeat = false;
        for (int earlier = 0; earlier < i; earlier++)
            is_repeat |= reads.items[earlier] == reads.items[i];
        draw_stage(drawing, reads.items[i], "  ");
        if (!is_repeat)
            text_format(drawing->text, "  s%d -> s%d;\n", reads.items[i]->id, reader->id);
    }
}

static void draw_output(Drawing *drawing, const GraphOutput *output, int index)
{
    draw_stage(drawing, output->stage, "  ");
    text_format(drawing->text, "  output%d [label=", index);
    print_name(drawing->text, "\"", output->name);
    text_format(drawing->text, "\", shape=ellipse, peripheries=2];\n  s%d -> output%d;\n", output->stage->id,
                index);
}

void draw_kernels(Text *text, Schedule *schedule, Kernels kernels, PlacedNodes nodes)
{
    const Graph *graph = schedule->graph;
    Drawing drawing = {text, schedule, nodes, .is_drawn = NEW_ARRAY(graph->arena, bool, graph->stage_ids),
                       .last_label = NEW_ARRAY(graph->arena, int, nodes.count + 1)};
    print_name(text, "digraph {\n  label=\"", graph->name);
    text_format(text, "\";\n  labelloc=t;\n  node [shape=box];\n");
    FOR_EACH (kernel, kernels)
        draw_kernel(&drawing, kernel);
    FOR_EACH (stage, graph->stages)
        draw_reads(&drawing, *stage);
    for (int i = 0; i < graph->outputs.count; i++)
        draw_output(&drawing, &graph->outputs.items[i], i);
    text_format(text, "}\n");
}
