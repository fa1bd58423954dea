/* Loads every file of model_dir in compile processes, and then publishes them all at once. */
#pragma once

#include "daemon/compile/pool.h"
#include "daemon/functions/registry.h"

typedef struct Loader Loader;

/* `folder` may be NULL for none. It fails only if that cannot be listed. `done` is called later, when the
 * loader has been freed. */
MUST_USE Status loader_start(Registry *registry, CompilePool *pool, const char *folder, LoopCallback *done,
                             void *owner, Loader **out_loader);

/* Frees it, having published nothing. */
void loader_cancel(Loader *loader);
