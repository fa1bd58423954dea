#include "common/status.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct StatusRecord {
    StatusCode code;
    char *message, *request_id;
};

static struct StatusRecord out_of_memory = {STATUS_RESOURCE_EXHAUSTED, "out of memory", NULL};

Status status_verror(StatusCode code, const char *format, va_list arguments)
{
    Status status = malloc(sizeof *status);
    if (!status || vasprintf(&status->message, format, arguments) < 0) {
        free(status);
        return &out_of_memory;
    }
    status->code = code;
    status->request_id = NULL;
    return status;
}

Status(status_error)(StatusCode code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    Status status = status_verror(code, format, arguments);
    va_end(arguments);
    return status;
}

void status_set_request_id(Status failure, const char *id, size_t length)
{
    if (failure == &out_of_memory)
        return;
    free(failure->request_id);
    failure->request_id = strndup(id, length);
}

static Status with_request_id_of(Status made, Status origin)
{
    if (origin->request_id)
        status_set_request_id(made, origin->request_id, strlen(origin->request_id));
    return made;
}

Status status_context(Status status, const char *format, ...)
{
    if (!status)
        return OK;
    va_list arguments;
    va_start(arguments, format);
    Status context = status_verror(status->code, format, arguments);
    va_end(arguments);
    Status joined =
        with_request_id_of(status_error(status->code, "%s: %s", context->message, status->message), status);
    status_free(context);
    status_free(status);
    return joined;
}

Status status_copy(Status status)
{
    return status ? with_request_id_of(status_error(status->code, "%s", status->message), status) : OK;
}

StatusCode status_code(Status status)
{
    return status ? status->code : STATUS_OK;
}

const char *status_message(Status status)
{
    return status ? status->message : "";
}

const char *status_request_id(Status status)
{
    return status ? status->request_id : NULL;
}

const char *status_code_name(StatusCode code)
{
    switch (code) {
#define X(name, number) \
    case STATUS_##name: return #name;
        STATUS_CODES(X)
#undef X
    }
    return "UNKNOWN";
}

void status_free(Status status)
{
    if (status && status != &out_of_memory) {
        free(status->message);
        free(status->request_id);
        free(status);
    }
}
