/* What a folder in Triton's layout says of its model: config.pbtxt, and the files that it names. The model's
 * versions share it, and it never changes once they serve. */
#pragma once

#include "common/bytes.h"
#include "compiler/function.h"
#include "proto/inference.pb-c.h"

enum { MAX_ENSEMBLE_STEPS = 256 };

/* What `instance_group` allows. */
typedef struct {
    bool cpus;
    uint64_t gpus; /* bit n is each back end's GPU n, as the machine numbers them */
} DeviceChoice;

#define ANY_DEVICE ((DeviceChoice){true, UINT64_MAX})

/* An input or an output, with its batch axis if it has one. */
typedef struct {
    Parameter outer; /* as clients see it */
    Parameter inner; /* as the model's graph has it */
    bool is_reshaped;
} Port;

typedef LIST(Port) Ports;

typedef struct {
    Ports inputs, outputs;
} Interface;

typedef struct {
    Tensor tensor; /* with its batch axis, and no data */
    Bytes pattern; /* which repeats to fill it; none for zeros */
} WarmUpInput;

typedef struct {
    const char *name;
    LIST(WarmUpInput) inputs;
    int count; /* of runs */
} WarmUp;

typedef struct Model {
    Arena arena;
    int references;
    Hash hash; /* of all that was read */
    const char *file_name;
    const Inference__ModelConfig *config;
    Interface declared;           /* in the configuration's order */
    Names ignored;                /* the fields that have no effect, such as "instance_group.count" */
    Names *labels;                /* for each of the configuration's outputs */
    LIST(struct Model *) lenders; /* of labels; it has a reference to each */
    LIST(WarmUp) warm_ups;
    DeviceChoice devices;
} Model;

/* Each gives NULL if none has the name. */
const Port *ports_find(Ports ports, const char *name);
const WarmUpInput *warm_up_find(const WarmUp *sample, const char *name);

/* False for TYPE_INVALID and TYPE_STRING. */
bool model_read_type(Inference__DataType type, DType *out_type);

/* All that follow are harmless to NULL, which stands for a function with no config.pbtxt. */

Model *model_retain(Model *model);
void model_release(Model *model);

/* Whether the first axis of every tensor is a batch, as `max_batch_size` says. */
bool model_batches(const Model *model);

/* The lines of that output's `label_filename`, or none. */
Names model_labels(const Model *model, const char *output);

/* If the ensemble has this output, and no labels for it, it takes those of the step's output that makes it.
 */
void model_borrow_labels(Model *ensemble, const char *output, Model *step, const char *step_output);

bool model_is_ensemble(const Model *model);
