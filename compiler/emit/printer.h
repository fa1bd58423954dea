/* What the parts of the source printer share. */
#pragma once

#include "compiler/emit/dialect.h"
#include "compiler/emit/emit.h"
#include "compiler/graph/walk.h"

typedef struct {
    Arena *arena;
    const Dialect *dialect;
    DType index_type;
    Text text;
    int indent;
    KernelSource source;
    Buffers scratch, registers, in_shared;
    ExprMap names; /* of variables and dimensions */
    int name_count;

    /* For the statement being printed. */
    ExprMap shared;            /* the nodes that it uses more than once */
    ExprMap values;            /* the temporaries that hold them */
    Exprs in_scope;            /* in the order made */
    int64_t unrolled_branches; /* so far, in loops over lanes */
} Printer;

void printer_line(Printer *printer, const char *format, ...) PRINTF_LIKE(2, 3);
const char *printer_type(DType type, int lanes);
const char *printer_buffer(Printer *printer, Buffer *buffer);
const char *printer_var(Printer *printer, const Expr *var);

/* The declarator of a buffer whose size is a constant. */
const char *printer_array(Printer *printer, Buffer *buffer);

/* Starts a statement that evaluates these expressions, of which any may be NULL. */
void printer_begin(Printer *printer, const Expr *const *exprs, int count);

/* The text of an expression. It may first print lines that the text relies on. */
const char *printer_value(Printer *printer, const Expr *expr);

/* integers.c: the same, for a node that is spelled differently on vectors of integers. Otherwise NULL. */
const char *printer_integers(Printer *printer, const Expr *expr);

/* An element or, in registers, a whole vector, as something that can be assigned to. */
const char *printer_element(Printer *printer, Buffer *buffer, const Expr *index, int lanes);

/* Opens `for (var < extent)`. */
void printer_open_loop(Printer *printer, const Expr *var, const Expr *extent, bool is_unrolled);

/* Whether the C compiler is to unroll a loop over lanes that holds these nodes. */
bool printer_unrolls_lanes(Printer *printer, Exprs nodes, const Expr *extent);
void printer_close(Printer *printer);

/* frame.c: the function around a body that has been printed. */
const char *printer_cpu_frame(Printer *printer, const char *body);
const char *printer_gpu_frame(Printer *printer, const Kernel *kernel, const char *body);
