#include "config/devices.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "common/uuid.h"
#include "config/config.h"

enum { MAX_NUMBER = 1024 }; /* of a core or a card */

typedef LIST(int) Numbers;

/* One item of the section, which makes a device for each of its cards. */
typedef struct {
    Config *config;
    DeviceSpec device; /* its `backend` is one of the choices, so those compare as pointers */
    LIST(CardSpec) cards;
} Entry;

/* ---- Lists of numbers ---- */

/* Gives -1 if no number is there. */
static int parse_number(const char **text)
{
    *text += strspn(*text, " ");
    if (!isdigit((unsigned char)**text))
        return -1;
    char *end;
    long number = strtol(*text, &end, 10);
    *text = end + strspn(end, " ");
    return number < MAX_NUMBER ? (int)number : -1;
}

/* "3", "0-3" or "0-3,8", as taskset has it. */
static bool parse_ranges(Arena *arena, const char *text, Numbers *numbers)
{
    do {
        int first = parse_number(&text), last = first;
        if (*text == '-') {
            text++;
            last = parse_number(&text);
        }
        if (first < 0 || last < first || (*text && *text != ','))
            return false;
        /* A longer list has some number twice already, which is an error. */
        for (int number = first; number <= last && numbers->count <= MAX_NUMBER; number++)
            LIST_PUSH(arena, *numbers, number);
    } while (*text++);
    return true;
}

static bool has_number(const int *numbers, int count, int number)
{
    for (int i = 0; i < count; i++)
        if (numbers[i] == number)
            return true;
    return false;
}

/* Reads nothing for "all". */
static Status read_selection(Arena *arena, const Node *node, const char *noun, ValueReader *read, void *out)
{
    if (strcasecmp(node->text, "all") == 0)
        return OK;
    if (node->kind == NODE_SCALAR && node->text[strspn(node->text, "0123456789")] == '\0')
        return node_error(node, "%s: %s could be a count or a %s; list the %s, like [%s] or 0-3", node->key,
                          node->text, noun, node->key, node->text);
    return value_read_each(arena, node, read, out);
}

/* ---- A CPU's settings ---- */

static Status read_isa(Arena *arena, const Node *node, void *out)
{
    static const char *const choices[] = {"auto", "avx512", "avx2", "neon", "generic"};
    const char **isa = out;
    TRY(value_read_choice(arena, node, choices, COUNT_OF(choices), isa));
    if (*isa == choices[0])
        *isa = NULL;
    return OK;
}

static Status read_core_ranges(Arena *arena, const Node *node, void *out)
{
    Numbers *cores = out;
    int known = cores->count;
    TRY(value_expect_scalar(node, "0 or 0-3"));
    if (!parse_ranges(arena, node->text, cores))
        return node_error(node, "cores: cannot read \"%s\"; write numbers below %d, like [0, 1] or 0-3",
                          node->text, MAX_NUMBER);
    for (int i = known; i < cores->count; i++)
        if (has_number(cores->items, i, cores->items[i]))
            return node_error(node, "cores: core %d is listed twice", cores->items[i]);
    return OK;
}

static Status read_cores(Arena *arena, const Node *node, void *out)
{
    Numbers cores = {0};
    TRY(read_selection(arena, node, "core", read_core_ranges, &cores));
    DeviceSpec *device = out;
    device->cores = cores.items;
    device->core_count = cores.count;
    return OK;
}

static bool overlap(const DeviceSpec *a, const DeviceSpec *b)
{
    for (int i = 0; i < a->core_count; i++)
        if (has_number(b->cores, b->core_count, a->cores[i]))
            return true;
    return a->core_count == 0 || b->core_count == 0;
}

/* ---- A GPU's settings ---- */

bool devices_same_card(CardSpec a, CardSpec b)
{
    return a.choice == b.choice &&
           (a.choice == CARD_BY_UUID ? uuid_equal(a.uuid, b.uuid) : a.index == b.index);
}

static Status add_card(Arena *arena, const Node *node, Entry *entry, CardSpec card)
{
    bool is_taken = false;
    FOR_EACH (other, entry->cards)
        is_taken |= devices_same_card(*other, card);
    FOR_EACH (other, entry->config->devices)
        is_taken |= other->backend == entry->device.backend && devices_same_card(other->card, card);
    if (is_taken)
        return node_error(node, "cards: card %s is listed twice",
                          card.uuid ? card.uuid : arena_format(arena, "%d", card.index));
    LIST_PUSH(arena, entry->cards, card);
    return OK;
}

static Status read_card_item(Arena *arena, const Node *node, void *entry)
{
    TRY(value_expect_scalar(node, "0, 0-3 or a UUID"));
    if (uuid_is_valid(node->text))
        return add_card(arena, node, entry, (CardSpec){CARD_BY_UUID, .uuid = node->text});
    Numbers indices = {0};
    if (!parse_ranges(arena, node->text, &indices))
        return node_error(node,
                          "cards: cannot read \"%s\"; list numbers, like [0, 1] or 0-3, or whole UUIDs as "
                          "`computectl devices` prints them",
                          node->text);
    FOR_EACH (index, indices)
        TRY(add_card(arena, node, entry, (CardSpec){CARD_BY_INDEX, .index = *index}));
    return OK;
}

static Status read_cards(Arena *arena, const Node *node, void *entry)
{
    return read_selection(arena, node, "card", read_card_item, entry);
}

/* ---- Entries ---- */

static Status read_backend(Arena *arena, const Node *node, void *out)
{
    static const char *const choices[] = {"cpu", "cuda", "opencl"};
    return value_read_choice(arena, node, choices, COUNT_OF(choices), out);
}

static bool is_cpu(const DeviceSpec *device)
{
    return strcmp(device->backend, "cpu") == 0;
}

static Status refuse_foreign_key(const Node *node, const DeviceSpec *device)
{
    bool is_for_cpus = strcmp(node->key, "cores") == 0 || strcmp(node->key, "isa") == 0;
    bool is_for_gpus = strcmp(node->key, "cards") == 0 || strcmp(node->key, "preallocate") == 0;
    if (!device->backend || !(is_cpu(device) ? is_for_gpus : is_for_cpus))
        return OK;
    return node_error(node, "\"%s\" does not apply to the back end %s, which has %s", node->key,
                      device->backend,
                      is_cpu(device) ? "cores, isa and memory" : "cards, memory and preallocate");
}

static Status read_entry_settings(Arena *arena, const Node *node, Entry *entry)
{
    DeviceSpec *device = &entry->device;
    if (node->kind == NODE_SCALAR)
        return read_backend(arena, node, &device->backend);

    /* The back end decides what the other keys mean, so a mistake in it is the one to report. */
    FOR_EACH (child, node->children)
        if (strcmp(child->key, "backend") == 0 && child->kind != NODE_EMPTY)
            TRY(read_backend(arena, child, &device->backend));
    FOR_EACH (child, node->children)
        TRY(refuse_foreign_key(child, device));
    Setting settings[] = {
        {"backend", read_backend, &device->backend},
        {"memory", value_read_size, &device->memory},
        {"cores", read_cores, device},
        {"isa", read_isa, &device->isa},
        {"cards", read_cards, entry},
        {"preallocate", value_read_flag, &device->preallocate},
    };
    return value_read_settings(arena, node, settings, COUNT_OF(settings));
}

static Status add_device(Arena *arena, const Node *node, Config *config, DeviceSpec device)
{
    if (config->devices.count == MAX_DEVICES)
        return node_error(node, "there may be at most %d devices", MAX_DEVICES);
    int number = 0;
    FOR_EACH (earlier, config->devices) {
        if (earlier->backend != device.backend)
            continue;
        number++;
        if (earlier->card.choice == CARD_EVERY || device.card.choice == CARD_EVERY)
            return node_error(node,
                              "an entry with no `cards` takes every %s card, which leaves none for another; "
                              "give each entry its `cards`",
                              device.backend);
        if (is_cpu(&device) && overlap(earlier, &device))
            earlier->shares_cores = device.shares_cores = true;
    }
    device.name = arena_format(arena, "%s:%d", device.backend, number);
    LIST_PUSH(arena, config->devices, device);
    return OK;
}

static Status read_entry(Arena *arena, const Node *node, void *config)
{
    Entry entry = {.config = config};
    TRY(read_entry_settings(arena, node, &entry));
    if (!entry.device.backend)
        return node_error(node, "this device needs a back end, as in `backend: cpu`");
    if (entry.cards.count == 0)
        LIST_PUSH(arena, entry.cards, (CardSpec){.choice = is_cpu(&entry.device) ? CARD_NONE : CARD_EVERY});
    FOR_EACH (card, entry.cards) {
        entry.device.card = *card;
        TRY(add_device(arena, node, config, entry.device));
    }
    return OK;
}

Status devices_read(Arena *arena, const Node *node, void *out)
{
    return value_read_each(arena, node, read_entry, out);
}
