/* The inference protocol over REST. libmicrohttpd runs on the loop, and each request is carried to its
 * handler as an `RpcCall`. Every function here but the first is harmless to NULL. */
#pragma once

#include "daemon/rpc/server.h"

typedef struct HttpServer HttpServer;

/* Gives NULL unless the configuration has `http`. That must stay where it is, though a reload may change it.
 */
MUST_USE Status http_server_open(uv_loop_t *loop, RpcServer *calls, const Config *config,
                                 HttpServer **out_server);

/* New connections are shown the configuration's certificate. */
void http_server_reload(HttpServer *server);

/* From now on, it drops a request whose body has stopped arriving. */
void http_server_drain(HttpServer *server);

/* Drops every connection, which cancels its call. */
void http_server_disconnect(HttpServer *server);

/* Once `calls` has drained. It leaves NULL. */
void http_server_close(HttpServer **closing);
