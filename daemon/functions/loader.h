/* Loads the files of model_dir in compile processes, and then publishes them all at once. Loaders take turns,
 * in the order in which they were started. */
#pragma once

#include "daemon/compile/pool.h"
#include "daemon/functions/registry.h"

typedef struct Loader Loader;

typedef struct {
    const char *folder; /* NULL for none */
    /* NULL for all. Otherwise only the file or folder of that name is loaded, with its steps and the
     * ensembles that use any of them. */
    const char *name;
    const char *config; /* JSON that stands in for its config.pbtxt, or NULL */
    bool only_waits;    /* it changes nothing, and calls back in its turn */
} LoadOrder;

/* It copies the order, and fails only if the folder cannot be listed. `done` is called later, when the loader
 * has been freed. */
MUST_USE Status loader_start(Registry *registry, CompilePool *pool, LoadOrder order, LoopCallback *done,
                             void *owner, Loader **out_loader);

/* Frees it, having published nothing. */
void loader_cancel(Loader *loader);
