#include "client/computectl/session.h"

#include <stdio.h>

#include "client/computectl/progress.h"

Status session_misuse(Session *session, Status status)
{
    session->misused |= status != OK;
    return status;
}

Status status_from_client(ComputeError *error)
{
    progress_stop();
    if (!error)
        return OK;
    Status status = status_error((StatusCode)compute_error_code(error), "%s", compute_error_message(error));
    compute_error_free(error);
    return status;
}

json_t *session_keep(Session *session, json_t *value)
{
    json_array_append_new(session->kept, value);
    return value;
}

Status session_report(Session *session, ComputeError *error, char **json, json_t **out_report)
{
    TRY(status_from_client(error));
    json_error_t problem;
    *out_report = session_keep(session, json_loads(*json, JSON_ALLOW_NUL, &problem));
    compute_text_free(*json);
    *json = NULL;
    return *out_report ? OK
                       : status_error(STATUS_INTERNAL, "cannot read the daemon's report: %s", problem.text);
}

Status session_fetch(Session *session, ComputeError *(*query)(ComputeClient *, char **), json_t **out_report)
{
    char *json = NULL;
    return session_report(session, query(session->client, &json), &json, out_report);
}

bool session_print_json(const Session *session, const json_t *value)
{
    if (!session->arguments.options[OPTION_JSON])
        return false;
    json_dumpf(value, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(9));
    putchar('\n');
    return true;
}

const char *field_text(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? text : "";
}

double field_number(const json_t *object, const char *name)
{
    return json_number_value(json_object_get(object, name));
}
