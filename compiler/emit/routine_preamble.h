/* The types and functions that docs/language.md promises to a hand-written kernel. */
#pragma once

#include "common/text.h"
#include "compiler/plan/target.h"

void routine_print_preamble(Text *text, const Target *target);
