/* Dump: what its two sources share. dump.c has the one that runs on a device. */
#pragma once

#include "daemon/compile/pieces.h"
#include "daemon/service/invocation.h"

typedef struct {
    RpcCall *call;
    const char *function;
    Names globs;
    bool has_sent;
} DumpStream;

/* As `rpc_call_send`. */
MUST_USE Status dump_send(DumpStream *stream, const DumpPiece *piece, void (*on_sent)(void *owner));

/* For the end: fails if the globs have matched nothing. */
MUST_USE Status dump_check_matched(const DumpStream *stream);

/* Has a compile process interpret the invocation. Unless this fails, it ends the call. */
MUST_USE Status dump_from_reference(Daemon *daemon, const Invocation *invocation, DumpStream stream);
