/* models, load and unload. */
#include <string.h>

#include "client/computectl/commands.h"
#include "client/computectl/function_file.h"
#include "client/computectl/printable.h"
#include "client/computectl/table.h"
#include "common/dtype.h"
#include "common/text.h"
#include "proto/json_text.h"

/* Appends "x: f32[batch, 3, ?]". */
static void print_tensor(Text *text, const json_t *tensor)
{
    DType type;
    bool typed = dtype_from_wire_name(field_text(tensor, "datatype"), &type);
    text_format(text, "%s: %s[", field_text(tensor, "name"), typed ? dtype_name(type) : "T");
    if (json_is_true(json_object_get(tensor, "any_rank")))
        text_format(text, "...");
    const json_t *shape = json_object_get(tensor, "shape"), *names = json_object_get(tensor, "size_names");
    for (size_t axis = 0; axis < json_array_size(shape); axis++) {
        json_int_t size = json_integer_value(json_array_get(shape, axis));
        const char *name = json_string_value(json_array_get(names, axis));
        text_format(text, "%s", axis ? ", " : "");
        if (size >= 0)
            text_format(text, "%" JSON_INTEGER_FORMAT, size);
        else
            text_format(text, "%s", name && *name ? name : "?");
    }
    text_format(text, "]");
}

static void print_tensors(Text *text, const json_t *function, const char *list)
{
    const char *separator = "";
    const json_t *tensor;
    FOR_EACH_JSON (tensor, function, list) {
        text_format(text, "%s", separator);
        print_tensor(text, tensor);
        separator = ", ";
    }
}

static const char *signature(Arena *arena, const json_t *function)
{
    if (!strcmp(field_text(function, "kind"), "schedules"))
        return "schedules for other functions";
    if (*field_text(function, "signature"))
        return field_text(function, "signature");
    Text text = {.arena = arena};
    text_format(&text, "(");
    print_tensors(&text, function, "inputs");
    text_format(&text, ") -> (");
    print_tensors(&text, function, "outputs");
    text_format(&text, ")");
    return text_string(&text);
}

static void present_functions(Session *session, const json_t *report)
{
    if (session_print_json(session, json_object_get(report, "functions")))
        return;
    Table table = {.arena = session->arena};
    table_add(&table, "NAME\tSTATE\tFROM\tSIGNATURE");
    const json_t *function;
    FOR_EACH_JSON (function, report, "functions") {
        const char *state = field_text(function, "state");
        table_add(
            &table, "%s\t%s\t%s\t%s", printable(session->arena, field_text(function, "name"), ""), state,
            field_text(function, "origin"),
            strcmp(state, "ready") ? "" : printable(session->arena, signature(session->arena, function), ""));
    }
    table_print(&table, stdout);
    /* A reason may run to several lines, so it cannot be a column. */
    FOR_EACH_JSON (function, report, "functions")
        if (*field_text(function, "reason"))
            printf("\n%s: %s\n", printable(session->arena, field_text(function, "name"), ""),
                   printable_message(session->arena, field_text(function, "reason")));
}

Status command_models(Session *session)
{
    const char *name = session->arguments.operands.count ? session->arguments.operands.items[0] : NULL;
    char *json = NULL;
    json_t *report = NULL;
    TRY(session_report(session, compute_list_functions(session->client, name, &json), &json, &report));
    present_functions(session, report);
    return OK;
}

Status command_load(Session *session)
{
    const char *operand = session->arguments.operands.items[0];
    FunctionFile file;
    if (!function_file_parse(session->arena, operand, &file))
        return session_misuse(session, status_error(STATUS_INVALID_ARGUMENT,
                                                    "expected FILE.onnx, FILE.op or FILE.op:NAME, got \"%s\"",
                                                    operand));
    json_t *report = NULL;
    TRY(function_file_upload(session, file, 0, &report));
    present_functions(session, report);
    return OK;
}

Status command_unload(Session *session)
{
    const char *name = session->arguments.operands.items[0];
    TRY(status_from_client(compute_unload(session->client, name)));
    if (!session_print_json(session, session_keep(session, json_pack("{so}", "name", json_c_string(name)))))
        printf("unloaded %s\n", printable(session->arena, name, ""));
    return OK;
}
