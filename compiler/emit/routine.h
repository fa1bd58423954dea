/* Prints a hand-written kernel as a translation unit. Unlike any other source, it holds its author's words.
 */
#pragma once

#include "compiler/emit/emit.h"

KernelSource emit_routine(Arena *arena, const RoutineCall *call, const Target *target);
