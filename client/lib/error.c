#include "client/lib/error.h"

#define X(name, number) _Static_assert(COMPUTE_##name == (number), "compute.h must use gRPC's numbers");
STATUS_CODES(X)
#undef X

ComputeCode compute_error_code(const ComputeError *error)
{
    return (ComputeCode)status_code((Status)error);
}

const char *compute_error_message(const ComputeError *error)
{
    return status_message((Status)error);
}

void compute_error_free(ComputeError *error)
{
    status_free((Status)error);
}

const char *compute_error_request_id(const ComputeError *error)
{
    return status_request_id((Status)error);
}
