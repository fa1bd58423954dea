/* What libcompute does before and after it talks to a daemon. */
#include <math.h>
#include <stdlib.h>

#include "client/lib/address.h"
#include "client/lib/request.h"
#include "proto/compute.pb-c.h"
#include "proto/message_json.h"
#include "tests/unit/compiler/checks.h"

static Arena arena;

static void assert_json(const void *message, const char *part)
{
    json_t *object = message_to_json(message);
    char *text = json_dumps(object, JSON_COMPACT);
    assert_contains(text, part);
    free(text);
    json_decref(object);
}

TEST(addresses_become_uris)
{
    Endpoint endpoint;
    assert_ok(address_parse(&arena, "unix:/a b/c?#.sock", &endpoint));
    assert_string_equal(endpoint.uri, "unix:/a%20b/c%3F%23.sock");
    assert_ok(address_parse(&arena, "tls://[::1]:8001", &endpoint));
    assert_string_equal(endpoint.uri, "dns:///[::1]:8001");
    static const char *const BAD[] = {"/run/a.sock", "host",       "host:",       ":80",
                                      "host:65536",  "tls://host", "ftp://host:1"};
    for (int index = 0; index < COUNT_OF(BAD); index++)
        assert_fails(address_parse(&arena, BAD[index], &endpoint), STATUS_INVALID_ARGUMENT,
                     "unix:PATH, HOST:PORT or tls://HOST:PORT");
    assert_fails(address_parse(&arena, arena_format(&arena, "unix:%0108d", 0), &endpoint),
                 STATUS_INVALID_ARGUMENT, "107 bytes");
}

/* Parsing neither looks a name up nor connects. */
TEST(only_loopback_counts_as_this_machine)
{
    static const struct {
        const char *address;
        Route route;
    } CASES[] = {
        {"unix:a", ROUTE_UNIX},
        {"LocalHost:1", ROUTE_LOOPBACK},
        {"127.3.2.1:1", ROUTE_LOOPBACK},
        {"[::1]:1", ROUTE_LOOPBACK},
        {"tls://localhost:1", ROUTE_TLS},
        {"localhost.invalid:1", ROUTE_CLEAR},
        {"127.0.0.1.invalid:1", ROUTE_CLEAR},
        {"0.0.0.0:1", ROUTE_CLEAR},
        {"[::]:1", ROUTE_CLEAR},
        {"[]:1", ROUTE_CLEAR},
    };
    for (int index = 0; index < COUNT_OF(CASES); index++) {
        Endpoint endpoint;
        assert_ok(address_parse(&arena, CASES[index].address, &endpoint));
        assert_int_equal(endpoint.route, CASES[index].route);
    }
}

TEST(an_unknown_setting_is_refused)
{
    ComputeClient *client = NULL;
    ComputeError *error = compute_connect(&(ComputeSetting){"adress", "unix:a"}, 1, &client);
    assert_int_equal(compute_error_code(error), COMPUTE_INVALID_ARGUMENT);
    assert_contains(compute_error_message(error), "no setting \"adress\"");
    assert_null(client);
    compute_error_free(error);
}

TEST(setting_a_name_again_replaces_it)
{
    ComputeRequest *request = compute_request_new("f");
    assert_null(compute_request_set_input(request, "x", "f32", 0, NULL, &(float){1}));
    assert_null(compute_request_set_input(request, "x", "u8", 1, (int64_t[]){2}, "ab"));
    compute_request_set_string(request, "p", "text");
    compute_request_set_integer(request, "p", 7);
    Inference__ModelInferRequest *message = NULL;
    assert_ok(request_to_message(&arena, request, SEND_ALL_DATA, &message));
    assert_json(message, "\"parameters\":[{\"key\":\"p\",\"value\":{\"int64_param\":7}}]");
    assert_json(message, "\"inputs\":[{\"name\":\"x\",\"datatype\":\"UINT8\",\"shape\":[2]");
    assert_json(message, "\"raw_input_contents\":[\"ab\"]");
    compute_request_free(request);
}

TEST(explaining_needs_only_small_data)
{
    static const float LARGE[1000];
    ComputeRequest *request = compute_request_new("f");
    assert_null(compute_request_set_input(request, "large", "f32", 1, (int64_t[]){1000}, LARGE));
    assert_null(compute_request_set_input(request, "small", "u8", 1, (int64_t[]){1}, "s"));
    assert_null(compute_request_set_input(request, "absent", "u8", 1, (int64_t[]){1}, NULL));
    Inference__ModelInferRequest *message = NULL;
    assert_ok(request_to_message(&arena, request, SEND_DECIDING_DATA, &message));
    assert_json(message, "\"raw_input_contents\":[\"\",\"s\",\"\"]");
    assert_fails(request_to_message(&arena, request, SEND_ALL_DATA, &message), STATUS_INVALID_ARGUMENT,
                 "\"absent\" has no data");
    compute_request_free(request);
}

TEST(bad_inputs_are_refused_when_set)
{
    ComputeRequest *request = compute_request_new("f");
    assert_fails((Status)compute_request_set_input(request, "x", "float", 0, NULL, NULL),
                 STATUS_INVALID_ARGUMENT, "input \"x\": no type \"float\"");
    assert_fails((Status)compute_request_set_input(request, "x", "f32", 13, NULL, NULL),
                 STATUS_INVALID_ARGUMENT, "rank");
    assert_fails((Status)compute_request_set_input(request, "x", "f32", 1, (int64_t[]){-1}, NULL),
                 STATUS_INVALID_ARGUMENT, "negative");
    compute_request_free(request);
}

TEST(reports_keep_zeros_and_survive_numbers_that_json_lacks)
{
    Compute__V1__BenchResponse response = COMPUTE__V1__BENCH_RESPONSE__INIT;
    response.median_ms = 0.5;
    response.max_ms = INFINITY;
    assert_json(&response, "\"launches\":0,\"median_ms\":0.5,\"min_ms\":0.0,\"max_ms\":null");
    assert_json(&response, "\"profile\":[]");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_become_uris),
        cmocka_unit_test(only_loopback_counts_as_this_machine),
        cmocka_unit_test(an_unknown_setting_is_refused),
        cmocka_unit_test(setting_a_name_again_replaces_it),
        cmocka_unit_test(explaining_needs_only_small_data),
        cmocka_unit_test(bad_inputs_are_refused_when_set),
        cmocka_unit_test(reports_keep_zeros_and_survive_numbers_that_json_lacks),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(&arena);
    return failures;
}
