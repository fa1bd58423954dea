/* Prints the function around a kernel's statements, with the parameters that compiler/plan/plan.h gives. */
#include "compiler/emit/printer.h"
#include "compiler/plan/plan.h"

/* The work is a function of its own, since compilers trust `restrict` only on parameters. */
const char *printer_cpu_frame(Printer *printer, const char *body)
{
    Text parameters = {.arena = printer->arena}, arguments = {.arena = printer->arena};
    for (int i = 0; i < printer->source.arguments.count; i++) {
        text_format(&parameters, "%s%s *restrict b%d, ", i ? "const " : "",
                    printer_type(printer->source.arguments.items[i]->type, 1), i);
        text_format(&arguments, "buffers[%d], ", i);
    }
    printer->text = (Text){.arena = printer->arena};
    for (int i = 0; i < printer->scratch.count; i++) {
        const Buffer *buffer = printer->scratch.items[i];
        printer_begin(printer, &buffer->offset, 1);
        text_format(&parameters, "%s *restrict s%d, ", printer_type(buffer->type, 1), i);
        text_format(&arguments, "(void *)(scratch + %s), ", printer_value(printer, buffer->offset));
    }
    Text sizes = {.arena = printer->arena};
    for (int i = 0; i < printer->source.dims.count; i++) {
        text_format(&parameters, "i64 n%d, ", i);
        text_format(&arguments, "n%d, ", i);
        text_format(&sizes, "  i64 n%d = sizes[%d];\n", i, i);
    }
    return arena_format(
        printer->arena,
        "\nstatic __attribute__((noinline)) int run(%si64 first, i64 last, i64 *fault)\n{\n%s  return "
        "0;\n}\n\n"
        "int " KERNEL_SYMBOL
        "(void *const *buffers, const i64 *sizes, i64 first, i64 last, char *scratch, i64 *fault)\n{\n"
        "%s%s  return run(%sfirst, last, fault);\n}\n",
        text_string(&parameters), body, text_string(&sizes), text_string(&printer->text),
        text_string(&arguments));
}

static void add_buffer_parameter(Printer *printer, Text *parameters, int number)
{
    const GpuSpellings *gpu = printer->dialect->gpu;
    const char *type = arena_format(printer->arena, "%s%s%s *", gpu->global, number ? "const " : "",
                                    printer_type(printer->source.arguments.items[number]->type, 1));
    if (!gpu->passes_offsets) {
        text_format(parameters, "%s%s b%d, ", type, gpu->restricted, number);
        return;
    }
    text_format(parameters, "%schar *memory%d, i64 offset%d, ", gpu->global, number, number);
    printer_line(printer, "%s%s b%d = (%s)(memory%d + offset%d);", type, gpu->restricted, number, type,
                 number, number);
}

static void declare_indices(Printer *printer, const LaunchLevel *level, const char *const *spellings)
{
    for (int axis = 0; axis < 3; axis++) {
        const char *name = expr_map_get(&printer->names, level->index[axis]);
        if (name)
            printer_line(printer, "%s %s = %s;", dtype_name(printer->index_type), name, spellings[axis]);
    }
}

/* The most that are live at once. */
static int64_t count_register_words(const Stmt *stmt)
{
    if (!stmt)
        return 0;
    int64_t most = count_register_words(stmt->body), other = count_register_words(stmt->otherwise);
    most = other > most ? other : most;
    FOR_EACH (child, stmt->children) {
        other = count_register_words(*child);
        most = other > most ? other : most;
    }
    bool allocates = stmt->kind == STMT_ALLOCATE && stmt->buffer->storage == STORAGE_REGISTERS;
    return most + (allocates
                       ? stmt->buffer->count->value.integer * (dtype_size(stmt->buffer->type) > 4 ? 2 : 1)
                       : 0);
}

const char *printer_gpu_frame(Printer *printer, const Kernel *kernel, const char *body)
{
    const GpuSpellings *gpu = printer->dialect->gpu;
    Text head = {.arena = printer->arena}, parameters = {.arena = printer->arena};
    printer->text = (Text){.arena = printer->arena};
    FOR_EACH (buffer, printer->in_shared)
        printer_line(printer, "%s %s;", gpu->shared, printer_array(printer, *buffer));
    for (int i = 0; i < printer->source.arguments.count; i++)
        add_buffer_parameter(printer, &parameters, i);
    for (int i = 0; i < printer->source.dims.count; i++) {
        text_format(&parameters, "i64 size%d, ", i);
        printer_line(printer, "%s n%d = size%d;", dtype_name(printer->index_type), i, i);
    }
    declare_indices(printer, &kernel->blocks, gpu->block_index);
    declare_indices(printer, &kernel->threads, gpu->thread_index);
    KernelNeeds needs = {.register_words = count_register_words(kernel->body)};
    for (int axis = 0; axis < 3; axis++)
        needs.threads[axis] = kernel->threads.count[axis]->value.integer;
    gpu->print_head(&head, &needs);
    return arena_format(printer->arena, "\n%s(%s%si64 *fault, i32 tag)\n{\n%s%s}\n", text_string(&head),
                        text_string(&parameters), gpu->global, text_string(&printer->text), body);
}
