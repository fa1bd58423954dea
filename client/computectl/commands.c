#include "client/computectl/commands.h"

#include <limits.h>
#include <string.h>

#include "client/computectl/call.h"
#include "client/computectl/convolution.h"
#include "client/computectl/dump_folder.h"
#include "client/computectl/table.h"
#include "client/computectl/training/options.h"

enum { WIDEST_OPERANDS = 20 }; /* that the list of commands spells out */

static const Command COMMANDS[] = {
    {"run", command_run, "F INPUT...", 1, INT_MAX,
     CALL_OPTIONS | DUMP_OPTIONS | OPTION_BIT(OUTPUT) | OPTION_BIT(PLACE) | OPTION_BIT(LOG_PLACEMENT) |
         OPTION_BIT(GUARD) | OPTION_BIT(CHECK_NUMERICS),
     "run a function, and print or save its outputs",
     "  computectl run resnet50 x=image.npy -o results\n"
     "  computectl run resnet50 x=image.npy --place '/fc/*=cpu:0' --log-placement\n"
     "  computectl run ops.op:conv1d 'x=f32[100]' 'w=f32[5]' stride=2\n"},
    {"bench", command_bench, "F INPUT...", 1, INT_MAX,
     CALL_OPTIONS | OPTION_BIT(PLACE) | OPTION_BIT(RUNS) | OPTION_BIT(PROFILE) | OPTION_BIT(TRACE) |
         OPTION_BIT(GUARD),
     "time a function on its device, without the transport",
     "  computectl bench model.onnx 'x=f32[1,3,224,224]' -n 50 --profile\n"
     "  computectl bench model.onnx 'x=f32[1,3,224,224]' --trace trace.json\n"},
    {"verify", command_verify, "F INPUT...", 1, INT_MAX,
     CALL_OPTIONS | OPTION_BIT(PLACE) | OPTION_BIT(GUARD) | OPTION_BIT(AGAINST) | OPTION_BIT(THRESHOLD) |
         OPTION_BIT(DUMP_ONLY),
     "check each node's outputs, and name the first that is wrong",
     "  computectl verify resnet18 x=image.npy --device cuda:0\n"
     "  computectl verify resnet50 x=image.npy --device cuda:0 --against cpu --threshold 1e-4\n"},
    {"explain", command_explain, "F INPUT...", 1, INT_MAX,
     CALL_OPTIONS | OPTION_BIT(STAGE) | OPTION_BIT(FORMAT) | OPTION_BIT(TARGET) | OPTION_BIT(COMPILE),
     "print what the compiler makes of a function",
     "  computectl explain matmul.op 'a=f32[512,512]' 'b=f32[512,512]' > tiles.op\n"
     "  computectl explain matmul.op 'a=f32[512,512]' 'b=f32[512,512]' --schedule tiles.op --stage loops\n"
     "  computectl explain resnet50 x=image.npy --stage graph --format dot | dot -Tsvg > graph.svg\n"},
    {"tune", command_tune, "F INPUT...", 1, INT_MAX,
     (CALL_OPTIONS & ~(OPTION_BIT(NO_AUTO_SCHEDULE) | OPTION_BIT(PRIORITY))) | OPTION_BIT(BUDGET),
     "search for faster schedules, and keep the winners",
     "  computectl tune resnet50 'x=f32[1,3,224,224]' --budget 10m\n"},
    {"train", command_train, "MODEL.onnx NAME=FILE... --labels FILE -o OUT.onnx", 2, INT_MAX, TRAIN_OPTIONS,
     "train a model's weights on .npy or IDX files; run it again to resume",
     "  computectl train mlp.onnx x=images.npy --labels labels.npy --epochs 5 -o trained.onnx\n"
     "  computectl train cnn.onnx x=train-images-idx3-ubyte.gz --labels train-labels-idx1-ubyte.gz \\\n"
     "      --test x=t10k-images-idx3-ubyte.gz --test-labels t10k-labels-idx1-ubyte.gz -o trained.onnx\n"},
    {"records", command_records, "list|remove ID...|clear|export [FILE]|import FILE", 1, INT_MAX,
     OPTION_BIT(CLIENT), "list, remove, export or import what `tune` has kept",
     "  computectl records list\n"
     "  computectl records export tuned.json\n"
     "  computectl --address tls://other:8001 records import tuned.json\n"},
    {"compare", command_compare, "", 0, 0,
     OPTION_BIT(TRUTH_DIR) | OPTION_BIT(TEST_DIR) | OPTION_BIT(THRESHOLD) | OPTION_BIT(OUTPUT),
     "compare two dumps, and name the first node that goes wrong",
     "  computectl compare --truth_value_dir on_cpu --test_value_dir on_gpu -o reports\n"},
    {"conv2d", command_conv2d, "N HI WI CIN COUT KH KW PADL PADR PADT PADB SH SW DH DW [DEVICE]",
     CONVOLUTION_OPERAND_COUNT, CONVOLUTION_OPERAND_COUNT + 1, OPTION_BIT(PLAN) | OPTION_BIT(TILES),
     "time and check an f16 convolution in NC1HWC0",
     "  computectl conv2d 1 56 56 64 64 3 3 1 1 1 1 1 1 1 1         # 3x3, with a border of 1\n"
     "  computectl conv2d 1 224 224 3 64 7 7 3 3 3 3 2 2 1 1 cpu:0  # 7x7, at a stride of 2\n"
     "  computectl conv2d 1 56 56 64 64 3 3 1 1 1 1 1 1 1 1 --plan atlas-a2\n"},
    {"models", command_models, "[NAME]", 0, 1, 0, "list the functions, with their inputs and outputs",
     "  computectl models resnet50\n"},
    {"load", command_load, "FILE", 1, 1, 0, "upload a model or a file of ops, to call by name",
     "  computectl load resnet50.onnx\n"
     "  computectl load ops.op:softmax\n"},
    {"unload", command_unload, "NAME", 1, 1, 0, "remove an uploaded function",
     "  computectl unload resnet50\n"},
    {"doctor", command_doctor, "", 0, 0, OPTION_BIT(CONFIG),
     "check the socket, compiler, drivers and permissions",
     "  computectl doctor\n"
     "  computectl doctor --config team.yaml\n"},
    {"status", command_status, "", 0, 0, 0, "show versions, uptime and counters",
     "  computectl status --json\n"},
    {"devices", command_devices, "", 0, 0, 0, "list the devices", "  computectl devices\n"},
    {"whoami", command_whoami, "", 0, 0, 0, "show who you are to the daemon, and what you may do",
     "  computectl whoami\n"},
    {"clients", command_clients, "", 0, 0, 0, "show each client's device time, memory and requests",
     "  computectl clients\n"},
    {"queue", command_queue, "", 0, 0, 0, "list the requests that are waiting or running",
     "  computectl queue\n"},
    {"top", command_top, "", 0, 0, 0, "watch the devices, and who uses them", "  computectl top\n"},
    {"cancel", command_cancel, "[ID]", 0, 1, OPTION_BIT(CLIENT), "end a request, or all of a client's",
     "  computectl cancel 412\n"
     "  computectl cancel --client alice\n"},
    {"token", command_token, "[NAME]", 0, 1, 0, "make a token, and its hash for the configuration",
     "  computectl token alice\n"},
    {"drain", command_drain, "DEVICE", 1, 1, 0, "finish a device's work, and free it for other programs",
     "  computectl drain cuda:2\n"},
    {"resume", command_resume, "DEVICE", 1, 1, 0, "serve a drained device again",
     "  computectl resume cuda:2\n"},
    {"cache", command_cache, "list|clear|export|import [FILE]", 1, 2, 0,
     "show, empty or copy the kernel cache",
     "  computectl cache list\n"
     "  computectl cache export warm.cache\n"
     "  computectl cache import warm.cache    # native code: only from a source that you trust\n"},
    {"reload", command_reload, "", 0, 0, 0, "reread the configuration and model_dir",
     "  computectl reload\n"},
};

const char OPERAND_HELP[] =
    "\nF is a function's name, or a file: model.onnx, ops.op or ops.op:NAME.\n"
    "INPUT is name=file.npy, name=f32[2,3] for seeded random data, or name=3 for an op's attribute.\n"
    "A file may also be an .npz or ONNX's .pb, and one of those alone gives inputs by its own names.\n";

const Command *command_at(int index)
{
    return index < COUNT_OF(COMMANDS) ? &COMMANDS[index] : NULL;
}

const Command *command_find(const char *name)
{
    for (int index = 0; index < COUNT_OF(COMMANDS); index++)
        if (!strcmp(COMMANDS[index].name, name))
            return &COMMANDS[index];
    return NULL;
}

bool command_needs_daemon(const Command *command)
{
    return command->perform != command_token && command->perform != command_compare;
}

static void print_options(Arena *arena, OptionSet options)
{
    Table table = {.arena = arena};
    for (int index = 0; index < OPTION_COUNT; index++) {
        const OptionInfo *option = &OPTION_INFO[index];
        const char *short_name = option->short_name ? arena_format(arena, "%s,", option->short_name) : "";
        if (options & (OptionSet)1 << index)
            table_add(&table, "  %-3s %s %s\t%s", short_name, option->long_name,
                      option->value_name ? option->value_name : "", option->help);
    }
    puts("\nOptions:");
    table_print(&table, stdout);
}

static void print_overview(Arena *arena)
{
    puts("Usage: computectl COMMAND [OPTION...]\n\nRuns functions on a computed daemon, and looks after "
         "it.\n\n"
         "Commands:");
    Table table = {.arena = arena};
    for (const Command *command = COMMANDS; command < COMMANDS + COUNT_OF(COMMANDS); command++)
        table_add(&table, "  %s %s\t%s", command->name,
                  strlen(command->operands) > WIDEST_OPERANDS ? "..." : command->operands, command->summary);
    table_print(&table, stdout);
    fputs(OPERAND_HELP, stdout);
    print_options(arena, GLOBAL_OPTIONS);
    printf("\nExamples:\n%s  computectl bench --help\n\nExit status: 0 done, 1 failed, 2 bad usage.\n",
           COMMANDS[0].examples);
}

void command_print_help(Arena *arena, const Command *command)
{
    if (!command) {
        print_overview(arena);
        return;
    }
    printf("Usage: computectl %s%s%s [OPTION...]\n  %s\n", command->name, *command->operands ? " " : "",
           command->operands, command->summary);
    if (command->options & OPTION_BIT(SCHEDULE))
        fputs(OPERAND_HELP, stdout);
    print_options(arena, command->options | GLOBAL_OPTIONS);
    printf("\nExamples:\n%s", command->examples);
}
