/* A program as bytes, for its way back from a compile process. Each plan travels inside its executable. */
#pragma once

#include "compiler/segment/program.h"

Bytes program_encode(Arena *arena, const Program *program);

/* The result points into `bytes`. Its sites are below MAX_SITES, and its slots are in range. */
MUST_USE Status program_decode(Arena *arena, Bytes bytes, Program **out_program);
