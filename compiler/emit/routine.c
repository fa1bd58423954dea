/* Each name of ours starts with `_` and a capital, which no name that the text sees can. The author's text
 * comes last, so that even a missing brace is reported in their file. */
#include "compiler/emit/routine.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "common/prefix.h"
#include "compiler/emit/routine_preamble.h"
#include "compiler/graph/routine.h"
#include "compiler/plan/plan.h"

typedef struct {
    Arena *arena;
    const RoutineCall *call;
    TargetKind kind;
    Text text;
    KernelSource source;
} Unit;

static int add_size(Unit *unit, const Expr *size)
{
    LIST_PUSH(unit->arena, unit->source.dims, size);
    return unit->source.dims.count - 1;
}

static void add_arguments(Unit *unit, RoutineTensors tensors)
{
    FOR_EACH (tensor, tensors) {
        Stage *stage = tensor->stage;
        Buffer *buffer = NEW(unit->arena, Buffer);
        *buffer = (Buffer){.name = stage->name,
                           .type = stage->type,
                           .count = stage_count(stage, stage->pool),
                           .stage = stage};
        LIST_PUSH(unit->arena, unit->source.arguments, buffer);
    }
}

/* Memory is reused from request to request, so the results are cleared in case the text leaves gaps. */
static void open_cpu_function(Unit *unit)
{
    text_format(&unit->text, "static void _Body(void *const *_Buffers);\n");
    text_format(&unit->text, "\nint " KERNEL_SYMBOL "(void *const *buffers, const i64 *sizes, i64 first, "
                             "i64 last, void *scratch, void *fault)\n{\n");
    for (int i = 0; i < unit->call->results.count; i++) {
        const Stage *stage = unit->call->results.items[i].stage;
        text_format(&unit->text, "  memset(buffers[%d], 0, sizes[%d] * sizeof(%s));\n", i,
                    add_size(unit, stage_count(stage, stage->pool)), dtype_name(stage->type));
    }
    text_format(&unit->text,
                "  _Body(buffers);\n  return 0;\n}\n\nstatic void _Body(void *const *_Buffers)\n{\n");
}

/* Knowing the block's size, the device's compiler leaves enough registers for all of its threads. */
static void open_gpu_function(Unit *unit)
{
    const Expr *const *block = unit->call->block;
    int64_t x = graph_value(block[0]), y = graph_value(block[1]), z = graph_value(block[2]);
    bool is_cuda = unit->kind == TARGET_CUDA;
    if (is_cuda)
        text_format(&unit->text, "\nextern \"C\" __global__ void __launch_bounds__(%" PRId64 ") ", x * y * z);
    else
        text_format(&unit->text,
                    "\n__kernel __attribute__((reqd_work_group_size(%" PRId64 ", %" PRId64 ", %" PRId64
                    "))) void ",
                    x, y, z);
    text_format(&unit->text, GPU_KERNEL_SYMBOL "(");
    for (int i = 0; i < unit->source.arguments.count; i++) {
        if (is_cuda)
            text_format(&unit->text, "char *_Buffer%d, ", i);
        else
            text_format(&unit->text, "__global char *_Buffer%d, i64 _Offset%d, ", i, i);
    }
    text_format(&unit->text, "%si64 *_Fault, i32 _Tag)\n{\n", is_cuda ? "" : "__global ");
}

static void print_line_mark(Unit *unit, Text *text, int line)
{
    text_format(text, "#line %d \"", line);
    for (const char *byte = unit->call->file; *byte; byte++)
        text_format(text, isprint((unsigned char)*byte) && !strchr("\"\\", *byte) ? "%c" : "\\%03o",
                    (unsigned char)*byte);
    text_format(text, "\"\n");
}

static bool is_include(const char *line)
{
    static const char directive[] = "include";
    line += strspn(line, " \t");
    return *line == '#' && starts_with(line + 1 + strspn(line + 1, " \t"), directive);
}

/* A header cannot be read inside a function. Prints the text's includes, and gives the rest of it. */
static const char *hoist_includes(Unit *unit)
{
    Text rest = {.arena = unit->arena};
    print_line_mark(unit, &rest, unit->call->line);
    text_format(&rest, "%*s", unit->call->column - 1, "");
    char *lines = arena_format(unit->arena, "%s", unit->call->text);
    int number = unit->call->line;
    for (; lines; number++) {
        const char *line = strsep(&lines, "\n");
        if (is_include(line)) {
            print_line_mark(unit, &unit->text, number);
            text_format(&unit->text, "%s\n", line);
            line = "";
        }
        text_format(&rest, "%s\n", line);
    }
    print_line_mark(unit, &rest, number - 1);
    return text_string(&rest);
}

/* OpenCL leaves the size of a bool open. */
static const char *element_type(const Unit *unit, DType type)
{
    return dtype_name(unit->kind == TARGET_OPENCL && type == DTYPE_BOOL ? DTYPE_U8 : type);
}

static const char *argument_address(const Unit *unit, int place)
{
    switch (unit->kind) {
    case TARGET_CPU: return arena_format(unit->arena, "_Buffers[%d]", place);
    case TARGET_CUDA: return arena_format(unit->arena, "_Buffer%d", place);
    default: return arena_format(unit->arena, "(_Buffer%d + _Offset%d)", place, place);
    }
}

/* A header may have a macro of the same name. On a GPU, other threads write the results too, so those cannot
 * be `restrict`. */
static void declare_tensor(Unit *unit, const RoutineTensor *tensor, int place)
{
    bool is_result = place < unit->source.result_count;
    const char *name = tensor->name, *type = element_type(unit, tensor->stage->type);
    const char *pointer =
        arena_format(unit->arena, "%s%s%s *", unit->kind == TARGET_OPENCL ? "__global " : "",
                     is_result ? "" : "const ", type);
    text_format(&unit->text, "#undef %s\n", name);
    if (tensor->by_value)
        text_format(&unit->text, "  const %s %s = *", type, name);
    else
        text_format(&unit->text, "  %s%s%s = ", pointer,
                    is_result && unit->kind != TARGET_CPU ? "" : "__restrict__ ", name);
    text_format(&unit->text, "(%s)%s;\n", pointer, argument_address(unit, place));
}

static void declare_names(Unit *unit)
{
    const RoutineCall *call = unit->call;
    int place = 0;
    FOR_EACH (result, call->results)
        declare_tensor(unit, result, place++);
    FOR_EACH (operand, call->operands)
        declare_tensor(unit, operand, place++);
    /* A const variable cannot size an initialised array, and an enumerator would be multiplied as an int. */
    FOR_EACH (constant, call->constants)
        text_format(&unit->text, "#undef %s\n#define %s (%" PRId64 "L)\n", constant->name, constant->name,
                    constant->value);
    FOR_EACH (variable, call->types)
        text_format(&unit->text, "#undef %s\n  typedef %s %s;\n", variable->name,
                    element_type(unit, variable->type), variable->name);
}

KernelSource emit_routine(Arena *arena, const RoutineCall *call, const Target *target)
{
    Unit unit = {arena, call, target->kind, .text.arena = arena, .source.result_count = call->results.count};
    add_arguments(&unit, call->results);
    add_arguments(&unit, call->operands);
    routine_print_preamble(&unit.text, target);
    const char *body = hoist_includes(&unit);
    if (target_is_gpu(target))
        open_gpu_function(&unit);
    else
        open_cpu_function(&unit);
    declare_names(&unit);
    /* OpenCL allows `__local` arrays only in a kernel's outermost block. */
    text_format(&unit.text, target->kind == TARGET_OPENCL ? "%s}\n" : "  {\n%s}}\n", body);
    unit.source.text = text_string(&unit.text);
    return unit.source;
}
