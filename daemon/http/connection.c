/* Bounds the number of connections, and the time that each may take over anything but its call. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "common/clock.h"
#include "daemon/http/state.h"
#include "daemon/owned.h"

#define SWEEP_PERIOD (500 * MILLISECOND)
#define STRANGER_TIME (20 * SECOND)
#define IDLE_TIME (300 * SECOND)
#define SILENCE_WHILE_STOPPING (2 * SECOND)

void connection_set_state(HttpConnection *connection, ConnectionState state)
{
    if (connection->state == CONNECTION_DROPPED)
        return;
    connection->state = state;
    connection->since = connection->heard_at = clock_now();
    TAILQ_REMOVE(&connection->server->connections, connection, link);
    TAILQ_INSERT_TAIL(&connection->server->connections, connection, link);
}

static void forget(HttpConnection *connection)
{
    TAILQ_REMOVE(&connection->server->connections, connection, link);
    connection->server->connection_count--;
    owned_free(connection);
}

/* libmicrohttpd, or the request's watch, then finds the socket closed. */
void connection_drop(HttpConnection *connection)
{
    if (connection->handle) {
        shutdown(connection->socket, SHUT_RDWR);
        connection->state = CONNECTION_DROPPED;
        return;
    }
    watch_end(&connection->lingering);
    close(connection->socket);
    forget(connection);
}

/* ---- Slow ones ---- */

static bool is_overdue(const HttpConnection *connection, int64_t now)
{
    const HttpServer *server = connection->server;
    int64_t taken = now - connection->since, limit = server->config->limits.max_transfer_time;
    switch (connection->state) {
    case CONNECTION_STRANGER:
    case CONNECTION_LINGERING: return taken > limit || taken > STRANGER_TIME;
    case CONNECTION_IDLE: return taken > IDLE_TIME;
    case CONNECTION_RECEIVING:
        return taken > limit || (server->is_draining && now - connection->heard_at > SILENCE_WHILE_STOPPING);
    case CONNECTION_SENDING: return taken > limit;
    default: return false;
    }
}

void connections_drop_slow(void *context)
{
    HttpServer *server = context;
    int64_t now = clock_now();
    for (HttpConnection *connection = TAILQ_FIRST(&server->connections), *next; connection;
         connection = next) {
        next = TAILQ_NEXT(connection, link);
        if (is_overdue(connection, now))
            connection_drop(connection);
    }
    if (server->connection_count > 0)
        alarm_set(server->sweeper, SWEEP_PERIOD);
}

/* ---- Opening and closing ---- */

/* Anyone can connect, and must not keep others out by doing nothing. */
static void drop_longest_unused(HttpServer *server)
{
    for (HttpConnection *old = TAILQ_FIRST(&server->connections); old; old = TAILQ_NEXT(old, link)) {
        if (old->state == CONNECTION_STRANGER || old->state == CONNECTION_IDLE ||
            old->state == CONNECTION_LINGERING) {
            connection_drop(old);
            return;
        }
    }
}

static HttpConnection *on_opened(HttpServer *server, struct MHD_Connection *handle)
{
    if (server->connection_count >= server->most_connections)
        drop_longest_unused(server);
    HttpConnection *connection = NEW_OWNED(HttpConnection);
    connection->server = server;
    connection->handle = handle;
    connection->socket = MHD_get_connection_info(handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
    connection->since = clock_now();
    if (server->credentials)
        connection->credentials = http_credentials_use(server->credentials, handle);
    TAILQ_INSERT_TAIL(&server->connections, connection, link);
    server->connection_count++;
    if (!alarm_is_set(server->sweeper))
        alarm_set(server->sweeper, SWEEP_PERIOD);
    return connection;
}

static void discard_input(void *context)
{
    HttpConnection *connection = context;
    char unwanted[32 << 10];
    ssize_t size = read(connection->socket, unwanted, sizeof unwanted);
    if (size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR))
        connection_drop(connection);
}

/* Closing a socket with input unread resets it, and a client that is still sending would never see why it was
 * refused. So the socket outlives libmicrohttpd's descriptor. */
static void on_closed(HttpConnection *connection)
{
    HttpServer *server = connection->server;
    bool lingers = connection->must_linger && connection->state != CONNECTION_DROPPED && !server->is_closing;
    http_credentials_release(connection->credentials);
    connection->handle = NULL;
    connection->socket = lingers ? fcntl(connection->socket, F_DUPFD_CLOEXEC, 0) : -1;
    if (connection->socket < 0) {
        forget(connection);
    } else {
        connection_set_state(connection, CONNECTION_LINGERING);
        connection->lingering = watch_start(server->loop, connection->socket, discard_input, connection);
    }
    server_run_soon(server); /* if it was full, only another run has it listen again */
}

void connection_notify(void *server, struct MHD_Connection *handle, void **connection,
                       enum MHD_ConnectionNotificationCode event)
{
    if (event == MHD_CONNECTION_NOTIFY_STARTED)
        *connection = on_opened(server, handle);
    else
        on_closed(*connection);
}
