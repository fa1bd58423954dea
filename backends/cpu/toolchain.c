#include "backends/cpu/toolchain.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "backends/cpu/bundle.h"
#include "backends/cpu/discover.h"
#include "backends/cpu/job.h"
#include "common/file.h"

/* Linking no library, and packing the segments together, make the link quick and the binary small. The
 * schedule decides what is vectorised. */
#define COMMON_FLAGS                                                                      \
    "-std=gnu11 -O2 -fPIC -ffp-contract=fast -fno-math-errno -fno-trapping-math -fwrapv " \
    "-fno-strict-aliasing -fno-tree-vectorize -fno-stack-protector -fno-asynchronous-unwind-tables -pipe"
#define LINK_FLAGS "-shared -nostdlib -Wl,-z,noseparate-code,-z,norelro"
#define LIBRARY_FLAGS LINK_FLAGS " -lgcc"

#define AVX2_FLAGS "-mavx2 -mfma -mf16c"
#define AVX512_FLAGS AVX2_FLAGS " -mavx512f -mavx512vl -mavx512dq -mavx512bw -mprefer-vector-width=512"
#define FILE_ARGUMENTS "-o " JOB_OUTPUT " -x c -"

/* Otherwise GCC may keep an epilogue's constants in registers, and spill a product's inner loop. */
#define GCC_FLAGS "-fira-region=all"

/* A bundle becomes an object, from which a link picks out one kernel, and only what that needs. */
#define BUNDLE_FLAGS "-c -ffunction-sections -fdata-sections"
#define PICK_FLAGS \
    LINK_FLAGS " -o " JOB_OUTPUT " " JOB_OBJECT " -lgcc -Wl,--gc-sections,--version-script=" JOB_INPUT
#define PICK_SCRIPT "{ global: " KERNEL_SYMBOL "; local: *; };"

/* Hand-written code has no schedule. It is linked in full, with line numbers that are then stripped, so that
 * a missing function is found, and located, before a worker meets it. */
#define HAND_WRITTEN_FLAGS                                                                              \
    "-O3 -ftree-vectorize -Wfatal-errors -Werror=implicit-function-declaration -Werror=int-conversion " \
    "-Werror=incompatible-pointer-types -g1 -Wl,-z,defs,--strip-debug -lm -lc"

enum { LONGEST_OPTIMISED = 160 << 10, MOST_BRANCHES_AT_O2 = 250, MOST_BRANCHES_AT_O1 = 500 };
enum { MOST_BUNDLED = 24, LONGEST_BUNDLE = 128 << 10 };

static const char *compile_arguments(const Target *target)
{
    switch (target->isa) {
    case ISA_AVX512: return COMMON_FLAGS " " AVX512_FLAGS " " FILE_ARGUMENTS;
    case ISA_AVX2: return COMMON_FLAGS " " AVX2_FLAGS " " FILE_ARGUMENTS;
    default: return COMMON_FLAGS " " FILE_ARGUMENTS;
    }
}

static Status ask_version(Arena *arena, Words *out_command, Bytes *out_version)
{
    TRY(job_command(arena, "--version", out_command));
    return job_run_simple(arena, out_command, NULL, out_version);
}

static Status identify(Arena *arena, const Target *target, Hash *out_identity)
{
    Words command = {0};
    Bytes version = {"", 0};
    TRY(ask_version(arena, &command, &version));

    /* Two architectures may share a home folder, and their compilers a version. */
    struct utsname system;
    uname(&system);
    Hash identity = hash_extend_string(hash_bytes(version.data, version.size), system.machine);
    for (int i = 1; i < command.count - 1; i++)
        identity = hash_extend_string(identity, command.items[i]);
    *out_identity = hash_extend_string(hash_extend_string(identity, compile_arguments(target)),
                                       GCC_FLAGS LIBRARY_FLAGS HAND_WRITTEN_FLAGS);
    return OK;
}

Status toolchain_identify(const Target *target, Hash *out_identity)
{
    Arena arena = {0};
    Status status = identify(&arena, target, out_identity);
    arena_free(&arena);
    return status;
}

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

/* A kernel, on its way to a binary. */
typedef struct {
    int index; /* in the batch */
    const PlanKernel *kernel;
    size_t length;
    const char *flags;
    bool goes_alone;
    Bytes object; /* of its bundle, once that is compiled */
    int place;    /* in that bundle */
} Piece;

typedef LIST(Piece) Pieces;

typedef struct {
    Job job;
    Pieces pieces; /* several are a bundle */
} Step;

typedef struct {
    Arena *arena;
    const KernelBatch *batch;
    const Target *target;
    bool is_gcc;
    Pieces waiting; /* the next is last */
    Step *steps;
    struct pollfd *endings;
    int running, width;
} Build;

static Status start_job(Build *build, const char *arguments, const char *input, Bytes object, Job *job)
{
    Words command = {0};
    TRY(job_command(build->arena, arguments, &command));
    return job_start(&command, input, object, job);
}

static const char *arguments_with(const Build *build, const char *kind, const char *flags)
{
    return arena_format(build->arena, "%s %s %s %s", compile_arguments(build->target),
                        build->is_gcc ? GCC_FLAGS : "", kind, flags);
}

static Status start_alone(Build *build, const Piece *piece, Job *job)
{
    job->is_hand_written = piece->kernel->is_hand_written;
    if (!piece->object.size)
        return start_job(build, arguments_with(build, LIBRARY_FLAGS, piece->flags), piece->kernel->source,
                         (Bytes){0}, job);
    const char *arguments =
        arena_format(build->arena, PICK_FLAGS ",--defsym=" KERNEL_SYMBOL "=" BUNDLED_SYMBOL, piece->place);
    return start_job(build, arguments, PICK_SCRIPT, piece->object, job);
}

static Status start_bundle(Build *build, Pieces pieces, Job *job)
{
    Text source = {.arena = build->arena};
    for (int i = 0; i < pieces.count; i++)
        bundle_add(&source, pieces.items[i].kernel->source, i);
    return start_job(build, arguments_with(build, BUNDLE_FLAGS, ""), text_string(&source), (Bytes){0}, job);
}

/* The compiler takes as long to start as to compile a small kernel, so several go together. Bundles shrink
 * with the work that is left, so that all cores finish at about the same time. */
static Pieces take_pieces(Build *build)
{
    size_t left = 0, length = 0;
    FOR_EACH (piece, build->waiting)
        left += piece->length;
    size_t share = left / (2 * (size_t)build->width);
    Pieces taken = {0};
    while (build->waiting.count > 0 && taken.count < MOST_BUNDLED && length <= share &&
           length <= LONGEST_BUNDLE) {
        const Piece *next = &build->waiting.items[build->waiting.count - 1];
        if (taken.count > 0 && (next->goes_alone || taken.items[0].goes_alone))
            break;
        LIST_PUSH(build->arena, taken, *next);
        length += next->length;
        build->waiting.count--;
    }
    return taken;
}

static Status start_next(Build *build)
{
    Step *step = &build->steps[build->running];
    *step = (Step){.pieces = take_pieces(build)};
    TRY(step->pieces.count == 1 ? start_alone(build, step->pieces.items, &step->job)
                                : start_bundle(build, step->pieces, &step->job));
    build->running++;
    return OK;
}

static Step take_ended(Build *build)
{
    for (int i = 0; i < build->running; i++)
        build->endings[i] = (struct pollfd){.fd = build->steps[i].job.process.pidfd, .events = POLLIN};
    (void)TEMP_FAILURE_RETRY(poll(build->endings, (nfds_t)build->running, -1));
    int ended = 0;
    while (ended < build->running - 1 && !build->endings[ended].revents)
        ended++;
    Step step = build->steps[ended];
    build->steps[ended] = build->steps[--build->running];
    return step;
}

/* Each is then picked out of `object`, or without one, compiled by itself. */
static void queue_alone(Build *build, Pieces pieces, Bytes object)
{
    for (int i = 0; i < pieces.count; i++) {
        Piece piece = pieces.items[i];
        piece.goes_alone = true;
        piece.object = object;
        piece.place = i;
        LIST_PUSH(build->arena, build->waiting, piece);
    }
}

/* Only a kernel that fails by itself is to blame. */
static Status finish_any(Build *build)
{
    Step step = take_ended(build);
    const Piece *first = step.pieces.items;
    Bytes output = {0};
    Status failure = job_finish(build->arena, &step.job, true, &output);
    if (step.pieces.count > 1 || (failure && first->object.size)) {
        queue_alone(build, step.pieces, failure ? (Bytes){0} : output);
        status_free(failure);
        return OK;
    }
    TRY(status_context(failure, "the C compiler failed on the kernel for %s", first->kernel->label));
    build->batch->built(build->batch->context, first->index, output);
    return OK;
}

/* A compiler that cannot build an empty function is at fault itself. */
static Status assign_blame(Build *build, Status failure)
{
    Words command = {0};
    Bytes binary;
    Status broken = job_command(build->arena, arguments_with(build, LIBRARY_FLAGS, ""), &command);
    if (!broken)
        broken = job_run_simple(build->arena, &command, "void " KERNEL_SYMBOL "(void) {}", &binary);
    if (!broken)
        return failure;
    status_free(failure);
    return broken;
}

static int compare_lengths(const void *left, const void *right)
{
    const Piece *a = left, *b = right;
    return a->length != b->length ? (a->length < b->length ? -1 : 1) : b->index - a->index;
}

/* The longest source goes first, so that the last to finish are short. */
static void queue_kernels(Build *build)
{
    for (int i = 0; i < build->batch->count; i++) {
        const PlanKernel *kernel = build->batch->kernels[i];
        const char *flags = further_flags(kernel);
        LIST_PUSH(build->arena, build->waiting,
                  (Piece){i, kernel, strlen(kernel->source), flags, .goes_alone = *flags});
    }
    if (build->waiting.count)
        qsort(build->waiting.items, (size_t)build->waiting.count, sizeof(Piece), compare_lengths);
}

Status toolchain_compile(Arena *arena, const Target *target, const KernelBatch *batch)
{
    Words command = {0};
    Bytes version = {"", 0};
    TRY(ask_version(arena, &command, &version));
    Build build = {.arena = arena, .batch = batch, .target = target, .width = cpu_usable_cores()};
    build.is_gcc = strstr(version.data, "Free Software Foundation");
    build.steps = NEW_ARRAY(arena, Step, build.width);
    build.endings = NEW_ARRAY(arena, struct pollfd, build.width);
    queue_kernels(&build);

    Status status = OK;
    while (build.running > 0 || (!status && build.waiting.count > 0)) {
        bool may_start = !status && build.waiting.count > 0 && build.running < build.width;
        Status outcome = may_start ? start_next(&build) : finish_any(&build);
        if (status)
            status_free(outcome);
        else
            status = outcome;
    }
    return status ? assign_blame(&build, status) : OK;
}
