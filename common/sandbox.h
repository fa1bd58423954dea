/* What a child process gives up before it loads a driver, a kernel or a toolchain: gaining privileges, the
 * network, and leaving its process group. It still has the files of the daemon's user, so this is a guard
 * against mistakes and surprises, and no jail for hostile code. */
#pragma once

#include "common/status.h"

typedef enum {
    SANDBOX_NO_SOCKETS,
    SANDBOX_LOCAL_SOCKETS, /* Unix and netlink, through which GPU drivers reach their own services */
} SandboxKind;

/* UNIMPLEMENTED, saying what is left open, if this kernel or processor cannot filter system calls. */
MUST_USE Status sandbox_check(void);

/* For good, and for every thread and descendant. Where `sandbox_check` fails, it does what it can. */
MUST_USE Status sandbox_enter(SandboxKind kind);
