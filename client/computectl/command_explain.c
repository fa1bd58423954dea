#include <string.h>

#include "client/computectl/call.h"
#include "client/computectl/commands.h"
#include "client/computectl/printable.h"
#include "client/computectl/progress.h"
#include "proto/json_text.h"

static const char *const STAGES[] = {"graph", "schedule", "loops", "source"};

static bool is_drawing(const char *const *options)
{
    return options[OPTION_FORMAT] && !strcmp(options[OPTION_FORMAT], "dot");
}

static Status check_format(const char *const *options)
{
    const char *format = options[OPTION_FORMAT];
    if (format && !is_drawing(options) && strcmp(format, "text") != 0)
        return status_error(STATUS_INVALID_ARGUMENT, "--format: expected text or dot, got \"%s\"", format);
    if (is_drawing(options) && strcmp(options[OPTION_STAGE], "graph") != 0)
        return status_error(STATUS_INVALID_ARGUMENT, "--format dot needs --stage graph");
    return OK;
}

static Status explain(Session *session, const ComputeRequest *request)
{
    const char *const *options = session->arguments.options;
    unsigned flags = options[OPTION_COMPILE] ? COMPUTE_EXPLAIN_COMPILE : 0;
    if (is_drawing(options))
        flags |= COMPUTE_EXPLAIN_DOT;
    char *text = NULL;
    progress_start("compiling");
    TRY(status_from_client(compute_explain(session->client, request, options[OPTION_STAGE],
                                           options[OPTION_TARGET], flags, &text)));
    json_t *report = json_pack("{ss so}", "stage", options[OPTION_STAGE], "text", json_c_string(text));
    if (!session_print_json(session, session_keep(session, report)))
        fputs(printable(session->arena, text, "\n\t"), stdout);
    compute_text_free(text);
    return OK;
}

Status command_explain(Session *session)
{
    const char **stage = &session->arguments.options[OPTION_STAGE];
    if (!*stage)
        *stage = is_drawing(session->arguments.options) ? "graph" : "schedule";
    TRY(session_misuse(session, check_format(session->arguments.options)));
    for (int index = 0; index < COUNT_OF(STAGES); index++)
        if (!strcmp(*stage, STAGES[index]))
            return call_perform(session, CALL_WITH_SHAPES, explain);
    return session_misuse(session, status_error(STATUS_INVALID_ARGUMENT, "--stage: expected %s, got \"%s\"",
                                                OPTION_INFO[OPTION_STAGE].help, *stage));
}
