#include "backends/cpu/job.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/file.h"
#include "common/shared_memory.h"

#define ADVICE "install gcc or clang (apt install gcc), or set CC in the daemon's environment"

enum { MAX_OUTPUT = 1 << 28, QUOTED_BYTES = 1000 };

static void add_words(Arena *arena, Words *words, const char *text)
{
    char *rest = arena_format(arena, "%s", text);
    while (rest) {
        const char *word = strsep(&rest, " \t");
        if (*word)
            LIST_PUSH(arena, *words, word);
    }
}

static bool is_program(const char *path)
{
    struct stat about;
    return stat(path, &about) == 0 && S_ISREG(about.st_mode) && access(path, X_OK) == 0;
}

static const char *find_program(Arena *arena, const char *name)
{
    if (strchr(name, '/'))
        return is_program(name) ? name : NULL;
    const char *search = getenv("PATH");
    char *rest = arena_format(arena, "%s", search ? search : "/usr/bin:/bin");
    while (rest) {
        const char *path = arena_format(arena, "%s/%s", strsep(&rest, ":"), name);
        if (is_program(path))
            return path;
    }
    return NULL;
}

Status job_command(Arena *arena, const char *arguments, Words *out_command)
{
    static const char *const usual[] = {"cc", "gcc", "clang"};
    Words command = {0};
    const char *chosen = getenv("CC");
    add_words(arena, &command, chosen ? chosen : "");
    for (int i = 0; i < COUNT_OF(usual) && command.count == 0; i++)
        if (find_program(arena, usual[i]))
            add_words(arena, &command, usual[i]);
    if (command.count == 0)
        return status_error(STATUS_FAILED_PRECONDITION, "no C compiler is on the PATH: " ADVICE);
    command.items[0] = find_program(arena, command.items[0]);
    if (!command.items[0])
        return status_error(STATUS_FAILED_PRECONDITION, "no C compiler \"%s\", which CC names: " ADVICE,
                            chosen);
    add_words(arena, &command, arguments);
    LIST_PUSH(arena, command, NULL);
    *out_command = command;
    return OK;
}

static void job_close(Job *job)
{
    file_close(&job->messages);
    file_close(&job->binary);
}

/* The compiler stays in our process group, so that whoever kills a compile process kills it too. */
static Status start_with_files(const Words *command, int input, int object, Job *job)
{
    lseek(input, 0, SEEK_SET);
    job->messages = memfd_create("messages", MFD_CLOEXEC);
    job->binary = memfd_create("binary", MFD_CLOEXEC);
    int files[] = {input, job->messages, job->messages, job->binary, object};
    ProcessOptions options = {
        .program = command->items[0],
        .arguments = command->items,
        .files = files,
        .file_count = COUNT_OF(files),
    };
    Status status = job->messages < 0 || job->binary < 0 ? status_from_errno(errno, "cannot make a memfd")
                                                         : process_start(&options, &job->process);
    if (status)
        job_close(job);
    return status;
}

Status job_start(const Words *command, const char *input, Bytes object, Job *job)
{
    int input_file, object_file = -1;
    TRY(shared_memory_from_bytes("source", (Bytes){input, strlen(input)}, &input_file));
    Status status = shared_memory_from_bytes("object", object, &object_file);
    if (!status)
        status = start_with_files(command, input_file, object_file, job);
    file_close(&input_file);
    file_close(&object_file);
    return status;
}

static Status read_from_start(Arena *arena, int file, Bytes *out_bytes)
{
    lseek(file, 0, SEEK_SET);
    return file_read_open(arena, file, "the C compiler's output", MAX_OUTPUT, out_bytes);
}

/* The first line in which the compiler or linker finds fault with the source, or NULL. */
static const char *find_complaint(Arena *arena, const char *printed)
{
    for (char *rest = arena_format(arena, "%s", printed); rest;) {
        const char *line = strsep(&rest, "\n");
        if (strstr(line, ": error: ") || strstr(line, ": fatal error: ") || strstr(line, ": Error: ") ||
            strstr(line, ": undefined reference"))
            return line;
    }
    return NULL;
}

static Status explain_failure(Arena *arena, const Job *job, Status ending, const char *printed)
{
    bool exhausted = strstr(printed, "out of memory") || strstr(printed, "memory exhausted") ||
                     strstr(printed, "No space left");
    const char *complaint = job->is_hand_written && !exhausted ? find_complaint(arena, printed) : NULL;
    if (complaint)
        return status_error(STATUS_INVALID_ARGUMENT, "%.*s", QUOTED_BYTES, complaint);
    return status_error(exhausted ? STATUS_RESOURCE_EXHAUSTED : STATUS_INTERNAL, "%s%s%.*s",
                        status_message(ending), *printed ? ": " : "", QUOTED_BYTES, printed);
}

Status job_finish(Arena *arena, Job *job, bool wants_binary, Bytes *out_bytes)
{
    Status ending = process_wait(&job->process);
    Status status = read_from_start(arena, wants_binary && !ending ? job->binary : job->messages, out_bytes);
    if (!status && ending)
        status = explain_failure(arena, job, ending, out_bytes->data);
    else if (!status && wants_binary && out_bytes->size == 0)
        status = status_error(STATUS_INTERNAL, "it wrote no library");
    status_free(ending);
    job_close(job);
    return status;
}

Status job_run_simple(Arena *arena, const Words *command, const char *source, Bytes *out_bytes)
{
    Job job = {0};
    Status failure = job_start(command, source ? source : "", (Bytes){0}, &job);
    if (!failure)
        failure = job_finish(arena, &job, source != NULL, out_bytes);
    if (!failure || status_code(failure) == STATUS_RESOURCE_EXHAUSTED)
        return failure;
    Status status = status_error(STATUS_FAILED_PRECONDITION, "the C compiler %s does not work (%s): " ADVICE,
                                 command->items[0], status_message(failure));
    status_free(failure);
    return status;
}
