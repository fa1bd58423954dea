#include "daemon/systemd/activation.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <systemd/sd-daemon.h>

#include "common/file.h"

enum { MOST_SOCKETS = 16 };

static struct sockaddr_un addresses[MOST_SOCKETS];
static int socket_count;

static Status take_socket(int socket, struct sockaddr_un *out_address)
{
    socklen_t size = sizeof *out_address;
    if (sd_is_socket_unix(socket, SOCK_STREAM, true, NULL, 0) <= 0 ||
        getsockname(socket, (struct sockaddr *)out_address, &size) != 0 || size > sizeof *out_address ||
        !out_address->sun_path[0])
        return status_error(
            STATUS_INVALID_ARGUMENT,
            "systemd passed a socket that is not a listening Unix socket with a path; use only "
            "ListenStream=/PATH with Accept=no, and give TCP ports under `listen`");
    if (fcntl(socket, F_SETFL, fcntl(socket, F_GETFL) | O_NONBLOCK) != 0)
        return status_from_errno(errno, "cannot use %s", out_address->sun_path);
    return OK;
}

Status activation_take_sockets(void)
{
    int count = sd_listen_fds(true);
    if (count < 0)
        return status_from_errno(-count, "cannot take the sockets of LISTEN_FDS");
    if (count > MOST_SOCKETS)
        return status_error(STATUS_INVALID_ARGUMENT, "systemd passed %d sockets; give at most %d", count,
                            MOST_SOCKETS);
    for (; socket_count < count; socket_count++)
        TRY(take_socket(SD_LISTEN_FDS_START + socket_count, &addresses[socket_count]));
    return OK;
}

/* /var/run/x is /run/x. */
static bool is_same_place(const char *path, const char *other)
{
    struct stat a, b;
    return strcmp(path, other) == 0 ||
           (stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino);
}

static bool has_listener(const Config *config, const char *path)
{
    FOR_EACH (listener, config->listeners)
        if (listener->unix_path && is_same_place(listener->unix_path, path))
            return true;
    return false;
}

void activation_add_listeners(Arena *arena, Config *config)
{
    bool has_only_default = config->listeners.items[0].line == 0;
    if (socket_count > 0 && has_only_default)
        config->listeners.count = 0;
    for (int i = 0; i < socket_count; i++)
        if (!has_listener(config, addresses[i].sun_path))
            LIST_PUSH(arena, config->listeners, (Listener){.unix_path = addresses[i].sun_path});
}

int activation_find_socket(const char *path)
{
    for (int i = 0; i < socket_count; i++)
        if (is_same_place(addresses[i].sun_path, path))
            return SD_LISTEN_FDS_START + i;
    return -1;
}
