/* A request's parameters: the run options, and an op's attributes. */
#include <string.h>

#include "common/clock.h"
#include "common/prefix.h"
#include "daemon/service/invocation.h"
#include "daemon/service/value.h"
#include "proto/parameters.h"

/* ---- Options ---- */

static Status read_device(const Value *value, Invocation *invocation)
{
    const char *name = "";
    TRY(value_read_string(value, &name));
    invocation->placement.name = name[0] ? name : NULL;
    return OK;
}

static Status read_soft_placement(const Value *value, Invocation *invocation)
{
    return value_read_bool(value, &invocation->placement.soft);
}

static Status read_fuse(const Value *value, Invocation *invocation)
{
    return value_read_bool(value, &invocation->fuse);
}

static Status read_precision(const Value *value, Invocation *invocation)
{
    const char *precision = "";
    TRY(value_read_string(value, &precision));
    invocation->mixes_precision = strcmp(precision, "mixed") == 0;
    if (!invocation->mixes_precision && strcmp(precision, "f32") != 0)
        return status_error(STATUS_INVALID_ARGUMENT, "expected \"f32\" or \"mixed\", got \"%s\"", precision);
    return OK;
}

static Status read_timeout(const Value *value, Invocation *invocation)
{
    int64_t microseconds = 0;
    TRY(value_read_integer(value, 0, INT64_MAX, &microseconds));
    invocation->timeout = microseconds < INT64_MAX / MICROSECOND ? microseconds * MICROSECOND : 0;
    return OK;
}

/* 0 is the client's own, which a request may lower and never raise. */
static Status read_priority(const Value *value, Invocation *invocation)
{
    int64_t number = 0;
    TRY(value_read_integer(value, 0, PRIORITY_COUNT, &number));
    if (number - 1 > (int64_t)invocation->placement.priority)
        invocation->placement.priority = (Priority)(number - 1);
    return OK;
}

static Status read_schedule(const Value *value, Invocation *invocation)
{
    const char *text = "";
    TRY(value_read_string(value, &text));
    invocation->schedule.bytes = text;
    invocation->schedule.size = strlen(text);
    return OK;
}

static Status read_schedule_name(const Value *value, Invocation *invocation)
{
    return value_read_string(value, &invocation->schedule.name);
}

static Status read_automatic_schedule(const Value *value, Invocation *invocation)
{
    return value_read_bool(value, &invocation->automatic_schedule);
}

static Status read_place(const Value *value, Invocation *invocation)
{
    return value_read_string(value, &invocation->place);
}

static Status read_log_placement(const Value *value, Invocation *invocation)
{
    return value_read_bool(value, &invocation->logs_placement);
}

static Status read_guard(const Value *value, Invocation *invocation)
{
    return value_read_bool(value, &invocation->guards);
}

static Status read_check_numerics(const Value *value, Invocation *invocation)
{
    return value_read_bool(value, &invocation->checks_numerics);
}

static Status read_gradients(const Value *value, Invocation *invocation)
{
    return value_read_string(value, &invocation->gradients);
}

static const struct {
    const char *name;
    Status (*read)(const Value *value, Invocation *invocation);
} options[] = {
    {"device", read_device},
    {"soft_placement", read_soft_placement},
    {"fuse", read_fuse},
    {"precision", read_precision},
    {"timeout", read_timeout},
    {"priority", read_priority},
    {"compute_schedule", read_schedule},
    {"compute_schedule_name", read_schedule_name},
    {"compute_automatic_schedule", read_automatic_schedule},
    {GRADIENTS_PARAMETER, read_gradients},
    {PLACE_PARAMETER, read_place},
    {LOG_PLACEMENT_PARAMETER, read_log_placement},
    {GUARD_PARAMETER, read_guard},
    {CHECK_NUMERICS_PARAMETER, read_check_numerics},
};

/* ---- Pins ---- */

enum { MAX_PINS = 4096, LONGEST_PIN = 1024 };

/* A device's name has no `=`, and a node's may. */
static Status read_pin(Arena *arena, const char *line, size_t length, Invocation *invocation)
{
    if (invocation->pins.count == MAX_PINS || length > LONGEST_PIN)
        return status_error(STATUS_INVALID_ARGUMENT, "expected at most %d lines, of at most %d bytes",
                            MAX_PINS, LONGEST_PIN);
    char *glob = arena_string(arena, line, length), *equals = strrchr(glob, '=');
    if (!equals || equals == glob || !equals[1])
        return status_error(STATUS_INVALID_ARGUMENT, "expected GLOB=DEVICE, such as conv*=cpu:1, got \"%s\"",
                            glob);
    *equals = '\0';
    LIST_PUSH(arena, invocation->pins, (GivenPin){glob, equals + 1});
    return OK;
}

static Status read_pins(Arena *arena, Invocation *invocation)
{
    for (const char *line = invocation->place; line && *(line += strspn(line, "\n"));) {
        size_t length = strcspn(line, "\n");
        TRY(read_pin(arena, line, length, invocation));
        line += length;
    }
    return OK;
}

/* ---- Gradients ---- */

static Status add_gradient_outputs(Arena *arena, Invocation *invocation)
{
    enum { MOST_GRADIENTS = 4096 };
    Names *names = &invocation->call.gradients;
    Signature *signature = &invocation->signature;
    for (const char *line = invocation->gradients; line && *(line += strspn(line, "\n"));) {
        size_t length = strcspn(line, "\n");
        const char *name = arena_string(arena, line, length);
        if (names->count == MOST_GRADIENTS || names_contain(*names, name))
            return status_error(STATUS_INVALID_ARGUMENT, "expected at most %d names, each once",
                                MOST_GRADIENTS);
        if (!names->count) /* the list is the function's until it is copied */
            signature->outputs.capacity = signature->outputs.count;
        LIST_PUSH(arena, *names, name);
        LIST_PUSH(
            arena, signature->outputs,
            (Parameter){arena_format(arena, "%s" GRADIENT_SUFFIX, name), .any_type = true, .rank = ANY_RANK});
        line += length;
    }
    return OK;
}

/* ---- Attributes ---- */

/* Whether the value suits the attribute is the compiler's to judge. */
static Status set_attribute(const char *name, const Value *value, Attribute *attribute)
{
    *attribute = (Attribute){.name = name, .kind = ATTRIBUTE_INTEGER};
    if (HOLDS(value, INT64) || HOLDS(value, UINT64))
        return value_read_integer(value, INT64_MIN, INT64_MAX, &attribute->integer);
    if (HOLDS(value, BOOL))
        *attribute = (Attribute){.name = name, .kind = ATTRIBUTE_BOOL, .integer = value->bool_param != 0};
    else if (HOLDS(value, DOUBLE))
        *attribute = (Attribute){.name = name, .kind = ATTRIBUTE_FLOAT, .real = value->double_param};
    else
        return value_refuse_kind(value, "a number or a bool");
    return OK;
}

static Status read_attribute(Arena *arena, const char *name, const Value *value, Invocation *invocation)
{
    const Signature *signature = &invocation->function->signature;
    for (int i = 0; i < signature->attributes.count; i++)
        if (strcmp(signature->attributes.items[i].name, name) == 0)
            return set_attribute(name, value, &invocation->attributes[i]);
    Text names = {.arena = arena};
    FOR_EACH (attribute, signature->attributes)
        text_format(&names, "%s%s", names.length ? ", " : "", attribute->name);
    return status_error(STATUS_INVALID_ARGUMENT, "%s has no such attribute (it has %s)", signature->name,
                        names.length ? text_string(&names) : "none");
}

static Status read_handle(Arena *arena, const char *input, const Value *value, Invocation *invocation)
{
    InputHandle given = {.input = input};
    TRY(value_read_string(value, &given.handle));
    LIST_PUSH(arena, invocation->handles, given);
    return OK;
}

static Status read_keep(Arena *arena, const char *output, const Value *value, Invocation *invocation)
{
    KeepChoice choice = {.output = output};
    TRY(value_read_bool(value, &choice.keep));
    LIST_PUSH(arena, invocation->keeps, choice);
    return OK;
}

static Status read_parameter(Arena *arena, const char *name, const Value *value, Invocation *invocation)
{
    for (int i = 0; i < COUNT_OF(options); i++)
        if (strcmp(name, options[i].name) == 0)
            return options[i].read(value, invocation);
    if (starts_with(name, HANDLE_PARAMETER))
        return read_handle(arena, name + strlen(HANDLE_PARAMETER), value, invocation);
    if (starts_with(name, KEEP_ONE_PARAMETER))
        return read_keep(arena, name + strlen(KEEP_ONE_PARAMETER), value, invocation);
    if (strcmp(name, KEEP_ALL_PARAMETER) == 0)
        return read_keep(arena, NULL, value, invocation);
    if (starts_with(name, "compute_"))
        return status_error(STATUS_INVALID_ARGUMENT, "this daemon has no such option");
    bool is_tritons =
        starts_with(name, "triton_") || starts_with(name, "sequence_") || starts_with(name, "binary_data");
    if (is_tritons || invocation->function->kind == FUNCTION_ONNX)
        return OK;
    return read_attribute(arena, name, value, invocation);
}

Status invocation_read_parameters(Arena *arena, Invocation *invocation)
{
    const Signature *signature = &invocation->function->signature;
    invocation->attributes = NEW_ARRAY(arena, Attribute, signature->attributes.count);
    for (size_t i = 0; i < invocation->message->n_parameters; i++) {
        const Inference__InferParameterEntry *entry = invocation->message->parameters[i];
        Status failure = read_parameter(arena, entry->key, value_of(entry), invocation);
        TRY(status_context(failure, "parameter \"%s\"", entry->key));
    }
    TRY(status_context(add_gradient_outputs(arena, invocation), "parameter \"" GRADIENTS_PARAMETER "\""));
    return status_context(read_pins(arena, invocation), "parameter \"" PLACE_PARAMETER "\"");
}
