#include <arpa/inet.h>
#include <unistd.h>

#include "daemon/rpc/loopback.h"
#include "tests/unit/common/scratch.h"

enum { OTHER_USER = 12345 };

typedef struct {
    int far, near;
    in_port_t port; /* the far end's */
} Connection;

static struct sockaddr_in address_of(int socket)
{
    struct sockaddr_in address = {0};
    assert_int_equal(getsockname(socket, (struct sockaddr *)&address, &(socklen_t){sizeof address}), 0);
    return address;
}

static int bound_socket(in_port_t port)
{
    struct sockaddr_in address = {AF_INET, port, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int made = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(made, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    assert_int_equal(bind(made, (struct sockaddr *)&address, sizeof address), 0);
    return made;
}

/* To a listener of its own. */
static Connection connect_from(in_port_t port)
{
    int listener = bound_socket(0), far = bound_socket(port);
    struct sockaddr_in address = address_of(listener);
    assert_int_equal(listen(listener, 1), 0);
    assert_int_equal(connect(far, (struct sockaddr *)&address, sizeof address), 0);
    Connection connection = {far, accept4(listener, NULL, NULL, 0), address_of(far).sin_port};
    close(listener);
    return connection;
}

/* -1 if it is refused. */
static int64_t user_at(const char *host, Connection connection)
{
    RpcPeer peer = {.address = arena_format(scratch_arena(), "%s:%d", host, ntohs(connection.port))};
    uid_t user = 0;
    Status failure = loopback_find_user(&peer, &user);
    if (!failure)
        return user;
    assert_int_equal(status_code(failure), STATUS_PERMISSION_DENIED);
    status_free(failure);
    return -1;
}

static void only_an_open_loopback_connection_has_a_user(void **state)
{
    (void)state;
    Connection connection = connect_from(0);
    assert_int_equal(user_at("ipv4:127.0.0.1", connection), geteuid());
    assert_int_equal(user_at("ipv6:[::ffff:127.0.0.1]", connection), geteuid());
    assert_int_equal(user_at("ipv6:%5B::ffff:127.0.0.1%5D", connection), geteuid());
    assert_int_equal(user_at("ipv4:127.0.0.2", connection), -1);
    assert_int_equal(user_at("ipv4:192.0.2.1", connection), -1);
    close(connection.far);
    assert_int_equal(user_at("ipv4:127.0.0.1", connection), -1);
    close(connection.near);
    assert_int_equal(user_at("ipv4:127.0.0.1", connection), -1);
}

static void connections_from_one_port_must_agree(void **state)
{
    (void)state;
    if (geteuid() != 0)
        skip();
    Connection first = connect_from(0);
    assert_int_equal(fchown(first.far, OTHER_USER, (gid_t)-1), 0);
    assert_int_equal(user_at("ipv4:127.0.0.1", first), OTHER_USER);
    Connection second = connect_from(first.port);
    assert_int_equal(user_at("ipv4:127.0.0.1", first), -1);

    /* A call may outlive the reset of its connection, and must not pass for the other's. */
    setsockopt(first.far, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    close(first.far);
    assert_int_equal(user_at("ipv4:127.0.0.1", first), -1);
    close(first.near);
    assert_int_equal(user_at("ipv4:127.0.0.1", second), 0);
    close(second.far);
    close(second.near);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(only_an_open_loopback_connection_has_a_user),
        SCRATCH_TEST(connections_from_one_port_must_agree),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
