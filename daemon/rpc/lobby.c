#include "daemon/rpc/lobby.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/descriptors.h"
#include "daemon/owned.h"

enum { MAX_CONNECTIONS_PER_USER = 4096 };

typedef struct Visitor {
    Arena arena;
    Lobby *lobby;
    int socket;
    ino_t inode; /* 0 once the socket is known to be closed */
    UnixUser user;
    bool is_known; /* its name and groups have been looked up */
    uv_work_t work;
} Visitor;

/* Those that the process has, which a service manager or a container may have given it. */
static void add_process_groups(Visitor *visitor)
{
    socklen_t size = 0;
    getsockopt(visitor->socket, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);
    gid_t *groups = arena_alloc(&visitor->arena, size);
    if (getsockopt(visitor->socket, SOL_SOCKET, SO_PEERGROUPS, groups, &size) != 0)
        return;
    for (size_t i = 0; i < size / sizeof *groups; i++)
        LIST_PUSH(&visitor->arena, visitor->user.groups, groups[i]);
}

static void look_up(uv_work_t *work)
{
    Visitor *visitor = work->data;
    UnixUser *user = &visitor->user;
    add_process_groups(visitor);
    user->name = account_describe(&visitor->arena, user->uid, &user->groups);
}

static void on_looked_up(uv_work_t *work, int status)
{
    (void)status;
    Visitor *visitor = work->data;
    Lobby *lobby = visitor->lobby;
    pthread_mutex_lock(&lobby->lock);
    visitor->is_known = true;
    pthread_mutex_unlock(&lobby->lock);
    lobby->on_known(lobby->context, visitor->socket);
}

/* gRPC does not say when it closes a socket, so finding that out takes a system call for each. */
static int count_connections(const Lobby *lobby, uid_t user, bool is_exact)
{
    int count = 0;
    FOR_EACH (slot, lobby->by_socket) {
        Visitor *visitor = *slot;
        if (!visitor || visitor->user.uid != user || !visitor->inode)
            continue;
        if (is_exact && descriptor_inode(visitor->socket) != visitor->inode)
            visitor->inode = 0;
        count += visitor->inode != 0;
    }
    return count;
}

/* Any user can connect, and none must be able to use up the daemon's descriptors. */
static bool has_room_for(const Lobby *lobby, uid_t user)
{
    int most = descriptors_share(MAX_CONNECTIONS_PER_USER);
    return user == geteuid() || count_connections(lobby, user, false) < most ||
           count_connections(lobby, user, true) < most;
}

static void seat(Lobby *lobby, Visitor *visitor)
{
    pthread_mutex_lock(&lobby->lock);
    while (lobby->by_socket.count <= visitor->socket)
        LIST_PUSH(&lobby->arena, lobby->by_socket, NULL);
    Visitor *earlier = lobby->by_socket.items[visitor->socket];
    lobby->by_socket.items[visitor->socket] = visitor;
    pthread_mutex_unlock(&lobby->lock);
    if (earlier)
        owned_free(earlier);
}

void lobby_enter(Lobby *lobby, int socket)
{
    struct ucred credentials;
    socklen_t size = sizeof credentials;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0 ||
        !has_room_for(lobby, credentials.uid)) {
        close(socket);
        return;
    }
    Visitor *visitor = NEW_OWNED(Visitor);
    visitor->lobby = lobby;
    visitor->socket = socket;
    visitor->inode = descriptor_inode(socket);
    visitor->user.uid = credentials.uid;
    LIST_PUSH(&visitor->arena, visitor->user.groups, credentials.gid);
    visitor->work.data = visitor;
    seat(lobby, visitor);
    uv_queue_work(lobby->loop, &visitor->work, look_up, on_looked_up);
}

bool lobby_find_user(Lobby *lobby, int socket, Arena *arena, UnixUser *out_user)
{
    pthread_mutex_lock(&lobby->lock);
    const Visitor *visitor = socket < lobby->by_socket.count ? lobby->by_socket.items[socket] : NULL;
    bool is_known = visitor && visitor->is_known;
    if (is_known) {
        const UnixUser *user = &visitor->user;
        *out_user = (UnixUser){user->uid, .name = arena_string(arena, user->name, strlen(user->name))};
        FOR_EACH (group, user->groups)
            LIST_PUSH(arena, out_user->groups, *group);
    }
    pthread_mutex_unlock(&lobby->lock);
    return is_known;
}

void lobby_free(Lobby *lobby)
{
    FOR_EACH (visitor, lobby->by_socket)
        if (*visitor)
            owned_free(*visitor);
    arena_free(&lobby->arena);
}
