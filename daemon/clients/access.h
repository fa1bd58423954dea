/* Who a caller is, and whether it may make a call. None of this waits for anything. */
#pragma once

#include "config/config.h"
#include "daemon/clients/trust.h"
#include "daemon/rpc/call.h"

typedef enum { BY_TOKEN, BY_CERTIFICATE, BY_USER, BY_GROUP, BY_NOTHING } IdentifiedBy;

typedef struct {
    const ClientSpec *spec;
    const char *name; /* the client's */
    IdentifiedBy by;
} Identity;

/* "token", "certificate", "user", "group" or "anonymous". */
const char *identified_by_name(IdentifiedBy by);

/* The one decision, for every call but a probe. The identity lives in `arena` and in the configuration. */
MUST_USE Status access_decide(Arena *arena, const Config *config, Trust *trust, const RpcPeer *peer,
                              Access needed, Identity *out_identity);

/* Its second half. A NULL `spec` is a client that has been removed. */
MUST_USE Status access_permit(const ClientSpec *spec, const char *name, Access needed);
