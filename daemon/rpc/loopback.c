/* gRPC tells only the address that a call came from. Several connections may share that, even those of
 * different users, if they lead to different addresses of ours, or one has just been reset. The call's own is
 * still among our descriptors, so we find all that fit, and believe them only if they agree. */
#include "daemon/rpc/loopback.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/file.h"
#include "daemon/rpc/doorman.h"

/* An IPv4 address is mapped into IPv6. Both fields are in network order. */
typedef struct {
    struct in6_addr host;
    in_port_t port;
} End;

typedef union {
    struct sockaddr any;
    struct sockaddr_in four;
    struct sockaddr_in6 six;
} SocketAddress;

static End mapped_end(struct in_addr host, in_port_t port)
{
    return (End){{.s6_addr32 = {0, 0, htonl(0xffff), host.s_addr}}, port};
}

static End end_of(const SocketAddress *address)
{
    if (address->any.sa_family == AF_INET)
        return mapped_end(address->four.sin_addr, address->four.sin_port);
    return address->any.sa_family == AF_INET6 ? (End){address->six.sin6_addr, address->six.sin6_port}
                                              : (End){0};
}

/* "ipv4:127.0.0.1:40112" or "ipv6:[::1]:40112", whose brackets gRPC escapes. */
static bool parse_end(const char *address, End *out_end)
{
    char host[INET6_ADDRSTRLEN], port[8];
    if (sscanf(address, "ipv4:%45[0-9.]:%5[0-9]", host, port) != 2 &&
        sscanf(address, "ipv6:[%45[0-9a-f:.]]:%5[0-9]", host, port) != 2 &&
        sscanf(address, "ipv6:%%5B%45[0-9a-f:.]%%5D:%5[0-9]", host, port) != 2)
        return false;
    struct in_addr four = {0};
    bool is_four = inet_pton(AF_INET, host, &four) == 1;
    *out_end = mapped_end(four, htons((uint16_t)strtol(port, NULL, 10)));
    return is_four || inet_pton(AF_INET6, host, &out_end->host) == 1;
}

static bool is_loopback(const End *end)
{
    return IN6_IS_ADDR_LOOPBACK(&end->host) ||
           (IN6_IS_ADDR_V4MAPPED(&end->host) && end->host.s6_addr[12] == IN_LOOPBACKNET);
}

/* Unlike getpeername, SO_PEERNAME answers after a reset too. It insists on the address's exact size. */
static bool leads_to(int socket, const End *far)
{
    SocketAddress address = {0};
    socklen_t size = sizeof address;
    if (getsockname(socket, &address.any, &size) != 0 ||
        getsockopt(socket, SOL_SOCKET, SO_PEERNAME, &address, &size) != 0)
        return false;
    End end = end_of(&address);
    return end.port == far->port && IN6_ARE_ADDR_EQUAL(&end.host, &far->host);
}

static Status ask_kernel(const End *far, const End *near, struct inet_diag_msg *out_socket)
{
    struct {
        struct nlmsghdr header;
        struct inet_diag_req_v2 body;
    } question = {
        {.nlmsg_len = sizeof question, .nlmsg_type = SOCK_DIAG_BY_FAMILY, .nlmsg_flags = NLM_F_REQUEST},
        {.sdiag_family = AF_INET6,
         .sdiag_protocol = IPPROTO_TCP,
         .id = {far->port, near->port, .idiag_cookie = {INET_DIAG_NOCOOKIE, INET_DIAG_NOCOOKIE}}},
    };
    memcpy(question.body.id.idiag_src, &far->host, sizeof far->host);
    memcpy(question.body.id.idiag_dst, &near->host, sizeof near->host);
    if (IN6_IS_ADDR_V4MAPPED(&far->host)) { /* the kernel may have no IPv6 */
        question.body.sdiag_family = AF_INET;
        question.body.id.idiag_src[0] = far->host.s6_addr32[3];
        question.body.id.idiag_dst[0] = near->host.s6_addr32[3];
    }
    struct {
        struct nlmsghdr header;
        union {
            struct inet_diag_msg socket;
            struct nlmsgerr failure;
        };
    } answer = {0};
    int link = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_SOCK_DIAG);
    bool is_answered = link >= 0 && send(link, &question, sizeof question, 0) > 0 &&
                       recv(link, &answer, sizeof answer, 0) > 0;
    int error = is_answered ? -answer.failure.error : errno;
    file_close(&link);
    if (answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY)
        return status_error(STATUS_PERMISSION_DENIED, "sock_diag does not show it (%s)", strerror(error));
    *out_socket = answer.socket;
    return OK;
}

/* A socket that has been closed shows as root's. Ours must have outlived the question, or the answer might be
 * about a later connection. */
static Status find_far_user(int socket, const End *far, uid_t *out_user)
{
    SocketAddress address = {0};
    socklen_t size = sizeof address;
    getsockname(socket, &address.any, &size);
    End near = end_of(&address);
    struct inet_diag_msg theirs = {0};
    TRY(ask_kernel(far, &near, &theirs));
    if (theirs.idiag_state != TCP_ESTABLISHED || !theirs.idiag_inode ||
        getpeername(socket, &address.any, &size) != 0)
        return status_error(STATUS_PERMISSION_DENIED, "it is closing");
    *out_user = theirs.idiag_uid;
    return OK;
}

static Status find_among(Sockets sockets, const End *far, uid_t *out_user)
{
    int found = 0;
    FOR_EACH (socket, sockets) {
        uid_t user = 0;
        if (!leads_to(*socket, far))
            continue;
        TRY(find_far_user(*socket, far, &user));
        if (found++ && user != *out_user)
            return status_error(STATUS_PERMISSION_DENIED, "another user calls from the same port");
        *out_user = user;
    }
    return found ? OK : status_error(STATUS_PERMISSION_DENIED, "it is closed");
}

Status loopback_find_user(const RpcPeer *peer, uid_t *out_user)
{
    if (peer->is_local) {
        *out_user = peer->user.uid;
        return OK;
    }
    End far;
    if (!parse_end(peer->address, &far) || !is_loopback(&far))
        return status_error(STATUS_PERMISSION_DENIED, "the call came from %s, and not over loopback",
                            peer->address);
    Arena arena = {0};
    Status failure = find_among(doorman_sockets_from(&arena, far.port), &far, out_user);
    arena_free(&arena);
    return status_context(failure, "cannot tell whose the connection from %s is", peer->address);
}
