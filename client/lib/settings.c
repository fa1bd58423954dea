#include "client/lib/settings.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "common/address.h"
#include "common/document.h"
#include "common/file.h"

static const struct {
    const char *name, *variable;
    bool is_file;
} KNOWN[] = {
#define X(id, name, variable, is_file) {name, variable, is_file},
    SETTINGS(X)
#undef X
};

/* A path in client.yaml has met no shell, and must not depend on the working folder. */
static const char *resolve_path(Arena *arena, const char *folder, const char *path)
{
    const char *home = secure_getenv("HOME");
    if (home && !strncmp(path, "~/", 2))
        return arena_format(arena, "%s%s", home, path + 1);
    return path[0] == '/' ? path : arena_format(arena, "%s/%s", folder, path);
}

/* Keeps an earlier value. An empty one counts as none, except that an empty list of devices hides them all.
 * `folder` is NULL unless the value is from a file. */
static Status offer(Arena *arena, Settings *settings, const char *name, const char *value, const char *folder)
{
    for (int setting = 0; setting < SETTING_COUNT; setting++) {
        if (strcmp(KNOWN[setting].name, name) != 0)
            continue;
        if (settings->values[setting] || !value || (!*value && setting != SETTING_VISIBLE_DEVICES))
            return OK;
        value = arena_string(arena, value, strlen(value));
        settings->values[setting] =
            folder && KNOWN[setting].is_file ? resolve_path(arena, folder, value) : value;
        return OK;
    }
#define X(id, name, variable, is_file) " " name
    return status_error(STATUS_INVALID_ARGUMENT, "no setting \"%s\"; there is:" SETTINGS(X), name);
#undef X
}

static Status offer_file(Arena *arena, Settings *settings, const char *path)
{
    Node root;
    TRY(document_read(arena, path, &root));
    if (root.kind != NODE_MAP && root.kind != NODE_EMPTY)
        return node_error(&root,
                          "expected lines such as \"address: unix:PATH\", with a space after the colon");
    FOR_EACH (node, root.children) {
        if (node->kind == NODE_LIST || node->kind == NODE_MAP)
            return node_error(node, "expected a name and one value");
        bool is_null = node->kind == NODE_EMPTY && node->text[0];
        Status failure =
            offer(arena, settings, node->key, is_null ? NULL : node->text, file_folder(arena, path));
        TRY(status_context(failure, "%s:%d", path, node->line));
    }
    return OK;
}

static const char *file_path(Arena *arena)
{
    const char *folder = secure_getenv("XDG_CONFIG_HOME");
    if (folder && *folder)
        return arena_format(arena, "%s/computed/client.yaml", folder);
    const char *home = secure_getenv("HOME");
    return home ? arena_format(arena, "%s/.config/computed/client.yaml", home) : NULL;
}

static Status read_switch(const Settings *settings, Setting setting, bool *out_is_on)
{
    static const char *const WORDS[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
    const char *value = settings->values[setting] ? settings->values[setting] : WORDS[0];
    for (int index = 0; index < COUNT_OF(WORDS); index++) {
        *out_is_on = index % 2;
        if (!strcasecmp(value, WORDS[index]))
            return OK;
    }
    return status_error(STATUS_INVALID_ARGUMENT, "%s: expected true or false, got \"%s\"",
                        KNOWN[setting].name, value);
}

Status settings_resolve(Arena *arena, const ComputeSetting *given, size_t given_count, Settings *out_settings)
{
    *out_settings = (Settings){0};
    for (size_t index = 0; index < given_count; index++)
        TRY(offer(arena, out_settings, given[index].name, given[index].value, NULL));
    for (int setting = 0; setting < SETTING_COUNT; setting++)
        out_settings->expects_tls |= KNOWN[setting].is_file && out_settings->values[setting];
    for (int setting = 0; setting < SETTING_COUNT; setting++)
        TRY(offer(arena, out_settings, KNOWN[setting].name, secure_getenv(KNOWN[setting].variable), NULL));
    const char *path = file_path(arena);
    if (path && access(path, F_OK) == 0)
        TRY(offer_file(arena, out_settings, path));
    if (!out_settings->values[SETTING_ADDRESS])
        out_settings->values[SETTING_ADDRESS] = arena_format(arena, "unix:%s", address_find_socket(arena));
    return read_switch(out_settings, SETTING_INSECURE, &out_settings->is_insecure);
}
