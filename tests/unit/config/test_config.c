#include <stdlib.h>

#include "common/clock.h"
#include "common/quantity.h"
#include "tests/unit/config/loading.h"

static int64_t quantity(const char *text, QuantityKind kind)
{
    int64_t value;
    return quantity_parse(text, kind, &value) ? value : -1;
}

TEST(the_example_file_shows_the_defaults)
{
    Config defaults = load("# nothing but a comment\n"), example;
    assert_ok(config_load(scratch_arena(), "config/computed.yaml", &example));
    assert_memory_equal(&example.limits, &defaults.limits, sizeof(Limits));
    assert_int_equal(example.cache_max_size, defaults.cache_max_size);
    assert_int_equal(defaults.listeners.count, 1);
    assert_int_equal(defaults.devices.count, 1);
    assert_string_equal(defaults.devices.items[0].name, "cpu:0");
    assert_true(defaults.finds_gpus && example.finds_gpus);
    assert_null(defaults.model_dir);
}

TEST(relative_paths_start_at_the_files_folder)
{
    setenv("HOME", "/home/someone", 1);
    Config config = load("listen: {unix: s.sock}\nstate_dir: ./state/\nmodel_dir: ~/models\n");
    assert_string_equal(config.listeners.items[0].unix_path, scratch_path("s.sock"));
    assert_string_equal(config.state_dir, scratch_path("state"));
    assert_string_equal(config.model_dir, "/home/someone/models");
}

TEST(a_file_from_windows_is_read)
{
    Config config =
        load("\ufeff---\r\ndevices:\r\n  - backend: CPU\r\n    memory: 1.5 GB  # half\r\n\r\n---\r\n");
    assert_string_equal(config.devices.items[0].backend, "cpu");
    assert_int_equal(config.devices.items[0].memory, 1500000000);
}

TEST(no_break_spaces_are_spaces)
{
    Config config = load("clients:\n\u00a0\u00a0a:\u00a0{certificate: [A\u00a0B\u00a0, \"C\\_D\"]}");
    assert_string_equal(config.clients.items[0].certificates.items[0], "A B");
    assert_string_equal(config.clients.items[0].certificates.items[1], "C\u00a0D");
}

TEST(merged_keys_yield_to_written_ones)
{
    Config config = load("devices:\n"
                         "- &first {backend: cpu, cores: [0], memory: 1MiB, isa: AVX2}\n"
                         "- {cores: [1], <<: [*first, {memory: 9}], isa: auto}\n");
    const DeviceSpec *second = &config.devices.items[1];
    assert_string_equal(config.devices.items[0].isa, "avx2");
    assert_string_equal(second->name, "cpu:1");
    assert_int_equal(second->cores[0], 1);
    assert_int_equal(second->memory, 1 << 20);
    assert_null(second->isa);
}

TEST(devices_know_whether_they_share_cores)
{
    Config config = load("devices: [{backend: cpu, cores: '0-2,8'}, {backend: cpu, cores: [3]},\n"
                         "          {backend: cpu, cores: [4, 7-9]}]");
    assert_int_equal(config.devices.items[0].core_count, 4);
    assert_memory_equal(config.devices.items[0].cores, ((int[]){0, 1, 2, 8}), 4 * sizeof(int));
    for (int i = 0; i < 3; i++)
        assert_int_equal(config.devices.items[i].shares_cores, i != 1);
    assert_true(load("devices: [{backend: cpu, cores: [5]}, cpu]").devices.items[0].shares_cores);
}

#define SOME_UUID "GPU-0b9d3a52-77c1-4f0e-9a3c-5e1d2f6a8b40"

TEST(each_card_is_a_device_numbered_within_its_back_end)
{
    Config config = load("devices:\n"
                         "- {backend: CUDA, cards: [3, 0-1], memory: 2GiB, preallocate: Yes}\n"
                         "- cpu\n"
                         "- {backend: opencl, cards: all, preallocate: off}\n"
                         "- {backend: cuda, cards: " SOME_UUID "}\n");
    const DeviceSpec *devices = config.devices.items;
    const char *names[] = {"cuda:0", "cuda:1", "cuda:2", "cpu:0", "opencl:0", "cuda:3"};
    CardChoice choices[] = {CARD_BY_INDEX, CARD_BY_INDEX, CARD_BY_INDEX, CARD_NONE, CARD_EVERY, CARD_BY_UUID};
    assert_false(config.finds_gpus);
    assert_int_equal(config.devices.count, COUNT_OF(names));
    for (int i = 0; i < COUNT_OF(names); i++) {
        assert_string_equal(devices[i].name, names[i]);
        assert_int_equal(devices[i].card.choice, choices[i]);
        assert_int_equal(devices[i].preallocate, i < 3);
        assert_int_equal(devices[i].memory, i < 3 ? INT64_C(2) << 30 : 0);
        assert_false(devices[i].shares_cores);
    }
    assert_int_equal(devices[0].card.index, 3);
    assert_int_equal(devices[2].card.index, 1);
    assert_string_equal(devices[5].card.uuid, SOME_UUID);
    assert_int_equal(
        load("devices: [{backend: cuda, cards: [0]}, {backend: opencl, cards: [0]}]").devices.count, 2);
}

TEST(a_mistake_in_the_cards_is_located_and_explained)
{
    assert_refused("devices:\n- cores: [0]\n  backend: cuda",
                   "c.yaml:2: \"cores\" does not apply to the back end cuda");
    assert_refused("devices:\n- backend: opencl\n  isa: avx2", "c.yaml:3: \"isa\" does not apply");
    assert_refused("devices:\n- backend: cpu\n  cards: [0]", "c.yaml:3: \"cards\" does not apply");
    assert_refused("devices:\n- backend: cpu\n  preallocate: no", "which has cores, isa and memory");
    assert_refused("devices:\n- {backend: cuda, card: [0]}", "did you mean \"cards\"");
    assert_refused("devices:\n- {backend: cuda, cards: [0]}\n- {cards: [0]}",
                   "c.yaml:3: this device needs a back end");
    assert_refused("devices: {backend: cuda, preallocate: 90%}", "expected true or false");
    assert_refused("devices: {backend: cuda, cards: 2}", "a count or a card");
    assert_refused("devices: {backend: cuda, cards: []}", "is empty");
    assert_refused("devices: {backend: cuda, cards: [-1]}", "cannot read \"-1\"");
    assert_refused("devices: {backend: cuda, cards: [GPU-0b9d3a52]}", "whole UUIDs");
    assert_refused("devices: {backend: cuda, cards: 0-64}", "at most 64 devices");
    assert_refused("devices:\n- {backend: cuda, cards: 0-1}\n- {backend: cuda, cards: [1]}",
                   "c.yaml:3: cards: card 1 is listed twice");
    assert_refused("devices: {backend: cuda, cards: [" SOME_UUID ", 0B9D3A5277C14F0E9A3C5E1D2F6A8B40]}",
                   "listed twice");
    assert_refused("devices:\n- cuda\n- {backend: cuda, cards: [1]}",
                   "c.yaml:3: an entry with no `cards` takes every");
}

TEST(sizes_and_times_have_units)
{
    assert_int_equal(quantity("2gib", QUANTITY_SIZE), INT64_C(2) << 30);
    assert_int_equal(quantity("512M", QUANTITY_SIZE), 512 << 20);
    assert_int_equal(quantity("0.5\u00a0kB", QUANTITY_SIZE), 500);
    assert_int_equal(quantity("4096", QUANTITY_SIZE), 4096);
    assert_int_equal(quantity("1m30s", QUANTITY_TIME), 90 * SECOND);
    assert_int_equal(quantity("2 Hours", QUANTITY_TIME), 7200 * SECOND);
    assert_int_equal(quantity("0.25", QUANTITY_TIME), 250 * MILLISECOND);
    const char *bad[] = {"", "GB", "-1", "1,5", "1 000", "1m 30", "nan", "inf", "1e30", "3 parsecs", "50%"};
    for (int i = 0; i < COUNT_OF(bad); i++) {
        assert_int_equal(quantity(bad[i], QUANTITY_SIZE), -1);
        assert_int_equal(quantity(bad[i], QUANTITY_TIME), -1);
    }
}

TEST(a_mistake_is_located_and_explained)
{
    assert_refused("\ndevcies: [cpu]", "c.yaml:2: unknown setting \"devcies\"; did you mean \"devices\"?");
    assert_refused("limits:\n  maxRunTime: 1s",
                   "c.yaml:2: unknown setting \"maxRunTime\"; did you mean \"max_run_time\"");
    assert_refused("state_dir: a\n\nstate_dir: b", "c.yaml:3: \"state_dir\" is set already, on line 1");
    assert_refused("model_dir:\nstate_dir: b", "c.yaml:1: \"model_dir\" has no value");
    assert_refused("cache:\n  max_size: 1,5 GB", "c.yaml:2: max_size: cannot read \"1,5 GB\"");
    assert_refused("cache: {max_size:2GiB}", "c.yaml:1: \"max_size:2GiB\" needs a space");
    assert_refused("cache: 2GiB", "expected settings such as `max_size: ...`");
    assert_refused("limits: {max_run_time: 0}", "more than 0");
    assert_refused("devices:\n- backend: cpu\n  isa: avx-512",
                   "c.yaml:3: isa: unknown value \"avx-512\"; did you mean \"avx512\"");
    assert_refused("devices:\n- cores: [0]", "c.yaml:2: this device needs a back end");
    assert_refused("devices: {backend: cpu, cores: 4}", "a count or a core");
    assert_refused("devices: {backend: cpu, cores: [0-2, 1]}", "core 1 is listed twice");
    assert_refused("devices: {backend: cpu, cores: [3-1]}", "cannot read \"3-1\"");
    assert_refused("devices: []", "is empty");
    assert_refused("listen: [{unix: a}, {unix: ./a}]", "listed twice");
    assert_refused(arena_format(scratch_arena(), "listen: {unix: /%0200d}", 1), "longer than");
    assert_refused("state_dir: $HOME/state", "not expanded");
    assert_refused("state_dir: \u201c/srv\u201d", "curly quote");
}

TEST(broken_yaml_is_located)
{
    assert_refused("limits:\n\tmax_request: 1MB", "c.yaml:2: YAML does not allow tabs");
    assert_refused("state_dir: a\n# caf\xe9 au lait\n", "c.yaml:2: ");
    assert_refused("devices: [cpu\nstate_dir: a", "that starts on line 1");
    assert_refused("state_dir: a\n---\nmodel_dir: b", "c.yaml:3: a second YAML document");
    assert_refused("guard: no\rlimits:\r\tmax_request: 1MB", "c.yaml:3: YAML does not allow tabs");
    assert_refused("\ufeff```yaml\nguard: no\n```", "c.yaml:1: found a Markdown code fence");
    assert_refused("clients: {a: {certificate: \u201cA\u201d}}",
                   "c.yaml:1: a name or a value starts with a curly quote");
    assert_refused("devices:\n\u2013 backend: cpu", "c.yaml:2: a name or a value starts with a dash");
    assert_refused("guard: no\n\u200bstate_dir: a", "c.yaml:2: a name or a value starts with an invisible");
    assert_refused("limits: &self {<<: *self}", "contains itself");
}

TEST(http_needs_an_address)
{
    assert_refused("http: 8000", "http: expected HOST:PORT");
    assert_refused("http: {}", "http: give it an address");
    assert_refused("http: {unix: /s}", "unknown setting");
}

TEST(a_named_file_must_exist)
{
    Config config;
    assert_fails(config_load(scratch_arena(), scratch_path("absent.yaml"), &config), STATUS_NOT_FOUND,
                 "absent.yaml");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_example_file_shows_the_defaults),
        SCRATCH_TEST(relative_paths_start_at_the_files_folder),
        SCRATCH_TEST(a_file_from_windows_is_read),
        SCRATCH_TEST(no_break_spaces_are_spaces),
        SCRATCH_TEST(merged_keys_yield_to_written_ones),
        SCRATCH_TEST(devices_know_whether_they_share_cores),
        SCRATCH_TEST(each_card_is_a_device_numbered_within_its_back_end),
        SCRATCH_TEST(a_mistake_in_the_cards_is_located_and_explained),
        SCRATCH_TEST(sizes_and_times_have_units),
        SCRATCH_TEST(a_mistake_is_located_and_explained),
        SCRATCH_TEST(broken_yaml_is_located),
        SCRATCH_TEST(http_needs_an_address),
        SCRATCH_TEST(a_named_file_must_exist),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
