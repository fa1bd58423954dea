#include "daemon/doctor/examination.h"

#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "common/account.h"
#include "common/file.h"
#include "common/sandbox.h"
#include "daemon/doctor/folders.h"

void examination_add(Examination *examination, const char *check, const char *result, const char *detail,
                     const char *fix)
{
    json_array_append_new(examination->findings,
                          finding_create(examination->arena, check, result, detail, fix));
}

void examination_fail(Examination *examination, const char *check, Status failure, const char *fix)
{
    examination_add(examination, check, FINDING_FAILED, status_message(failure), fix);
    status_free(failure);
}

/* Root may do anything, so it would learn nothing about the service. The environment is its unit's. */
static Status become_service(void)
{
    const struct passwd *account = geteuid() == 0 ? getpwnam(SERVICE_USER) : NULL;
    if (!account)
        return OK;
    uid_t user = account->pw_uid;
    gid_t group = account->pw_gid;
    if (initgroups(SERVICE_USER, group) != 0 || setgid(group) != 0 || setuid(user) != 0)
        return status_from_errno(errno, "cannot become the user " SERVICE_USER);
    clearenv();
    setenv("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", true);
    setenv("XDG_STATE_HOME", "/var/lib", true);
    setenv("XDG_RUNTIME_DIR", "/run", true);
    return OK;
}

static void examine_configuration(Examination *examination, const char *path)
{
    Arena *arena = examination->arena;
    Config config;
    Status failure = config_load(arena, path, &config);
    if (failure) {
        examination_fail(examination, "configuration", failure,
                         arena_format(arena,
                                      "correct the file, and let the user %s read it and those that it names",
                                      examination->user));
        return;
    }
    examination_add(examination, "configuration", FINDING_OK,
                    config.path ? arena_format(arena, "%s is valid", config.path)
                                : "there is no " DEFAULT_CONFIG_PATH ", so the defaults apply",
                    "");
    FOR_EACH (warning, config.warnings)
        examination_add(examination, "configuration", FINDING_NOTE, *warning, "");
    examine_folders(examination, &config);
}

static void examine_sandbox(Examination *examination)
{
    Status lack = sandbox_check();
    if (lack)
        examination_add(examination, "sandbox", FINDING_NOTE, status_message(lack),
                        "use a kernel with CONFIG_SECCOMP_FILTER, and allow the system call seccomp");
    status_free(lack);
}

int examination_main(const char *scope, const char *config_path)
{
    Arena arena = {0};
    Examination examination = {&arena, .findings = json_array()};
    Status failure = config_path ? OK : become_service();
    if (failure)
        examination_fail(&examination, "permissions", failure, "run it as that user");
    examination.user = account_describe(&arena, geteuid(), NULL);
    if (strcmp(scope, EXAMINE_ALL) == 0) {
        examine_configuration(&examination, config_path);
        examine_compiler(&examination);
        examine_sandbox(&examination);
    }
    examine_drivers(&examination);
    int error = json_dumpf(examination.findings, stdout, 0);
    json_decref(examination.findings);
    arena_free(&arena);
    return error ? EXIT_FAILURE : EXIT_SUCCESS;
}
