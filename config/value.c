#include "config/value.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/file.h"
#include "common/prefix.h"
#include "common/quantity.h"
#include "common/spelling.h"

const char *value_join(Arena *arena, const char *const *names, int count)
{
    Text text = {.arena = arena};
    for (int i = 0; i < count; i++)
        text_format(&text, "%s%s", i ? ", " : "", names[i]);
    return text_string(&text);
}

static Status unknown_key(Arena *arena, const Node *node, const Setting *settings, int count)
{
    const char *key = node->key;
    LIST(const char *) keys = {0};
    for (int i = 0; i < count; i++)
        if (settings[i].read)
            LIST_PUSH(arena, keys, settings[i].key);
    const char *colon = strchr(key, ':');
    if (colon && colon[1])
        return node_error(node, "\"%s\" needs a space after its colon", key);
    return node_error(node, "unknown setting \"%s\"; did you mean \"%s\"? (here there are %s)", key,
                      spelling_nearest(key, keys.items, keys.count),
                      value_join(arena, keys.items, keys.count));
}

static Status read_setting(Arena *arena, const Node *node, const Setting *settings, int count)
{
    for (const Setting *setting = settings; setting < settings + count; setting++) {
        if (strcmp(setting->key, node->key) != 0)
            continue;
        if (node->kind == NODE_EMPTY)
            return node_error(node, "\"%s\" has no value; give it one, or remove it", node->key);
        return setting->read(arena, node, setting->out);
    }
    return unknown_key(arena, node, settings, count);
}

Status value_read_settings(Arena *arena, const Node *node, const Setting *settings, int count)
{
    if (node->kind != NODE_MAP)
        return node_error(node, "%s%sexpected settings such as `%s: ...`, with a space after the colon",
                          node->key, *node->key ? ": " : "", settings[0].key);
    FOR_EACH (child, node->children)
        TRY(read_setting(arena, child, settings, count));
    return OK;
}

Status value_read_each(Arena *arena, const Node *node, ValueReader *read, void *out)
{
    if (node->kind != NODE_LIST)
        return read(arena, node, out);
    if (node->children.count == 0)
        return node_error(node, "\"%s\" is empty; list at least one, or remove it for the default",
                          node->key);
    FOR_EACH (child, node->children) {
        if (child->kind == NODE_EMPTY)
            return node_error(child, "%s: this item is empty", node->key);
        TRY(read(arena, child, out));
    }
    return OK;
}

Status value_expect_scalar(const Node *node, const char *example)
{
    if (node->kind == NODE_SCALAR)
        return OK;
    return node_error(node, "%s: expected one value, such as %s", node->key, example);
}

Status value_read_choice(Arena *arena, const Node *node, const char *const *choices, int count,
                         const char **out_choice)
{
    TRY(value_expect_scalar(node, choices[0]));
    for (int i = 0; i < count; i++)
        if (strcasecmp(node->text, choices[i]) == 0) {
            *out_choice = choices[i];
            return OK;
        }
    return node_error(node, "%s: unknown value \"%s\"; did you mean \"%s\"? (there are %s)", node->key,
                      node->text, spelling_nearest(node->text, choices, count),
                      value_join(arena, choices, count));
}

Status value_read_flag(Arena *arena, const Node *node, void *out)
{
    (void)arena;
    static const char *const words[][2] = {
        {"false", "true"}, {"no", "yes"}, {"off", "on"}, {"n", "y"}, {"0", "1"}};
    TRY(value_expect_scalar(node, "true"));
    for (int i = 0; i < COUNT_OF(words); i++) {
        bool is_true = strcasecmp(node->text, words[i][1]) == 0;
        if (is_true || strcasecmp(node->text, words[i][0]) == 0) {
            *(bool *)out = is_true;
            return OK;
        }
    }
    return node_error(node, "%s: expected true or false, got \"%s\"", node->key, node->text);
}

static Status read_quantity(const Node *node, QuantityKind kind, int64_t least, int64_t *out_value)
{
    const char *examples = kind == QUANTITY_SIZE ? "512MiB or 1.5 GB" : "500ms, 30s or 10m";
    TRY(value_expect_scalar(node, examples));
    if (!quantity_parse(node->text, kind, out_value))
        return node_error(node, "%s: cannot read \"%s\"; write it like %s%s", node->key, node->text, examples,
                          strchr(node->text, ',') ? ", with no comma" : "");
    if (*out_value < least)
        return node_error(node, "%s: must be more than 0", node->key);
    return OK;
}

Status value_read_size(Arena *arena, const Node *node, void *out)
{
    (void)arena;
    return read_quantity(node, QUANTITY_SIZE, 1, out);
}

Status value_read_time(Arena *arena, const Node *node, void *out)
{
    (void)arena;
    return read_quantity(node, QUANTITY_TIME, 1, out);
}

Status value_read_time_or_zero(Arena *arena, const Node *node, void *out)
{
    (void)arena;
    return read_quantity(node, QUANTITY_TIME, 0, out);
}

/* Each of these would make a valid name for a folder that nobody meant. */
static Status refuse_accidents(const Node *node)
{
    if (node->text[0] == '$' || strstr(node->text, "${"))
        return node_error(node, "%s: variables are not expanded; write out \"%s\"", node->key, node->text);
    if (node->text[0] == '~' && !(starts_with(node->text, "~/") && getenv("HOME")))
        return node_error(node, "%s: cannot expand \"%s\"; write the whole path", node->key, node->text);
    return OK;
}

Status value_read_path(Arena *arena, const Node *node, void *out)
{
    TRY(value_expect_scalar(node, "a path"));
    TRY(refuse_accidents(node));
    const char *path = node->text;
    while (starts_with(path, "./"))
        path += 1 + strspn(path + 1, "/");
    if (node->text[0] == '~') {
        path = arena_format(arena, "%s%s", getenv("HOME"), path + 1);
    } else if (path[0] != '/') {
        char *folder = realpath(file_folder(arena, node->file), NULL);
        if (!folder)
            return status_from_errno(errno, "cannot find the folder of %s", node->file);
        path = arena_format(arena, "%s/%s", folder, path);
        free(folder);
    }
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    *(const char **)out = arena_string(arena, path, length);
    return OK;
}
