/* What every command works with: its arguments, the daemon, and standard output. */
#pragma once

#include <jansson.h>

#include "client/compute.h"
#include "client/computectl/arguments.h"

typedef struct {
    Arena *arena;
    Arguments arguments;
    ComputeClient *client;
    json_t *kept; /* an array of the values to free at the end */
    bool misused; /* the failure is in the command line itself */
} Session;

/* Marks a failure as bad usage, and passes it on. */
MUST_USE Status session_misuse(Session *session, Status status);

/* Takes the outcome of a libcompute call: consumes its error, and ends its progress line. */
MUST_USE Status status_from_client(ComputeError *error);

/* Makes `value` last as long as the session. */
json_t *session_keep(Session *session, json_t *value);

/* Takes the outcome of a libcompute call that wrote to `*json`, and gives the report, which the session
 * keeps. */
MUST_USE Status session_report(Session *session, ComputeError *error, char **json, json_t **out_report);

/* The same for a call that takes no arguments. */
MUST_USE Status session_fetch(Session *session, ComputeError *(*query)(ComputeClient *, char **),
                              json_t **out_report);

/* With --json, prints `value` and returns true. Otherwise the caller prints something for people. */
bool session_print_json(const Session *session, const json_t *value);

/* A missing field reads as "" or 0. */
const char *field_text(const json_t *object, const char *name);
double field_number(const json_t *object, const char *name);

/* `item` is each element in turn of the array `name` in `object`. */
#define FOR_EACH_JSON(item, object, name)                                                                 \
    for (size_t item##_index = 0; ((item) = json_array_get(json_object_get(object, name), item##_index)); \
         item##_index++)
