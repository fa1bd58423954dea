/* Request ids. They show nothing of how many calls there have been, which would tell of other clients. */
#include <pthread.h>
#include <sys/random.h>

#include "common/clock.h"
#include "daemon/rpc/call_state.h"

static uint64_t keys[2];

static void choose_keys(void)
{
    if (getrandom(keys, sizeof keys, GRND_NONBLOCK) != sizeof keys)
        keys[0] = (uint64_t)clock_calendar();
}

/* One to one, so that no two calls of a process get the same id. */
static uint64_t scramble(uint64_t value)
{
    for (int round = 0; round < 4; round++) {
        value = (value ^ keys[round % 2]) * UINT64_C(0x9e3779b97f4a7c15);
        value ^= value >> 32;
    }
    return value;
}

const char *rpc_call_id(RpcCall *call)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static _Atomic uint64_t count;
    if (call->peer.request_id)
        return call->peer.request_id;
    if (call->stream)
        return rpc_call_id(call->stream);
    if (!call->made_id[0]) {
        pthread_once(&once, choose_keys);
        uint64_t value = scramble(atomic_fetch_add(&count, 1));
        for (size_t i = 0; i + 1 < sizeof call->made_id; i++, value >>= 4)
            call->made_id[i] = "0123456789abcdef"[value & 15];
    }
    return call->made_id;
}
