#include "client/lib/settings.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <yaml.h>

#include "common/address.h"
#include "common/file.h"

enum { LARGEST_FILE = 1 << 20 };

static const struct {
    const char *name, *variable;
} KNOWN[] = {
#define X(id, name, variable) {name, variable},
    SETTINGS(X)
#undef X
};

/* Keeps an earlier value. An empty one counts as none. */
static Status offer(Arena *arena, Settings *settings, const char *name, const char *value)
{
    for (int setting = 0; setting < SETTING_COUNT; setting++) {
        if (strcmp(KNOWN[setting].name, name) != 0)
            continue;
        if (!settings->values[setting] && value && *value)
            settings->values[setting] = arena_string(arena, value, strlen(value));
        return OK;
    }
#define X(id, name, variable) " " name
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
        Status status =
            key->type == YAML_SCALAR_NODE && value->type == YAML_SCALAR_NODE
                ? offer(arena, settings, (char *)key->data.scalar.value, (char *)value->data.scalar.value)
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

Status settings_resolve(Arena *arena, const ComputeSetting *given, size_t given_count, Settings *out_settings)
{
    *out_settings = (Settings){0};
    for (size_t index = 0; index < given_count; index++)
        TRY(offer(arena, out_settings, given[index].name, given[index].value));
    for (int setting = 0; setting < SETTING_COUNT; setting++)
        TRY(offer(arena, out_settings, KNOWN[setting].name, secure_getenv(KNOWN[setting].variable)));
    const char *path = file_path(arena);
    if (path && access(path, F_OK) == 0)
        TRY(offer_file(arena, out_settings, path));
    if (!out_settings->values[SETTING_ADDRESS])
        out_settings->values[SETTING_ADDRESS] = arena_format(arena, "unix:%s", address_find_socket(arena));
    return OK;
}
