#include "config/grants.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/prefix.h"
#include "common/spelling.h"

static const char *const backends[] = {"cpu", "cuda", "opencl"};

/* `rest` follows the back end's name. */
static bool parse_number(Arena *arena, const char *rest, DeviceGrant *grant)
{
    if (!*rest || strcmp(rest, ":*") == 0)
        return true;
    size_t digits = strspn(rest + 1, "0123456789");
    grant->name = arena_format(arena, "%s:%ld", grant->backend, strtol(rest + 1, NULL, 10));
    return digits > 0 && !rest[1 + digits];
}

Status grants_read_one(Arena *arena, const Node *node, void *spec)
{
    TRY(value_expect_scalar(node, "cpu:0 or cuda:*, with no space after the colon"));
    const char *text = skip_prefix(skip_prefix(node->text, "/"), "device:");
    const char *backend = arena_string(arena, text, strcspn(text, ":")), *rest = text + strlen(backend);
    DeviceGrant grant = {spelling_nearest(backend, backends, COUNT_OF(backends)), .line = node->line};
    if (!parse_number(arena, rest, &grant))
        return node_error(node, "devices: cannot read \"%s\"; write it like %s:0 or %s:*", node->text,
                          grant.backend, grant.backend);
    if (strcasecmp(backend, grant.backend) != 0)
        return node_error(node, "devices: no device \"%s\"; did you mean \"%s%s\"?", node->text,
                          grant.backend, rest);
    LIST_PUSH(arena, ((ClientSpec *)spec)->devices, grant);
    return OK;
}

static bool has_word(Words words, const char *word)
{
    FOR_EACH (other, words)
        if (strcmp(*other, word) == 0)
            return true;
    return false;
}

Status grants_check(Arena *arena, const Config *config, Words names, Words uncounted)
{
    FOR_EACH (client, config->clients)
        FOR_EACH (grant, client->devices)
            if (grant->name && !has_word(names, grant->name) && !has_word(uncounted, grant->backend))
                return node_error(&(Node){.file = config->path, .line = grant->line},
                                  "client \"%s\": no device \"%s\"; did you mean \"%s\"? (there is %s)",
                                  client->name, grant->name,
                                  spelling_nearest(grant->name, names.items, names.count),
                                  value_join(arena, names.items, names.count));
    return OK;
}

Status grants_check_listed(Arena *arena, const Config *config)
{
    Words names = {0}, uncounted = {0};
    FOR_EACH (device, config->devices) {
        LIST_PUSH(arena, names, device->name);
        if (device->card.choice == CARD_EVERY)
            LIST_PUSH(arena, uncounted, device->backend);
    }
    for (int i = 1; config->finds_gpus && i < COUNT_OF(backends); i++)
        LIST_PUSH(arena, uncounted, backends[i]);
    return grants_check(arena, config, names, uncounted);
}
