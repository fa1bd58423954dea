/* Several kernels' sources as one translation unit. */
#pragma once

#include "common/text.h"
#include "compiler/plan/plan.h"

/* A format, for the name of the kernel at some place. */
#define BUNDLED_SYMBOL KERNEL_SYMBOL "_in_%d"

/* Appends `source`, with its functions renamed. Each but the kernel must be declared `static` at the start of
 * a line, as the printer does, or else it may clash with another's, and the bundle will not compile. */
void bundle_add(Text *bundle, const char *source, int place);
