/* whoami, clients and token. */
#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "client/computectl/commands.h"
#include "client/computectl/table.h"
#include "common/file.h"
#include "common/hash.h"
#include "common/text.h"

static const char *yes_or_no(const json_t *object, const char *name)
{
    return json_is_true(json_object_get(object, name)) ? "yes" : "no";
}

static const char *join(Arena *arena, const json_t *object, const char *list)
{
    Text text = {.arena = arena};
    const json_t *item;
    FOR_EACH_JSON (item, object, list)
        text_format(&text, "%s%s", text.length ? ", " : "", json_string_value(item));
    return text.length ? text_string(&text) : "none";
}

Status command_whoami(Session *session)
{
    json_t *report = NULL;
    TRY(session_fetch(session, compute_get_caller, &report));
    if (session_print_json(session, report))
        return OK;
    Arena *arena = session->arena;
    double memory = field_number(report, "memory_limit");
    Table table = {.arena = arena};
    table_add(&table, "name\t%s", field_text(report, "name"));
    table_add(&table, "identified by\t%s", field_text(report, "identified_by"));
    table_add(&table, "admin\t%s", yes_or_no(report, "admin"));
    table_add(&table, "devices\t%s", join(arena, report, "devices"));
    table_add(&table, "models\t%s", join(arena, report, "models"));
    table_add(&table, "priority\t%s", field_text(report, "priority"));
    table_add(&table, "weight\t%g", field_number(report, "weight"));
    table_add(&table, "memory\t%s",
              memory > 0 ? arena_format(arena, "%s on each device", format_bytes(arena, memory))
                         : "no quota");
    table_add(&table, "max_queued\t%.0f", field_number(report, "max_queued"));
    table_add(&table, "upload\t%s", yes_or_no(report, "upload"));
    table_add(&table, "native_kernels\t%s", yes_or_no(report, "native_kernels"));
    table_print(&table, stdout);
    return OK;
}

static const char *format_use(Arena *arena, const json_t *use)
{
    return arena_format(
        arena, TABLE_RIGHT "%.3f\t" TABLE_RIGHT "%s\t" TABLE_RIGHT "%.0f\t" TABLE_RIGHT "%.0f",
        field_number(use, "device_seconds"), format_bytes(arena, field_number(use, "memory_used")),
        field_number(use, "requests"), field_number(use, "queued"));
}

Status command_clients(Session *session)
{
    json_t *report = NULL;
    TRY(session_fetch(session, compute_list_clients, &report));
    if (session_print_json(session, json_object_get(report, "clients")))
        return OK;
    Table table = {.arena = session->arena};
    table_add(&table, "CLIENT\tPRIORITY\t" TABLE_RIGHT "WEIGHT\tDEVICE\t" TABLE_RIGHT "SECONDS\t" TABLE_RIGHT
                      "MEMORY\t" TABLE_RIGHT "REQUESTS\t" TABLE_RIGHT "QUEUED\t" TABLE_RIGHT "FAILED");
    const json_t *client, *use;
    FOR_EACH_JSON (client, report, "clients") {
        table_add(&table, "%s\t%s\t" TABLE_RIGHT "%g\tall\t%s\t" TABLE_RIGHT "%.0f",
                  field_text(client, "name"), field_text(client, "priority"), field_number(client, "weight"),
                  format_use(session->arena, client), field_number(client, "requests_failed"));
        FOR_EACH_JSON (use, client, "devices")
            if (field_number(use, "device_seconds") > 0 || field_number(use, "queued") > 0)
                table_add(&table, "\t\t\t%s\t%s", field_text(use, "name"), format_use(session->arena, use));
    }
    table_print(&table, stdout);
    return OK;
}

/* So that it needs no quotes in YAML. */
static bool is_plain_name(const char *name)
{
    bool is_plain = isalnum((unsigned char)*name);
    for (; *name; name++)
        is_plain &= isalnum((unsigned char)*name) || strchr("._-", *name);
    return is_plain;
}

Status command_token(Session *session)
{
    const char *name = session->arguments.operands.count ? session->arguments.operands.items[0] : "NAME";
    if (!is_plain_name(name))
        return session_misuse(session,
                              status_error(STATUS_INVALID_ARGUMENT,
                                           "a client's name has letters, digits and ._-, got \"%s\"", name));
    Hash secret;
    if (getentropy(secret.bytes, sizeof secret.bytes) != 0)
        return status_from_errno(errno, "cannot get random bytes");
    char token[HASH_HEX_SIZE], hash[HASH_HEX_SIZE];
    hash_to_hex(secret, token);
    hash_to_hex(hash_bytes(token, strlen(token)), hash);
    if (!session_print_json(
            session, session_keep(session, json_pack("{ss ss}", "token", token, "token_sha256", hash))))
        printf("# For the client's ~/.config/computed/client.yaml. It is not shown again.\n"
               "token: %s\n\n"
               "# For the daemon's configuration. Then run `computectl reload`.\n"
               "clients:\n  %s:\n    token_sha256: %s\n",
               token, name, hash);
    return OK;
}
