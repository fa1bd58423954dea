/* Which user of this machine is calling, even over TCP. */
#pragma once

#include "common/status.h"
#include "daemon/rpc/peer.h"

/* The user of a Unix socket, or the one who made the far end of a loopback connection that is still open.
 * For any other caller it is PERMISSION_DENIED. */
MUST_USE Status loopback_find_user(const RpcPeer *peer, uid_t *out_user);
