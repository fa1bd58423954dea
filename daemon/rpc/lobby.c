#include "daemon/rpc/lobby.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "daemon/owned.h"

typedef struct Visitor {
    Arena arena;
    Lobby *lobby;
    int socket;
    UnixUser user;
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
    struct ucred credentials;
    socklen_t size = sizeof credentials;
    if (getsockopt(visitor->socket, SOL_SOCKET, SO_PEERCRED, &credentials, &size) != 0)
        return;
    user->uid = credentials.uid;
    LIST_PUSH(&visitor->arena, user->groups, credentials.gid);
    add_process_groups(visitor);
    user->name = account_describe(&visitor->arena, user->uid, &user->groups);
}

static void on_looked_up(uv_work_t *work, int status)
{
    (void)status;
    Visitor *visitor = work->data;
    Lobby *lobby = visitor->lobby;
    pthread_mutex_lock(&lobby->lock);
    while (lobby->by_socket.count <= visitor->socket)
        LIST_PUSH(&lobby->arena, lobby->by_socket, NULL);
    Visitor *earlier = lobby->by_socket.items[visitor->socket];
    lobby->by_socket.items[visitor->socket] = visitor;
    pthread_mutex_unlock(&lobby->lock);
    if (earlier)
        owned_free(earlier);
    lobby->on_known(lobby->context, visitor->socket);
}

void lobby_enter(Lobby *lobby, int socket)
{
    Visitor *visitor = NEW_OWNED(Visitor);
    visitor->lobby = lobby;
    visitor->socket = socket;
    visitor->work.data = visitor;
    uv_queue_work(lobby->loop, &visitor->work, look_up, on_looked_up);
}

bool lobby_find_user(Lobby *lobby, int socket, Arena *arena, UnixUser *out_user)
{
    pthread_mutex_lock(&lobby->lock);
    const Visitor *visitor = socket < lobby->by_socket.count ? lobby->by_socket.items[socket] : NULL;
    bool is_known = visitor && visitor->user.name;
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
