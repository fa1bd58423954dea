#include "daemon/rpc/doorman.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "common/arena.h"
#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "daemon/descriptors.h"

#define RECOUNT_PERIOD (100 * MILLISECOND)
#define WARNING_PERIOD (10 * SECOND)

enum { MAX_CONNECTIONS = 4096 };
enum { NEVER_ACCEPTED = -1, UNKNOWN_PORT = 0 };

typedef union {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
} InternetAddress;

typedef struct {
    ino_t inode; /* 0 once the socket is known to be closed */
    struct in6_addr host;
} Guest;

static struct {
    pthread_mutex_t lock;
    Arena arena;
    int spare;
    LIST(int) ports;
    LIST(Guest) by_socket;
    LIST(int) far_ports; /* by socket, whether or not its port is guarded */
    int64_t next_recount, next_warning;
} door = {.lock = PTHREAD_MUTEX_INITIALIZER, .spare = -1};

static void warn(const char *reason)
{
    if (clock_now() < door.next_warning)
        return;
    door.next_warning = clock_now() + WARNING_PERIOD;
    log_warning("TCP connections are being refused: %s", reason);
}

/* ---- Counting ---- */

/* gRPC does not say when it closes a socket. Asking costs a system call for each, which a flood must not make
 * us repeat. */
static void forget_closed(void)
{
    if (clock_now() < door.next_recount)
        return;
    door.next_recount = clock_now() + RECOUNT_PERIOD;
    for (int socket = 0; socket < door.by_socket.count; socket++) {
        Guest *guest = &door.by_socket.items[socket];
        if (guest->inode && descriptor_inode(socket) != guest->inode)
            guest->inode = 0;
    }
}

/* A host may have half of what the others leave, so some is left for one that comes later. */
static bool has_room_for(const struct in6_addr *host)
{
    int own = 0, others = 0;
    FOR_EACH (guest, door.by_socket)
        if (guest->inode)
            ++*(IN6_ARE_ADDR_EQUAL(&guest->host, host) ? &own : &others);
    return 2 * own < descriptors_share(MAX_CONNECTIONS) - others;
}

static struct in6_addr host_of(int socket)
{
    InternetAddress peer = {0};
    socklen_t size = sizeof peer;
    getpeername(socket, &peer.any, &size);
    return peer.any.sa_family == AF_INET
               ? (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), peer.four.sin_addr.s_addr}}
               : peer.six.sin6_addr;
}

static bool let_in(int socket)
{
    Guest guest = {descriptor_inode(socket), host_of(socket)};
    while (door.by_socket.count <= socket)
        LIST_PUSH(&door.arena, door.by_socket, (Guest){0});
    door.by_socket.items[socket].inode = 0;
    if (!has_room_for(&guest.host))
        forget_closed();
    if (!has_room_for(&guest.host))
        return false;
    door.by_socket.items[socket] = guest;
    return true;
}

/* ---- Where connections came from ---- */

static in_port_t port_of(const InternetAddress *address)
{
    return address->any.sa_family == AF_INET ? address->four.sin_port : address->six.sin6_port;
}

/* That of one that has been reset already is unknown. */
static void note_far_port(int socket)
{
    InternetAddress peer = {0};
    socklen_t size = sizeof peer;
    while (door.far_ports.count <= socket)
        LIST_PUSH(&door.arena, door.far_ports, NEVER_ACCEPTED);
    door.far_ports.items[socket] = getpeername(socket, &peer.any, &size) == 0 ? port_of(&peer) : UNKNOWN_PORT;
}

Sockets doorman_sockets_from(Arena *arena, in_port_t port)
{
    Sockets sockets = {0};
    pthread_mutex_lock(&door.lock);
    for (int socket = 0; socket < door.far_ports.count; socket++)
        if (door.far_ports.items[socket] == port || door.far_ports.items[socket] == UNKNOWN_PORT)
            LIST_PUSH(arena, sockets, socket);
    pthread_mutex_unlock(&door.lock);
    return sockets;
}

/* ---- Accepting ---- */

static int accept_plainly(int listener, struct sockaddr *address, socklen_t *size, int flags)
{
    return (int)syscall(SYS_accept4, listener, address, size, flags);
}

static void take_spare(void)
{
    if (door.spare < 0)
        door.spare = open("/dev/null", O_RDONLY | O_CLOEXEC);
}

/* Otherwise the caller would wait in the backlog, with no answer. */
static int turn_away_with_spare(int listener)
{
    file_close(&door.spare);
    int socket = accept_plainly(listener, NULL, NULL, SOCK_CLOEXEC), error = socket < 0 ? errno : EINTR;
    if (socket >= 0)
        warn("the daemon is at its limit on open files");
    file_close(&socket);
    take_spare();
    return error;
}

/* gRPC tries again at once after EINTR, and at the next connection after EAGAIN. EINVAL is how it learns that
 * it has shut the socket down. */
static int accept_tcp(int listener, bool is_guarded, struct sockaddr *address, socklen_t *size, int flags)
{
    take_spare();
    int socket = accept_plainly(listener, address, size, flags), error = errno;
    if (socket >= 0 && (!is_guarded || let_in(socket)))
        return socket;
    if (socket >= 0) {
        warn("gRPC has as many as it may, from that host or in all");
        close(socket);
        return -EINTR;
    }
    if (error == EMFILE || error == ENFILE)
        error = turn_away_with_spare(listener);
    if (error == ECONNABORTED)
        return -EINTR;
    return is_guarded && error != EINTR && error != EINVAL ? -EAGAIN : -error;
}

static bool is_guarded(int port)
{
    FOR_EACH (guarded, door.ports)
        if (*guarded == port)
            return true;
    return false;
}

__attribute__((visibility("default"))) int doorman_accept(int listener, struct sockaddr *address,
                                                          socklen_t *size, int flags) __asm__("accept4");

int doorman_accept(int listener, struct sockaddr *address, socklen_t *size, int flags)
{
    InternetAddress own = {0};
    socklen_t own_size = sizeof own;
    getsockname(listener, &own.any, &own_size);
    if (own.any.sa_family != AF_INET && own.any.sa_family != AF_INET6)
        return accept_plainly(listener, address, size, flags);
    int port = ntohs(port_of(&own));
    pthread_mutex_lock(&door.lock);
    int result = accept_tcp(listener, is_guarded(port), address, size, flags);
    if (result >= 0)
        note_far_port(result);
    pthread_mutex_unlock(&door.lock);
    if (result < 0)
        errno = -result;
    return result < 0 ? -1 : result;
}

void doorman_start(void)
{
    pthread_mutex_lock(&door.lock);
    take_spare();
    pthread_mutex_unlock(&door.lock);
}

void doorman_guard_port(int port)
{
    pthread_mutex_lock(&door.lock);
    LIST_PUSH(&door.arena, door.ports, port);
    pthread_mutex_unlock(&door.lock);
}
