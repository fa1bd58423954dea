#include "client/lib/settings.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>
#include <yaml.h>

#include "common/address.h"
#include "common/file.h"

enum { LARGEST_FILE = 1 << 20 };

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

static Status offer_document(Arena *arena, Settings *settings, const char *path, yaml_document_t *document)
{
    const yaml_node_t *root = yaml_document_get_root_node(document);
    if (!root)
        return OK;
    if (root->type != YAML_MAPPING_NODE)
        return status_error(STATUS_INVALID_ARGUMENT, "%s:%zu: expected lines such as \"address: unix:PATH\"",
                            path, root->start_mark.line + 1);
    for (yaml_node_pair_t *pair = root->data.mapping.pairs.start; pair < root->data.mapping.pairs.top;
         pair++) {
        const yaml_node_t *key = yaml_document_get_node(document, pair->key);
        const yaml_node_t *value = yaml_document_get_node(document, pair->value);
        Status status = key->type == YAML_SCALAR_NODE && value->type == YAML_SCALAR_NODE
                            ? offer(arena, settings, (char *)key->data.scalar.value,
                                    (char *)value->data.scalar.value, file_folder(arena, path))
                            : status_error(STATUS_INVALID_ARGUMENT, "expected a name and one value");
        TRY(status_context(status, "%s:%zu", path, key->start_mark.line + 1));
    }
    return OK;
}

static Status offer_file(Arena *arena, Settings *settings, const char *path)
{
    Bytes text;
    TRY(file_read(arena, path, LARGEST_FILE, &text));
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        return status_error(STATUS_RESOURCE_EXHAUSTED, "out of memory");
    yaml_parser_set_input_string(&parser, text.data, text.size);
    yaml_document_t document;
    Status status = OK;
    if (yaml_parser_load(&parser, &document)) {
        status = offer_document(arena, settings, path, &document);
        yaml_document_delete(&document);
    } else {
        status = status_error(STATUS_INVALID_ARGUMENT, "%s:%zu: %s", path, parser.problem_mark.line + 1,
                              parser.problem ? parser.problem : "not YAML");
    }
    yaml_parser_delete(&parser);
    return status;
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
