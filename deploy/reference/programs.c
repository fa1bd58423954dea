/* Gathers what the programs' tables say, and adds what only a manual page or a shell needs. */
#include <ctype.h>
#include <string.h>

#include "client/computectl/commands.h"
#include "common/text.h"
#include "daemon/flags.h"
#include "deploy/reference/reference.h"

static const char *const CHOICES[OPTION_COUNT] = {
    [OPTION_STAGE] = "graph schedule loops source",
    [OPTION_DUMP_FORMAT] = "text npy",
    [OPTION_PLAN] = "atlas-a2",
    [OPTION_FORMAT] = "text dot",
    [OPTION_OPTIMIZER] = "adam sgd",
    [OPTION_LOSS] = "cross_entropy mse",
    [OPTION_PRECISION] = "f32 mixed",
    [OPTION_PRIORITY] = "high normal low",
};

#define ITEM(tag, text) ".TP\n.B " tag "\n" text "\n"
#define SEE_ALSO(page)                                                                               \
    ".SH SEE ALSO\n.BR " page " (1)\n.PP\nThe whole manual is in\n.I share/doc/computed\nunder the " \
    "installation's prefix.\n"

/* clang-format off */
static const char DAEMON_SECTIONS[] =
    ".SH SIGNALS\n"
    ITEM("SIGHUP", "Rereads the configuration and model_dir.\nA reload that fails changes nothing.")
    ITEM("SIGTERM, SIGINT", "Finishes the accepted calls, and exits.\nA second signal cancels them.")
    ".SH ENVIRONMENT\n"
    ITEM("CC", "The C compiler for CPU kernels; by default cc, gcc or clang.")
    ITEM("CUDA_HOME", "Where to look for NVRTC and cuBLASLt; by default /usr/local/cuda.")
    ITEM("NOTIFY_SOCKET, WATCHDOG_USEC, LISTEN_FDS", "Set by systemd.")
    ".SH FILES\n"
    ITEM(DEFAULT_CONFIG_PATH, "The configuration, which need not exist.")
    ITEM("/run/computed/computed.sock", "The service's socket.\nA user's own daemon listens under $XDG_RUNTIME_DIR.")
    ITEM("/var/lib/computed", "The service's kernels, uploads and tuning records.\n"
                              "A user's own daemon keeps them in ~/.local/state/computed.")
    ".SH EXIT STATUS\n0 after a clean stop, 1 if it could not start, and 2 for bad usage.\n"
    SEE_ALSO("computectl");

static const char TOOL_SECTIONS[] =
    ".SH ENVIRONMENT\n"
    ITEM("COMPUTED_ADDRESS, COMPUTED_TOKEN, COMPUTED_CA, COMPUTED_CERT, COMPUTED_KEY, COMPUTED_INSECURE",
         "Stand for the options of those names.")
    ITEM("COMPUTE_VISIBLE_DEVICES", "Such as cuda:1,cpu:0: see only these, numbered afresh.")
    ".SH FILES\n"
    ITEM("~/.config/computed/client.yaml", "The same settings, where neither an option nor a variable gives them.")
    ".SH EXIT STATUS\n0 for done, 1 for failed, and 2 for bad usage.\n"
    SEE_ALSO("computed");
/* clang-format on */

static ValueKind kind_of(const char *value_name)
{
    if (!value_name)
        return VALUE_NONE;
    if (!strcmp(value_name, "FILE") || !strcmp(value_name, "PATH"))
        return VALUE_FILE;
    return strcmp(value_name, "DIR") ? VALUE_TEXT : VALUE_FOLDER;
}

Program describe_computed(Arena *arena)
{
    Program program = {"computed", "share a machine's processors and GPUs", DAEMON_DESCRIPTION,
                       DAEMON_EXAMPLES, .closing_sections = DAEMON_SECTIONS};
    for (const Flag *flag = DAEMON_FLAGS; flag < DAEMON_FLAGS + COUNT_OF(DAEMON_FLAGS); flag++)
        LIST_PUSH(arena, program.options,
                  (ProgramOption){flag->short_name, flag->long_name, flag->value_name, flag->help,
                                  .kind = kind_of(flag->value_name)});
    return program;
}

static ProgramOptions list_options(Arena *arena, OptionSet set)
{
    ProgramOptions options = {0};
    for (int i = 0; i < OPTION_COUNT; i++) {
        const OptionInfo *info = &OPTION_INFO[i];
        if (set & (OptionSet)1 << i)
            LIST_PUSH(arena, options,
                      (ProgramOption){info->short_name, info->long_name, info->value_name, info->help,
                                      CHOICES[i] ? VALUE_CHOICE : kind_of(info->value_name), CHOICES[i]});
    }
    return options;
}

/* "list|remove ID..." gives "list remove". */
static const char *list_actions(Arena *arena, const char *operands)
{
    Text actions = {.arena = arena};
    for (char *rest = arena_format(arena, "%s", operands); rest;) {
        const char *form = strsep(&rest, "|");
        if (islower((unsigned char)*form))
            text_format(&actions, "%s%.*s", actions.length ? " " : "", (int)strcspn(form, " "), form);
    }
    return text_string(&actions);
}

Program describe_computectl(Arena *arena)
{
    Program program = {
        .name = "computectl",
        .summary = "run functions on a computed daemon, and look after it",
        .description = arena_format(arena, "Options may come before or after the command.\n%s", OPERAND_HELP),
        .closing_sections = TOOL_SECTIONS,
        .options = list_options(arena, GLOBAL_OPTIONS),
    };
    const Command *command;
    for (int i = 0; (command = command_at(i)); i++)
        LIST_PUSH(arena, program.commands,
                  (ProgramCommand){command->name, command->operands, command->summary, command->examples,
                                   list_actions(arena, command->operands),
                                   list_options(arena, command->options)});
    return program;
}
