/* The commands. Each is handed a session whose options and number of operands suit it. */
#pragma once

#include "client/computectl/session.h"

typedef struct {
    const char *name;
    Status (*perform)(Session *session);
    const char *operands; /* as the help shows them */
    int fewest_operands, most_operands;
    OptionSet options; /* besides GLOBAL_OPTIONS */
    const char *summary, *examples;
} Command;

/* What F and INPUT stand for. */
extern const char OPERAND_HELP[];

/* In the order of the help, from 0; NULL past the last. */
const Command *command_at(int index);

/* NULL if there is none of that name. */
const Command *command_find(const char *name);

bool command_needs_daemon(const Command *command);

/* For one command, or with NULL for the whole program. */
void command_print_help(Arena *arena, const Command *command);

Status command_run(Session *session);
Status command_bench(Session *session);
Status command_verify(Session *session);
Status command_explain(Session *session);
Status command_tune(Session *session);
Status command_train(Session *session);
Status command_records(Session *session);
Status command_compare(Session *session);
Status command_conv2d(Session *session);

Status command_models(Session *session);
Status command_load(Session *session);
Status command_unload(Session *session);

Status command_whoami(Session *session);
Status command_clients(Session *session);
Status command_token(Session *session);
Status command_top(Session *session);

Status command_queue(Session *session);
Status command_cancel(Session *session);
Status command_drain(Session *session);
Status command_resume(Session *session);

Status command_doctor(Session *session);
Status command_status(Session *session);
Status command_devices(Session *session);
Status command_cache(Session *session);
Status command_reload(Session *session);
