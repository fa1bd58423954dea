/* A source file as a tree, and the passes over it. Each pass fills in its own fields:
 *
 *   parse     text to tree
 *   resolve   names to symbols, and ranks
 *   bind      a call's types, sizes and attributes to the signature's symbols
 *   infer     a type for each node
 *   build     stages, with each read proved in range */
#pragma once

#include "compiler/graph/graph.h"
#include "compiler/schedule/directive.h"

/* docs/language.md states these. They bound the time, memory and stack that a file can take. */
enum {
    MAX_SOURCE_BYTES = 16 << 20,
    MAX_NODES = 200000, /* in a file */
    MAX_OPS = 1000,     /* in a file */
    MAX_SYMBOLS = 1000, /* in scope at once */
    MAX_NESTING = 256,
    MAX_STATEMENTS = 1000,  /* in an op */
    MAX_REDUCTIONS = 16,    /* in a statement; each may need kernels of its own */
    MAX_STAGE_NODES = 1000, /* distinct ones; the C compiler's time grows faster than they do */
    MAX_INDEX_NODES = 4000, /* with shared ones repeated, as proofs meet them */
    MAX_BLOCKS = 20000,     /* in a file */
    MAX_DIRECTIVES = 64,    /* in a block */
    MAX_FUSES = 4,          /* in a block; each can add two levels of division */
};

/* Literals, sizes, indices and attributes are *weak*: they take the type of the value that they meet. Until
 * then they are i64 or f64. */
typedef struct {
    DType dtype;
    bool is_weak;
} ValueType;

/* Each of the three groups has names of its own, so a tensor `w` can have a size `w`. */
typedef enum {
    SYMBOL_TYPE,
    SYMBOL_TENSOR,
    /* values */
    SYMBOL_SIZE,
    SYMBOL_ATTRIBUTE,
    SYMBOL_LET,
    SYMBOL_INDEX,
} SymbolKind;

typedef struct Symbol {
    SymbolKind kind;
    const char *name;
    ValueType type;    /* a tensor's is that of its elements in memory */
    const Expr *value; /* of a value, once it is bound or built */

    /* TYPE and SIZE: the input that set it */
    const char *bound_by;

    /* TENSOR. The axes of `...` count as one. */
    int rank, rest_axis;              /* -1 where there is no `...` */
    const struct Declaration *output; /* NULL unless it is an output */
    bool is_defined;
    Stage *stage;

    /* A float ATTRIBUTE's value, and the constants that hold it as f32 and as f64, unless `stage` does */
    double real;
    Stage *holders[2];
} Symbol;

typedef enum {
    NODE_LITERAL,
    NODE_NAME,
    NODE_REST,      /* ... */
    NODE_READ,      /* name[args] */
    NODE_CALL,      /* name(args), or an operator, whose name is its spelling */
    NODE_CHOICE,    /* args[0] ? args[1] : args[2] */
    NODE_REDUCTION, /* name[ranges](args[0]) */
    /* Resolution turns some calls into these. The last two have a type as their symbol. */
    NODE_PAD,
    NODE_CAST,
    NODE_EXTREME, /* lowest or highest */
} NodeKind;

typedef struct Node Node;
typedef LIST(Node *) Nodes;

/* `index < extent`. An output's indices and `...` have no extent. */
typedef struct {
    Node *index, *extent;
} Range;

typedef LIST(Range) Ranges;

struct Node {
    NodeKind kind;
    SourcePlace place;
    const char *name;
    Scalar literal;
    Nodes args;
    Ranges ranges;
    int height;
    bool has_reduction; /* it or anything below it */

    Symbol *symbol;
    const struct Function *function;   /* CALL */
    const struct Reduction *reduction; /* REDUCTION */
    ValueType type;
};

/* An input or output. */
typedef struct Declaration {
    Node *name, *type;
    Nodes shape;
    const char *text; /* of the type and shape */
} Declaration;

typedef LIST(Declaration) Declarations;

typedef struct {
    Node *name;
    Attribute preset;
} AttributeDeclaration;

/* `name[ranges] = value`, `let name = value`, or `require value`, which has no name. */
typedef struct {
    Node *name;
    Ranges ranges;
    Node *value;
} Statement;

typedef LIST(Statement) Statements;

typedef struct {
    Node *op;
    const char *target;
    Nodes grid, block;
    const char *text;
    SourcePlace text_place; /* of its first character */
} Kernel;

typedef struct {
    Node *name;
    const char *signature; /* the text from the inputs to the outputs */
    Declarations inputs, outputs;
    LIST(AttributeDeclaration) attributes;
    Statements preamble; /* `let` and `require`, which read no tensors, and so can all come first */
    Statements definitions;
    Symbol *rest; /* the size of that name, if an input has `...` */
    bool has_body;
    LIST(Kernel) kernels; /* at most one for each target */
} Op;

typedef struct {
    const char *function, *target;
    Node *when; /* may be NULL */
    ScheduleBlock block;
} Schedule;

typedef struct {
    LIST(Op) ops;
    LIST(Kernel) kernels;
    LIST(Schedule) schedules;
} Module;

/* The tree lives in `arena`, and points at `file`. */
MUST_USE Status parse_module(Arena *arena, const SourceFile *file, Module *out_module);

/* NULL if there is none of that name. */
Op *module_find_op(const Module *module, const char *name);
const Kernel *op_find_kernel(const Op *op, const char *target);

MUST_USE Status resolve_op(Arena *arena, Op *op);

/* For a schedule's `when`, which sees only the graph's named sizes. */
MUST_USE Status resolve_condition(const Graph *graph, Node *condition);

/* Type variables must have been bound. */
MUST_USE Status infer_op(const Op *op);
MUST_USE Status infer_condition(Node *condition);

/* The type in which a call's operands are combined. Inference has checked that there is one. */
ValueType type_of_operands(const Node *call);

bool is_type_variable(const char *name);

/* The place of `...` among the nodes, or -1. */
int rest_position(Nodes nodes);
