/* Checks callers' certificates for each call and not for each connection, so that one stops working when it
 * expires, or when a reload drops its authority. */
#pragma once

#include "common/hash.h"
#include "common/status.h"

enum { REMEMBERED_VERDICTS = 256 };

typedef struct {
    Hash question;
    int64_t stale_at;
    const char *fault;
} Verdict;

/* It starts zeroed. */
typedef struct {
    Verdict verdicts[REMEMBERED_VERDICTS];
} Trust;

/* UNAUTHENTICATED, with the reason. Both texts are PEM. */
MUST_USE Status trust_check(Trust *trust, const char *client_ca, const char *chain);
