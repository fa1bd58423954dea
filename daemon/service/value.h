/* Reads the value of a request's or a tensor's parameter. The caller adds its name to a failure. */
#pragma once

#include <stdbool.h>

#include "common/status.h"
#include "proto/inference.pb-c.h"

typedef Inference__InferParameter Value;

#define HOLDS(value, KIND) \
    ((value)->parameter_choice_case == INFERENCE__INFER_PARAMETER__PARAMETER_CHOICE_##KIND##_PARAM)

/* Never NULL, though it may hold nothing. */
const Value *value_of(const Inference__InferParameterEntry *entry);

MUST_USE Status value_refuse_kind(const Value *value, const char *expected);
MUST_USE Status value_read_bool(const Value *value, bool *out_value);
MUST_USE Status value_read_string(const Value *value, const char **out_value);
MUST_USE Status value_read_integer(const Value *value, int64_t least, int64_t most, int64_t *out_value);
