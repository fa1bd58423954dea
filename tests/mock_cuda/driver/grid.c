/* Runs a grid on the calling thread, with a fiber for each thread of a block.
 *
 * A warp runs all the way to its next barrier before another starts, and a thread all the way to its next
 * shuffle. The direction changes with each barrier and each block, and shared memory starts as NaNs. So
 * whichever way a race goes, it is lost somewhere. */
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "tests/mock_cuda/driver/driver.h"

/* A thread may have 512 KiB of its own. The odd amount keeps the stacks' tops out of one cache set. */
enum { WARP = 32, MAX_THREADS = 1024, STACK_BYTES = (576 << 10) + 320 };

typedef enum { READY, AT_SHUFFLE, AT_BARRIER, FINISHED } FiberState;

/* For the compiler's own setjmp. swapcontext makes a system call, and libc's longjmp may refuse to change
 * stacks. */
typedef void *Place[5];

typedef struct {
    Place resume;
    MockIndex index;
    FiberState state;
    int site; /* of the barrier or shuffle, in the source */
    unsigned mask;
    int distance;
    unsigned long long sent, received;
} Fiber;

static Fiber fibers[MAX_THREADS], *running;
static int started_count;
static Place scheduler;
static const MockKernel *kernel;
static const void *parameters;
static CUresult failure;

/* It may not be in the function that has the setjmp. */
__attribute__((noinline, noreturn)) static void jump(Place place)
{
    __builtin_longjmp(place, 1);
}

static void pause_at(FiberState state, int site)
{
    running->state = state;
    running->site = site;
    if (!__builtin_setjmp(running->resume))
        jump(scheduler);
}

static void resume(Fiber *fiber)
{
    running = fiber;
    kernel->thread->thread = fiber->index;
    if (!__builtin_setjmp(scheduler))
        jump(fiber->resume);
}

static void fiber_main(void)
{
    for (;;) {
        pause_at(FINISHED, 0);
        kernel->run(parameters);
    }
}

static void start_fiber(int number)
{
    static char *stacks;
    if (!stacks)
        stacks = mmap(NULL, (size_t)MAX_THREADS * STACK_BYTES, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (stacks == MAP_FAILED)
        abort();
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = stacks + (size_t)number * STACK_BYTES, .ss_size = STACK_BYTES};
    context.uc_link = NULL;
    makecontext(&context, fiber_main, 0);
    running = &fibers[number];
    if (!__builtin_setjmp(scheduler))
        setcontext(&context);
}

static void barrier(int site)
{
    pause_at(AT_BARRIER, site);
}

static unsigned long long shuffle(int site, unsigned mask, unsigned long long bits, int distance)
{
    running->mask = mask;
    running->sent = bits;
    running->distance = distance;
    pause_at(AT_SHUFFLE, site);
    return running->received;
}

static void fail(int is_misaligned)
{
    failure = is_misaligned ? CUDA_ERROR_MISALIGNED_ADDRESS : CUDA_ERROR_ILLEGAL_ADDRESS;
    jump(scheduler);
}

static void catch_fault(int signal)
{
    (void)signal;
    fail(false);
}

static CUresult run_fiber(Fiber *fiber)
{
    resume(fiber);
    if (!failure)
        return CUDA_SUCCESS;
    MockIndex thread = fiber->index, block = kernel->thread->block;
    return mock_complain(failure, "thread (%u, %u, %u) of block (%u, %u, %u) used %s address", thread.x,
                         thread.y, thread.z, block.x, block.y, block.z,
                         failure == CUDA_ERROR_MISALIGNED_ADDRESS ? "a misaligned" : "an illegal");
}

/* A lane that has finished need not take part, but what is read from it is undefined. */
static CUresult exchange(Fiber *lanes, int count, const Fiber *leader)
{
    for (int i = 0; i < count; i++) {
        if (lanes[i].state == FINISHED)
            continue;
        REQUIRE(lanes[i].state == AT_SHUFFLE && lanes[i].site == leader->site && lanes[i].mask == UINT32_MAX,
                LAUNCH_FAILED,
                "divergent shuffle: the lanes of a warp did not all reach it, with a full mask");
        int source = (i ^ lanes[i].distance) % WARP;
        lanes[i].received =
            source < count && lanes[source].state != FINISHED ? lanes[source].sent : UINT64_MAX;
        lanes[i].state = READY;
    }
    return CUDA_SUCCESS;
}

static CUresult run_warp(Fiber *lanes, int count, bool is_backward)
{
    for (;;) {
        const Fiber *shuffling = NULL;
        for (int i = 0; i < count; i++) {
            Fiber *fiber = &lanes[is_backward ? count - 1 - i : i];
            if (fiber->state == READY)
                TRY(run_fiber(fiber));
            if (fiber->state == AT_SHUFFLE)
                shuffling = fiber;
        }
        if (!shuffling)
            return CUDA_SUCCESS;
        TRY(exchange(lanes, count, shuffling));
    }
}

static CUresult run_block(int count, bool is_backward)
{
    if (kernel->shared_start)
        memset(kernel->shared_start, 0xff, kernel->shared_end - kernel->shared_start);
    int warps = (count + WARP - 1) / WARP;
    do {
        for (int i = 0; i < count; i++)
            fibers[i].state = READY;
        for (int i = 0; i < warps; i++) {
            int first = WARP * (is_backward ? warps - 1 - i : i);
            TRY(run_warp(fibers + first, count - first < WARP ? count - first : WARP, is_backward));
        }
        for (int i = 1; i < count; i++)
            REQUIRE(fibers[i].state == fibers[0].state && fibers[i].site == fibers[0].site, LAUNCH_FAILED,
                    "divergent barrier: threads 0 and %d of a block did not reach the same one", i);
        is_backward = !is_backward;
    } while (fibers[0].state != FINISHED);
    return CUDA_SUCCESS;
}

static MockIndex index_of(uint64_t number, MockIndex size)
{
    return (MockIndex){number % size.x, number / size.x % size.y, number / size.x / size.y};
}

static CUresult run_blocks(MockIndex grid, MockIndex block)
{
    int count = (int)(block.x * block.y * block.z);
    while (started_count < count)
        start_fiber(started_count++);
    for (int i = 0; i < count; i++)
        fibers[i].index = index_of(i, block);
    for (uint64_t number = (uint64_t)grid.x * grid.y * grid.z; number-- > 0;) {
        kernel->thread->block = index_of(number, grid);
        TRY(run_block(count, number % 2));
    }
    return CUDA_SUCCESS;
}

CUresult grid_run(const MockKernel *chosen, MockIndex grid, MockIndex block, const void *values)
{
    kernel = chosen;
    parameters = values;
    failure = CUDA_SUCCESS;
    *kernel->thread = (MockThread){
        .block_size = block, .grid_size = grid, .barrier = barrier, .shuffle = shuffle, .fail = fail};

    struct sigaction catcher = {.sa_handler = catch_fault, .sa_flags = SA_NODEFER}, segment, bus;
    sigaction(SIGSEGV, &catcher, &segment);
    sigaction(SIGBUS, &catcher, &bus);
    CUresult result = run_blocks(grid, block);
    sigaction(SIGSEGV, &segment, NULL);
    sigaction(SIGBUS, &bus, NULL);
    if (result)
        started_count = 0; /* they were left in the middle of the kernel */
    return result;
}
