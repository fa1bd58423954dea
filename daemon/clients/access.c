#include "daemon/clients/access.h"

#include <string.h>
#include <unistd.h>

const char *identified_by_name(IdentifiedBy by)
{
    static const char *const names[] = {"token", "certificate", "user", "group", "anonymous"};
    return names[by];
}

/* Its time does not depend on where they differ. */
static bool is_same_secret(const Hash *a, const Hash *b)
{
    volatile uint8_t difference = 0;
    for (int i = 0; i < HASH_BYTES; i++)
        difference |= a->bytes[i] ^ b->bytes[i];
    return difference == 0;
}

static bool has_token(const ClientSpec *spec, const RpcPeer *peer)
{
    bool has = false;
    FOR_EACH (token, spec->tokens)
        has |= is_same_secret(token, &peer->token);
    return has & !is_same_secret(&peer->token, &(Hash){0});
}

static bool has_certificate(const ClientSpec *spec, const RpcPeer *peer)
{
    FOR_EACH (wanted, spec->certificates)
        FOR_EACH (name, peer->certificate_names)
            if (strcmp(*wanted, *name) == 0)
                return true;
    return false;
}

static bool has_group(const ClientSpec *spec, const RpcPeer *peer)
{
    FOR_EACH (group, spec->groups)
        if (account_ids_have(peer->user.groups, *group))
            return true;
    return false;
}

static bool matches(const ClientSpec *spec, const RpcPeer *peer, IdentifiedBy by)
{
    switch (by) {
    case BY_TOKEN: return has_token(spec, peer);
    case BY_CERTIFICATE: return has_certificate(spec, peer);
    case BY_USER: return peer->is_local && account_ids_have(spec->users, peer->user.uid);
    case BY_GROUP: return peer->is_local && has_group(spec, peer);
    case BY_NOTHING: return spec->is_anonymous;
    }
    return false;
}

/* Every entry is tried, so that the time does not tell which one a token belongs to. */
static const ClientSpec *first_match(const Config *config, const RpcPeer *peer, IdentifiedBy by)
{
    const ClientSpec *first = NULL;
    FOR_EACH (spec, config->clients)
        first = matches(spec, peer, by) && !first ? spec : first;
    return first;
}

/* NULL unless the caller shows a certificate to a listener that has a `client_ca`. */
static const char *authority_over(const Config *config, const RpcPeer *peer)
{
    if (!peer->certificate_chain)
        return NULL;
    return (peer->listener == HTTP_LISTENER ? config->http : config->listeners.items[peer->listener])
        .tls.client_ca;
}

static Status refuse_stranger(const Config *config, const RpcPeer *peer)
{
    if (peer->has_token)
        return status_error(STATUS_UNAUTHENTICATED, "%s",
                            config->has_clients ? "the token is not known; send a client's, as `Bearer TOKEN`"
                                                : "this daemon knows no tokens; call it without one");
    if (peer->is_local && !config->has_clients)
        return status_error(STATUS_UNAUTHENTICATED,
                            "user %u is not a client: only root and the daemon's own user, %u, may call it",
                            (unsigned)peer->user.uid, (unsigned)geteuid());
    if (peer->is_local)
        return status_error(STATUS_UNAUTHENTICATED,
                            "user %s is not a client; send a token, or ask to be listed under `clients`",
                            peer->user.name);
    if (peer->certificate_chain && !authority_over(config, peer))
        return status_error(STATUS_UNAUTHENTICATED,
                            "certificates identify nobody here, with no `client_ca`; send a token");
    if (peer->certificate_names.count > 0)
        return status_error(STATUS_UNAUTHENTICATED,
                            "the certificate of \"%s\" is no client's; ask to be listed under `clients`",
                            peer->certificate_names.items[0]);
    return status_error(STATUS_UNAUTHENTICATED, "the call has no identity; send a token or a certificate");
}

static Status identify(Arena *arena, const Config *config, Trust *trust, const RpcPeer *peer,
                       Identity *out_identity)
{
    const char *authority = peer->has_token ? NULL : authority_over(config, peer);
    if (authority)
        TRY(trust_check(trust, authority, peer->certificate_chain));

    /* A token is the only thing tried, so a wrong one never falls back. */
    IdentifiedBy first = peer->has_token ? BY_TOKEN : authority ? BY_CERTIFICATE : BY_USER;
    IdentifiedBy last = peer->has_token ? BY_TOKEN : BY_NOTHING;
    for (IdentifiedBy by = first; by <= last; by++) {
        const ClientSpec *spec = first_match(config, peer, by);
        if (!spec)
            continue;
        *out_identity = (Identity){spec, spec->name, by};
        if (by == BY_GROUP)
            out_identity->name = arena_format(arena, "%s/%s", spec->name, peer->user.name);
        return OK;
    }
    return refuse_stranger(config, peer);
}

static Status permit_if(bool is_allowed, const char *name, const char *action, const char *setting)
{
    if (is_allowed)
        return OK;
    return status_error(STATUS_PERMISSION_DENIED,
                        "client \"%s\" may not %s; that takes `%s: true` in its entry under `clients`", name,
                        action, setting);
}

Status access_permit(const ClientSpec *spec, const char *name, Access needed)
{
    if (!spec)
        return status_error(STATUS_UNAUTHENTICATED, "\"%s\" is no longer a client", name);
    switch (needed) {
    case ACCESS_ANYONE:
    case ACCESS_CLIENT: return OK;
    case ACCESS_UPLOAD: return permit_if(spec->may_upload, name, "send functions of its own", "upload");
    case ACCESS_NATIVE_KERNELS:
        return permit_if(spec->may_send_kernels, name, "send hand-written kernels, which are native code",
                         "native_kernels");
    case ACCESS_ADMIN: break;
    }
    return permit_if(spec->is_admin, name, "administer the daemon", "admin");
}

Status access_decide(Arena *arena, const Config *config, Trust *trust, const RpcPeer *peer, Access needed,
                     Identity *out_identity)
{
    TRY(identify(arena, config, trust, peer, out_identity));
    return access_permit(out_identity->spec, out_identity->name, needed);
}
