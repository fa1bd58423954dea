/* The `clients` section, and the listeners that need it. */
#include "tests/unit/config/loading.h"

TEST(a_client_is_read_with_its_defaults)
{
    Config config = load("devices: [cpu, cpu, cuda]\n"
                         "clients:\n"
                         "  ops: {users: [root, 4000], admin: yes}\n"
                         "  lab: &lab\n"
                         "    groups: 0\n"
                         "    devices: [/device:CPU:1, cuda:*, cuda:5]\n"
                         "    models: res*\n"
                         "    weight: 0.5\n"
                         "    priority: LOW\n"
                         "    memory: 1.5 GB\n"
                         "    max_queued: 64\n"
                         "  guest: {<<: *lab, anonymous: true, devices: [], models: [], upload: no}\n");
    const ClientSpec *ops = &config.clients.items[0], *lab = ops + 1, *guest = ops + 2;
    assert_true(config.has_clients && ops->may_send_kernels && ops->may_upload && ops->has_all_devices);
    assert_true(account_ids_have(ops->users, 0) && account_ids_have(ops->users, 4000));
    assert_true(ops->weight == 1 && ops->priority == PRIORITY_NORMAL && ops->memory == 0);
    assert_true(!lab->is_admin && !lab->may_send_kernels && !lab->has_all_devices);
    assert_true(lab->weight == 0.5 && lab->priority == PRIORITY_LOW && lab->memory == 1500000000);
    assert_string_equal(lab->devices.items[0].name, "cpu:1");
    assert_null(lab->devices.items[1].name);
    assert_true(lab->models.count == 1 && guest->models.count == 0 && guest->devices.count == 0);
    assert_true(guest->is_anonymous && !guest->may_upload && guest->max_queued == 64);
}

TEST(a_mistake_in_a_client_is_located_and_explained)
{
    static const char *const cases[][2] = {
        {"a: {users: 0, wieght: 2}", "c.yaml:3: unknown setting \"wieght\"; did you mean \"weight\"?"},
        {"a: {users: 0, devices: cpu:2}", "c.yaml:3: client \"a\": no device \"cpu:2\"; did you mean \"cpu:"},
        {"a: {users: 0, devices: [cuda:0]}", "no device \"cuda:0\""},
        {"a: {users: 0, devices: [cudda:*]}", "did you mean \"cuda:*\"?"},
        {"a: {users: 0, devices: [cpu:one]}", "cannot read \"cpu:one\""},
        {"a: {users: 0, devices: [cpu: 1]}", "no space after the colon"},
        {"a: {users: 0, devices: }", "\"devices\" has no value"},
        {"a: {users: 0, weight: 0}", "weight: expected a number"},
        {"a: {users: 0, weight: nan}", "weight: expected a number"},
        {"a: {users: 0, max_queued: 1.5}", "max_queued: expected a whole number"},
        {"a: {users: 0, priority: hihg}", "did you mean \"high\"?"},
        {"a: {token_sha256: secret}", "64 hexadecimal digits"},
        {"a: {admin: true}", "nothing identifies it"},
        {"a:", "has no value"},
        {"lab/a: {users: 0}", "no `/` or `:`"},
        {"{}", "expected names with their settings"},
    };
    for (int i = 0; i < COUNT_OF(cases); i++)
        assert_refused(arena_format(scratch_arena(), "devices: [cpu, cpu]\nclients:\n  %s\n", cases[i][0]),
                       cases[i][1]);
}

TEST(a_tcp_listener_needs_an_address_and_clients)
{
    Config config = load("listen: [{tcp: '[::1]:8001'}, {tcp: box:8001}]\nclients: {a: {anonymous: true}}");
    assert_string_equal(config.listeners.items[1].tcp_address, "box:8001");
    assert_refused("listen:\n- unix: s\n- tcp: 0.0.0.0:8001", "c.yaml:3: a `tcp` listener needs a `clients`");
    assert_refused("listen: {tcp: 8001}", "expected HOST:PORT");
    assert_refused("listen: {tcp: box:80001}", "expected HOST:PORT");
    assert_refused("listen: {tcp: box:1, unix: s}", "both `unix` and `tcp`");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_client_is_read_with_its_defaults),
        SCRATCH_TEST(a_mistake_in_a_client_is_located_and_explained),
        SCRATCH_TEST(a_tcp_listener_needs_an_address_and_clients),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
