/* Each name of ours has a `$` in it, which no name in the language can. The author's text comes last, so that
 * even a missing brace is reported in their file. */
#include "compiler/emit/routine.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>

#include "compiler/graph/routine.h"
#include "compiler/plan/plan.h"

/* A 16-bit float that C cannot compute with is a struct, so that arithmetic on its bits is an error. */
static const char preamble[] =
    "#include <float.h>\n#include <limits.h>\n#include <math.h>\n#include <stdbool.h>\n#include <stddef.h>\n"
    "#include <stdint.h>\n#include <stdlib.h>\n#include <string.h>\n"
    "typedef int8_t i8; typedef int16_t i16; typedef int32_t i32; typedef int64_t i64;\n"
    "typedef uint8_t u8; typedef uint16_t u16; typedef uint32_t u32; typedef uint64_t u64;\n"
    "typedef float f32; typedef double f64; typedef struct { u16 bits; } bf16;\n"
    "#ifdef __FLT16_MAX__\ntypedef _Float16 f16;\n#else\ntypedef struct { u16 bits; } f16;\n#endif\n"
    "static void $body(void *const *$buffers);\n";

typedef struct {
    Arena *arena;
    const RoutineCall *call;
    Text text;
    KernelSource source;
} Unit;

static int add_size(Unit *unit, const Expr *size)
{
    LIST_PUSH(unit->arena, unit->source.dims, size);
    return unit->source.dims.count - 1;
}

static int add_argument(Unit *unit, Stage *stage)
{
    Buffer *buffer = NEW(unit->arena, Buffer);
    *buffer = (Buffer){
        .name = stage->name, .type = stage->type, .count = stage_count(stage, stage->pool), .stage = stage};
    LIST_PUSH(unit->arena, unit->source.arguments, buffer);
    return unit->source.arguments.count - 1;
}

/* Memory is reused from request to request, so the results are cleared in case the text leaves gaps. */
static void print_entry(Unit *unit)
{
    text_format(&unit->text, "\nint " KERNEL_SYMBOL "(void *const *buffers, const i64 *sizes, i64 first, "
                             "i64 last, void *scratch, void *fault)\n{\n");
    for (int i = 0; i < unit->call->results.count; i++) {
        const Stage *stage = unit->call->results.items[i].stage;
        text_format(&unit->text, "  memset(buffers[%d], 0, sizes[%d] * sizeof(%s));\n", i,
                    add_size(unit, stage_count(stage, stage->pool)), dtype_name(stage->type));
    }
    text_format(&unit->text, "  $body(buffers);\n  return 0;\n}\n\n");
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
    return *line == '#' && strncmp(line + 1 + strspn(line + 1, " \t"), directive, strlen(directive)) == 0;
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

/* A header may have a macro of the same name. */
static void declare(Unit *unit, const char *before, DType type, const char *pointer, const char *name)
{
    text_format(&unit->text, "#undef %s\n  %s%s %s%s", name, before, dtype_name(type), pointer, name);
}

static void declare_tensors(Unit *unit, RoutineTensors tensors, const char *qualifier)
{
    FOR_EACH (tensor, tensors) {
        int place = add_argument(unit, tensor->stage);
        DType type = tensor->stage->type;
        declare(unit, qualifier, type, tensor->by_value ? "" : "*restrict ", tensor->name);
        if (tensor->by_value)
            text_format(&unit->text, " = *(const %s *)$buffers[%d];\n", dtype_name(type), place);
        else
            text_format(&unit->text, " = $buffers[%d];\n", place);
    }
}

static void declare_names(Unit *unit)
{
    const RoutineCall *call = unit->call;
    declare_tensors(unit, call->results, "");
    declare_tensors(unit, call->operands, "const ");
    /* A const variable cannot size an initialised array, and an enumerator would be multiplied as an int. */
    FOR_EACH (constant, call->constants)
        text_format(&unit->text, "#undef %s\n#define %s (%" PRId64 "L)\n", constant->name, constant->name,
                    constant->value);
    FOR_EACH (variable, call->types) {
        declare(unit, "typedef ", variable->type, "", variable->name);
        text_format(&unit->text, ";\n");
    }
}

KernelSource emit_routine(Arena *arena, const RoutineCall *call)
{
    Unit unit = {arena, call, .text.arena = arena, .source.result_count = call->results.count};
    text_format(&unit.text, "%s", preamble);
    print_entry(&unit);
    const char *body = hoist_includes(&unit);
    text_format(&unit.text, "static void $body(void *const *$buffers)\n{\n");
    declare_names(&unit);
    text_format(&unit.text, "  {\n%s}}\n", body);
    unit.source.text = text_string(&unit.text);
    return unit.source;
}
