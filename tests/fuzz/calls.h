/* Takes a function's file as far as a compile process does, short of the C compiler. */
#pragma once

#include "compiler/compile.h"
#include "tests/fuzz/fuzz.h"

/* Describes it, and plans a call of one of its functions, with inputs that suit the signature. The open
 * sizes, the target and the options are up to the dice. */
MUST_USE Status compile_some_call(Arena *arena, FunctionKind kind, Bytes file);

/* The last step of that. */
MUST_USE Status compile_and_bind(Arena *arena, const CompileRequest *request);
