/* A ModelInferRequest, checked against its function's signature. Infer, Explain and Bench all start from one.
 */
#pragma once

#include "common/name_index.h"
#include "daemon/clients/caller.h"
#include "daemon/daemon.h"
#include "daemon/fleet/placement.h"
#include "daemon/service/routes.h"

typedef Inference__ModelInferRequest InferRequest;

enum { RAW_INPUTS_FIELD = 7 };

typedef struct {
    const char *input, *handle;
    KeptTensor *tensor; /* retain it to keep it past the handler */
    int place;          /* in the signature */
} InputHandle;

typedef struct {
    const char *output; /* NULL for all that have no choice of their own */
    bool keep;
} KeepChoice;

typedef struct {
    const char *glob, *device;
} GivenPin;

/* It lives in its call's arena. */
typedef struct {
    Caller *caller;
    const InferRequest *message;
    Function *function;  /* retain it to keep it past the handler */
    Signature signature; /* the function's, with an output for each gradient */
    FunctionCall call;   /* with its inputs and attributes as the compiler takes them */
    const char *version;
    int64_t rows;     /* its batch size, if its model has a `max_batch_size`, and otherwise 1 */
    bool hides_steps; /* it is an ensemble, and its caller may not see them all */

    /* In the signature's order, and then the float attributes. An input has data if it is small or came
     * typed; otherwise see `raw` and `routes`. */
    Tensor *inputs;
    RpcSpan *raw;
    Attribute *attributes; /* in the signature's order; one that was not given has no name */
    LIST(int) outputs;     /* the places in the signature of those that are wanted */
    Routes routes;         /* of the inputs, only those that have yet to be read */

    LIST(InputHandle) handles; /* the inputs that are kept tensors */
    LIST(KeepChoice) keeps;
    bool *is_kept; /* for each output, as those choices have it */
    NameIndex input_names;
    Station *home; /* the device that holds or will hold its kept tensors; NULL if it has none */

    Placement placement;
    const char *place; /* the parameter, from which `pins` are read */
    LIST(GivenPin) pins;
    const char *gradients; /* likewise, for those of `call` */
    bool fuse, mixes_precision, automatic_schedule, logs_placement;
    bool guards, checks_numerics;
    SourceFile schedule;
    StoredSchedules stored_schedules;
    bool dumps; /* these two are set by Dump */
    Names dump_globs;
    int64_t timeout; /* 0 for none */
} Invocation;

typedef enum { DATA_REQUIRED, DATA_OPTIONAL } DataNeed;

/* Even after a failure, `function` is set if the request named one that has loaded. */
MUST_USE Status invocation_read(Daemon *daemon, RpcCall *call, const RpcMessage *request, DataNeed need,
                                Invocation *out_invocation);

/* The first steps of that, for the daemon's own calls too. */
Invocation invocation_for(Daemon *daemon, Caller *caller);
void invocation_choose_function(Arena *arena, Daemon *daemon, const Listing *listing, Invocation *invocation);

/* For whatever shows more of a function than its outputs. */
MUST_USE Status invocation_permit_looking_inside(const Invocation *invocation);

/* Unpacks the ModelInferRequest that is the raw field of an Explain or Bench request. */
MUST_USE Status invocation_unwrap(RpcCall *call, const RpcMessage *wrapper, RpcMessage *out_request);

/* Whether the output at that place in the signature is wanted, and is to stay on the device. */
bool invocation_keeps(const Invocation *invocation, int place);

/* A task to plan it, which borrows from the invocation and its function. */
CompileTask invocation_task(const Invocation *invocation, const char *backend, const Target *target);

/* The steps of `invocation_read` that have files of their own. */
MUST_USE Status invocation_read_parameters(Arena *arena, Invocation *invocation);
MUST_USE Status invocation_find_handles(Fleet *fleet, Invocation *invocation);
MUST_USE Status invocation_read_inputs(Arena *arena, const RpcSpans *raw, DataNeed need,
                                       Invocation *invocation);
MUST_USE Status invocation_read_outputs(Arena *arena, Invocation *invocation);
void invocation_pass_attributes(Arena *arena, Invocation *invocation);
