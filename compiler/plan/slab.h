/* Plans a run's working memory. */
#pragma once

#include "compiler/plan/sizes.h"

/* Sets the offset of each slab buffer, and the slab's size. `bytes` gives each buffer's size. */
void plan_slab(SizeTable *table, const Expr *const *bytes);
