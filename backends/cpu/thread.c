#include "backends/cpu/thread.h"

#include <linux/futex.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__x86_64__)

enum { FLUSH_DENORMALS = 1 << 15 | 1 << 6 }; /* MXCSR's flush-to-zero and denormals-are-zero */

static uint64_t float_mode(void)
{
    return __builtin_ia32_stmxcsr();
}

void thread_restore_float_mode(uint64_t mode)
{
    __builtin_ia32_ldmxcsr((unsigned)mode);
}

void thread_pause(void)
{
    __builtin_ia32_pause();
}

#elif defined(__aarch64__)

enum { FLUSH_DENORMALS = 1 << 24 }; /* FPCR's FZ, which covers operands and results */

static uint64_t float_mode(void)
{
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

void thread_restore_float_mode(uint64_t mode)
{
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}

void thread_pause(void)
{
    __asm__ volatile("yield");
}

#else
#error "the cpu back end supports x86-64 and AArch64"
#endif

uint64_t thread_flush_denormals(void)
{
    uint64_t mode = float_mode();
    thread_restore_float_mode(mode | FLUSH_DENORMALS);
    return mode;
}

void thread_sleep_on(atomic_uint *word, unsigned value)
{
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, value, NULL, NULL, 0);
}

void thread_wake(atomic_uint *word, int count)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, count, NULL, NULL, 0);
}
