/* A loader's state, as loader.c and assembly.c share it. Private to this folder. */
#pragma once

#include "daemon/functions/loader.h"
#include "daemon/functions/model_dir.h"
#include "daemon/repository/composite.h"

typedef struct {
    Loader *loader;
    LoadedFile *loaded;
    Model *model;             /* NULL unless it has a configuration */
    bool is_assembled;        /* or is being; from then on `loaded` is what is to be published */
    Compilation *compilation; /* NULL unless it is being described */

    /* Only of a composite */
    Composite composite;
    DeviceChoice devices;
    uv_work_t writing;
    Status writing_failure;
    int memfd;
} FileLoad;

struct Loader {
    Arena arena;
    TAILQ_ENTRY(Loader) link;
    Registry *registry;
    CompilePool *pool;
    LoadOrder order;
    LoopCallback *done;
    void *owner;

    Names entries;
    uv_work_t scanning;
    FoundFiles found;
    Names chosen; /* the files' names that it replaces, if not all */

    int count;
    LoadedFile *files;
    FileLoad *loads;
    int unfinished; /* compilations, and work on other threads */
    Alarm *pacer;   /* NULL once it is cancelled */
};

/* Sets each found file's `steps`, and `chosen`. */
void assembly_choose(Loader *loader);

/* For when nothing is unfinished. If a file's steps are there, it applies its configuration, and returns
 * true. The file then has a composite to write, or is final. */
bool assembly_try(FileLoad *load);

/* For the function that a composite was described as. */
void assembly_finish(FileLoad *load);
