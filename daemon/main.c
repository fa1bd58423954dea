/* computed: the daemon, and also its child processes, which it starts from its own image. */
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/version.h"
#include "daemon/compile/child.h"
#include "daemon/daemon.h"
#include "daemon/doctor/examination.h"
#include "daemon/flags.h"
#include "daemon/fleet/survey.h"
#include "daemon/repository/check.h"

enum { EXIT_USAGE = 2, HELP_COLUMN = 21 };

static void print_help(void)
{
    puts("Usage: computed [OPTION...]\n\n" DAEMON_DESCRIPTION "\nOptions:");
    for (const Flag *flag = DAEMON_FLAGS; flag < DAEMON_FLAGS + COUNT_OF(DAEMON_FLAGS); flag++) {
        int width = flag->short_name ? printf("  %s, ", flag->short_name) : printf("      ");
        width += printf("%s %s", flag->long_name, flag->value_name ? flag->value_name : "");
        printf("%*s %s\n", width < HELP_COLUMN ? HELP_COLUMN - width : 0, "", flag->help);
    }
    fputs("\nExamples:\n" DAEMON_EXAMPLES, stdout);
}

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
    if (argc >= 3 && strcmp(argv[1], EXAMINE_ROLE) == 0)
        return examination_main(argv[2], argv[3]);

    struct option options[COUNT_OF(DAEMON_FLAGS) + 1] = {0};
    for (int i = 0; i < COUNT_OF(DAEMON_FLAGS); i++) {
        const Flag *flag = &DAEMON_FLAGS[i];
        options[i] =
            (struct option){flag->long_name + strlen("--"), flag->value_name != NULL, NULL, flag->key};
    }
    const char *config_path = NULL;
    bool only_check = false;
    for (int option; (option = getopt_long(argc, argv, DAEMON_SHORT_FLAGS, options, NULL)) != -1;) {
        switch (option) {
        case 'c': config_path = optarg; break;
        case 'k': only_check = true; break;
        case 'h': print_help(); return EXIT_SUCCESS;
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
