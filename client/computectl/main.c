/* computectl: the everyday and admin tool. It reaches the daemon only through libcompute's public API. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "client/computectl/commands.h"
#include "client/computectl/printable.h"
#include "common/file.h"
#include "common/version.h"

enum { EXIT_USAGE = 2 };

static Status check_usage(const Command *command, const Arguments *arguments)
{
    if (!command && arguments->command)
        return status_error(STATUS_INVALID_ARGUMENT, "no command \"%s\"", arguments->command);
    if (arguments->options[OPTION_HELP] || arguments->options[OPTION_VERSION])
        return OK;
    if (!command)
        return status_error(STATUS_INVALID_ARGUMENT, "expected a command");
    for (int option = 0; option < OPTION_COUNT; option++)
        if (arguments->options[option] && !((command->options | GLOBAL_OPTIONS) & (OptionSet)1 << option))
            return status_error(STATUS_INVALID_ARGUMENT, "%s has no option %s", command->name,
                                OPTION_INFO[option].long_name);
    if (arguments->operands.count < command->fewest_operands)
        return status_error(STATUS_INVALID_ARGUMENT, "%s needs %s", command->name, command->operands);
    if (arguments->operands.count > command->most_operands)
        return status_error(STATUS_INVALID_ARGUMENT, "%s does not expect \"%s\"", command->name,
                            arguments->operands.items[command->most_operands]);
    return OK;
}

static const Command *chosen_command(const Arguments *arguments)
{
    return arguments->command ? command_find(arguments->command) : NULL;
}

static Status connect_session(Session *session)
{
    const char *const *options = session->arguments.options;
    const ComputeSetting settings[] = {
        {"address", options[OPTION_ADDRESS]}, {"token", options[OPTION_TOKEN]},
        {"ca", options[OPTION_CA]},           {"cert", options[OPTION_CERT]},
        {"key", options[OPTION_KEY]},         {"insecure", options[OPTION_INSECURE] ? "true" : NULL},
    };
    return status_from_client(compute_connect(settings, COUNT_OF(settings), &session->client));
}

static Status perform(Session *session, const char *const *words)
{
    const Arguments *arguments = &session->arguments;
    TRY(session_misuse(session, arguments_parse(session->arena, words, &session->arguments)));
    const Command *command = chosen_command(arguments);
    TRY(session_misuse(session, check_usage(command, arguments)));
    if (arguments->options[OPTION_VERSION]) {
        puts("computectl " COMPUTED_VERSION);
        return OK;
    }
    if (!command || arguments->options[OPTION_HELP]) {
        command_print_help(session->arena, command);
        return OK;
    }
    if (command_needs_daemon(command))
        TRY(connect_session(session));
    TRY(command->perform(session));
    return fflush(stdout) || ferror(stdout) ? status_from_errno(errno, "cannot write standard output") : OK;
}

static int report_failure(const Session *session, Status status)
{
    fprintf(stderr, "computectl: %s\n", printable_message(session->arena, status_message(status)));
    status_free(status);
    if (!session->misused)
        return EXIT_FAILURE;
    const Command *command = chosen_command(&session->arguments);
    fprintf(stderr, "See `computectl %s%s--help`.\n", command ? command->name : "", command ? " " : "");
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    /* gRPC's own log would only repeat our errors. */
    setenv("GRPC_VERBOSITY", "NONE", false);
    Arena arena = {0};
    Session session = {.arena = &arena, .kept = json_array()};
    Status status = perform(&session, (const char *const *)argv + (argc > 0));
    int exit_status = status ? report_failure(&session, status) : EXIT_SUCCESS;
    compute_disconnect(session.client);
    json_decref(session.kept);
    arena_free(&arena);
    return exit_status;
}
