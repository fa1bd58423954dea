/* Child processes. Starting one costs the same however large the parent is. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "common/status.h"

/* A child finds the files that it was given at this number and those after it. */
enum { PROCESS_FIRST_FILE = 3, PROCESS_MAX_FILES = 8 };

typedef struct {
    pid_t pid;
    int pidfd; /* becomes readable when the process ends */
} Process;

typedef struct {
    const char *program;            /* a path */
    const char *const *arguments;   /* from argv[0] to a NULL */
    const char *const *environment; /* NULL for ours */
    const int *files;               /* the child's 0, 1, 2, ...; -1 is /dev/null; it has no others */
    int file_count;
    bool own_group;
} ProcessOptions;

MUST_USE Status process_start(const ProcessOptions *options, Process *out_process);

/* Starts this very program, even if its file has since been replaced, with the one argument `role` and in a
 * process group of its own. It shares our standard error, and our environment less what is named like a
 * secret. The first of `files` is a socket whose other end we keep open. The caller keeps `files`. */
MUST_USE Status process_start_self(const char *role, const int *files, int file_count, Process *out_process);

/* The first call of a process so started. It is then killed when the thread that started it ends, and it
 * ignores SIGPIPE and SIGXFSZ. `name` is what `top` shows. */
void process_become_child(const char *name);

/* May follow that. Its own children are then killed with it. */
void process_take_group_along(void);

/* Whether that process is in the group of one that `process_start_self` started, or is gone and so may have
 * been. */
bool process_is_in_group_of_child(pid_t pid);

/* SIGKILL, to its whole group if it leads one. `process_wait` must still follow. */
void process_kill(const Process *process);

/* Whether it has ended by `deadline`, a time of `clock_now`. Even SIGKILL does not end one that is stuck in a
 * driver. */
bool process_ends_by(const Process *process, int64_t deadline);

/* Waits for its end, which takes no time once `pidfd` is readable, and closes `pidfd`. Anything but exit
 * status 0 is a failure that says how it ended: RESOURCE_EXHAUSTED for EXIT_OUT_OF_MEMORY, otherwise
 * INTERNAL. */
MUST_USE Status process_wait(Process *process);
