#include "daemon/service/routes.h"

#include <inttypes.h>
#include <string.h>

#include "daemon/rpc/loopback.h"
#include "daemon/service/value.h"

enum { NOT_GIVEN = -1 };

Status routes_find_owner(const Caller *caller, LoanOwner *out_owner)
{
    uid_t user = 0;
    TRY(status_context(loopback_find_user(rpc_call_peer(caller->call), &user),
                       "shared memory is only for callers on the daemon's Unix socket or on localhost"));
    *out_owner = (LoanOwner){caller->client, user};
    return OK;
}

bool routes_name_loan(Inference__InferParameterEntry *const *parameters, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(parameters[i]->key, REGION_PARAMETER) == 0)
            return true;
    return false;
}

static Status read_parameter(const char *key, const Value *value, Route *route)
{
    if (strcmp(key, REGION_PARAMETER) == 0)
        return value_read_string(value, &route->loan_name);
    if (strcmp(key, REGION_OFFSET_PARAMETER) == 0)
        return value_read_integer(value, 0, INT64_MAX, &route->offset);
    if (strcmp(key, REGION_SIZE_PARAMETER) == 0)
        return value_read_integer(value, 0, INT64_MAX, &route->size);
    if (strcmp(key, "classification") == 0)
        return value_read_integer(value, 1, INT64_MAX, &route->classes);
    return OK;
}

static Status place_in_loan(Routes *routes, Route *route)
{
    const char *name = route->loan_name;
    if (!routes->owner.client)
        TRY(routes_find_owner(routes->caller, &routes->owner));
    Loan *loan;
    TRY(loans_find(routes->loans, routes->owner, name, &loan));
    if (route->offset > loan->size || route->size > loan->size - route->offset)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "%" PRId64 " bytes at offset %" PRId64
                            " do not fit in shared memory region \"%s\", which has %" PRId64,
                            route->size, route->offset, name, loan->size);
    route->loan = loan->id;
    return loan_check(loan, route->offset, route->size);
}

Status routes_read(Routes *routes, Inference__InferParameterEntry *const *parameters, size_t count,
                   Route *route)
{
    route->size = NOT_GIVEN;
    for (size_t i = 0; i < count; i++)
        TRY(status_context(read_parameter(parameters[i]->key, value_of(parameters[i]), route),
                           "parameter \"%s\"", parameters[i]->key));
    if (!route->loan_name && route->size == NOT_GIVEN && route->offset == 0)
        return OK;
    if (!route->loan_name || route->size == NOT_GIVEN)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "shared memory takes both " REGION_PARAMETER " and " REGION_SIZE_PARAMETER);
    if (route->classes)
        return status_error(STATUS_INVALID_ARGUMENT, "a classification cannot go in shared memory");
    return place_in_loan(routes, route);
}

Status routes_retain_loan(const Routes *routes, const Route *route, Loan **out_loan)
{
    *out_loan = loans_retain(routes->loans, route->loan);
    if (!*out_loan)
        return status_error(STATUS_FAILED_PRECONDITION,
                            "its shared memory region was unregistered before the request ended");
    return OK;
}

const Route *routes_find_output(const Routes *routes, int place)
{
    FOR_EACH (route, routes->outputs)
        if (route->place == place)
            return route;
    return NULL;
}
