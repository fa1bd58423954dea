/* What a call's connection and headers say about who is calling. */
#pragma once

#include "common/account.h"
#include "common/hash.h"

/* Whoever connected to a Unix socket, as things stood then. */
typedef struct {
    uid_t uid;
    const char *name;
    AccountIds groups;
} UnixUser;

enum { HTTP_LISTENER = -1 };

#define REQUEST_ID_HEADER "x-request-id"

typedef struct {
    int listener;  /* its place among the configuration's, or HTTP_LISTENER */
    bool is_local; /* it came through a Unix socket, so `user` is known */
    UnixUser user;
    const char *address; /* "ipv4:10.0.0.7:40112", unless it is local */

    bool has_token;
    Hash token; /* all zero if the header holds no bearer token, or came twice */

    /* The caller has the key of the chain's first certificate, but nobody has checked who issued that. */
    const char *certificate_chain; /* in PEM; NULL for none */
    LIST(const char *) certificate_names;

    const char *visible_devices; /* the header `compute-visible-devices`, or NULL */
    const char *request_id;      /* the header `x-request-id`, if it is short and plain; or NULL */
} RpcPeer;

/* Takes what one header says, if anything. Neither text need be terminated. */
void rpc_peer_read_header(Arena *arena, RpcPeer *peer, const char *key, size_t key_size, const char *value,
                          size_t value_size);
