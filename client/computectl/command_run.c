#include <inttypes.h>
#include <string.h>

#include "client/computectl/call.h"
#include "client/computectl/commands.h"
#include "client/computectl/dump_folder.h"
#include "client/computectl/outputs.h"
#include "client/computectl/printable.h"
#include "client/computectl/progress.h"
#include "client/computectl/table.h"
#include "common/file.h"
#include "proto/json_text.h"

typedef struct {
    int count;
    Tensor *tensors;
    const char **paths; /* NULL unless they were saved */
} Outputs;

static Status save_outputs(Arena *arena, const char *folder, Outputs *outputs)
{
    TRY(file_make_folders(folder, 0777));
    const char *separator = folder[strlen(folder) - 1] == '/' ? "" : "/";
    outputs->paths = output_file_names(arena, outputs->tensors, outputs->count);
    for (int index = 0; index < outputs->count; index++) {
        outputs->paths[index] = arena_format(arena, "%s%s%s", folder, separator, outputs->paths[index]);
        TRY(output_write(arena, outputs->paths[index], &outputs->tensors[index]));
    }
    return OK;
}

static json_t *outputs_to_json(const Outputs *outputs)
{
    json_t *list = json_array();
    for (int index = 0; index < outputs->count; index++) {
        const Tensor *tensor = &outputs->tensors[index];
        const char *path = outputs->paths ? outputs->paths[index] : NULL;
        json_array_append_new(list, json_pack("{so ss so so*}", "name", json_c_string(tensor->name), "type",
                                              dtype_name(tensor->type), "shape", shape_to_json(tensor),
                                              "file", json_c_string(path)));
    }
    return list;
}

static void print_outputs(Arena *arena, const Outputs *outputs)
{
    Table table = {.arena = arena};
    for (int index = 0; index < outputs->count; index++) {
        Text cells = {.arena = arena};
        tensor_print_type(&cells, &outputs->tensors[index]);
        text_format(&cells, "\t%s", outputs->paths ? printable(arena, outputs->paths[index], "") : "");
        if (!outputs->paths)
            output_summarise(&cells, &outputs->tensors[index]);
        table_add(&table, "%s\t%s", printable(arena, outputs->tensors[index].name, ""), text_string(&cells));
    }
    table_print(&table, stdout);
}

static json_t *placement_to_json(const ComputeResult *result)
{
    json_t *list = json_array();
    for (size_t index = 0; index < compute_result_node_count(result); index++) {
        const char *name = compute_result_node_name(result, index);
        json_array_append_new(list, json_pack("{so ss}", "node", json_c_string(name), "device",
                                              compute_result_node_device(result, index)));
    }
    return list;
}

static void print_placement(Arena *arena, const ComputeResult *result)
{
    Table table = {.arena = arena};
    table_add(&table, "NODE\tDEVICE");
    for (size_t index = 0; index < compute_result_node_count(result); index++)
        table_add(&table, "%s\t%s", printable(arena, compute_result_node_name(result, index), ""),
                  compute_result_node_device(result, index));
    table_print(&table, stdout);
    printf("\n");
}

static Status present_result(Session *session, const ComputeResult *result, int64_t dumped)
{
    Outputs outputs = {.count = (int)compute_result_output_count(result)};
    outputs.tensors = NEW_ARRAY(session->arena, Tensor, outputs.count);
    for (int index = 0; index < outputs.count; index++)
        TRY(output_view(compute_result_output(result, (size_t)index), &outputs.tensors[index]));
    const char *folder = session->arguments.options[OPTION_OUTPUT];
    if (folder)
        TRY(save_outputs(session->arena, folder, &outputs));

    const char *device = compute_result_device(result);
    int64_t launches = compute_result_launches(result);
    bool logs_placement = session->arguments.options[OPTION_LOG_PLACEMENT];
    json_t *report =
        json_pack("{ss sI so so*}", "device", device, "kernels", (json_int_t)launches, "outputs",
                  outputs_to_json(&outputs), "placement", logs_placement ? placement_to_json(result) : NULL);
    const char *dump_folder = session->arguments.options[OPTION_DUMP];
    if (dump_folder)
        json_object_set_new(report, "dumped", json_integer(dumped));
    if (session_print_json(session, session_keep(session, report)))
        return OK;
    if (logs_placement)
        print_placement(session->arena, result);
    print_outputs(session->arena, &outputs);
    printf("ran %" PRId64 " kernel%s on %s%s\n", launches, launches == 1 ? "" : "s", device,
           session->arguments.options[OPTION_PLACE] ? " and where they were pinned" : "");
    if (dump_folder)
        printf("dumped %" PRId64 " tensor%s in %s\n", dumped, dumped == 1 ? "" : "s", dump_folder);
    return OK;
}

static Status run(Session *session, const ComputeRequest *request)
{
    ComputeResult *result = NULL;
    const char *const *options = session->arguments.options;
    int64_t dumped = 0;
    if (options[OPTION_DUMP] || options[OPTION_DUMP_ONLY] || options[OPTION_DUMP_FORMAT]) {
        TRY(dump_folder_run(session, request, &result, &dumped));
    } else {
        progress_start("compiling and running");
        TRY(status_from_client(compute_run(session->client, request, &result)));
    }
    Status status = present_result(session, result, dumped);
    compute_result_free(result);
    return status;
}

Status command_run(Session *session)
{
    return call_perform(session, CALL_WITH_DATA, run);
}
