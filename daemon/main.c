/* computed: the daemon, and also its child processes, which it starts from its own image. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/version.h"
#include "daemon/compile/child.h"
#include "daemon/daemon.h"
#include "daemon/fleet/survey.h"
#include "daemon/repository/check.h"

enum { EXIT_USAGE = 2 };

static const char usage[] =
    "Usage: computed [--config FILE] [--check-config]\n"
    "\n"
    "Compiles ONNX models and ops to kernels, and serves them over gRPC. It runs in the foreground and\n"
    "logs to standard error. SIGHUP reloads it, and SIGTERM stops it.\n"
    "\n"
    "  -c, --config FILE   the configuration; by default " DEFAULT_CONFIG_PATH ", if it exists\n"
    "      --check-config  check the configuration, say which models will serve, and exit\n"
    "  -h, --help          show this text\n"
    "      --version       show the version\n";

static bool gives_a_card_by_name(const Config *config)
{
    FOR_EACH (client, config->clients)
        FOR_EACH (grant, client->devices)
            if (grant->name && strcmp(grant->backend, "cpu") != 0)
                return true;
    return false;
}

static Status check_config(const char *path)
{
    Draft draft = {0};
    Status failure = draft_read(&draft, path);
    if (!failure && gives_a_card_by_name(&draft.config))
        failure = draft_find_devices(&draft);
    if (!failure && draft.config.path)
        printf("%s is valid\n", draft.config.path);
    else if (!failure)
        printf("%s does not exist, so the defaults apply\n", DEFAULT_CONFIG_PATH);
    if (!failure)
        check_model_dir_and_print(&draft.config);
    arena_free(&draft.arena);
    return failure;
}

static int report(Status failure)
{
    if (!failure)
        return EXIT_SUCCESS;
    fprintf(stderr, "computed: %s\n", status_message(failure));
    status_free(failure);
    return EXIT_FAILURE;
}

static int refuse_usage(void)
{
    fputs("Try `computed --help`.\n", stderr);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], WORKER_ROLE) == 0)
        return worker_main();
    if (argc == 2 && strcmp(argv[1], COMPILE_ROLE) == 0)
        return compile_child_main();
    if (argc == 2 && strcmp(argv[1], SURVEY_ROLE) == 0)
        return survey_main();

    static const struct option options[] = {
        {"config", required_argument, NULL, 'c'},
        {"check-config", no_argument, NULL, 'k'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},
        {0},
    };
    const char *config_path = NULL;
    bool only_check = false;
    for (int option; (option = getopt_long(argc, argv, "c:h", options, NULL)) != -1;) {
        switch (option) {
        case 'c': config_path = optarg; break;
        case 'k': only_check = true; break;
        case 'h': fputs(usage, stdout); return EXIT_SUCCESS;
        case 'v': puts("computed " COMPUTED_VERSION); return EXIT_SUCCESS;
        default: return refuse_usage();
        }
    }
    if (optind < argc) {
        fprintf(stderr, "computed: unexpected argument \"%s\"\n", argv[optind]);
        return refuse_usage();
    }
    return report(only_check ? check_config(config_path) : daemon_run(config_path));
}
