/* Scalar expressions. They are immutable and interned, so equal expressions are the same pointer, and each
 * constructor simplifies.
 *
 * Operands of an operator have one type, which is never f16 or bf16: those are only loaded, stored and cast.
 * An *index* is an i64 built from constants, loop variables, dimensions and checked values. Indices are
 * kept as polynomials in a normal form, and are assumed not to overflow. */
#pragma once

#include "common/dtype.h"
#include "common/text.h"

typedef struct Expr Expr;
typedef struct ExprPool ExprPool;
typedef struct Stage Stage;
typedef struct Buffer Buffer;
typedef LIST(const Expr *) Exprs;

/* enumerator, spelling, operands.
 * Integers wrap. Their DIV and MOD round down, and give 0 for a divisor of 0; a float MOD also takes the
 * divisor's sign. MIN and MAX pass NaN through. ROUND takes ties to even. AND, OR and NOT are for bool, and
 * evaluate both sides. The BIT operators are for integers. Shifts are for unsigned ones, and give 0 from the
 * type's width on. The operators from FLOOR on are for floats. */
#define EXPR_OPERATORS(X)            \
    X(ADD, "+", 2)                   \
    X(SUB, "-", 2)                   \
    X(MUL, "*", 2)                   \
    X(DIV, "/", 2)                   \
    X(MOD, "%", 2)                   \
    X(MIN, "min", 2)                 \
    X(MAX, "max", 2)                 \
    X(LESS, "<", 2)                  \
    X(LESS_EQUAL, "<=", 2)           \
    X(EQUAL, "==", 2)                \
    X(AND, "&&", 2)                  \
    X(OR, "||", 2)                   \
    X(NOT, "!", 1)                   \
    X(BIT_AND, "bit_and", 2)         \
    X(BIT_OR, "bit_or", 2)           \
    X(BIT_XOR, "bit_xor", 2)         \
    X(SHIFT_LEFT, "shift_left", 2)   \
    X(SHIFT_RIGHT, "shift_right", 2) \
    X(NEG, "-", 1)                   \
    X(ABS, "abs", 1)                 \
    X(FLOOR, "floor", 1)             \
    X(CEIL, "ceil", 1)               \
    X(ROUND, "round", 1)             \
    X(SQRT, "sqrt", 1)               \
    X(EXP, "exp", 1)                 \
    X(LOG, "log", 1) X(TANH, "tanh", 1) X(ERF, "erf", 1) X(SIN, "sin", 1) X(COS, "cos", 1) X(POW, "pow", 2)

typedef enum {
    EXPR_CONSTANT,
    EXPR_DIM,      /* a size that each request sets */
    EXPR_VAR,      /* an axis or a loop variable, in [0, extent) */
    EXPR_LOAD,     /* stage[args...] */
    EXPR_CAST,     /* from float to integer it truncates and saturates, and NaN gives 0; to bool it is != 0 */
    EXPR_BIT_CAST, /* between a float and the unsigned integer of its size */
    EXPR_SELECT,   /* args[0] ? args[1] : args[2], reading only the chosen side */
    EXPR_BLEND,    /* the same, where it is known to be safe to read both */
    EXPR_CHECKED,  /* args[0], which fails the run unless it is in [0, args[1]) */
    EXPR_REDUCE,   /* args[0], combined by `combiner` over the variables args[1...] */
#define X(id, spelling, operands) EXPR_##id,
    EXPR_OPERATORS(X)
#undef X
    /* The rest appear only in loops: see compiler/lower/loops.h. */
    EXPR_ADDRESS, /* where element [args...] of a buffer is */
    EXPR_READ,    /* buffer[args[0]]; a vector reads args[1] elements from there, and other lanes are zero */
    EXPR_BROADCAST, /* args[0] in every lane */
    EXPR_PER_LANE,  /* args[0] for each value of the variable args[1] below args[2]; other lanes are zero */
    EXPR_WORD,      /* the 32 bits from buffer[args[0]] on; a vector reads args[1] such words, as READ does */
    EXPR_DOT,    /* args[0] plus the products of two words' elements, by the instruction numbered `value` */
    EXPR_ACROSS, /* the lanes of args[0], or its value in each of args[1] threads of a warp, combined */
} ExprKind;

/* A value of any type. Floats are in `real`, already rounded to their type; the others are in `integer`,
 * a u64 by its bits. */
typedef union {
    int64_t integer;
    double real;
} Scalar;

/* Both ends are included. INT64_MIN and INT64_MAX stand for no bound. */
typedef struct {
    int64_t low, high;
} Interval;

struct Expr {
    ExprKind kind;
    DType type;
    int lanes;       /* 1, except in vectorised loops */
    int id;          /* dense within the pool */
    int depth;       /* of the tree below it; front ends refuse more than MAX_EXPR_DEPTH */
    int divisions;   /* how deeply / and % nest in it, if it is an index, or else in any index below it */
    float tree_size; /* its nodes, counting a shared one at each use */
    ExprPool *pool;
    bool is_index;
    bool has_vars, has_loads, has_reduce; /* anywhere below it */
    bool is_total;                        /* safe to evaluate wherever its variables are in range */
    Interval range;                       /* of an index */

    Scalar value;       /* CONSTANT; for a DIM, its value in the request being planned */
    const char *name;   /* DIM, VAR */
    const Expr *extent; /* VAR */
    ExprKind combiner;  /* REDUCE, ACROSS: one of ADD, MUL, MIN and MAX */
    bool from_end;      /* CHECKED: -args[1] to -1 are also accepted, and count from the end */
    Stage *stage;       /* LOAD */
    Buffer *buffer;     /* ADDRESS, READ, WORD */

    int count;
    const Expr *args[];
};

/* The time to simplify an index can double with each level of division. */
enum { MAX_EXPR_DEPTH = 1000, MAX_DIVISIONS = 8 };

ExprPool *expr_pool_new(Arena *arena);
Arena *expr_arena(const Expr *expr);

/* Leaves. A constant is converted to its type as a cast would. Each variable and dimension is distinct. */
const Expr *expr_constant(ExprPool *pool, DType type, Scalar value);
const Expr *expr_integer(ExprPool *pool, DType type, int64_t value);
const Expr *expr_real(ExprPool *pool, DType type, double value);
const Expr *expr_index(ExprPool *pool, int64_t value);
const Expr *expr_bool(ExprPool *pool, bool value);
const Expr *expr_var(const char *name, const Expr *extent);
const Expr *expr_dim(ExprPool *pool, const char *name, int64_t value, int64_t least);

const Expr *expr_unary(ExprKind kind, const Expr *a);
const Expr *expr_binary(ExprKind kind, const Expr *a, const Expr *b);
const Expr *expr_cast(DType type, const Expr *a);
/* The same bits as another type of that size. To bool it is != 0. */
const Expr *expr_bit_cast(DType type, const Expr *a);
/* Gives a BLEND where it can prove that safe. */
const Expr *expr_select(const Expr *condition, const Expr *then, const Expr *otherwise);
const Expr *expr_checked(const Expr *index, const Expr *size, bool from_end);
const Expr *expr_reduce(ExprKind combiner, const Expr *body, const Expr *const *vars, int var_count);
/* Has the stage's own type. One i64 index for each axis; the caller sees to it that they are in range. */
const Expr *expr_load(Stage *stage, const Expr *const *indices);

/* Shorthands for `expr_binary`. Those that end in `_by` take a plain number. */
const Expr *expr_add(const Expr *a, const Expr *b);
const Expr *expr_sub(const Expr *a, const Expr *b);
const Expr *expr_mul(const Expr *a, const Expr *b);
const Expr *expr_div(const Expr *a, const Expr *b);
const Expr *expr_mod(const Expr *a, const Expr *b);
const Expr *expr_min(const Expr *a, const Expr *b);
const Expr *expr_max(const Expr *a, const Expr *b);
const Expr *expr_less(const Expr *a, const Expr *b);
const Expr *expr_less_equal(const Expr *a, const Expr *b);
const Expr *expr_equal(const Expr *a, const Expr *b);
const Expr *expr_and(const Expr *a, const Expr *b);
const Expr *expr_or(const Expr *a, const Expr *b);
const Expr *expr_not(const Expr *a);
const Expr *expr_add_by(const Expr *a, int64_t b);
const Expr *expr_mul_by(const Expr *a, int64_t b);
const Expr *expr_div_by(const Expr *a, int64_t b);
const Expr *expr_mod_by(const Expr *a, int64_t b);
const Expr *expr_ceil_div_by(const Expr *a, int64_t b);

/* 0 <= index && index < size */
const Expr *expr_in_range(const Expr *index, const Expr *size);

/* Whether it is the integer or bool constant `value`. */
bool expr_is(const Expr *expr, int64_t value);

/* The same node over other operands, simplified again. */
const Expr *expr_rebuild(const Expr *expr, const Expr *const *args);

bool expr_is_operator(ExprKind kind);
const char *expr_spelling(ExprKind kind);
