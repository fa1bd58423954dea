/* libcompute: the C client of computed. Link with -lcompute.
 *
 * A call that can fail returns NULL on success, and otherwise an error that the caller frees; its `out_`
 * argument is then NULL. Calls block until the daemon answers. Threads may share a client, and a request or
 * result that none of them is changing. Every `_free` function, and `compute_disconnect`, accepts NULL. Like
 * gRPC beneath it, the library ends the process if memory runs out. */
#ifndef COMPUTE_H
#define COMPUTE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define COMPUTE_API __attribute__((visibility("default")))
#define COMPUTE_CHECKED __attribute__((visibility("default"), warn_unused_result))

typedef struct ComputeError ComputeError;
typedef struct ComputeClient ComputeClient;
typedef struct ComputeRequest ComputeRequest;
typedef struct ComputeResult ComputeResult;
typedef struct ComputeTensor ComputeTensor;
typedef struct ComputeTraining ComputeTraining;

/* Errors */

/* gRPC's status codes. */
typedef enum {
    COMPUTE_OK = 0,
    COMPUTE_CANCELLED = 1,
    COMPUTE_UNKNOWN = 2,
    COMPUTE_INVALID_ARGUMENT = 3,
    COMPUTE_DEADLINE_EXCEEDED = 4,
    COMPUTE_NOT_FOUND = 5,
    COMPUTE_ALREADY_EXISTS = 6,
    COMPUTE_PERMISSION_DENIED = 7,
    COMPUTE_RESOURCE_EXHAUSTED = 8,
    COMPUTE_FAILED_PRECONDITION = 9,
    COMPUTE_ABORTED = 10,
    COMPUTE_OUT_OF_RANGE = 11,
    COMPUTE_UNIMPLEMENTED = 12,
    COMPUTE_INTERNAL = 13,
    COMPUTE_UNAVAILABLE = 14,
    COMPUTE_DATA_LOSS = 15,
    COMPUTE_UNAUTHENTICATED = 16
} ComputeCode;

COMPUTE_API ComputeCode compute_error_code(const ComputeError *error);
COMPUTE_API const char *compute_error_message(const ComputeError *error);
COMPUTE_API void compute_error_free(ComputeError *error);

/* What the daemon's log knows the call by, or NULL if the daemon did not answer. It goes with the error. */
COMPUTE_API const char *compute_error_request_id(const ComputeError *error);

/* Clients */

/* A NULL value leaves a setting unset.
 *
 *   "address"          "unix:PATH", "HOST:PORT" or "tls://HOST:PORT"
 *   "token"            a bearer token
 *   "ca"               a PEM file of those who may sign the daemon's certificate; by default, the system's
 *   "cert", "key"      PEM files that identify this client over TLS
 *   "insecure"         "true" lets a token travel in clear to another machine
 *   "visible_devices"  such as "cpu:1,cuda:0": only these, numbered afresh; "" is none */
typedef struct {
    const char *name, *value;
} ComputeSetting;

/* What `settings` leaves unset comes from the environment (COMPUTED_ADDRESS, COMPUTED_TOKEN and so on, and
 * COMPUTE_VISIBLE_DEVICES), and then ~/.config/computed/client.yaml. With no address, it is the daemon's
 * default socket. The connection opens at the first call, and again after the daemon restarts. */
COMPUTE_CHECKED ComputeError *compute_connect(const ComputeSetting *settings, size_t setting_count,
                                              ComputeClient **out_client);
COMPUTE_API const char *compute_client_address(const ComputeClient *client);
COMPUTE_API void compute_disconnect(ComputeClient *client);

/* Requests: a function, its inputs and its parameters. One can be sent any number of times. Setting a name
 * again replaces its value. */

COMPUTE_API ComputeRequest *compute_request_new(const char *function);
COMPUTE_API void compute_request_free(ComputeRequest *request);

/* `type` is spelled as in the op language: "f32", "i64", "bool". `data` is dense and row-major. It is not
 * copied, but read each time the request is sent. It may be NULL if the tensor is empty, or if the request is
 * only for `compute_explain`. */
COMPUTE_CHECKED ComputeError *compute_request_set_input(ComputeRequest *request, const char *name,
                                                        const char *type, int rank, const int64_t *shape,
                                                        const void *data);

/* A parameter is an option of the run, such as "device", "fuse" or "timeout", or an op's attribute. The bools
 * "compute_guard" and "compute_check_numerics" fail a run at the kernel or the node that goes wrong. */
COMPUTE_API void compute_request_set_bool(ComputeRequest *request, const char *name, bool value);
COMPUTE_API void compute_request_set_integer(ComputeRequest *request, const char *name, int64_t value);
COMPUTE_API void compute_request_set_float(ComputeRequest *request, const char *name, double value);
COMPUTE_API void compute_request_set_string(ComputeRequest *request, const char *name, const char *value);

/* The result gains the output NAME.grad: the gradient of the first output's sum by that input. */
COMPUTE_API void compute_request_add_gradient(ComputeRequest *request, const char *name);

/* Running. A result owns its tensors and strings, and may outlive its request and its client. */

COMPUTE_CHECKED ComputeError *compute_run(ComputeClient *client, const ComputeRequest *request,
                                          ComputeResult **out_result);
COMPUTE_API void compute_result_free(ComputeResult *result);

COMPUTE_API const char *compute_result_device(const ComputeResult *result);
COMPUTE_API int64_t compute_result_launches(const ComputeResult *result);
COMPUTE_API size_t compute_result_output_count(const ComputeResult *result);

/* Where each ONNX node, or statement of an op, ran. There are none unless the request set
 * "compute_log_placement". An index past the last gives NULL. */
COMPUTE_API size_t compute_result_node_count(const ComputeResult *result);
COMPUTE_API const char *compute_result_node_name(const ComputeResult *result, size_t index);
COMPUTE_API const char *compute_result_node_device(const ComputeResult *result, size_t index);

/* These give NULL if there is no such output. */
COMPUTE_API const ComputeTensor *compute_result_output(const ComputeResult *result, size_t index);
COMPUTE_API const ComputeTensor *compute_result_find(const ComputeResult *result, const char *name);

COMPUTE_API const char *compute_tensor_name(const ComputeTensor *tensor);
COMPUTE_API const char *compute_tensor_type(const ComputeTensor *tensor);
COMPUTE_API int compute_tensor_rank(const ComputeTensor *tensor);
COMPUTE_API const int64_t *compute_tensor_shape(const ComputeTensor *tensor);
COMPUTE_API size_t compute_tensor_bytes(const ComputeTensor *tensor);
/* Aligned for its type. */
COMPUTE_API const void *compute_tensor_data(const ComputeTensor *tensor);

/* Tensors kept on a device between calls. Each is named by a handle, a string that any connection of the same
 * caller can use. It lasts until `compute_free_tensor`, or the end of its lease. A client renews the leases
 * of those that it has made, from a thread of its own, until it is disconnected. */

enum { COMPUTE_HANDLE_SIZE = 64 }; /* room for any handle, and its NUL */

/* `device` is such as "cuda:1", or NULL for the first GPU, or else CPU, that is up. The rest is as for an
 * input, of any size. After a failure the handle is empty. */
COMPUTE_CHECKED ComputeError *compute_put_tensor(ComputeClient *client, const char *device, const char *type,
                                                 int rank, const int64_t *shape, const void *data,
                                                 char out_handle[COMPUTE_HANDLE_SIZE]);

/* The result's one output is a copy of the tensor, and has the handle for its name. */
COMPUTE_CHECKED ComputeError *compute_get_tensor(ComputeClient *client, const char *handle,
                                                 ComputeResult **out_result);
COMPUTE_CHECKED ComputeError *compute_free_tensor(ComputeClient *client, const char *handle);

/* Renews a lease now and from now on, as for a tensor that this client made. */
COMPUTE_CHECKED ComputeError *compute_renew_tensor(ComputeClient *client, const char *handle);

/* The request then runs on the device that holds the tensor. */
COMPUTE_API void compute_request_set_kept_input(ComputeRequest *request, const char *name,
                                                const char *handle);

/* A NULL `name` stands for all the outputs that are not named in another such call. */
COMPUTE_API void compute_request_keep_output(ComputeRequest *request, const char *name, bool keep);

/* NULL unless the output was kept, in which case its data is NULL. Freeing the result leaves it kept. */
COMPUTE_API const char *compute_tensor_handle(const ComputeTensor *tensor);

/* Reports. `out_json` receives one JSON object, which has the fields of the call's response in
 * proto/compute.proto, and gains fields as that does. Pass NULL to do without it. */

/* Frees an `out_json` or an `out_text`. */
COMPUTE_API void compute_text_free(char *text);

/* Flags. Each has its own bit, and a call refuses those that are not its own. */
enum {
    COMPUTE_EXPLAIN_COMPILE = 1 << 0,  /* also build the kernels */
    COMPUTE_BENCH_PROFILE = 1 << 1,    /* also time each launch */
    COMPUTE_LOAD_TEMPORARY = 1 << 2,   /* under new, unlisted names, which the report gives */
    COMPUTE_DUMP_REFERENCE = 1 << 3,   /* on the reference interpreter, whose result has no outputs */
    COMPUTE_EXPLAIN_DOT = 1 << 4,      /* the "graph" stage, with its fused groups, for Graphviz */
    COMPUTE_TRAINING_EVALUATE = 1 << 5 /* only measure, as in inference; nothing changes */
};

/* `stage` is "graph", "schedule", "loops" or "source". `target` is such as "cpu:avx2", or NULL for the device
 * that the request would run on. */
COMPUTE_CHECKED ComputeError *compute_explain(ComputeClient *client, const ComputeRequest *request,
                                              const char *stage, const char *target, unsigned flags,
                                              char **out_text);

/* Times the request on its device. With `runs` 0, the daemon chooses how often. */
COMPUTE_CHECKED ComputeError *compute_bench(ComputeClient *client, const ComputeRequest *request,
                                            uint32_t runs, unsigned flags, char **out_json);

/* Some elements of one output of a node. Later versions may add fields at the end. */
typedef struct {
    const char *node;
    int port;
    int64_t order; /* how many nodes ran before it */
    const char *type;
    int rank;
    const int64_t *shape;
    size_t total_bytes;   /* of the tensor */
    size_t offset, bytes; /* of this piece. Pieces come in order, and an empty tensor has one */
    const void *data;
} ComputeDumpPiece;

/* Runs on the thread that called `compute_dump`, and the piece lasts until it returns. Returning false ends
 * the dump, with COMPUTE_CANCELLED. */
typedef bool ComputeDumpVisitor(const ComputeDumpPiece *piece, void *context);

/* As `compute_run`, but op by op, and shows the visitor each node's outputs as they are made. If there are
 * any `nodes`, which are patterns as in a shell, it shows only those that match one. */
COMPUTE_CHECKED ComputeError *compute_dump(ComputeClient *client, const ComputeRequest *request,
                                           const char *const *nodes, size_t node_count, unsigned flags,
                                           ComputeDumpVisitor *visitor, void *context,
                                           ComputeResult **out_result);

/* Training. The daemon holds a copy of an ONNX model's weights, and the optimiser's state, until the training
 * is freed, which must be before its client disconnects. One thread at a time may use it. A failure that the
 * daemon reports ends it; after COMPUTE_UNAVAILABLE, start another from a checkpoint.
 *
 * The request names the model, and its parameters are the settings:
 *
 *   "optimizer"                  "adam" (the default) or "sgd"
 *   "loss"                       "cross_entropy" (the default) or "mse"
 *   "learning_rate"              0.001 by default
 *   "momentum"                   SGD's; 0 by default
 *   "beta1", "beta2", "epsilon"  Adam's; 0.9, 0.999 and 1e-8 by default
 *   "seed"                       an integer, for Dropout's masks
 *   "precision"                  "f32" (the default) or "mixed"
 *   "devices"                    such as "cuda:0,cuda:1", among which each batch is divided
 *
 * `checkpoint` is one to resume from, or NULL with a size of 0. The report is a TrainResponse.Started. */
COMPUTE_CHECKED ComputeError *compute_training_start(ComputeClient *client, const ComputeRequest *request,
                                                     const void *checkpoint, size_t checkpoint_size,
                                                     ComputeTraining **out_training, char **out_json);
COMPUTE_API void compute_training_free(ComputeTraining *training);

/* What was saved with the checkpoint that it started from. It lasts as long as the training. */
COMPUTE_API const void *compute_training_client_state(const ComputeTraining *training, size_t *out_size);

/* As for an input. They are class numbers, in the first output's shape without its last axis; or for "mse",
 * f32 in that output's shape. Only training reads them. */
COMPUTE_CHECKED ComputeError *compute_request_set_labels(ComputeRequest *request, const char *type, int rank,
                                                         const int64_t *shape, const void *data);

/* Sends the rows of the request's inputs and labels, as steps of `batch_size` rows, or with 0, as one step.
 * Its "learning_rate", if it has one, holds for those steps. This does not wait for them, and the data may
 * change once it returns. Keep two or three sends ahead of the receives, and no more than 16. */
COMPUTE_CHECKED ComputeError *compute_training_send(ComputeTraining *training, const ComputeRequest *request,
                                                    uint32_t batch_size, unsigned flags);

/* Later versions may add fields at the end. */
typedef struct {
    double loss; /* the batch's mean, before its update */
    int64_t rows;
    int64_t labels, correct; /* class numbers, and those that had the largest logit; 0 for "mse" */
    bool skipped;            /* its gradients overflowed in f16, so it only lowered the loss scale */
} ComputeStep;

/* Waits for the steps of the oldest send that is unanswered. `out_step_count` may be NULL. */
COMPUTE_CHECKED ComputeError *compute_training_receive(ComputeTraining *training, size_t *out_step_count);

/* One of those, or NULL past the last. It lasts until the next `_receive` or `_get`. */
COMPUTE_API const ComputeStep *compute_training_step(const ComputeTraining *training, size_t index);

/* These give the bytes of a file, which last as a step does. Every send must have been answered. A checkpoint
 * holds up to 64 KiB of `client_state`, such as a place in the data. */
COMPUTE_CHECKED ComputeError *compute_training_get_checkpoint(ComputeTraining *training,
                                                              const void *client_state,
                                                              size_t client_state_size, const void **out_data,
                                                              size_t *out_size);
COMPUTE_CHECKED ComputeError *compute_training_get_model(ComputeTraining *training, const void **out_data,
                                                         size_t *out_size);

/* Hears a TuneResponse a few times a second, on the thread that called `compute_tune`. Returning false stops
 * the search, which keeps what it has won. */
typedef bool ComputeTuneProgress(const char *json, void *context);

/* Searches for faster schedules, and saves them as records. A budget of 0 means 60 s. `progress` may be NULL.
 */
COMPUTE_CHECKED ComputeError *compute_tune(ComputeClient *client, const ComputeRequest *request,
                                           double budget_seconds, ComputeTuneProgress *progress,
                                           void *context, char **out_json);

/* `owner` is NULL for the caller's own records, which if it is an admin serve everyone. An admin may name a
 * client. */
COMPUTE_CHECKED ComputeError *compute_list_records(ComputeClient *client, char **out_json);
COMPUTE_CHECKED ComputeError *compute_remove_records(ComputeClient *client, const char *owner,
                                                     const char *const *ids, size_t id_count,
                                                     char **out_json);
COMPUTE_CHECKED ComputeError *compute_clear_records(ComputeClient *client, const char *owner,
                                                    char **out_json);
COMPUTE_CHECKED ComputeError *compute_export_records(ComputeClient *client, const char *owner,
                                                     char **out_text);
COMPUTE_CHECKED ComputeError *compute_import_records(ComputeClient *client, const void *data, size_t size,
                                                     char **out_json);

/* Uploads the bytes of a file called NAME.onnx or NAME.op. `only` picks one op, or is NULL for all. */
COMPUTE_CHECKED ComputeError *compute_load(ComputeClient *client, const char *file_name, const void *data,
                                           size_t size, const char *only, unsigned flags, char **out_json);

/* The same from a path. A model's external files go with it, and must lie inside its folder. */
COMPUTE_CHECKED ComputeError *compute_load_file(ComputeClient *client, const char *path, const char *only,
                                                unsigned flags, char **out_json);
COMPUTE_CHECKED ComputeError *compute_unload(ComputeClient *client, const char *function);

/* `function` picks one, or is NULL for all. */
COMPUTE_CHECKED ComputeError *compute_list_functions(ComputeClient *client, const char *function,
                                                     char **out_json);
COMPUTE_CHECKED ComputeError *compute_list_devices(ComputeClient *client, char **out_json);
COMPUTE_CHECKED ComputeError *compute_list_tensors(ComputeClient *client, char **out_json);
COMPUTE_CHECKED ComputeError *compute_get_status(ComputeClient *client, char **out_json);
COMPUTE_CHECKED ComputeError *compute_get_caller(ComputeClient *client, char **out_json);

/* These reach the caller's own use and requests, or for an admin, everyone's. An `id` is from the queue. */
COMPUTE_CHECKED ComputeError *compute_list_clients(ComputeClient *client, char **out_json);
COMPUTE_CHECKED ComputeError *compute_list_queue(ComputeClient *client, char **out_json);
COMPUTE_CHECKED ComputeError *compute_cancel(ComputeClient *client, uint64_t id, char **out_json);
COMPUTE_CHECKED ComputeError *compute_cancel_client(ComputeClient *client, const char *name, char **out_json);

/* For admins. A drain returns when the device has finished what it accepted, and is free for other programs.
 */
COMPUTE_CHECKED ComputeError *compute_drain(ComputeClient *client, const char *device, char **out_json);
COMPUTE_CHECKED ComputeError *compute_resume(ComputeClient *client, const char *device, char **out_json);
COMPUTE_CHECKED ComputeError *compute_list_cache(ComputeClient *client, char **out_json);
COMPUTE_CHECKED ComputeError *compute_clear_cache(ComputeClient *client, char **out_json);
COMPUTE_CHECKED ComputeError *compute_reload(ComputeClient *client);

/* For admins. They write the kernel cache to a descriptor, and add to it from one, which stays the caller's.
 * Its kernels are native code, which the daemon will run. */
COMPUTE_CHECKED ComputeError *compute_export_cache(ComputeClient *client, int file, uint64_t *out_kernels);
COMPUTE_CHECKED ComputeError *compute_import_cache(ComputeClient *client, int file, char **out_json);

#ifdef __cplusplus
}
#endif

#endif
