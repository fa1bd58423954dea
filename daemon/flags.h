/* computed's command line. Its help, its manual page and its shell completions all come from here. */
#pragma once

#include "config/config.h"

typedef struct {
    char key; /* what getopt gives for it */
    const char *short_name, *long_name;
    const char *value_name; /* NULL for a switch */
    const char *help;
} Flag;

#define DAEMON_SHORT_FLAGS "c:h"

static const Flag DAEMON_FLAGS[] = {
    {'c', "-c", "--config", "FILE", "the configuration; by default " DEFAULT_CONFIG_PATH ", if it exists"},
    {'k', NULL, "--check-config", NULL, "check the configuration, say which models will serve, and exit"},
    {'h', "-h", "--help", NULL, "show this text"},
    {'v', NULL, "--version", NULL, "show the version"},
};

#define DAEMON_DESCRIPTION                                                                          \
    "Compiles ONNX models and ops to kernels, and serves them over gRPC and REST. It runs in the\n" \
    "foreground and logs to standard error. SIGHUP reloads it, and SIGTERM stops it.\n"

#define DAEMON_EXAMPLES                                                         \
    "  computed                       # serves you and root, on every device\n" \
    "  computed --config team.yaml\n"                                           \
    "  computed --config team.yaml --check-config\n"
