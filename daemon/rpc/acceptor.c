#include "daemon/rpc/acceptor.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "common/process.h"
#include "daemon/systemd/activation.h"

#define PAUSE (250 * MILLISECOND)

/* A GPU's worker has Unix sockets, and a kernel in it would call as the daemon's own user. */
static bool is_from_descendant(int connection)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 && peer.uid == geteuid() &&
           process_is_in_group_of_child(peer.pid);
}

static void accept_connections(void *context)
{
    Acceptor *acceptor = context;
    int connection;
    while ((connection = accept4(acceptor->socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC)) >= 0) {
        if (is_from_descendant(connection))
            close(connection);
        else
            acceptor->on_connection(acceptor->context, connection);
    }
    if (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED)
        return;
    /* Out of descriptors or memory. The socket stays readable, so watching it would spin. */
    log_failure(status_from_errno(errno, "cannot accept a connection on %s", acceptor->path));
    watch_end(&acceptor->watch);
    alarm_set(acceptor->pause, PAUSE);
}

static void watch_for_connections(void *context)
{
    Acceptor *acceptor = context;
    acceptor->watch = watch_start(acceptor->loop, acceptor->socket, accept_connections, acceptor);
}

static int open_socket(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/* Whether the path is a socket whose server has gone. */
static bool is_abandoned(const struct sockaddr_un *address)
{
    struct stat file;
    if (lstat(address->sun_path, &file) != 0 || !S_ISSOCK(file.st_mode))
        return false;
    int probe = open_socket();
    if (probe < 0)
        return false;
    bool refused =
        connect(probe, (const struct sockaddr *)address, sizeof *address) != 0 && errno == ECONNREFUSED;
    close(probe);
    return refused;
}

static Status bind_socket(Acceptor *acceptor)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", acceptor->path);
    if (is_abandoned(&address))
        unlink(acceptor->path);

    /* Anyone may connect, since it is the caller's identity that decides access. */
    acceptor->socket = open_socket();
    if (acceptor->socket < 0 ||
        bind(acceptor->socket, (const struct sockaddr *)&address, sizeof address) != 0 ||
        chmod(acceptor->path, 0666) != 0 || listen(acceptor->socket, SOMAXCONN) != 0) {
        Status failure =
            errno == EADDRINUSE
                ? status_error(STATUS_ALREADY_EXISTS, "%s is in use by another daemon, or is not a socket",
                               acceptor->path)
                : status_from_errno(errno, "cannot listen on %s", acceptor->path);
        file_close(&acceptor->socket);
        return failure;
    }
    return OK;
}

Status acceptor_open(Acceptor *acceptor)
{
    acceptor->socket = activation_find_socket(acceptor->path);
    acceptor->is_inherited = acceptor->socket >= 0;
    if (!acceptor->is_inherited)
        TRY(bind_socket(acceptor));
    acceptor->pause = alarm_create(acceptor->loop, watch_for_connections, acceptor);
    if (!acceptor->is_inherited)
        watch_for_connections(acceptor);
    return OK;
}

void acceptor_take_over(Acceptor *acceptor)
{
    if (acceptor->is_inherited)
        watch_for_connections(acceptor);
}

void acceptor_hand_back(Acceptor *acceptor)
{
    if (!acceptor->is_inherited)
        return;
    watch_end(&acceptor->watch);
    alarm_clear(acceptor->pause);
}

void acceptor_close(Acceptor *acceptor)
{
    watch_end(&acceptor->watch);
    alarm_free(acceptor->pause);
    if (!acceptor->is_inherited)
        unlink(acceptor->path);
    file_close(&acceptor->socket);
}
