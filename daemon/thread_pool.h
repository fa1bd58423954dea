/* How libuv's threads are shared out. Work that callers can pile up or stall has a bound, so that some are
 * always left for new connections, loads and the store. */
#pragma once

enum {
    THREADS_FOR_JSON = 2,
    THREADS_FOR_FERRIES = 8,
    THREADS_FOR_ONE_USERS_FERRIES = 2, /* a user can stall writes to its own memory at will */
    THREADS_FOR_THE_REST = 4,
    THREAD_POOL_SIZE = THREADS_FOR_JSON + THREADS_FOR_FERRIES + THREADS_FOR_THE_REST,
};
