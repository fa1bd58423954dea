/* doctor: finds what stands between the caller and a working kernel, and says how to fix it. A daemon that
 * answers is tried itself. Otherwise the machine is examined for whether one could serve. */
#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "client/computectl/commands.h"
#include "client/computectl/printable.h"
#include "client/computectl/progress.h"
#include "common/account.h"
#include "common/address.h"
#include "common/file.h"
#include "common/finding.h"
#include "common/process.h"

#define UNIX_PREFIX "unix:"
#define TRIAL_OP "op trial(a: f32[n]) -> (b: f32[n]) {\n  b[i] = a[i] + a[i]\n}\n"

enum { TRIAL_MICROSECONDS = 60 * 1000 * 1000, LONGEST_REPORT = 1 << 20 };

typedef struct {
    Session *session;
    json_t *findings;
    const char *socket; /* NULL for a TCP address */
    bool is_answered;
} Visit;

static void add(Visit *visit, const char *check, const char *result, const char *detail, const char *fix)
{
    json_array_append_new(visit->findings, finding_create(visit->session->arena, check, result, detail, fix));
}

/* Consumes `failure`. */
static void fail(Visit *visit, const char *check, Status failure, const char *fix)
{
    add(visit, check, FINDING_FAILED, status_message(failure), fix);
    status_free(failure);
}

/* ---- Reaching the daemon ---- */

static const char *advise_on_socket(Arena *arena, const char *path)
{
    struct stat about;
    if (!path)
        return "check the address, the daemon's `listen`, and any firewall between";
    if (access(path, W_OK) != 0 && errno == EACCES)
        return arena_format(arena, "let this user through the folders above %s, and give it the mode 0666",
                            path);
    if (stat(path, &about) == 0 && !S_ISSOCK(about.st_mode))
        return arena_format(arena, "%s is not a socket; give the daemon's with --address", path);
    return "start the service with `systemctl start computed`, or a daemon of your own with `computed &`; "
           "`journalctl -u computed` says why the service stopped";
}

static const char *advise_on_identity(const Visit *visit)
{
    Arena *arena = visit->session->arena;
    id_t group;
    if (visit->socket && account_find_group(SERVICE_CLIENT_GROUP, &group))
        return arena_format(arena, "correct any token that you send; or have root run `adduser %s %s`",
                            account_describe(arena, geteuid(), NULL), SERVICE_CLIENT_GROUP);
    return "have an admin list you under `clients` and reload; if that is by token, set COMPUTED_TOKEN";
}

/* NULL unless the daemon takes the caller for a client. */
static const json_t *meet_daemon(Visit *visit)
{
    Arena *arena = visit->session->arena;
    json_t *caller = NULL;
    Status failure = session_fetch(visit->session, compute_get_caller, &caller);
    visit->is_answered = !failure || status_code(failure) == STATUS_UNAUTHENTICATED;
    if (!visit->is_answered) {
        fail(visit, "socket", failure, advise_on_socket(arena, visit->socket));
        return NULL;
    }
    add(visit, "socket", FINDING_OK,
        arena_format(arena, "a daemon answers at %s", compute_client_address(visit->session->client)), "");
    if (failure)
        fail(visit, "identity", failure, advise_on_identity(visit));
    else
        add(visit, "identity", FINDING_OK, arena_format(arena, "you are %s", field_text(caller, "name")), "");
    return caller;
}

/* ---- Trying its devices ---- */

static Status run_trial(Session *session, const char *function, const char *device)
{
    ComputeRequest *request = compute_request_new(function);
    ComputeResult *result = NULL;
    const float input = 21;
    compute_request_set_string(request, "device", device);
    compute_request_set_integer(request, "timeout", TRIAL_MICROSECONDS);
    progress_start("running a kernel");
    ComputeError *error = compute_request_set_input(request, "a", "f32", 1, (int64_t[]){1}, &input);
    Status failure = status_from_client(error ? error : compute_run(session->client, request, &result));
    if (!failure && *(const float *)compute_tensor_data(compute_result_output(result, 0)) != 2 * input)
        failure = status_error(STATUS_DATA_LOSS, "a kernel gave a wrong answer");
    compute_result_free(result);
    compute_request_free(request);
    return failure;
}

static void try_device(Visit *visit, const json_t *device, const char *function)
{
    Arena *arena = visit->session->arena;
    const char *name = field_text(device, "name"), *state = field_text(device, "state");
    if (!strcmp(state, "down")) {
        add(visit, name, FINDING_FAILED, arena_format(arena, "it is down: %s", field_text(device, "reason")),
            "see to that, or take it out of `devices`; then restart the daemon");
    } else if (!strncmp(state, "drain", strlen("drain"))) {
        add(visit, name, FINDING_NOTE, arena_format(arena, "it is %s", state),
            arena_format(arena, "as an admin: computectl resume %s", name));
    } else if (!function) {
        add(visit, name, FINDING_OK, arena_format(arena, "it is %s", state), "");
    } else {
        Status failure = run_trial(visit->session, function, name);
        if (!failure)
            add(visit, name, FINDING_OK, "the daemon compiled a kernel, and ran it", "");
        else if (status_code(failure) == STATUS_FAILED_PRECONDITION)
            fail(visit, "compiler", status_context(failure, "%s", name),
                 "see to that on the daemon's machine; `systemctl edit computed` sets the service's "
                 "variables");
        else
            fail(visit, name, failure, "see `computectl queue` if it is busy, and the daemon's log");
    }
}

/* NULL if the caller may not upload. */
static const char *upload_trial(Visit *visit)
{
    Session *session = visit->session;
    char *json = NULL;
    json_t *report = NULL;
    ComputeError *error = compute_load(session->client, "trial.op", TRIAL_OP, strlen(TRIAL_OP), NULL,
                                       COMPUTE_LOAD_TEMPORARY, &json);
    Status failure = status_context(session_report(session, error, &json, &report), "no kernel was tried");
    if (!failure)
        return field_text(json_array_get(json_object_get(report, "functions"), 0), "name");
    add(visit, "compiler", FINDING_NOTE, status_message(failure), "run doctor as an admin");
    status_free(failure);
    return NULL;
}

static void try_devices(Visit *visit)
{
    json_t *report = NULL;
    Status failure = session_fetch(visit->session, compute_list_devices, &report);
    if (!failure && json_array_size(json_object_get(report, "devices")) == 0)
        failure = status_error(STATUS_NOT_FOUND, "you see no device");
    if (failure) {
        fail(visit, "devices", failure,
             "unset COMPUTE_VISIBLE_DEVICES, or have an admin widen your `devices`");
        return;
    }
    const char *function = upload_trial(visit);
    const json_t *device;
    FOR_EACH_JSON (device, report, "devices")
        try_device(visit, device, function);
    if (function)
        compute_error_free(compute_unload(visit->session->client, function));
}

/* The daemon serves the rest, so these are only notes. */
static void note_failed_functions(Visit *visit)
{
    Session *session = visit->session;
    char *json = NULL;
    json_t *report = NULL;
    Status failure =
        session_report(session, compute_list_functions(session->client, NULL, &json), &json, &report);
    if (failure) {
        fail(visit, "functions", failure, "see the daemon's log");
        return;
    }
    const json_t *function;
    FOR_EACH_JSON (function, report, "functions") {
        const char *reason = field_text(function, "reason");
        if (*reason)
            add(visit, "functions", FINDING_NOTE,
                arena_format(session->arena, "%s: %s", field_text(function, "name"), reason),
                strcmp(field_text(function, "origin"), "upload") != 0
                    ? "correct or remove its file in model_dir, which the daemon's user must be able to "
                      "read; then reload"
                    : "load it again, or unload it");
    }
}

/* ---- Examining the machine ---- */

static Status run_examiner(Arena *arena, const char *scope, const char *config, int output)
{
    char self[PATH_MAX] = "";
    if (output < 0 || readlink("/proc/self/exe", self, sizeof self - 1) < 0)
        return status_from_errno(errno, "cannot start computed");
    const char *program = arena_format(arena, "%s/computed", file_folder(arena, self));
    ProcessOptions options = {program, (const char *[]){program, EXAMINE_ROLE, scope, config, NULL},
                              .files = (int[]){-1, output, STDERR_FILENO}, .file_count = 3};
    Process process;
    TRY(process_start(&options, &process));
    TRY(status_context(process_wait(&process), "%s", program));
    lseek(output, 0, SEEK_SET);
    return OK;
}

static void examine_machine(Visit *visit, const char *scope, const char *config)
{
    Arena *arena = visit->session->arena;
    int output = memfd_create("findings", MFD_CLOEXEC);
    Bytes report = {0};
    Status failure = run_examiner(arena, scope, config, output);
    if (!failure)
        failure = file_read_open(arena, output, "computed's findings", LONGEST_REPORT, &report);
    file_close(&output);
    if (!failure && json_array_extend(visit->findings,
                                      session_keep(visit->session, json_loads(report.data, 0, NULL))) != 0)
        failure = status_error(STATUS_INTERNAL, "cannot read computed's findings");
    if (failure)
        fail(visit, "machine", failure, "install computed and computectl of one version, in one folder");
}

/* The configuration and the compiler at hand need not be those of a daemon that is running. */
static const char *choose_scope(const Visit *visit, const char *config)
{
    if (config)
        return EXAMINE_ALL;
    if (!visit->socket)
        return NULL;
    bool is_own_service = geteuid() == 0 && !strcmp(visit->socket, SYSTEM_SOCKET_PATH);
    return !visit->is_answered || is_own_service ? EXAMINE_ALL : EXAMINE_DRIVERS;
}

/* ---- The command ---- */

static Status report_findings(const Visit *visit)
{
    Arena *arena = visit->session->arena;
    bool is_printed = session_print_json(visit->session, visit->findings);
    int failures = 0;
    for (size_t i = 0; i < json_array_size(visit->findings); i++) {
        const json_t *finding = json_array_get(visit->findings, i);
        const char *result = field_text(finding, "result"), *fix = field_text(finding, "fix");
        failures += !strcmp(result, FINDING_FAILED);
        if (is_printed)
            continue;
        printf("%-6s  %-13s  %s\n", result, printable(arena, field_text(finding, "check"), ""),
               printable(arena, field_text(finding, "detail"), "\n"));
        if (*fix)
            printf("%21s  %s\n", "fix:", printable(arena, fix, ""));
    }
    fflush(stdout);
    return failures ? status_error(STATUS_FAILED_PRECONDITION, "checks that failed: %d", failures) : OK;
}

Status command_doctor(Session *session)
{
    const char *address = compute_client_address(session->client);
    Visit visit = {session, .findings = session_keep(session, json_array())};
    if (!strncmp(address, UNIX_PREFIX, strlen(UNIX_PREFIX)))
        visit.socket = address + strlen(UNIX_PREFIX);
    if (meet_daemon(&visit)) {
        try_devices(&visit);
        note_failed_functions(&visit);
    }
    const char *config = session->arguments.options[OPTION_CONFIG], *scope = choose_scope(&visit, config);
    if (scope)
        examine_machine(&visit, scope, config);
    return report_findings(&visit);
}
