/* What a folder in Triton's layout says of its model: config.pbtxt, and the files that it names. The model's
 * versions share it, and it never changes. */
#pragma once

#include "common/hash.h"
#include "compiler/function.h"
#include "proto/inference.pb-c.h"

/* What `instance_group` allows. */
typedef struct {
    bool cpus;
    uint64_t gpus; /* bit n is each back end's GPU n, as the machine numbers them */
} DeviceChoice;

#define ANY_DEVICE ((DeviceChoice){true, UINT64_MAX})

typedef struct {
    const char *name;
    LIST(Tensor) inputs; /* with their batch axes and their data */
    int count;           /* of runs */
} WarmUp;

typedef struct Model {
    Arena arena;
    int references;
    Hash hash; /* of all that was read */
    const char *file_name;
    Inference__ModelConfig *config;
    Names ignored; /* the fields that have no effect, such as "instance_group.count" */
    Names *labels; /* for each of the configuration's outputs */
    LIST(WarmUp) warm_ups;
    DeviceChoice devices;
} Model;

/* All of these are harmless to NULL, which stands for a function with no config.pbtxt. */

Model *model_retain(Model *model);
void model_release(Model *model);

/* Whether the first axis of every tensor is a batch, as `max_batch_size` says. */
bool model_batches(const Model *model);

/* The lines of that output's `label_filename`, or none. */
Names model_labels(const Model *model, const char *output);

bool model_is_ensemble(const Model *model);
