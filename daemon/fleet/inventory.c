#include "daemon/fleet/inventory.h"

#include <stdio.h>
#include <string.h>

#include "common/log.h"
#include "common/uuid.h"

/* A card that two of them list goes to the first. */
static const char *const gpu_backends[] = {"cuda", "opencl"};

typedef struct {
    Arena *arena;
    Surveys surveys;
    Inventory found;
} Stocktaking;

static void add(Stocktaking *stock, FoundDevice device)
{
    if (stock->found.count < MAX_DEVICES)
        LIST_PUSH(stock->arena, stock->found, device);
    else
        log_warning("%s is left out, as there may be at most %d devices", device.name, MAX_DEVICES);
}

/* Consumes `reason`. */
static void add_missing(Stocktaking *stock, const DeviceSpec *spec, Status reason)
{
    FoundDevice device = {spec->name, .missing = arena_format(stock->arena, "%s", status_message(reason))};
    snprintf(device.info.backend, sizeof device.info.backend, "%s", spec->backend);
    status_free(reason);
    add(stock, device);
}

static void add_card(Stocktaking *stock, const DeviceSpec *spec, const char *name, const DeviceInfo *card)
{
    FoundDevice device = {name, .info = *card};
    device.info.preallocate = spec->preallocate;
    /* Left to itself, a device leaves a tenth for the driver's context, the kernels and the libraries. */
    if (!spec->memory)
        device.info.memory -= card->memory / 10;
    else if (spec->memory < card->memory)
        device.info.memory = spec->memory;
    add(stock, device);
}

static const char *name_of(Stocktaking *stock, const char *backend, int number)
{
    return arena_format(stock->arena, "%s:%d", backend, number);
}

/* ---- Devices that are listed ---- */

static Status add_cpu(Stocktaking *stock, const DeviceSpec *spec)
{
    DeviceInfos infos;
    TRY(backend_discover(stock->arena, spec, &infos));
    add(stock, (FoundDevice){spec->name, .info = infos.items[0]});
    return OK;
}

static const DeviceInfo *find_card(const Survey *survey, CardSpec wanted)
{
    for (int i = 0; i < survey->cards.count; i++)
        if (wanted.uuid ? uuid_equal(wanted.uuid, survey->cards.items[i].uuid) : wanted.index == i)
            return &survey->cards.items[i];
    return NULL;
}

static Status no_such_card(const Survey *survey, CardSpec wanted)
{
    if (wanted.uuid)
        return status_error(STATUS_NOT_FOUND, "no card has the UUID %s (the driver lists %d); change `cards`",
                            wanted.uuid, survey->cards.count);
    return status_error(STATUS_NOT_FOUND, "there is no card %d (the driver lists %d, from 0); change `cards`",
                        wanted.index, survey->cards.count);
}

/* The configuration may have named one card both by its index and by its UUID. */
static Status check_unclaimed(const Stocktaking *stock, const DeviceInfo *card)
{
    FOR_EACH (other, stock->found)
        if (strcmp(other->info.backend, card->backend) == 0 && !other->missing &&
            other->info.units[0] == card->units[0])
            return status_error(STATUS_ALREADY_EXISTS, "its card is %s already; change `cards`", other->name);
    return OK;
}

static Status add_gpus(Stocktaking *stock, const DeviceSpec *spec, const Survey *survey)
{
    TRY(status_copy(survey->failure));
    if (spec->card.choice == CARD_EVERY) {
        for (int i = 0; i < survey->cards.count; i++)
            add_card(stock, spec, name_of(stock, spec->backend, i), &survey->cards.items[i]);
        return OK;
    }
    const DeviceInfo *card = find_card(survey, spec->card);
    if (!card)
        return no_such_card(survey, spec->card);
    TRY(check_unclaimed(stock, card));
    add_card(stock, spec, spec->name, card);
    return OK;
}

static void add_listed(Stocktaking *stock, const DeviceSpec *spec)
{
    const Survey *survey = NULL;
    FOR_EACH (candidate, stock->surveys)
        if (strcmp(candidate->backend, spec->backend) == 0)
            survey = candidate;
    Status missing = survey ? add_gpus(stock, spec, survey) : add_cpu(stock, spec);
    if (missing)
        add_missing(stock, spec, missing);
}

/* ---- Each GPU once, when none is listed ---- */

static bool is_served(const Stocktaking *stock, const DeviceInfo *card)
{
    FOR_EACH (other, stock->found)
        if (uuid_equal(other->info.uuid, card->uuid))
            return true;
    return false;
}

static void add_unlisted(Stocktaking *stock, const Survey *survey)
{
    int number = 0;
    FOR_EACH (card, survey->cards)
        if (!card->is_processor && !is_served(stock, card))
            add_card(stock, &(DeviceSpec){0}, name_of(stock, survey->backend, number++), card);
    if (number == 0)
        log_info("no %s device: %s", survey->backend,
                 survey->failure ? status_message(survey->failure)
                                 : "it lists only CPUs, or cards that are served already");
}

Inventory inventory_match(Arena *arena, const Config *config, Surveys surveys)
{
    Stocktaking stock = {.arena = arena, .surveys = surveys};
    FOR_EACH (spec, config->devices)
        add_listed(&stock, spec);
    if (config->finds_gpus)
        FOR_EACH (survey, surveys)
            add_unlisted(&stock, survey);
    return stock.found;
}

/* ---- Asking the drivers ---- */

static bool may_use(const Config *config, const char *backend)
{
    FOR_EACH (spec, config->devices)
        if (strcmp(spec->backend, backend) == 0)
            return true;
    return config->finds_gpus;
}

Inventory inventory_take(Arena *arena, const Config *config)
{
    Surveys surveys = {0};
    for (int i = 0; i < COUNT_OF(gpu_backends); i++)
        if (may_use(config, gpu_backends[i]))
            LIST_PUSH(arena, surveys, survey_start(gpu_backends[i]));
    FOR_EACH (survey, surveys)
        survey_finish(arena, survey, config->limits.max_start_time);
    Inventory found = inventory_match(arena, config, surveys);
    FOR_EACH (survey, surveys)
        status_free(survey->failure);
    return found;
}
