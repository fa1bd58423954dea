/* A program is a compiled function, or one part of one (part.h): one or more segments, which a driver runs in
 * order.
 *
 * Each segment has a plan of its own, for one *site*. A site stands for a device, of which the compiler knows
 * only the target; site 0 is the request's main one. Tensors pass between segments in *slots*: first the
 * function's inputs, then its outputs, then those that only cross. A slot of the last kind is used again once
 * its tensor has been read for the last time, but never by a segment that reads it. */
#pragma once

#include "common/bytes.h"
#include "compiler/graph/values.h"
#include "compiler/plan/plan.h"
#include "compiler/segment/part.h"
#include "compiler/tuning/survey.h"

enum { MAX_SITES = 64, MAX_SEGMENTS = 1024 };

typedef LIST(int32_t) Slots;

typedef struct {
    int site;
    /* Its first inputs are all the function's, read or not, since sizes come from their shapes. */
    Plan *plan;
    Slots slots;      /* of the plan's inputs, and then of its outputs */
    int first_size;   /* where its table starts among the program's sizes */
    Bytes executable; /* filled in by whoever runs the toolchains */
} Segment;

/* An ONNX node, or a statement of an op. */
typedef struct {
    const char *name;
    int site;
} PlacedNode;

typedef LIST(PlacedNode) PlacedNodes;

/* A node's output, which lies in a slot from when one segment has run until another starts. */
typedef struct {
    ValueLabel label;
    int segment, output; /* which makes it */
    int ready_after;     /* the segment after which to send it, which rises along the list */
} DumpedValue;

typedef struct {
    LIST(DumpedValue) values;
    int node_count; /* of all that run in this part */
} Dump;

typedef struct {
    LIST(Segment) segments;
    int input_count, output_count, slot_count, size_count;
    PlacedNodes nodes;
    Part part;
    Dump dump;     /* empty unless it was asked for */
    Topics survey; /* empty unless it was asked for */
} Program;

void program_add_segment(Arena *arena, Program *program, Segment segment);

/* As `plan_bind`, for all the segments. `out_sizes` has room for `size_count` values. */
bool program_bind(const Program *program, const Tensor *inputs, int64_t *out_sizes);

/* The type and shape of a segment's output, given the program's sizes. */
Tensor segment_output(const Segment *segment, const int64_t *sizes, int output);
int segment_output_slot(const Segment *segment, int output);

int program_count_launches(const Program *program);
