/* Limits on the lines that others can make the daemon log, so that no flood fills the disk. Each kind has its
 * own, so a flood of one hides none of another. They are the process's, and safe on any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define RATION_KINDS(X)     \
    X(STRANGER, "stranger") \
    X(DENIED, "denied")     \
    X(OVERLOAD, "overload") \
    X(FAILURE, "failure")   \
    X(CHANGE, "change")     \
    X(TRANSPORT, "transport")

typedef enum {
#define X(id, name) RATION_##id,
    RATION_KINDS(X)
#undef X
        RATION_COUNT
} RationKind;

typedef char DroppedText[24];

/* Whether a line may be logged. If so, `out_dropped` spells how many were dropped since the last, or is "".
 */
bool ration_take(RationKind kind, DroppedText out_dropped);

/* Since the start. */
uint64_t ration_dropped(RationKind kind);
const char *ration_name(RationKind kind);

/* Makes what gRPC itself says, as of a stranger's failed handshake, into rationed lines of the log. */
void ration_grpc_log(void);
