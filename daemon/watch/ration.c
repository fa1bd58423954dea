#include "daemon/watch/ration.h"

#include <grpc/support/log.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>

#include "common/arena.h"
#include "common/clock.h"
#include "common/log.h"

enum { BURST = 100 };
#define LINE_INTERVAL SECOND

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    int64_t paid_until; /* each line moves this on by an interval */
    uint64_t dropped, reported;
} rations[RATION_COUNT];

bool ration_take(RationKind kind, DroppedText out_dropped)
{
    int64_t now = clock_now();
    pthread_mutex_lock(&lock);
    int64_t start = rations[kind].paid_until > now ? rations[kind].paid_until : now;
    bool has_room = start - now < BURST * LINE_INTERVAL;
    uint64_t unreported = rations[kind].dropped - rations[kind].reported;
    if (has_room) {
        rations[kind].paid_until = start + LINE_INTERVAL;
        rations[kind].reported = rations[kind].dropped;
    } else {
        rations[kind].dropped++;
    }
    pthread_mutex_unlock(&lock);
    out_dropped[0] = '\0';
    if (has_room && unreported)
        snprintf(out_dropped, sizeof(DroppedText), "%" PRIu64, unreported);
    return has_room;
}

uint64_t ration_dropped(RationKind kind)
{
    pthread_mutex_lock(&lock);
    uint64_t dropped = rations[kind].dropped;
    pthread_mutex_unlock(&lock);
    return dropped;
}

const char *ration_name(RationKind kind)
{
#define X(id, name) name,
    static const char *const names[] = {RATION_KINDS(X)};
#undef X
    return names[kind];
}

/* Its traces, which GRPC_TRACE turns on, would show headers and so tokens. Only its errors are kept. */
static void log_for_grpc(gpr_log_func_args *entry)
{
    DroppedText dropped;
    if (entry->severity != GPR_LOG_SEVERITY_ERROR || !ration_take(RATION_TRANSPORT, dropped))
        return;
    LogField fields[] = {{"reason", entry->message}, {"dropped", dropped[0] ? dropped : NULL}};
    log_event(LOG_LEVEL_WARNING, "gRPC reports a fault", fields, COUNT_OF(fields));
}

void ration_grpc_log(void)
{
    gpr_set_log_function(log_for_grpc);
}
