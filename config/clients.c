#include "config/clients.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "config/grants.h"

enum { MAX_NAME_LENGTH = 64, MAX_COUNT = 1000000 };
#define LEAST_WEIGHT 0.001
#define MOST_WEIGHT 1000000.0

typedef struct {
    Config *config;
    ClientSpec spec;
} Entry;

static ClientSpec default_spec(const char *name)
{
    static const char *every_model[] = {"*"};
    return (ClientSpec){.name = name,
                        .has_all_devices = true,
                        .models = {every_model, 1, 1},
                        .may_upload = true,
                        .weight = 1,
                        .priority = PRIORITY_NORMAL,
                        .upload_quota = INT64_C(4) << 30,
                        .max_uploads = 1024,
                        .max_queued = 1024};
}

/* ---- Who it is ---- */

static bool parse_hash(const char *text, Hash *out_hash)
{
    if (strlen(text) != HASH_HEX_SIZE - 1 || text[strspn(text, "0123456789abcdefABCDEF")])
        return false;
    for (int i = 0; i < HASH_BYTES; i++, text += 2)
        out_hash->bytes[i] = (uint8_t)strtoul((char[]){text[0], text[1], '\0'}, NULL, 16);
    return true;
}

/* The message does not quote the value, which may be the token itself. */
static Status read_token(Arena *arena, const Node *node, void *out)
{
    Hash hash;
    if (node->kind != NODE_SCALAR || !parse_hash(node->text, &hash))
        return node_error(node, "token_sha256: expected a token's hash, as the 64 hexadecimal digits that "
                                "`computectl token` prints");
    if (hash_equal(hash, hash_bytes("", 0)))
        return node_error(node, "token_sha256: this is the hash of an empty token; use `computectl token`");
    LIST_PUSH(arena, ((ClientSpec *)out)->tokens, hash);
    return OK;
}

static Status read_word(Arena *arena, const Node *node, void *words)
{
    TRY(value_expect_scalar(node, "a name"));
    LIST_PUSH(arena, *(Words *)words, node->text);
    return OK;
}

/* One that is unknown is no error, or removing an account would keep the daemon from starting. */
static Status read_account(Arena *arena, const Node *node, void *out)
{
    Entry *entry = out;
    TRY(value_expect_scalar(node, "a name or a number"));
    bool is_user = strcmp(node->key, "users") == 0;
    AccountIds *ids = is_user ? &entry->spec.users : &entry->spec.groups;
    id_t id;
    if ((is_user ? account_find_user : account_find_group)(node->text, &id))
        LIST_PUSH(arena, *ids, id);
    else
        LIST_PUSH(arena, entry->config->warnings,
                  arena_format(arena, "%s:%d: this machine has no %s \"%s\", so it identifies nobody",
                               node->file, node->line, is_user ? "user" : "group", node->text));
    return OK;
}

/* Reads one value or a list, which may be empty. */
static Status read_any(Arena *arena, const Node *node, ValueReader *read, void *out)
{
    return node->kind == NODE_LIST && node->children.count == 0 ? OK
                                                                : value_read_each(arena, node, read, out);
}

static Status read_tokens(Arena *arena, const Node *node, void *spec)
{
    return read_any(arena, node, read_token, spec);
}

static Status read_accounts(Arena *arena, const Node *node, void *entry)
{
    return read_any(arena, node, read_account, entry);
}

static Status read_words(Arena *arena, const Node *node, void *words)
{
    *(Words *)words = (Words){0};
    return read_any(arena, node, read_word, words);
}

/* ---- What it may use ---- */

static Status read_devices(Arena *arena, const Node *node, void *spec)
{
    ((ClientSpec *)spec)->has_all_devices = false;
    return read_any(arena, node, grants_read_one, spec);
}

static bool parse_number(const Node *node, double least, double most, double *out_number)
{
    char *end;
    *out_number = strtod(node->text, &end);
    return node->kind == NODE_SCALAR && !*end && *out_number >= least && *out_number <= most;
}

static Status read_weight(Arena *arena, const Node *node, void *out)
{
    (void)arena;
    if (parse_number(node, LEAST_WEIGHT, MOST_WEIGHT, out))
        return OK;
    return node_error(node, "weight: expected a number from %g to %.0f, got \"%s\"", LEAST_WEIGHT,
                      MOST_WEIGHT, node->text);
}

static Status read_count(Arena *arena, const Node *node, void *out)
{
    (void)arena;
    double number;
    if (!parse_number(node, 1, MAX_COUNT, &number) || number != (int)number)
        return node_error(node, "%s: expected a whole number from 1 to %d, got \"%s\"", node->key, MAX_COUNT,
                          node->text);
    *(int *)out = (int)number;
    return OK;
}

static Status read_priority(Arena *arena, const Node *node, void *out)
{
    const char *names[PRIORITY_COUNT], *chosen;
    for (Priority priority = 0; priority < PRIORITY_COUNT; priority++)
        names[priority] = priority_name(priority);
    TRY(value_read_choice(arena, node, names, PRIORITY_COUNT, &chosen));
    for (Priority priority = 0; priority < PRIORITY_COUNT; priority++)
        if (chosen == names[priority])
            *(Priority *)out = priority;
    return OK;
}

/* ---- Entries ---- */

static bool has_key(const Node *map, const char *key)
{
    FOR_EACH (child, map->children)
        if (strcmp(child->key, key) == 0)
            return true;
    return false;
}

/* `/` and `:` are kept for the names that the daemon makes, so that no entry can inherit their uploads. */
static Status check_name(const Node *node)
{
    const char *name = node->key;
    bool is_valid = name[0] && name[0] != '.' && strlen(name) <= MAX_NAME_LENGTH && !strpbrk(name, "/:");
    for (const char *letter = name; *letter; letter++)
        is_valid &= !iscntrl((unsigned char)*letter);
    if (is_valid)
        return OK;
    return node_error(node, "client \"%s\": a name has 1 to %d bytes, no `/` or `:`, and no `.` at its start",
                      name, MAX_NAME_LENGTH);
}

static Status check_identifiable(const Node *node, const ClientSpec *spec)
{
    if (spec->is_anonymous || has_key(node, "token_sha256") || has_key(node, "certificate") ||
        has_key(node, "users") || has_key(node, "groups"))
        return OK;
    return node_error(
        node,
        "client \"%s\": nothing identifies it; give it token_sha256, certificate, users, groups "
        "or `anonymous: true`",
        spec->name);
}

static Status read_entry(Arena *arena, const Node *node, Config *config)
{
    Entry entry = {config, default_spec(node->key)};
    ClientSpec *spec = &entry.spec;
    Setting settings[] = {
        {"token_sha256", read_tokens, spec},
        {"certificate", read_words, &spec->certificates},
        {"users", read_accounts, &entry},
        {"groups", read_accounts, &entry},
        {"anonymous", value_read_flag, &spec->is_anonymous},
        {"admin", value_read_flag, &spec->is_admin},
        {"all_metrics", value_read_flag, &spec->sees_all_metrics},
        {"devices", read_devices, spec},
        {"models", read_words, &spec->models},
        {"weight", read_weight, &spec->weight},
        {"priority", read_priority, &spec->priority},
        {"memory", value_read_size, &spec->memory},
        {"max_queued", read_count, &spec->max_queued},
        {"upload", value_read_flag, &spec->may_upload},
        {"upload_quota", value_read_size, &spec->upload_quota},
        {"max_uploads", read_count, &spec->max_uploads},
        {"native_kernels", value_read_flag, &spec->may_send_kernels},
    };
    TRY(check_name(node));
    if (node->kind == NODE_EMPTY)
        return node_error(node, "client \"%s\" has no value; give it settings, or remove it", node->key);
    TRY(value_read_settings(arena, node, settings, COUNT_OF(settings)));
    TRY(check_identifiable(node, spec));
    if (!has_key(node, "native_kernels"))
        spec->may_send_kernels = spec->is_admin;
    LIST_PUSH(arena, config->clients, *spec);
    return OK;
}

Status clients_read(Arena *arena, const Node *node, void *config)
{
    if (node->kind != NODE_MAP || node->children.count == 0)
        return node_error(node,
                          "clients: expected names with their settings, such as `ops: {users: [root]}`");
    FOR_EACH (child, node->children)
        TRY(read_entry(arena, child, config));
    return OK;
}

static void add_admin(Arena *arena, Config *config, uid_t user)
{
    ClientSpec spec = default_spec(arena_format(arena, "unix:%s", account_describe(arena, user, NULL)));
    spec.is_admin = spec.may_send_kernels = true;
    LIST_PUSH(arena, spec.users, user);
    LIST_PUSH(arena, config->clients, spec);
}

void clients_add_defaults(Arena *arena, Config *config)
{
    add_admin(arena, config, 0);
    if (geteuid() != 0)
        add_admin(arena, config, geteuid());
}
