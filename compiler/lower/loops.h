/* Loops: the compiler's second level. Statements over buffers, with explicit vectors. */
#pragma once

#include "compiler/graph/stage.h"
#include "compiler/graph/walk.h"
#include "compiler/plan/vendor.h"
#include "compiler/schedule/directive.h"

typedef enum {
    STORAGE_ARGUMENT,  /* a whole stage, passed to the kernel */
    STORAGE_SCRATCH,   /* part of the thread's scratch memory; on a GPU, an array of its own */
    STORAGE_REGISTERS, /* accumulators: indices are constants once loops are unrolled */
    STORAGE_SHARED,    /* one for all the threads of a GPU's block */
} Storage;

struct Buffer {
    const char *name;
    Storage storage;
    DType type;
    Exprs coordinates;   /* a variable for each axis */
    const Expr *address; /* of the element that they name */
    const Expr *count;   /* of elements, spare ones too; a size */
    Stage *stage;        /* ARGUMENT */
    const Expr *offset;  /* a CPU's SCRATCH, in bytes; a size */
    int lanes;           /* REGISTERS: elements to a register */
    bool lanes_combine;  /* lanes hold partial results, so an idle lane must keep its value */
};

typedef LIST(Buffer *) Buffers;

typedef enum {
    LOOP_SERIAL,
    LOOP_UNROLLED,
    LOOP_VECTOR,
    LOOP_TERMS, /* those that one instruction sums; it stands just outside the vector loop */
    LOOP_LANES, /* a vector loop that has to take its lanes one at a time */
    LOOP_PARALLEL,
} LoopMode;

typedef enum {
    STMT_BLOCK,    /* children */
    STMT_FOR,      /* for var in [0, value): body. A CPU's one PARALLEL loop is its outermost. */
    STMT_WHILE,    /* while value: body */
    STMT_LET,      /* var = value; body */
    STMT_IF,       /* if value: body, else otherwise (which may be NULL) */
    STMT_ALLOCATE, /* buffer exists within body */
    STMT_STORE,    /* buffer[index] = value; a vector writes `active` elements from there */
    STMT_PREFETCH, /* buffer[index], which need not be in range */
    STMT_POLL,     /* on a CPU, leaves the kernel if the run has been stopped */
    STMT_BARRIER,  /* waits for all of the block's threads, and for what they wrote to shared memory */
    STMT_TOGETHER, /* every thread of the block runs body, whatever tests of its own stand around this */
} StmtKind;

/* Statements are immutable. NULL is the statement that does nothing. */
typedef struct Stmt Stmt;
typedef LIST(const Stmt *) Stmts;

struct Stmt {
    StmtKind kind;
    LoopMode mode;
    const Expr *var, *value, *index, *active;
    Buffer *buffer;
    const Stmt *body, *otherwise;
    Stmts children;
    Arena *arena;
    bool is_distant;    /* a PREFETCH of what is not needed soon enough for the first-level cache */
    bool is_collective; /* it is, or holds, a BARRIER or a TOGETHER */
};

/* A vectorised loop, and the two that it was cut into to suit the registers. */
typedef struct {
    const Expr *whole, *vectors, *lane;
} VectorCut;

/* How a GPU launches a kernel: its blocks, or a block's threads, along x, y and z. */
typedef struct {
    const Expr *index[3]; /* variables */
    const Expr *count[3]; /* sizes; for threads, constants */
} LaunchLevel;

/* A call of a vendor's routine. */
typedef struct {
    VendorRoutine routine;
    Buffers arguments; /* the result first */
    Exprs sizes;
} VendorCall;

typedef struct {
    Buffer *result; /* the one argument that it writes */
    const Stmt *body;
    const char *label;
    Stages stages;     /* all that it computes; none if it runs a routine */
    LIST(int) nodes;   /* the `node` of those, and of what was inlined into them */
    SourcePlace place; /* of a block that somebody wrote, and that may have made it large; or none */
    bool is_prepared;  /* it reads constants alone */
    const Expr *tasks, *scratch_bytes;
    LIST(VectorCut) cuts;
    const RoutineCall *call;     /* if set, it is the whole kernel, and there is no result or body */
    const VendorCall *vendor;    /* likewise */
    LaunchLevel blocks, threads; /* all NULL on a CPU */
    bool is_procedure;       /* it reads what it writes, which the passes that refine loops do not expect */
    bool has_narrow_indices; /* 32 bits hold every one */
} Kernel;

typedef LIST(Kernel) Kernels;

/* These simplify: a loop of one turn is its body, and an `if` on a constant is one of its sides. */
const Stmt *stmt_block(Arena *arena, const Stmt *const *parts, int count);
const Stmt *stmt_for(LoopMode mode, const Expr *var, const Expr *extent, const Stmt *body);
const Stmt *stmt_while(const Expr *condition, const Stmt *body);
const Stmt *stmt_let(const Expr *var, const Expr *value, const Stmt *body);
const Stmt *stmt_if(const Expr *condition, const Stmt *body, const Stmt *otherwise);
const Stmt *stmt_allocate(Buffer *buffer, const Stmt *body);
const Stmt *stmt_store(Buffer *buffer, const Expr *index, const Expr *value, const Expr *active);
const Stmt *stmt_prefetch(Buffer *buffer, const Expr *index, bool is_distant);
const Stmt *stmt_poll(Arena *arena);
const Stmt *stmt_barrier(Arena *arena);
const Stmt *stmt_together(const Stmt *body);

#define STMT_SEQUENCE(arena, ...) \
    stmt_block(arena, (const Stmt *[]){__VA_ARGS__}, COUNT_OF(((const Stmt *[]){__VA_ARGS__})))

/* Whether a CPU's vector registers hold the type. Integers take a lane of 32 bits each. */
static inline bool vectors_hold(DType type)
{
    return type == DTYPE_F32 || type == DTYPE_I32 ||
           (dtype_size(type) < 4 && type != DTYPE_BOOL && !dtype_is_float(type));
}

const Expr *expr_address(Buffer *buffer, const Expr *const *indices);
const Expr *expr_read(Buffer *buffer, const Expr *index);
/* A vector of floats is widened to f32 as it is read, and narrowed as it is stored. */
const Expr *expr_read_vector(Buffer *buffer, const Expr *index, int lanes, const Expr *active);
const Expr *expr_across(ExprKind combiner, const Expr *vector);
/* `width` is a power of two. Each thread of such a run of neighbours gets the result. */
const Expr *expr_across_threads(ExprKind combiner, const Expr *value, int64_t width);

/* If `condition` holds for exactly the values of `var` below some limit, that limit. Otherwise NULL. */
const Expr *turns_allowed(const Expr *condition, const Expr *var);

/* The same statement, with `transform` applied to each statement directly inside it. */
typedef const Stmt *StmtTransform(const Stmt *stmt, void *context);
const Stmt *stmt_map(const Stmt *stmt, StmtTransform *transform, void *context);

/* `expr_substitute`, on every expression in it. */
const Stmt *stmt_substitute(const Stmt *stmt, const Expr *const *from, const Expr *const *to, int count);
const Stmt *stmt_replace(const Stmt *stmt, const Expr *from, const Expr *to);

/* `expr_rewrite`, on every expression in it. */
const Stmt *stmt_rewrite(const Stmt *stmt, ExprRewriter *rewriter, void *context);

/* Every statement in it, each before those it holds. */
Stmts stmt_list(Arena *arena, const Stmt *stmt);

/* Every distinct expression node in it, operands first. */
Exprs stmt_exprs(Arena *arena, const Stmt *stmt);
