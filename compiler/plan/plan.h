/* A plan is what the compiler makes of a function: kernels, buffers and a list of launches.
 *
 * It serves every request that passes its guards. All that varies between such requests is in one table
 * of sizes, which is evaluated from the inputs' shapes; a `SizeId` is a place in that table. */
#pragma once

#include <stdatomic.h>

#include "common/hash.h"
#include "common/tensor.h"
#include "compiler/plan/non_finite.h"
#include "compiler/plan/vendor.h"

typedef int32_t SizeId;

typedef enum {
    SIZE_CONSTANT,      /* a */
    SIZE_INPUT_AXIS,    /* axis b of input a */
    SIZE_INPUT_ELEMENT, /* element b of input a, a small i64 tensor; -1 if the request has no such element */
    /* In the rest, a and b are earlier entries. Division rounds down, and by zero both give 0. */
    SIZE_ADD,
    SIZE_MUL,
    SIZE_DIV,
    SIZE_MOD,
    SIZE_MINIMUM,
    SIZE_MAXIMUM,
    SIZE_LESS,
    SIZE_EQUAL,
} SizeOp;

typedef struct {
    SizeOp op;
    int64_t a, b;
} PlanSize;

/* An input or output, in the order of the function's signature. */
typedef struct {
    const char *name;
    DType type;
    int rank;
    SizeId shape[MAX_RANK]; /* a request's input must have exactly this shape */
    const void *pinned;     /* if set, the input's values decided a size, and must be these bytes */
    size_t pinned_size;
} PlanTensor;

typedef enum {
    BUFFER_INPUT,    /* `index` among the inputs; never written */
    BUFFER_OUTPUT,   /* `index` among the outputs */
    BUFFER_SLAB,     /* at byte `slab_offset` of the run's slab */
    BUFFER_SOURCE,   /* at byte `index` of the function's own bytes; may be unaligned */
    BUFFER_LITERAL,  /* at byte `index` of the plan's literals */
    BUFFER_PREPARED, /* written once by a prepare launch; the function's plans share it by `key` */
} BufferHome;

typedef struct {
    BufferHome home;
    int64_t index;
    SizeId bytes, slab_offset;
    Hash key;
    const char *name; /* its stage's */
    DType type;
} PlanBuffer;

/* What a kernel found when an index that it read from data was out of range. */
typedef struct {
    int64_t index, size;
} KernelFault;

/* What a CPU's kernel shares with its caller. */
typedef struct {
    KernelFault fault;
    const atomic_bool *stop; /* a task that may be long looks at it now and then */
} KernelWatch;

enum { KERNEL_DONE, KERNEL_FAULTED, KERNEL_STOPPED };

/* Runs tasks [first, last) of a launch. Tasks are independent, and neighbours share data. `scratch` is the
 * calling thread's own, aligned to 64 bytes. Returns one of those. */
typedef int KernelFunction(void *const *buffers, const int64_t *sizes, int64_t first, int64_t last,
                           void *scratch, KernelWatch *watch);
#define KERNEL_SYMBOL "kernel"

/* A GPU's kernel takes, in order: each buffer, each size as an i64, a pointer to a GpuFault, and an i32 tag
 * that is not 0. In OpenCL a buffer is two arguments, a memory object and an i64 offset in bytes. Buffers are
 * aligned to 64 bytes, and an empty one is never touched.
 *
 * The first thread to meet an index out of range finds `tag` zero and fills the record in. Kernels run on
 * after that, within their buffers. */
typedef struct {
    KernelFault fault;
    int32_t tag, unused;
} GpuFault;
#define GPU_KERNEL_SYMBOL "run_kernel"

typedef struct {
    const char *source;    /* a whole translation unit; it may call libm */
    const char *label;     /* the first stage that uses it, for people */
    Hash key;              /* its name in the kernel cache; filled in by whoever runs the toolchain */
    bool is_hand_written;  /* it includes headers, and an error in it is its author's */
    VendorRoutine routine; /* if set, `source` is only a comment that names it */
} PlanKernel;

/* An index that a launch takes from data, for the message if it is out of range. */
typedef struct {
    const char *node, *tensor;
    SizeId size; /* of the axis */
} PlanIndex;

typedef struct {
    const char *stage; /* for messages and profiles */
    int32_t kernel;
    LIST(int32_t) buffers; /* it writes the first `result_count`, and only reads the others */
    int32_t result_count;
    LIST(SizeId) sizes;
    SizeId tasks, scratch_bytes;
    /* On a GPU, which has no scratch: blocks, and the threads in each, along x, y and z. `tasks` is the
     * number of blocks, and with none there is nothing to launch. */
    SizeId grid[3], block[3];

    /* For profiles. work.h says what is counted. */
    LIST(int32_t) nodes; /* ascending places among the function's nodes */
    SizeId operations, touched_bytes;

    /* For naming the node at fault */
    int32_t node;          /* of its result, counting from 1; or 0 */
    const char *node_name; /* NULL for none */
    NonFinite spells;      /* the constants in its arithmetic, such as a mask's */
    bool flips_signs;      /* it may turn one infinity into the other */
    LIST(PlanIndex) indices;
} PlanLaunch;

typedef LIST(PlanLaunch) PlanLaunches;

typedef struct {
    LIST(PlanSize) sizes;
    LIST(SizeId) guards; /* none may be zero */
    LIST(PlanTensor) inputs, outputs;
    LIST(PlanBuffer) buffers;
    LIST(PlanKernel) kernels;
    /* Each writes one prepared buffer, and is skipped if that key is held already. Their sizes are constants.
     */
    PlanLaunches prepare;
    PlanLaunches launches;
    SizeId slab_bytes;
    const void *literals;
    size_t literals_size;
} Plan;

/* Evaluates the table into `out_sizes`, which has room for `sizes.count` values. Returns whether the plan
 * serves these inputs: their types, shapes and pinned values, and the guards. Arithmetic saturates, so an
 * absurd request asks for an absurd slab and never for a small one. */
bool plan_bind(const Plan *plan, const Tensor *inputs, int64_t *out_sizes);

/* Only evaluates the table. With NULL `inputs` their axes count as 0, which still gives every constant. */
void plan_evaluate(const Plan *plan, const Tensor *inputs, int64_t *out_sizes);

/* The bytes of the constants that its launches read, and that so stay on the device while it is loaded. */
int64_t plan_weight_bytes(const Plan *plan, const int64_t *sizes);

/* The same, less those that `other` holds too, if that is not NULL. Both are plans of one function. */
int64_t plan_unshared_weight_bytes(const Plan *plan, const Plan *other);
