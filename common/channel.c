/* A packet is one byte that says where the message is, and then the message if it is short. A long message's
 * memfd is the last of the packet's files. */
#include "common/channel.h"

#include <errno.h>
#include <stdalign.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/file.h"
#include "common/shared_memory.h"

enum { MAX_INLINE = 64 << 10, MAX_PACKET_FILES = 2 };
enum { MESSAGE_INLINE, MESSAGE_IN_FILE };

typedef struct {
    uint8_t place;
    Bytes body;
    int files[MAX_PACKET_FILES];
    size_t file_count;
} Packet;

typedef struct {
    alignas(struct cmsghdr) char bytes[CMSG_SPACE(MAX_PACKET_FILES * sizeof(int))];
} ControlSpace;

Status channel_open(int out_sockets[2])
{
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, out_sockets) != 0)
        return status_from_errno(errno, "cannot make a socket pair");
    return OK;
}

static Status send_packet(int socket, Packet *packet)
{
    struct iovec parts[] = {{&packet->place, 1}, {(void *)packet->body.data, packet->body.size}};
    struct msghdr header = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    ControlSpace space = {0};
    if (packet->file_count) {
        size_t size = packet->file_count * sizeof(int);
        header.msg_control = space.bytes;
        header.msg_controllen = CMSG_SPACE(size);
        struct cmsghdr *control = CMSG_FIRSTHDR(&header);
        control->cmsg_level = SOL_SOCKET;
        control->cmsg_type = SCM_RIGHTS;
        control->cmsg_len = CMSG_LEN(size);
        memcpy(CMSG_DATA(control), packet->files, size);
    }
    if (TEMP_FAILURE_RETRY(sendmsg(socket, &header, MSG_NOSIGNAL)) < 0)
        return status_from_errno(errno, "cannot send to the other process");
    return OK;
}

Status channel_send(int socket, Bytes message, int file)
{
    Packet packet = {.place = MESSAGE_INLINE, .files = {file}, .file_count = file >= 0};
    if (message.size <= MAX_INLINE) {
        packet.body = message;
        return send_packet(socket, &packet);
    }
    int carrier;
    TRY(shared_memory_from_bytes("message", message, &carrier));
    packet.place = MESSAGE_IN_FILE;
    packet.files[packet.file_count++] = carrier;
    Status status = send_packet(socket, &packet);
    close(carrier);
    return status;
}

/* The caller closes the packet's files, even after a failure. */
static Status receive_packet(Arena *arena, int socket, Packet *packet)
{
    char body[MAX_INLINE];
    struct iovec parts[] = {{&packet->place, 1}, {body, sizeof body}};
    ControlSpace space;
    struct msghdr header = {
        .msg_iov = parts,
        .msg_iovlen = COUNT_OF(parts),
        .msg_control = space.bytes,
        .msg_controllen = sizeof space.bytes,
    };
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &header, MSG_CMSG_CLOEXEC));
    if (got < 0)
        return status_from_errno(errno, "cannot receive from the other process");
    if (got == 0)
        return status_error(STATUS_UNAVAILABLE, "the other process has gone");

    struct cmsghdr *control = CMSG_FIRSTHDR(&header);
    if (control && control->cmsg_type == SCM_RIGHTS) {
        packet->file_count = (control->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(packet->files, CMSG_DATA(control), packet->file_count * sizeof(int));
    }
    if (header.msg_flags & (MSG_CTRUNC | MSG_TRUNC))
        return status_error(STATUS_RESOURCE_EXHAUSTED, "a message was cut short: too many files are open");
    size_t size = (size_t)got - 1;
    packet->body = (Bytes){arena_copy(arena, body, size), size};
    return OK;
}

static Status read_carrier(Arena *arena, Packet *packet)
{
    if (packet->file_count == 0)
        return status_error(STATUS_DATA_LOSS, "a message came without its contents");
    int carrier = packet->files[--packet->file_count];
    lseek(carrier, 0, SEEK_SET);
    Status status = file_read_open(arena, carrier, "a message", SIZE_MAX, &packet->body);
    close(carrier);
    return status;
}

Status channel_receive(Arena *arena, int socket, Bytes *out_message, int *out_file)
{
    Packet packet = {0};
    Status status = receive_packet(arena, socket, &packet);
    if (!status && packet.place == MESSAGE_IN_FILE)
        status = read_carrier(arena, &packet);
    *out_message = packet.body;
    if (out_file)
        *out_file = !status && packet.file_count ? packet.files[--packet.file_count] : -1;
    while (packet.file_count)
        close(packet.files[--packet.file_count]);
    return status;
}
