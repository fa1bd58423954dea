/* Finds what model_dir holds: NAME.onnx, NAME.op, and folders in Triton's layout. */
#pragma once

#include "daemon/functions/function.h"

/* A file, or one version of a model. One that cannot be served has a failure. */
typedef struct {
    FunctionFile file; /* named relative to model_dir */
    Model *model;      /* a reference, or NULL */
    Status failure;
} FoundFile;

typedef LIST(FoundFile) FoundFiles;

/* What is not hidden, sorted. */
MUST_USE Status model_dir_list(Arena *arena, const char *folder, Names *out_entries);

/* Adds what one of those holds: of a model, the versions that its policy serves. `config`, unless it is NULL,
 * is JSON that stands in for config.pbtxt. It waits for the disk. */
void model_dir_read(Arena *arena, const char *folder, const char *entry, const char *config,
                    FoundFiles *found);

/* `folder` may be NULL. */
bool model_dir_has_folder(const char *folder, const char *name);

void found_file_release(FoundFile *found);
