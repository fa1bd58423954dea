#include "backends/cpu/toolchain.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "backends/cpu/discover.h"
#include "common/file.h"
#include "common/process.h"
#include "common/shared_memory.h"

#define ADVICE "install gcc or clang (apt install gcc), or set CC in the daemon's environment"

/* Linking no library, and packing the segments together, make the link quick and the binary small. The
 * schedule decides what is vectorised. */
#define COMMON_FLAGS                                                                                       \
    "-std=gnu11 -O2 -fPIC -shared -ffp-contract=fast -fno-math-errno -fno-trapping-math -fwrapv "          \
    "-fno-strict-aliasing -fno-tree-vectorize -fno-stack-protector -fno-asynchronous-unwind-tables -pipe " \
    "-nostdlib -Wl,-z,noseparate-code,-z,norelro"
#define AVX2_FLAGS "-mavx2 -mfma -mf16c"
#define AVX512_FLAGS AVX2_FLAGS " -mavx512f -mavx512vl -mavx512dq -mavx512bw -mprefer-vector-width=512"
#define FILE_ARGUMENTS "-o /proc/self/fd/3 -x c - -lgcc"

/* Hand-written code has no schedule. It is linked in full, with line numbers that are then stripped, so that
 * a missing function is found, and located, before a worker meets it. */
#define HAND_WRITTEN_FLAGS                                                                              \
    "-O3 -ftree-vectorize -Wfatal-errors -Werror=implicit-function-declaration -Werror=int-conversion " \
    "-Werror=incompatible-pointer-types -g1 -Wl,-z,defs,--strip-debug -lm -lc"

enum { MAX_OUTPUT = 1 << 28, QUOTED_BYTES = 1000 };
enum { LONGEST_OPTIMISED = 160 << 10, MOST_BRANCHES_AT_O2 = 250, MOST_BRANCHES_AT_O1 = 500 };

typedef LIST(const char *) Words;

/* One run of the compiler. */
typedef struct {
    Process process;
    int messages, binary; /* memfds */
    int index;            /* in its batch */
    bool is_hand_written;
} Job;

static void add_words(Arena *arena, Words *words, const char *text)
{
    char *rest = arena_format(arena, "%s", text);
    while (rest) {
        const char *word = strsep(&rest, " \t");
        if (*word)
            LIST_PUSH(arena, *words, word);
    }
}

static bool is_program(const char *path)
{
    struct stat about;
    return stat(path, &about) == 0 && S_ISREG(about.st_mode) && access(path, X_OK) == 0;
}

static const char *find_program(Arena *arena, const char *name)
{
    if (strchr(name, '/'))
        return is_program(name) ? name : NULL;
    const char *search = getenv("PATH");
    char *rest = arena_format(arena, "%s", search ? search : "/usr/bin:/bin");
    while (rest) {
        const char *path = arena_format(arena, "%s/%s", strsep(&rest, ":"), name);
        if (is_program(path))
            return path;
    }
    return NULL;
}

/* The compiler's path, any further words of $CC, the words of `arguments`, and a NULL. */
static Status make_command(Arena *arena, const char *arguments, Words *out_command)
{
    static const char *const usual[] = {"cc", "gcc", "clang"};
    Words command = {0};
    const char *chosen = getenv("CC");
    add_words(arena, &command, chosen ? chosen : "");
    for (int i = 0; i < COUNT_OF(usual) && command.count == 0; i++)
        if (find_program(arena, usual[i]))
            add_words(arena, &command, usual[i]);
    if (command.count == 0)
        return status_error(STATUS_FAILED_PRECONDITION, "no C compiler is on the PATH: " ADVICE);
    command.items[0] = find_program(arena, command.items[0]);
    if (!command.items[0])
        return status_error(STATUS_FAILED_PRECONDITION, "no C compiler \"%s\", which CC names: " ADVICE,
                            chosen);
    add_words(arena, &command, arguments);
    LIST_PUSH(arena, command, NULL);
    *out_command = command;
    return OK;
}

static const char *compile_arguments(const Target *target)
{
    switch (target->isa) {
    case ISA_AVX512: return COMMON_FLAGS " " AVX512_FLAGS " " FILE_ARGUMENTS;
    case ISA_AVX2: return COMMON_FLAGS " " AVX2_FLAGS " " FILE_ARGUMENTS;
    default: return COMMON_FLAGS " " FILE_ARGUMENTS;
    }
}

static void job_close(Job *job)
{
    file_close(&job->messages);
    file_close(&job->binary);
}

/* The compiler stays in our process group, so that whoever kills a compile process kills it too. */
static Status job_start(const Words *command, const char *source, Job *job)
{
    int input;
    TRY(shared_memory_from_bytes("source", (Bytes){source, strlen(source)}, &input));
    lseek(input, 0, SEEK_SET);
    job->messages = memfd_create("messages", MFD_CLOEXEC);
    job->binary = memfd_create("binary", MFD_CLOEXEC);
    int files[] = {input, job->messages, job->messages, job->binary};
    ProcessOptions options = {
        .program = command->items[0],
        .arguments = command->items,
        .files = files,
        .file_count = COUNT_OF(files),
    };
    Status status = job->messages < 0 || job->binary < 0 ? status_from_errno(errno, "cannot make a memfd")
                                                         : process_start(&options, &job->process);
    close(input);
    if (status)
        job_close(job);
    return status;
}

static Status read_from_start(Arena *arena, int file, Bytes *out_bytes)
{
    lseek(file, 0, SEEK_SET);
    return file_read_open(arena, file, "the C compiler's output", MAX_OUTPUT, out_bytes);
}

/* The first line in which the compiler or linker finds fault with the source, or NULL. */
static const char *find_complaint(Arena *arena, const char *printed)
{
    for (char *rest = arena_format(arena, "%s", printed); rest;) {
        const char *line = strsep(&rest, "\n");
        if (strstr(line, ": error: ") || strstr(line, ": fatal error: ") || strstr(line, ": Error: ") ||
            strstr(line, ": undefined reference"))
            return line;
    }
    return NULL;
}

static Status explain_failure(Arena *arena, const Job *job, Status ending, const char *printed)
{
    bool exhausted = strstr(printed, "out of memory") || strstr(printed, "memory exhausted") ||
                     strstr(printed, "No space left");
    const char *complaint = job->is_hand_written && !exhausted ? find_complaint(arena, printed) : NULL;
    if (complaint)
        return status_error(STATUS_INVALID_ARGUMENT, "%.*s", QUOTED_BYTES, complaint);
    return status_error(exhausted ? STATUS_RESOURCE_EXHAUSTED : STATUS_INTERNAL, "%s%s%.*s",
                        status_message(ending), *printed ? ": " : "", QUOTED_BYTES, printed);
}

/* Waits for the job, and gives the binary, or with `wants_binary` false what the compiler printed. */
static Status job_finish(Arena *arena, Job *job, bool wants_binary, Bytes *out_bytes)
{
    Status ending = process_wait(&job->process);
    Status status = read_from_start(arena, wants_binary && !ending ? job->binary : job->messages, out_bytes);
    if (!status && ending)
        status = explain_failure(arena, job, ending, out_bytes->data);
    else if (!status && wants_binary && out_bytes->size == 0)
        status = status_error(STATUS_INTERNAL, "it wrote no library");
    status_free(ending);
    job_close(job);
    return status;
}

/* Runs a command that any working compiler can carry out. */
static Status run_simple(Arena *arena, const Words *command, const char *source, Bytes *out_bytes)
{
    Job job = {0};
    Status failure = job_start(command, source ? source : "", &job);
    if (!failure)
        failure = job_finish(arena, &job, source != NULL, out_bytes);
    if (!failure || status_code(failure) == STATUS_RESOURCE_EXHAUSTED)
        return failure;
    Status status = status_error(STATUS_FAILED_PRECONDITION, "the C compiler %s does not work (%s): " ADVICE,
                                 command->items[0], status_message(failure));
    status_free(failure);
    return status;
}

static Status identify(Arena *arena, const Target *target, Hash *out_identity)
{
    Words command = {0};
    Bytes version = {0};
    TRY(make_command(arena, "--version", &command));
    TRY(run_simple(arena, &command, NULL, &version));

    /* Two architectures may share a home folder, and their compilers a version. */
    struct utsname system;
    uname(&system);
    Hash identity = hash_extend_string(hash_bytes(version.data, version.size), system.machine);
    for (int i = 1; i < command.count - 1; i++)
        identity = hash_extend_string(identity, command.items[i]);
    *out_identity =
        hash_extend_string(hash_extend_string(identity, compile_arguments(target)), HAND_WRITTEN_FLAGS);
    return OK;
}

Status toolchain_identify(const Target *target, Hash *out_identity)
{
    Arena arena = {0};
    Status status = identify(&arena, target, out_identity);
    arena_free(&arena);
    return status;
}

typedef struct {
    Arena *arena;
    const KernelBatch *batch;
    const Target *target;
    Words command; /* the usual one */
    bool *started; /* for each kernel */
    size_t *lengths;
    Job *jobs;
    struct pollfd *endings;
    int running;
} Build;

/* The time to optimise grows with the square of a function's length, and above all of its branches. */
static const char *further_flags(const PlanKernel *kernel)
{
    if (kernel->is_hand_written)
        return HAND_WRITTEN_FLAGS;
    int branches = 0;
    for (const char *at = kernel->source; (at = strstr(at, "if (")); at++)
        branches++;
    return branches > MOST_BRANCHES_AT_O1 || strlen(kernel->source) > LONGEST_OPTIMISED ? "-Og"
           : branches > MOST_BRANCHES_AT_O2                                             ? "-O1"
                                                                                        : "";
}

/* The longest source goes first, so that the last to finish are short. */
static Status start_next(Build *build)
{
    int next = -1;
    for (int i = 0; i < build->batch->count; i++)
        if (!build->started[i] && (next < 0 || build->lengths[i] > build->lengths[next]))
            next = i;
    Job *job = &build->jobs[build->running];
    job->index = next;
    const PlanKernel *kernel = build->batch->kernels[next];
    job->is_hand_written = kernel->is_hand_written;
    Words command = {0};
    TRY(make_command(
        build->arena,
        arena_format(build->arena, "%s %s", compile_arguments(build->target), further_flags(kernel)),
        &command));
    TRY(job_start(&command, kernel->source, job));
    build->started[next] = true;
    build->running++;
    return OK;
}

static Status finish_any(Build *build)
{
    for (int i = 0; i < build->running; i++)
        build->endings[i] = (struct pollfd){.fd = build->jobs[i].process.pidfd, .events = POLLIN};
    (void)TEMP_FAILURE_RETRY(poll(build->endings, (nfds_t)build->running, -1));
    int ended = 0;
    while (ended < build->running - 1 && !build->endings[ended].revents)
        ended++;
    Job job = build->jobs[ended];
    build->jobs[ended] = build->jobs[--build->running];

    const KernelBatch *batch = build->batch;
    Bytes binary = {0};
    TRY(status_context(job_finish(build->arena, &job, true, &binary),
                       "the C compiler failed on the kernel for %s", batch->kernels[job.index]->label));
    batch->built(batch->context, job.index, binary);
    return OK;
}

/* A compiler that cannot build an empty function is at fault itself. */
static Status assign_blame(Build *build, Status failure)
{
    Bytes binary;
    Status broken = run_simple(build->arena, &build->command, "void " KERNEL_SYMBOL "(void) {}", &binary);
    if (!broken)
        return failure;
    status_free(failure);
    return broken;
}

Status toolchain_compile(Arena *arena, const Target *target, const KernelBatch *batch)
{
    int width = cpu_usable_cores();
    Build build = {
        .arena = arena,
        .batch = batch,
        .target = target,
        .started = NEW_ARRAY(arena, bool, batch->count),
        .lengths = NEW_ARRAY(arena, size_t, batch->count),
        .jobs = NEW_ARRAY(arena, Job, width),
        .endings = NEW_ARRAY(arena, struct pollfd, width),
    };
    TRY(make_command(arena, compile_arguments(target), &build.command));
    for (int i = 0; i < batch->count; i++)
        build.lengths[i] = strlen(batch->kernels[i]->source);

    Status status = OK;
    for (int i = 0; i < batch->count && !status; i++) {
        status = start_next(&build);
        if (!status && build.running == width)
            status = finish_any(&build);
    }
    while (build.running > 0) {
        Status later = finish_any(&build);
        if (status)
            status_free(later);
        else
            status = later;
    }
    return status ? assign_blame(&build, status) : OK;
}
