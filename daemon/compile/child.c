#include "daemon/compile/child.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/channel.h"
#include "common/file.h"
#include "common/log.h"
#include "common/process.h"
#include "common/shared_memory.h"
#include "daemon/compile/learned.h"
#include "daemon/compile/pieces.h"
#include "daemon/compile/program_bytes.h"
#include "daemon/compile/source.h"
#include "daemon/compile/task.h"

enum {
    NICENESS = 10,
    STACK_BYTES = 512 << 20, /* the compiler recurses over expressions; only what it touches is real */
};

static Status build_segment(Arena *arena, const CompileTask *task, Segment *segment, CacheCounts *counts)
{
    const Target *target = compile_target(&task->request, segment->site);
    const Backend *backend = backend_find(segment->site ? target_kind_name(target->kind) : task->backend);
    Executable executable;
    TRY(kernel_cache_build(arena, &task->cache, backend, target, segment->plan, &executable, counts));
    segment->executable = executable_encode(arena, &executable);
    return OK;
}

static Status build(Arena *arena, const CompileTask *task, TaskResult *result)
{
    Program *program;
    TRY(compile_program(arena, &task->request, &program));
    /* The daemon would ask for such a plan again and again. */
    if (!program_bind(program, task->request.call.inputs, NEW_ARRAY(arena, int64_t, program->size_count)))
        return status_error(STATUS_INTERNAL, "the compiler made a plan that refuses its own request");
    FOR_EACH (segment, program->segments)
        TRY(build_segment(arena, task, segment, &result->counts));
    result->output = program_encode(arena, program);
    return OK;
}

static Status explain(Arena *arena, const CompileTask *task, TaskResult *result)
{
    Text text = {.arena = arena};
    TRY(explain_function(arena, &task->request, task->stage, &text));
    if (task->builds_kernels)
        TRY(build(arena, task, result));
    result->output = bytes_of_text(&text);
    return OK;
}

static Status compile(Arena *arena, const CompileTask *task, TaskResult *result)
{
    return task->kind == TASK_PLAN ? build(arena, task, result) : explain(arena, task, result);
}

static void report_records_passed_over(Arena *arena, const CompileTask *task, Status cause,
                                       TaskResult *result)
{
    const char *reason = status_message(cause);
    Text text = {.arena = arena};
    text_format(&text, "# The tuned records are passed over: %.*s\n", (int)strcspn(reason, "\r\n"), reason);
    if (task->kind == TASK_PLAN) {
        log_warning("%s compiles only without the tuned records: %s", task->request.call.name, reason);
    } else if (task->stage == EXPLAIN_SCHEDULE) {
        text_append(&text, result->output.data, result->output.size);
        result->output = bytes_of_text(&text);
    }
}

/* No record may fail a request. A tuning, though, must hear that its candidate failed. */
static Status compile_with_or_without_records(Arena *arena, CompileTask *task, TaskResult *result)
{
    Status cause = compile(arena, task, result);
    if (!cause || task->request.tuned.count == 0 || task->request.surveys)
        return cause;
    task->request.tuned = (TunedRecords){0};
    Status failure = compile(arena, task, result);
    if (!failure)
        report_records_passed_over(arena, task, cause, result);
    status_free(cause);
    return failure;
}

/* RLIMIT_DATA leaves out the mapped model and libraries. It does count our stack, which is mostly untouched,
 * so the allowance comes on top of what is mapped already. The toolchain inherits the limit. */
static Status limit_memory(Arena *arena, int64_t allowance)
{
    static const char label[] = "VmData:";
    Bytes report;
    TRY(file_read(arena, "/proc/self/status", SIZE_MAX, &report));
    const char *line = strstr(report.data, label);
    rlim_t mapped = line ? strtoull(line + strlen(label), NULL, 10) * 1024 : 0;
    struct rlimit limit;
    getrlimit(RLIMIT_DATA, &limit);
    if (mapped + allowance < limit.rlim_cur)
        limit.rlim_cur = mapped + allowance;
    return setrlimit(RLIMIT_DATA, &limit) == 0 ? OK : status_from_errno(errno, "cannot limit memory");
}

static Status perform(Arena *arena, CompileTask *task, TaskResult *result)
{
    TRY(backend_enter_sandbox(task->backend));
    TRY(limit_memory(arena, task->max_memory));
    if (task->source < 0)
        TRY(source_copy(arena, task->request.call.kind, task->path, task->request.call.file.name,
                        &task->source));
    SharedMemory source;
    TRY(shared_memory_map(task->source, false, &source));
    task->request.call.file.bytes = source.data;
    task->request.call.file.size = source.size;

    if (task->kind == TASK_DESCRIBE) {
        result->source = task->source;
        return task_describe(arena, &task->request.call, &result->output);
    }
    if (task->kind == TASK_LEARNED)
        return learned_encode(arena, &task->request.call, &result->output);
    if (task->kind == TASK_INTERPRET)
        return pieces_interpret(arena, &task->request, PROCESS_FIRST_FILE + 1);
    return compile_with_or_without_records(arena, task, result);
}

static Status serve_task(TaskResult *result)
{
    Arena *arena = &result->arena;
    Bytes message;
    int source;
    CompileTask task;
    TRY(channel_receive(arena, PROCESS_FIRST_FILE, &message, &source));
    TRY(task_decode(arena, message, &task));
    task.source = source;
    result->status = perform(arena, &task, result);

    Text reply = {.arena = arena};
    task_result_encode(&reply, result);
    return channel_send(PROCESS_FIRST_FILE, bytes_of_text(&reply), result->source);
}

static void *run_on_large_stack(void *unused)
{
    (void)unused;
    TaskResult result = {.source = -1};
    Status failure = serve_task(&result);
    status_free(result.status);
    arena_free(&result.arena);
    return failure;
}

int compile_child_main(void)
{
    process_become_child("computed-build");
    process_take_group_along();
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + NICENESS);

    pthread_attr_t attributes;
    pthread_t thread;
    void *failure = OK;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    int error = pthread_create(&thread, &attributes, run_on_large_stack, NULL);
    pthread_attr_destroy(&attributes);
    if (error)
        failure = status_from_errno(error, "cannot start the compiler's thread");
    else
        pthread_join(thread, &failure);

    int exit_status = failure ? EXIT_FAILURE : EXIT_SUCCESS;
    log_failure(failure);
    return exit_status;
}
