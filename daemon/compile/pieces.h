/* A dump travels in pieces, so that nobody on the way holds much of it.
 *
 * A process that interprets has a channel for them. It receives the large inputs there, end to end, then
 * sends each piece, and waits for an empty message before it goes on. */
#pragma once

#include "common/bytes.h"
#include "compiler/compile.h"

typedef struct {
    ValueLabel label;
    Tensor tensor; /* its type and shape */
    int64_t offset;
    Bytes data;
} DumpPiece;

/* The one that starts at that byte of a tensor. An empty tensor is one empty piece. */
DumpPiece piece_at(ValueLabel label, const Tensor *tensor, int64_t offset);

/* Where the tensor's next piece starts, or 0 after its last. */
int64_t piece_next_offset(const DumpPiece *piece);

MUST_USE Status piece_receive(Arena *arena, int channel, DumpPiece *out_piece);

/* Does the work of TASK_INTERPRET. */
MUST_USE Status pieces_interpret(Arena *arena, const CompileRequest *request, int channel);
