#include "tests/gpu_check/server.h"

#include <errno.h>
#include <ftw.h>
#include <jansson.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/text.h"

#define START_LIMIT (90 * SECOND)

static Status from_client(ComputeError *error)
{
    if (!error)
        return OK;
    Status status = status_error((StatusCode)compute_error_code(error), "%s", compute_error_message(error));
    compute_error_free(error);
    return status;
}

static json_t *parse_report(char *text)
{
    json_t *report = json_loads(text, 0, NULL);
    compute_text_free(text);
    return report;
}

static const char *string_at(const json_t *object, const char *key)
{
    const char *string = json_string_value(json_object_get(object, key));
    return string ? string : "";
}

static const char *describe(Arena *arena, const json_t *device)
{
    Text text = {.arena = arena};
    text_format(&text, "%s", string_at(device, "description"));
    const json_t *libraries = json_object_get(device, "libraries");
    for (size_t i = 0; i < json_array_size(libraries); i++) {
        const json_t *library = json_array_get(libraries, i);
        const char *version = string_at(library, "loaded");
        text_format(&text, "; %s %s", string_at(library, "name"), *version ? version : "absent");
    }
    return text_string(&text);
}

/* UNAVAILABLE while there is still hope. */
static Status find_device(Server *server)
{
    char *text;
    TRY(from_client(compute_list_devices(server->client, &text)));
    json_t *report = parse_report(text), *device = json_array_get(json_object_get(report, "devices"), 0);
    Status status = OK;
    if (!device)
        status = status_error(STATUS_FAILED_PRECONDITION, "the daemon found no device");
    else if (strcmp(string_at(device, "state"), "ready") != 0)
        status =
            status_error(STATUS_FAILED_PRECONDITION, "the device is down: %s", string_at(device, "reason"));
    else
        server->description = describe(server->arena, device);
    json_decref(report);
    return status;
}

static Status wait_for_device(Server *server, const char *socket)
{
    int64_t deadline = clock_now() + START_LIMIT;
    for (;;) {
        if (file_is_readable_by(server->process.pidfd, clock_now() + 20 * MILLISECOND))
            return status_error(STATUS_INTERNAL, "the daemon ended as it started");
        Status status = access(socket, F_OK) == 0
                            ? find_device(server)
                            : status_error(STATUS_UNAVAILABLE, "the daemon did not start");
        if (status_code(status) != STATUS_UNAVAILABLE || clock_now() > deadline)
            return status;
        status_free(status);
    }
}

/* Ours, with a folder put first in the loader's path. */
static const char *const *environment_with(Arena *arena, const char *libraries)
{
    static const char name[] = "LD_LIBRARY_PATH=";
    LIST(const char *) variables = {0};
    const char *rest = getenv("LD_LIBRARY_PATH");
    LIST_PUSH(arena, variables,
              arena_format(arena, "%s%s%s%s", name, libraries, rest ? ":" : "", rest ? rest : ""));
    for (char **variable = environ; *variable; variable++)
        if (strncmp(*variable, name, strlen(name)) != 0)
            LIST_PUSH(arena, variables, *variable);
    LIST_PUSH(arena, variables, NULL);
    return variables.items;
}

static Status start_daemon(Server *server, const char *configuration, bool may_use_vendor)
{
    Arena *arena = server->arena;
    char self[PATH_MAX];
    if (!realpath("/proc/self/exe", self))
        return status_from_errno(errno, "cannot find this program");
    const char *programs = file_folder(arena, self), *daemon = arena_format(arena, "%s/computed", programs);
    int files[] = {-1, STDERR_FILENO, STDERR_FILENO};
    ProcessOptions options = {
        .program = daemon,
        .arguments = (const char *[]){daemon, "--config", configuration, NULL},
        .environment =
            may_use_vendor ? NULL : environment_with(arena, arena_format(arena, "%s/../lib/empty", programs)),
        .files = files,
        .file_count = COUNT_OF(files),
    };
    return process_start(&options, &server->process);
}

Status server_start(Arena *arena, const char *backend, bool may_use_vendor, Server *server)
{
    *server = (Server){.arena = arena};
    char *folder = arena_format(arena, "/tmp/gpu-check-XXXXXX");
    if (!mkdtemp(folder))
        return status_from_errno(errno, "cannot make a folder in /tmp");
    server->folder = folder;
    const char *socket = arena_format(arena, "%s/socket", folder);
    const char *configuration = arena_format(arena, "%s/computed.yaml", folder);
    const char *settings = arena_format(
        arena, "listen: [{unix: socket}]\nstate_dir: state\ndevices: [{backend: %s, cards: [0]}]\n", backend);
    TRY(file_publish(configuration, (Bytes){settings, strlen(settings)}));
    TRY(start_daemon(server, configuration, may_use_vendor));
    ComputeSetting address = {"address", arena_format(arena, "unix:%s", socket)};
    TRY(from_client(compute_connect(&address, 1, &server->client)));
    return wait_for_device(server, socket);
}

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place)
{
    (void)about, (void)kind, (void)place;
    return remove(path);
}

void server_stop(Server *server)
{
    compute_disconnect(server->client);
    if (server->process.pid) {
        kill(server->process.pid, SIGTERM);
        status_free(process_wait(&server->process));
    }
    if (server->folder)
        nftw(server->folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

Status server_load(Server *server, const char *file_name, Bytes contents)
{
    return from_client(compute_load(server->client, file_name, contents.data, contents.size, NULL, 0, NULL));
}

Call call_new(Server *server, const char *function)
{
    return (Call){.server = server, .request = compute_request_new(function)};
}

void call_free(Call *call)
{
    FOR_EACH (handle, call->handles)
        compute_error_free(compute_free_tensor(call->server->client, *handle));
    compute_request_free(call->request);
}

Status call_set_input(Call *call, const char *name, const Array *array)
{
    Server *server = call->server;
    char *handle = NEW_ARRAY(server->arena, char, COMPUTE_HANDLE_SIZE);
    TRY(from_client(
        compute_put_tensor(server->client, NULL, "f32", array->rank, array->shape, array->values, handle)));
    LIST_PUSH(server->arena, call->handles, handle);
    compute_request_set_kept_input(call->request, name, handle);
    return OK;
}

Status call_check(Call *call, const Expected *expected)
{
    ComputeResult *result;
    TRY(from_client(compute_run(call->server->client, call->request, &result)));
    const ComputeTensor *answer = compute_result_output(result, 0);
    Status status = expected_check(expected, compute_tensor_data(answer),
                                   (int64_t)(compute_tensor_bytes(answer) / sizeof(float)));
    compute_result_free(result);
    return status;
}

Status call_time(Call *call, int runs, double *out_milliseconds)
{
    char *text;
    TRY(from_client(compute_bench(call->server->client, call->request, runs, 0, &text)));
    json_t *report = parse_report(text);
    *out_milliseconds = json_number_value(json_object_get(report, "median_ms"));
    json_decref(report);
    return OK;
}
