/* cache list, clear, export and import. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "client/computectl/commands.h"
#include "client/computectl/progress.h"
#include "client/computectl/table.h"
#include "common/file.h"

enum { KEY_DIGITS_SHOWN = 16 };

static Status list_cache(Session *session)
{
    json_t *report = NULL;
    TRY(session_fetch(session, compute_list_cache, &report));
    if (session_print_json(session, report))
        return OK;
    Arena *arena = session->arena;
    Table table = {.arena = arena};
    table_add(&table, "KEY\t" TABLE_RIGHT "SIZE\tLAST USED");
    const json_t *kernel;
    FOR_EACH_JSON (kernel, report, "kernels")
        table_add(&table, "%.*s\t" TABLE_RIGHT "%s\t%s ago", KEY_DIGITS_SHOWN, field_text(kernel, "key"),
                  format_bytes(arena, field_number(kernel, "bytes")),
                  format_duration(arena, (double)time(NULL) - field_number(kernel, "last_used")));
    table_print(&table, stdout);
    printf("kernels: %zu, in %s of %s; plans in memory: %.0f\n",
           json_array_size(json_object_get(report, "kernels")),
           format_bytes(arena, field_number(report, "total_bytes")),
           format_bytes(arena, field_number(report, "max_bytes")), field_number(report, "plans"));
    return OK;
}

static Status clear_cache(Session *session)
{
    json_t *report = NULL;
    TRY(session_fetch(session, compute_clear_cache, &report));
    if (!session_print_json(session, report))
        printf("kernels removed: %.0f, in %s\n", field_number(report, "kernels_removed"),
               format_bytes(session->arena, field_number(report, "bytes_removed")));
    return OK;
}

static Status export_to_pipe(Session *session)
{
    if (isatty(STDOUT_FILENO) || session->arguments.options[OPTION_JSON])
        return status_error(STATUS_INVALID_ARGUMENT,
                            "the cache is neither text nor JSON; give a file's name");
    return status_from_client(compute_export_cache(session->client, STDOUT_FILENO, &(uint64_t){0}));
}

/* A failure leaves an earlier file as it was. */
static Status export_to_file(Session *session, const char *path, uint64_t *out_kernels)
{
    struct stat earlier;
    if (lstat(path, &earlier) == 0 && !S_ISREG(earlier.st_mode))
        return status_error(STATUS_INVALID_ARGUMENT, "%s is not a plain file; give - for standard output",
                            path);
    char *draft =
        arena_format(session->arena, "%s/" FILE_DRAFT_PREFIX "XXXXXX", file_folder(session->arena, path));
    int file = mkostemp(draft, O_CLOEXEC);
    if (file < 0)
        return status_from_errno(errno, "cannot write %s", path);
    Status status = status_from_client(compute_export_cache(session->client, file, out_kernels));
    if (!status && (fsync(file) != 0 || rename(draft, path) != 0))
        status = status_from_errno(errno, "cannot write %s", path);
    if (status)
        unlink(draft);
    file_close(&file);
    return status;
}

static Status export_cache(Session *session)
{
    const char *path = session->arguments.operands.items[1];
    if (strcmp(path, "-") == 0)
        return export_to_pipe(session);
    uint64_t kernels = 0;
    progress_start("exporting");
    TRY(export_to_file(session, path, &kernels));
    if (!session_print_json(session,
                            session_keep(session, json_pack("{sI}", "kernels", (json_int_t)kernels))))
        printf("kernels exported: %" PRIu64 "\n", kernels);
    return OK;
}

static Status import_cache(Session *session)
{
    const char *path = session->arguments.operands.items[1];
    int file = strcmp(path, "-") == 0 ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return status_from_errno(errno, "cannot read %s", path);
    char *json = NULL;
    json_t *report = NULL;
    progress_start("importing");
    ComputeError *error = compute_import_cache(session->client, file, &json);
    file_close(&file);
    TRY(status_context(session_report(session, error, &json, &report), "%s", path));
    if (!session_print_json(session, report))
        printf("kernels added: %.0f; there already: %.0f; over cache.max_size: %.0f\n",
               field_number(report, "kernels_added"), field_number(report, "kernels_present"),
               field_number(report, "kernels_left_out"));
    return OK;
}

Status command_cache(Session *session)
{
    static const struct {
        const char *name;
        Status (*perform)(Session *session);
        int operands;
    } actions[] = {{"list", list_cache, 1},
                   {"clear", clear_cache, 1},
                   {"export", export_cache, 2},
                   {"import", import_cache, 2}};
    const char *action = session->arguments.operands.items[0];
    for (int i = 0; i < COUNT_OF(actions); i++)
        if (strcmp(actions[i].name, action) == 0 && session->arguments.operands.count == actions[i].operands)
            return actions[i].perform(session);
    return session_misuse(session, status_error(STATUS_INVALID_ARGUMENT,
                                                "cache needs list, clear, export FILE or import FILE"));
}
