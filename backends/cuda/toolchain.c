#include "backends/cuda/toolchain.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "backends/cpu/discover.h"
#include "backends/cuda/nvrtc.h"

#define SOURCE_NAME "kernel.cu"

enum { MOST_THREADS = 8, THREAD_STACK_BYTES = 64 << 20, MEMORY_FOR_A_THREAD = 1 << 30 };
enum { QUOTED_BYTES = 1000 };

static const char *const routine_binaries[VENDOR_ROUTINE_COUNT] = {[VENDOR_GEMM] = "routine: gemm"};

typedef LIST(const char *) Options;

typedef struct {
    Nvrtc nvrtc;
    Options options;
} Toolchain;

VendorRoutine cuda_binary_routine(Bytes binary)
{
    for (int routine = VENDOR_NONE + 1; routine < VENDOR_ROUTINE_COUNT; routine++)
        if (binary.size == strlen(routine_binaries[routine]) &&
            memcmp(binary.data, routine_binaries[routine], binary.size) == 0)
            return routine;
    return VENDOR_NONE;
}

static Status toolchain_open(Arena *arena, const Target *target, Toolchain *toolchain)
{
    /* The stack's limit belongs to the whole process, so threads must not take turns to change it. */
    static const char *const usual[] = {"--std=c++17",      "--ftz=true",  "--prec-div=true",
                                        "--prec-sqrt=true", "--fmad=true", "--modify-stack-limit=false"};
    Nvrtc *nvrtc = &toolchain->nvrtc;
    TRY(nvrtc_open(target->gpu.architecture, (int)target->gpu.model, nvrtc));
    LIST_PUSH(arena, toolchain->options,
              arena_format(arena, "--gpu-architecture=%s_%d", nvrtc->makes_ptx ? "compute" : "sm",
                           nvrtc->architecture));
    for (int i = 0; i < COUNT_OF(usual); i++)
        LIST_PUSH(arena, toolchain->options, usual[i]);
    /* Otherwise it starts the driver, to keep a second copy of each kernel in the driver's cache. */
    if (nvrtc->version >= VERSION_OF(12, 9))
        LIST_PUSH(arena, toolchain->options, "--no-cache");
    return OK;
}

Status cuda_toolchain_identify(const Target *target, Hash *out_identity)
{
    Arena arena = {0};
    Toolchain toolchain = {0};
    Status status = toolchain_open(&arena, target, &toolchain);
    Hash identity = hash_bytes(&toolchain.nvrtc.version, sizeof toolchain.nvrtc.version);
    FOR_EACH (option, toolchain.options)
        identity = hash_extend_string(identity, *option);
    *out_identity = identity;
    arena_free(&arena);
    return status;
}

/* NVRTC writes "ops.op(3): error: ...", and everything else of ours "ops.op:3: error: ...". */
static const char *with_usual_location(Arena *arena, const char *line)
{
    const char *close = strstr(line, "): ");
    const char *open = close ? memrchr(line, '(', (size_t)(close - line)) : NULL;
    if (!open || open + 1 + strspn(open + 1, "0123456789") != close)
        return line;
    return arena_format(arena, "%.*s:%.*s%s", (int)(open - line), line, (int)(close - open - 1), open + 1,
                        close + 1);
}

/* The first line in which the compiler or the assembler finds fault with the source, or else all the log. */
static const char *find_complaint(Arena *arena, const char *log)
{
    for (char *rest = arena_format(arena, "%s", log); rest;) {
        const char *line = strsep(&rest, "\n");
        if (strstr(line, ": error") || strstr(line, ": catastrophic error") || strstr(line, "; error ") ||
            strstr(line, "ptxas error") || strstr(line, "ptxas fatal"))
            return with_usual_location(arena, line);
    }
    return log;
}

static const char *read_log(Arena *arena, const Nvrtc *nvrtc, NvrtcProgram program)
{
    size_t size = 0;
    if (!program || nvrtc->nvrtcGetProgramLogSize(program, &size) != NVRTC_SUCCESS)
        return "";
    char *log = arena_alloc(arena, size + 1);
    nvrtc->nvrtcGetProgramLog(program, log);
    return log;
}

static Status explain_failure(Arena *arena, const Nvrtc *nvrtc, const PlanKernel *kernel, NvrtcResult result,
                              const char *log)
{
    const char *complaint = find_complaint(arena, log);
    if (result == NVRTC_ERROR_OUT_OF_MEMORY)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "out of memory");
    if (result == NVRTC_ERROR_BUILTIN_OPERATION_FAILURE)
        return status_error(STATUS_FAILED_PRECONDITION,
                            "it needs libnvrtc-builtins.so.%d.%d: install that beside libnvrtc",
                            MAJOR_OF(nvrtc->version), MINOR_OF(nvrtc->version));
    if (result == NVRTC_ERROR_COMPILATION && kernel->is_hand_written)
        return status_error(STATUS_INVALID_ARGUMENT, "%.*s", QUOTED_BYTES, complaint);
    return status_error(STATUS_INTERNAL, "%s: %.*s", nvrtc->nvrtcGetErrorString(result), QUOTED_BYTES,
                        complaint);
}

static NvrtcResult read_binary(Arena *arena, const Nvrtc *nvrtc, NvrtcProgram program, Bytes *out_binary)
{
    size_t size = 0;
    NvrtcResult result =
        (nvrtc->makes_ptx ? nvrtc->nvrtcGetPTXSize : nvrtc->nvrtcGetCUBINSize)(program, &size);
    if (result != NVRTC_SUCCESS)
        return result;
    char *data = arena_alloc(arena, size);
    *out_binary = (Bytes){data, size};
    return (nvrtc->makes_ptx ? nvrtc->nvrtcGetPTX : nvrtc->nvrtcGetCUBIN)(program, data);
}

/* Short of memory, NVRTC's assembler reports an error in the source, and its optimiser aborts. Only errno
 * tells these from the real thing. */
static NvrtcResult run_nvrtc(const Toolchain *toolchain, NvrtcProgram program)
{
    errno = 0;
    NvrtcResult result =
        toolchain->nvrtc.nvrtcCompileProgram(program, toolchain->options.count, toolchain->options.items);
    return result != NVRTC_SUCCESS && errno == ENOMEM ? NVRTC_ERROR_OUT_OF_MEMORY : result;
}

static void exit_if_out_of_memory(int signal_number)
{
    (void)signal_number;
    if (errno == ENOMEM)
        _exit(EXIT_OUT_OF_MEMORY);
}

static Status compile_kernel(Arena *arena, const Toolchain *toolchain, const PlanKernel *kernel,
                             Bytes *out_binary)
{
    if (kernel->routine) {
        *out_binary = (Bytes){routine_binaries[kernel->routine], strlen(routine_binaries[kernel->routine])};
        return OK;
    }
    const Nvrtc *nvrtc = &toolchain->nvrtc;
    NvrtcProgram program = NULL;
    NvrtcResult result = nvrtc->nvrtcCreateProgram(&program, kernel->source, SOURCE_NAME, 0, NULL, NULL);
    if (result == NVRTC_SUCCESS)
        result = run_nvrtc(toolchain, program);
    if (result == NVRTC_SUCCESS)
        result = read_binary(arena, nvrtc, program, out_binary);
    Status status = OK;
    if (result != NVRTC_SUCCESS)
        status = explain_failure(arena, nvrtc, kernel, result, read_log(arena, nvrtc, program));
    if (program)
        nvrtc->nvrtcDestroyProgram(&program);
    return status_context(status, "NVRTC failed on the kernel for %s", kernel->label);
}

typedef struct {
    Toolchain toolchain;
    const KernelBatch *batch;

    pthread_mutex_t lock; /* over the rest, and calls of `built` */
    Arena *arena;
    size_t *lengths; /* of each source, with its NUL; 0 once it is taken */
    Status failure;  /* the first */
} Build;

/* The longest source goes first, so that the last to finish are short. Gives -1 when there is no more to do.
 */
static int take_next(Build *build)
{
    int next = -1;
    pthread_mutex_lock(&build->lock);
    for (int i = 0; i < build->batch->count && !build->failure; i++)
        if (build->lengths[i] > (next < 0 ? 0 : build->lengths[next]))
            next = i;
    if (next >= 0)
        build->lengths[next] = 0;
    pthread_mutex_unlock(&build->lock);
    return next;
}

static void hand_in(Build *build, int index, Status status, Bytes binary)
{
    pthread_mutex_lock(&build->lock);
    if (!status)
        build->batch->built(build->batch->context, index,
                            (Bytes){arena_copy(build->arena, binary.data, binary.size), binary.size});
    else if (!build->failure)
        build->failure = status;
    else
        status_free(status);
    pthread_mutex_unlock(&build->lock);
}

static void *compile_until_done(void *argument)
{
    Build *build = argument;
    for (int index; (index = take_next(build)) >= 0;) {
        Arena arena = {0};
        Bytes binary = {0};
        Status status = compile_kernel(&arena, &build->toolchain, build->batch->kernels[index], &binary);
        hand_in(build, index, status, binary);
        arena_free(&arena);
    }
    return NULL;
}

/* The threads share one limit on memory, which must not be met only because there are many of them. */
static int choose_width(int kernel_count)
{
    int cores = cpu_usable_cores(), width = cores < kernel_count ? cores : kernel_count;
    struct rlimit memory;
    getrlimit(RLIMIT_DATA, &memory);
    rlim_t affordable = memory.rlim_cur / MEMORY_FOR_A_THREAD;
    return affordable < (rlim_t)width ? (int)affordable : width;
}

/* This thread is one of the `width`, so the work is done even if no other can start. */
static void compile_on_threads(Build *build, int width)
{
    pthread_t others[MOST_THREADS - 1];
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    int started = 0;
    while (started < width - 1 && started < COUNT_OF(others) &&
           pthread_create(&others[started], &attributes, compile_until_done, build) == 0)
        started++;
    pthread_attr_destroy(&attributes);
    compile_until_done(build);
    for (int i = 0; i < started; i++)
        pthread_join(others[i], NULL);
}

Status cuda_toolchain_compile(Arena *arena, const Target *target, const KernelBatch *batch)
{
    Build build = {
        .batch = batch,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .arena = arena,
        .lengths = NEW_ARRAY(arena, size_t, batch->count),
    };
    TRY(toolchain_open(arena, target, &build.toolchain));
    for (int i = 0; i < batch->count; i++)
        build.lengths[i] = strlen(batch->kernels[i]->source) + 1;
    struct sigaction earlier;
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = exit_if_out_of_memory}, &earlier);
    compile_on_threads(&build, choose_width(batch->count));
    sigaction(SIGABRT, &earlier, NULL);
    return build.failure;
}
