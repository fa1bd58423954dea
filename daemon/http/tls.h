/* HTTPS. libmicrohttpd cannot change its certificate, so each connection is given its own credentials. */
#pragma once

#include <microhttpd.h>

#include "config/tls.h"
#include "daemon/rpc/peer.h"

typedef struct HttpCredentials HttpCredentials;

MUST_USE Status http_credentials_create(const TlsFiles *files, HttpCredentials **out_credentials);

/* Before the handshake. It gives a reference, to be released when the connection has closed. */
HttpCredentials *http_credentials_use(HttpCredentials *credentials, struct MHD_Connection *connection);
void http_credentials_release(HttpCredentials *credentials); /* harmless to NULL */

/* Sets the peer's chain and names as gRPC would, if the caller showed a certificate. */
void http_read_certificate(Arena *arena, struct MHD_Connection *connection, RpcPeer *peer);
