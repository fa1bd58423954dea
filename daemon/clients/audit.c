#include "daemon/clients/audit.h"

#include <inttypes.h>
#include <string.h>

#include "common/clock.h"
#include "common/log.h"

/* Anyone can be refused, and so must not be able to fill the disk. */
enum { LINES_IN_PERIOD = 100 };
#define PERIOD (10 * SECOND)

static bool may_log(Audit *audit)
{
    int64_t now = clock_now(), left_out = 0;
    pthread_mutex_lock(&audit->lock);
    if (now >= audit->period_ends_at) {
        left_out = audit->count - LINES_IN_PERIOD;
        audit->period_ends_at = now + PERIOD;
        audit->count = 0;
    }
    bool has_room = ++audit->count <= LINES_IN_PERIOD;
    pthread_mutex_unlock(&audit->lock);
    if (left_out > 0)
        log_warning("refused %" PRId64 " more calls, too quickly to list them", left_out);
    return has_room;
}

void audit_note(Audit *audit, const RpcCall *call, StatusCode outcome, const char *message)
{
    if ((outcome != STATUS_UNAUTHENTICATED && outcome != STATUS_PERMISSION_DENIED) || !may_log(audit))
        return;
    const RpcPeer *peer = rpc_call_peer(call);
    log_warning("refused %s from %s%s: %s: %s", strrchr(rpc_call_method(call)->path, '/') + 1,
                peer->is_local ? "user " : "", peer->is_local ? peer->user.name : peer->address,
                status_code_name(outcome), message);
}
