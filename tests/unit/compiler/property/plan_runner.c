#include "tests/unit/compiler/property/plan_runner.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "backends/cpu/toolchain.h"
#include "tests/unit/compiler/property/plan_buffers.h"

enum { LONGEST_OPTIMISED = 4000 };

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
enum { SLAB_PERCENT = 0 };
#else
#define ASAN_POISON_MEMORY_REGION(start, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(start, size) ((void)0)
enum { SLAB_PERCENT = 50 };
#endif

/* Pages that fault lie on both sides of `pages`. */
typedef struct {
    unsigned char *pages, *data;
    size_t pages_size, size;
} Fenced;

typedef struct {
    Arena *arena;
    Random *random;
    const PlanRunner *runner;
    const int64_t *sizes;
    LIST(Fenced) fenced;
    void **buffers;
    unsigned char *slab; /* NULL where each of its buffers is fenced by itself */
} Run;

/* Short kernels are built as the daemon builds them. Optimising a long one can take gcc ten seconds, which
 * are better spent on more cases. */
static const PlanKernel *quick_to_build(Arena *arena, const PlanKernel *kernel)
{
    if (strlen(kernel->source) <= LONGEST_OPTIMISED)
        return kernel;
    PlanKernel *plain = arena_copy(arena, kernel, sizeof *kernel);
    plain->source = arena_format(arena, "#pragma GCC optimize(\"O0\")\n%s", kernel->source);
    return plain;
}

Status plan_runner_open(Arena *arena, const Plan *plan, SourceFile file, const Target *target,
                        PlanRunner *out_runner)
{
    int count = plan->kernels.count;
    *out_runner = (PlanRunner){plan, file, NEW_ARRAY(arena, KernelLibrary, count)};
    const PlanKernel **kernels = NEW_ARRAY(arena, const PlanKernel *, count);
    Bytes *binaries = NEW_ARRAY(arena, Bytes, count);
    for (int i = 0; i < count; i++)
        kernels[i] = quick_to_build(arena, &plan->kernels.items[i]);
    TRY(toolchain_compile(arena, target, &(KernelBatch){kernels, count, kernel_batch_keep, binaries}));
    for (int i = 0; i < count; i++)
        TRY(library_open(binaries[i], &out_runner->libraries[i]));
    return OK;
}

void plan_runner_close(PlanRunner *runner)
{
    for (int i = 0; runner->plan && i < runner->plan->kernels.count; i++) {
        if (runner->libraries[i].handle)
            library_close(&runner->libraries[i]);
    }
    runner->plan = NULL;
}

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

/* With `contents`, the memory is read-only. */
static void *allocate_fenced(Run *run, int64_t size, size_t alignment, const void *contents)
{
    size_t page = page_size();
    Fenced fenced = {.size = (size_t)size, .pages_size = ((size_t)size / page + 1) * page};
    unsigned char *mapping =
        mmap(NULL, fenced.pages_size + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED || mprotect(mapping + page, fenced.pages_size, PROT_READ | PROT_WRITE) != 0)
        abort();
    fenced.pages = fenced.data = mapping + page;
    if (random_percent(run->random, 70))
        fenced.data += (fenced.pages_size - fenced.size) / alignment * alignment;
    memset(fenced.pages, MARGIN_BYTE, fenced.pages_size);
    memset(fenced.data, NAN_BYTE, fenced.size);
    if (contents) {
        memcpy(fenced.data, contents, fenced.size);
        mprotect(fenced.pages, fenced.pages_size, PROT_READ);
    }
    ASAN_POISON_MEMORY_REGION(fenced.pages, fenced.pages_size);
    ASAN_UNPOISON_MEMORY_REGION(fenced.data, fenced.size);
    LIST_PUSH(run->arena, run->fenced, fenced);
    return fenced.data;
}

__attribute__((no_sanitize_address)) static Status check_margins(const Run *run)
{
    FOR_EACH (fenced, run->fenced) {
        for (const unsigned char *at = fenced->pages; at < fenced->pages + fenced->pages_size; at++) {
            if ((at < fenced->data || at >= fenced->data + fenced->size) && *at != MARGIN_BYTE)
                return status_error(STATUS_INTERNAL, "it wrote byte %td of a buffer of %zu",
                                    at - fenced->data, fenced->size);
        }
    }
    return OK;
}

static Status place_buffer(Run *run, const PlanBuffer *buffer, const Tensor *inputs, void **out_memory)
{
    const void *contents;
    TRY(buffer_contents(run->runner->plan, run->runner->file, buffer, inputs, run->sizes, &contents));
    *out_memory = buffer->home == BUFFER_SLAB && run->slab
                      ? run->slab + run->sizes[buffer->slab_offset]
                      : allocate_fenced(run, run->sizes[buffer->bytes], 1, contents);
    return OK;
}

static Status run_launch(Run *run, const PlanLaunch *launch)
{
    void **buffers = NEW_ARRAY(run->arena, void *, launch->buffers.count);
    const int64_t *sizes = launch_sizes(run->arena, launch, run->sizes);
    for (int i = 0; i < launch->buffers.count; i++)
        buffers[i] = run->buffers[launch->buffers.items[i]];
    int64_t scratch_bytes = run->sizes[launch->scratch_bytes];
    void *scratch = allocate_fenced(run, scratch_bytes, BUFFER_ALIGNMENT, NULL);
    KernelFunction *kernel = run->runner->libraries[launch->kernel].function;
    for (int64_t last = run->sizes[launch->tasks], first; last > 0; last = first) {
        first = random_below(run->random, (int)last);
        memset(scratch, NAN_BYTE, (size_t)scratch_bytes);
        atomic_bool stop = false;
        KernelWatch watch = {.stop = &stop};
        if (kernel(buffers, sizes, first, last, scratch, &watch))
            return describe_fault(watch.fault);
    }
    return check_margins(run);
}

static Status run_launches(Run *run, PlanLaunches launches)
{
    FOR_EACH (launch, launches)
        TRY(status_context(run_launch(run, launch), "the kernel of \"%s\"", launch->stage));
    return OK;
}

static Status collect_output(const Run *run, const PlanBuffer *buffer, Tensor *out_tensor)
{
    const Plan *plan = run->runner->plan;
    TRY(describe_output(plan, buffer, run->sizes, out_tensor));
    out_tensor->data =
        arena_copy(run->arena, run->buffers[buffer - plan->buffers.items], (size_t)tensor_bytes(out_tensor));
    return OK;
}

static Status run_plan(Run *run, const Tensor *inputs, Tensor *out_outputs)
{
    const Plan *plan = run->runner->plan;
    if (random_percent(run->random, SLAB_PERCENT))
        run->slab = allocate_fenced(run, run->sizes[plan->slab_bytes], BUFFER_ALIGNMENT, NULL);
    for (int i = 0; i < plan->buffers.count; i++)
        TRY(place_buffer(run, &plan->buffers.items[i], inputs, &run->buffers[i]));
    TRY(run_launches(run, plan->prepare));
    TRY(run_launches(run, plan->launches));
    FOR_EACH (buffer, plan->buffers) {
        if (buffer->home == BUFFER_OUTPUT)
            TRY(collect_output(run, buffer, &out_outputs[buffer->index]));
    }
    return OK;
}

Status plan_runner_run(Arena *arena, Random *random, const PlanRunner *runner, const Tensor *inputs,
                       const int64_t *sizes, Tensor *out_outputs)
{
    Run run = {arena, random, runner, sizes,
               .buffers = NEW_ARRAY(arena, void *, runner->plan->buffers.count)};
    Status status = run_plan(&run, inputs, out_outputs);
    FOR_EACH (fenced, run.fenced) {
        ASAN_UNPOISON_MEMORY_REGION(fenced->pages, fenced->pages_size);
        munmap(fenced->pages - page_size(), fenced->pages_size + 2 * page_size());
    }
    return status;
}
