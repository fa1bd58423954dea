/* A function as its callers see it: its source, its signature, and one call of it. */
#pragma once

#include "common/tensor.h"

typedef enum { FUNCTION_ONNX, FUNCTION_OP } FunctionKind;

typedef struct {
    const char *name;  /* for messages */
    const char *bytes; /* not terminated */
    size_t size;
} SourceFile;

typedef LIST(SourceFile) SourceFiles;
typedef LIST(const char *) Names;

/* Or -1. */
int names_position(Names names, const char *name);
bool names_contain(Names names, const char *name);

/* A file with schedules for functions that it does not define. Two functions may share a name, so it says
 * which ones its blocks are meant for. */
typedef struct {
    SourceFile file;
    bool is_for_function; /* the one that is being compiled */
    Names callees;
} StoredSchedule;

typedef LIST(StoredSchedule) StoredSchedules;

/* An ONNX node, or a statement of an op. One that has no name goes by that of its first output. */
typedef struct {
    const char *name;
    Names outputs;
} NodeName;

typedef LIST(NodeName) NodeNames;

/* An ONNX node in this domain calls the op of its name. */
#define OP_DOMAIN "computed"

enum { ANY_RANK = -1, ANY_SIZE = -1 };

typedef struct {
    const char *name;
    DType type;
    bool any_type;                    /* an op's type variable; `type` is then f32 */
    int rank;                         /* or ANY_RANK */
    int64_t shape[MAX_RANK];          /* or ANY_SIZE */
    const char *size_names[MAX_RANK]; /* NULL where a size has no name */
    const char *text;                 /* an op's, as written: "T[..., m]"; otherwise NULL */
} Parameter;

typedef enum { ATTRIBUTE_INTEGER, ATTRIBUTE_FLOAT, ATTRIBUTE_BOOL } AttributeKind;

typedef struct {
    const char *name;
    AttributeKind kind;
    int64_t integer; /* also a bool's value */
    double real;
    bool is_required; /* in a signature: it has no default */
    /* In a call: a float whose value is a further input, an f64 scalar, so that the plan serves any value.
     * Such inputs follow the signature's, in the order of their attributes. */
    bool is_input;
} Attribute;

typedef struct {
    const char *name;
    const char *text; /* an op's, as written after its name; otherwise NULL */
    LIST(Parameter) inputs, outputs;
    LIST(Attribute) attributes; /* with their defaults */
    Names calls;                /* the distinct ops that a model's nodes call */
    /* If set, the model cannot run, and only `calls` is filled in: the ops that turn out to be missing are to
     * be named together with this list of what else we lack. */
    const char *lacks;
    bool has_kernels; /* an op with hand-written kernels, for any target */
} Signature;

typedef LIST(Signature) Signatures;

#define GRADIENT_SUFFIX ".grad"

/* The values of an input this small may decide a size, so the compiler is shown them. */
enum { SMALL_TENSOR_BYTES = 512 };

/* An op that a model calls. */
typedef struct {
    const char *name;
    SourceFile file;
} Callee;

typedef LIST(Callee) Callees;

/* Bit n is input n. */
typedef uint64_t InputSet;

bool input_set_has(InputSet set, int place);

/* The inputs that a batch would join along their first axes: the first whose declaration lets that axis grow,
 * and those declared like it. A model that fixes it at 1 may have only been exported so. This is a guess, for
 * the compiler to prove. */
InputSet signature_guess_batched(const Signature *signature, FunctionKind kind, const Tensor *inputs);

typedef struct {
    FunctionKind kind;
    SourceFile file;
    const char *name;
    Callees callees;
    const Tensor *inputs; /* in the signature's order; only small ones need data */
    int input_count;
    int carried_count; /* the last of the inputs come from earlier parts: see segment/part.h */
    const Attribute *attributes;
    int attribute_count;
    /* If not empty, the call is a batch: these inputs hold the rows of several requests. It compiles only if
     * the rows are proved independent. */
    InputSet batched;
    /* Inputs, or a model's weights. The gradient of the sum of the first output with respect to each is a
     * further output, NAME.grad. */
    Names gradients;
} FunctionCall;
