/* What the pool needs from the processor and the kernel. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* Has the calling thread read and write denormals as zero. Returns the mode that it had. */
uint64_t thread_flush_denormals(void);
void thread_restore_float_mode(uint64_t mode);

/* One step of a spin, which leaves the core to its other hardware thread. */
void thread_pause(void);

/* Sleeps if `*word` is still `value`. It may return for no reason. */
void thread_sleep_on(atomic_uint *word, unsigned value);

/* Wakes up to `count` of its sleepers, the earliest first. */
void thread_wake(atomic_uint *word, int count);
