/* Context goes before a status's message, so the id travels at its end, after a mark. An error has the mark
 * and the id first, then a NUL, and then the message, so that both are strings. */
#include "client/lib/error.h"

#include <string.h>

#define ID_MARK "\037request id\037"

#define X(name, number) _Static_assert(COMPUTE_##name == (number), "compute.h must use gRPC's numbers");
STATUS_CODES(X)
#undef X

Status error_note_request_id(Status failure, Bytes id)
{
    Status noted = status_error(status_code(failure), "%s" ID_MARK "%.*s", status_message(failure),
                                (int)id.size, (const char *)id.data);
    status_free(failure);
    return noted;
}

ComputeError *error_from_status(Status status)
{
    const char *message = status_message(status), *mark = strstr(message, ID_MARK);
    if (!mark)
        return (ComputeError *)status;
    Status error = status_error(status_code(status), "%s%c%.*s", mark, '\0', (int)(mark - message), message);
    status_free(status);
    return (ComputeError *)error;
}

const char *compute_error_request_id(const ComputeError *error)
{
    const char *text = status_message((Status)error);
    return strncmp(text, ID_MARK, strlen(ID_MARK)) == 0 ? text + strlen(ID_MARK) : NULL;
}

ComputeCode compute_error_code(const ComputeError *error)
{
    return (ComputeCode)status_code((Status)error);
}

const char *compute_error_message(const ComputeError *error)
{
    const char *id = compute_error_request_id(error);
    return id ? id + strlen(id) + 1 : status_message((Status)error);
}

void compute_error_free(ComputeError *error)
{
    status_free((Status)error);
}
