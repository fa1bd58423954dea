/* Dense contractions of narrow types, which an instruction sums several terms of at a time. They are tiled
 * as any other, and each function here does nothing, and says so, if the stage is not one. */
#pragma once

#include "compiler/schedule/automatic/contraction.h"
#include "compiler/schedule/automatic/writer.h"

/* The rewrite that gives the operands the types of the target's best instruction. */
bool choose_dot_operands(Schedule *schedule, StageSchedule *entry);

/* Whether the target has the instruction, and could use it if the operands had its types. */
bool suits_dot(Schedule *schedule, const Stage *stage, const Contraction *contraction, InstructionId id);

/* Puts each step's terms side by side in both operands. The panel is `width` columns wide. */
bool write_dot_layouts(Schedule *schedule, Writer *writer, const Contraction *contraction, int width);

typedef struct {
    Names loops;        /* over steps, outermost first */
    double first_turns; /* of the first of them */
    int terms;          /* in a step */
} DotSums;

/* Splits the sum into steps, and tensorizes their terms with `columns`. */
bool write_dot_sums(Schedule *schedule, Writer *writer, const Contraction *contraction, const char *columns,
                    DotSums *out_sums);
