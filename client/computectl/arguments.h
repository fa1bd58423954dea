/* The command line, sorted into options and operands. Options may stand anywhere before a bare `--`. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "common/arena.h"

/* enumerator, short spelling, long spelling, what its value is called (NULL for a switch), help */
#define OPTIONS(X)                                                                                           \
    X(OUTPUT, "-o", "--output", "PATH", "the folder for outputs or reports, or the trained model's file")    \
    X(RUNS, "-n", "--runs", "COUNT", "how many runs to time (default 400)")                                  \
    X(PROFILE, NULL, "--profile", NULL, "show each kernel's time, and how near it is to the limits")         \
    X(TRACE, NULL, "--trace", "FILE", "write the profile to FILE, for Perfetto")                             \
    X(BUDGET, NULL, "--budget", "TIME", "how long to search, such as 30s or 10m (default 60s)")              \
    X(STAGE, NULL, "--stage", "STAGE", "graph, schedule (the default), loops or source")                     \
    X(DUMP, NULL, "--dump", "DIR", "run op by op, and write each node's outputs in DIR")                     \
    X(DUMP_ONLY, NULL, "--dump-only", "GLOB", "only the nodes that match; may be repeated")                  \
    X(DUMP_FORMAT, NULL, "--dump-format", "FORMAT", "text (the default) or npy")                             \
    X(AGAINST, NULL, "--against", "DEVICE", "take this device as the truth, and not the interpreter")        \
    X(TRUTH_DIR, NULL, "--truth_value_dir", "DIR", "the dump that is taken as true")                         \
    X(TEST_DIR, NULL, "--test_value_dir", "DIR", "the dump to judge")                                        \
    X(THRESHOLD, NULL, "--threshold", "RATE", "the largest error rate that is right (default 0.05)")         \
    X(PLAN, NULL, "--plan", "CHIP", "fit a tile to the buffers of atlas-a2, and run that tiling")            \
    X(TILES, NULL, "--tiles", "HO,WO,CIN1,COUT", "with --plan: take this tile, if it fits")                  \
    X(FORMAT, NULL, "--format", "FORMAT", "text (the default), or for the graph, dot")                       \
    X(TARGET, NULL, "--target", "TARGET", "what to plan for, such as cpu:avx2, cuda:sm_90 or opencl")        \
    X(COMPILE, NULL, "--compile", NULL, "also build the kernels")                                            \
    X(LABELS, NULL, "--labels", "FILE", "each row's class number, or its targets")                           \
    X(TEST, NULL, "--test", "NAME=FILE", "an input's data to measure on after each epoch")                   \
    X(TEST_LABELS, NULL, "--test-labels", "FILE", "the labels of that")                                      \
    X(EPOCHS, NULL, "--epochs", "COUNT", "passes over the data (default 1)")                                 \
    X(BATCH, NULL, "--batch", "ROWS", "in each step, over all devices (default 32)")                         \
    X(LR, NULL, "--lr", "RATE", "the learning rate (default 0.001)")                                         \
    X(SEED, NULL, "--seed", "NUMBER", "fixes the shuffle and the dropout masks (default 0)")                 \
    X(OPTIMIZER, NULL, "--optimizer", "NAME", "adam (the default) or sgd")                                   \
    X(MOMENTUM, NULL, "--momentum", "FACTOR", "of sgd (default 0.9)")                                        \
    X(LOSS, NULL, "--loss", "NAME", "cross_entropy (the default) or mse")                                    \
    X(CHECKPOINT, NULL, "--checkpoint", "FILE", "resume from FILE, save to it, and keep it at the end")      \
    X(CHECKPOINT_EVERY, NULL, "--checkpoint-every", "TIME", "how often to save one (default 30s)")           \
    X(DEVICES, NULL, "--devices", "A,B", "divide each batch among these, such as cuda:0,cuda:1")             \
    X(DEVICE, NULL, "--device", "DEVICE", "where to run, such as cpu:1, cuda:0 or cuda")                     \
    X(PLACE, NULL, "--place", "GLOB=DEVICE", "run the nodes that match there; may be repeated")              \
    X(LOG_PLACEMENT, NULL, "--log-placement", NULL, "list each node's device")                               \
    X(SCHEDULE, NULL, "--schedule", "FILE", "use the schedules in FILE")                                     \
    X(NO_AUTO_SCHEDULE, NULL, "--no-auto-schedule", NULL, "run stages that have no schedule as plain loops") \
    X(NO_FUSE, NULL, "--no-fuse", NULL, "run op by op")                                                      \
    X(GUARD, NULL, "--guard", NULL, "fail if a kernel writes outside a buffer, and name it")                 \
    X(CHECK_NUMERICS, NULL, "--check-numerics", NULL, "name the first node that makes a NaN or an infinity") \
    X(PRECISION, NULL, "--precision", "PRECISION", "f32 (the default) or mixed")                             \
    X(GRAD, NULL, "--grad", "A,B", "also give the gradients of the first output's sum, as A.grad")           \
    X(SOFT_PLACEMENT, NULL, "--soft-placement", NULL, "use another device if that one cannot take it")       \
    X(PRIORITY, NULL, "--priority", "PRIORITY", "high, normal or low; never above your own")                 \
    X(TIMEOUT, NULL, "--timeout", "TIME", "give up after this long, such as 500ms or 2m")                    \
    X(CLIENT, NULL, "--client", "NAME", "this client's, and not your own")                                   \
    X(CONFIG, NULL, "--config", "FILE", "also check this configuration, for a daemon of your own")           \
    X(ADDRESS, NULL, "--address", "ADDRESS", "unix:PATH, HOST:PORT or tls://HOST:PORT; or COMPUTED_ADDRESS") \
    X(TOKEN, NULL, "--token", "TOKEN", "who you are; or COMPUTED_TOKEN, which `ps` does not show")           \
    X(CA, NULL, "--ca", "FILE", "who may sign the daemon's certificate")                                     \
    X(CERT, NULL, "--cert", "FILE", "your certificate")                                                      \
    X(KEY, NULL, "--key", "FILE", "its private key")                                                         \
    X(INSECURE, NULL, "--insecure", NULL, "let a token travel in clear to another machine")                  \
    X(JSON, NULL, "--json", NULL, "print one JSON value")                                                    \
    X(VERSION, NULL, "--version", NULL, "print computectl's version; `status` has the daemon's")             \
    X(HELP, "-h", "--help", NULL, "print this help")

typedef enum {
#define X(id, short_name, long_name, value_name, help) OPTION_##id,
    OPTIONS(X)
#undef X
        OPTION_COUNT
} Option;

/* A set of options has one bit for each. */
typedef uint64_t OptionSet;
_Static_assert(OPTION_COUNT <= 64, "an OptionSet is too narrow");
#define OPTION_BIT(id) ((OptionSet)1 << OPTION_##id)
#define GLOBAL_OPTIONS                                                                               \
    (OPTION_BIT(ADDRESS) | OPTION_BIT(TOKEN) | OPTION_BIT(CA) | OPTION_BIT(CERT) | OPTION_BIT(KEY) | \
     OPTION_BIT(INSECURE) | OPTION_BIT(JSON) | OPTION_BIT(VERSION) | OPTION_BIT(HELP))

typedef struct {
    const char *short_name, *long_name, *value_name, *help;
} OptionInfo;

extern const OptionInfo OPTION_INFO[OPTION_COUNT];

typedef struct {
    const char *options[OPTION_COUNT];       /* NULL where not given; "" for a switch that was */
    LIST(const char *) values[OPTION_COUNT]; /* all that were given, where `options` has the last */
    const char *command;                     /* NULL if there is none */
    LIST(const char *) operands;
} Arguments;

/* `words` leaves out the program's name, and ends with NULL. The result points into it. */
MUST_USE Status arguments_parse(Arena *arena, const char *const *words, Arguments *out_arguments);
