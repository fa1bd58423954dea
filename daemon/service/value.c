#include "daemon/service/value.h"

#include <inttypes.h>

const Value *value_of(const Inference__InferParameterEntry *entry)
{
    static const Value nothing = INFERENCE__INFER_PARAMETER__INIT;
    return entry->value ? entry->value : &nothing;
}

Status value_refuse_kind(const Value *value, const char *expected)
{
    const char *got = "no value";
    if (HOLDS(value, BOOL))
        got = "a bool";
    else if (HOLDS(value, INT64) || HOLDS(value, UINT64))
        got = "an integer";
    else if (HOLDS(value, DOUBLE))
        got = "a float";
    else if (HOLDS(value, STRING))
        got = "a string";
    return status_error(STATUS_INVALID_ARGUMENT, "expected %s, got %s", expected, got);
}

Status value_read_bool(const Value *value, bool *out_value)
{
    if (!HOLDS(value, BOOL))
        return value_refuse_kind(value, "a bool");
    *out_value = value->bool_param;
    return OK;
}

Status value_read_string(const Value *value, const char **out_value)
{
    if (!HOLDS(value, STRING))
        return value_refuse_kind(value, "a string");
    *out_value = value->string_param;
    return OK;
}

Status value_read_integer(const Value *value, int64_t least, int64_t most, int64_t *out_value)
{
    if (!HOLDS(value, INT64) && !HOLDS(value, UINT64))
        return value_refuse_kind(value, "an integer");
    *out_value = HOLDS(value, INT64) ? value->int64_param : (int64_t)value->uint64_param;
    if ((HOLDS(value, UINT64) && *out_value < 0) || *out_value < least || *out_value > most)
        return status_error(STATUS_INVALID_ARGUMENT, "expected an integer from %" PRId64 " to %" PRId64,
                            least, most);
    return OK;
}
