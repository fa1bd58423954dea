/* One run of the system's C compiler. All its files are in memory. */
#pragma once

#include "common/bytes.h"
#include "common/process.h"

/* What its arguments call those files. */
#define JOB_INPUT "/proc/self/fd/0"
#define JOB_OUTPUT "/proc/self/fd/3"
#define JOB_OBJECT "/proc/self/fd/4"

typedef LIST(const char *) Words;

typedef struct {
    Process process;
    int messages, binary; /* memfds */
    bool is_hand_written; /* so an error in the source is its author's */
} Job;

/* The compiler's path, any further words of $CC, the words of `arguments`, and a NULL. */
MUST_USE Status job_command(Arena *arena, const char *arguments, Words *out_command);

MUST_USE Status job_start(const Words *command, const char *input, Bytes object, Job *job);

/* Waits for it, and gives the binary, or with `wants_binary` false what the compiler printed. */
MUST_USE Status job_finish(Arena *arena, Job *job, bool wants_binary, Bytes *out_bytes);

/* Runs a command that any working compiler can carry out. Without `source` it gives what was printed. */
MUST_USE Status job_run_simple(Arena *arena, const Words *command, const char *source, Bytes *out_bytes);
