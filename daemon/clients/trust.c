#include "daemon/clients/trust.h"

#include "common/clock.h"
#include "config/tls.h"

/* Checking a signature takes longer than a small call does. */
#define VERDICT_LASTS (5 * SECOND)

Status trust_check(Trust *trust, const char *client_ca, const char *chain)
{
    Hash question = hash_extend_string(hash_extend_string((Hash){0}, client_ca), chain);
    Verdict *verdict = &trust->verdicts[question.bytes[0] % REMEMBERED_VERDICTS];
    int64_t now = clock_now();
    if (!hash_equal(verdict->question, question) || now >= verdict->stale_at)
        *verdict = (Verdict){question, now + VERDICT_LASTS, tls_find_fault(client_ca, chain)};
    if (!verdict->fault)
        return OK;
    return status_error(STATUS_UNAUTHENTICATED,
                        "the certificate is not valid under the daemon's client_ca: %s", verdict->fault);
}
