/* Runs a whole function on the reference interpreter, with no schedule and no hand-written kernel. */
#pragma once

#include "compiler/compile.h"
#include "compiler/graph/interpret.h"

/* Shows the observer each node's outputs, as a dump has them. All the call's inputs need their data. */
MUST_USE Status reference_dump(const CompileRequest *request, ValueObserver observer);
