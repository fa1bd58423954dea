/* What the server, its connections and their requests share. Private to this folder. */
#pragma once

#include <microhttpd.h>
#include <sys/queue.h>

#include "daemon/http/server.h"
#include "daemon/http/tls.h"
#include "daemon/loop.h"

typedef struct HttpRequest HttpRequest;

typedef enum {
    CONNECTION_STRANGER, /* its first request's headers have yet to arrive, or it is answering nobody known */
    CONNECTION_IDLE,     /* between requests, or in the headers of a later one */
    CONNECTION_RECEIVING, /* a body */
    CONNECTION_WAITING,   /* for its call */
    CONNECTION_SENDING,
    CONNECTION_LINGERING, /* it was refused in mid-request, and what it still sends is thrown away */
    CONNECTION_DROPPED,
} ConnectionState;

typedef struct HttpConnection {
    Arena arena;
    HttpServer *server;
    struct MHD_Connection *handle; /* NULL once it lingers */
    int socket;
    ConnectionState state;
    int64_t since, heard_at; /* when it took that state, and when its body last grew */
    bool must_linger;
    Watch *lingering;
    HttpCredentials *credentials; /* NULL without TLS */
    RpcPeer shown;                /* what its certificate says, once a request has asked */
    TAILQ_ENTRY(HttpConnection) link;
} HttpConnection;

struct HttpServer {
    Arena arena;
    uv_loop_t *loop;
    RpcServer *calls;
    const Config *config;
    struct MHD_Daemon *handle;
    HttpCredentials *credentials; /* NULL without TLS */
    Watch *watch;
    uv_idle_t again; /* active while libmicrohttpd has work that no socket will announce */
    bool is_draining, is_closing;

    TAILQ_HEAD(, HttpConnection) connections; /* by `since`, the oldest first */
    int connection_count, most_connections;
    Alarm *sweeper; /* runs `connections_drop_slow` */

    TAILQ_HEAD(, HttpRequest) jobs; /* requests that wait for a thread */
    int running_jobs;
    atomic_size_t reply_text; /* see `HttpReply` */
};

/* server.c */
void server_run_soon(HttpServer *server);

/* connection.c. The first is libmicrohttpd's callback. */
void connection_notify(void *server, struct MHD_Connection *handle, void **connection,
                       enum MHD_ConnectionNotificationCode event);
void connection_set_state(HttpConnection *connection, ConnectionState state);
void connection_drop(HttpConnection *connection);
void connections_drop_slow(void *context);

/* sender.c */
const char *sender_header(const HttpConnection *connection, const char *name); /* NULL if it is absent */
RpcPeer sender_describe(Arena *arena, HttpConnection *connection);
MUST_USE Status sender_check_not_web_page(const HttpConnection *connection, const RpcPeer *peer);

/* request.c: libmicrohttpd's callbacks */
enum MHD_Result request_advance(void *server, struct MHD_Connection *handle, const char *path,
                                const char *verb, const char *version, const char *data, size_t *size,
                                void **slot);
void request_end(void *server, struct MHD_Connection *handle, void **slot,
                 enum MHD_RequestTerminationCode outcome);
