#include "backends/cuda/discover.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backends/cuda/cublaslt.h"
#include "backends/cuda/nvrtc.h"

enum { OLDEST_ARCHITECTURE = 50, USUAL_ARCHITECTURE = 80 };

typedef struct {
    CudaDevice handle;
    char name[80], uuid[48];
    int ordinal, domain, bus, slot;
    Status trouble; /* with reading the rest */
} Card;

typedef LIST(Card) Cards;

typedef struct {
    unsigned attribute;
    int *value;
} Question;

static Status ask(const Driver *driver, CudaDevice card, const Question *questions, int count)
{
    for (int i = 0; i < count; i++)
        TRY(driver_check(driver,
                         driver->cuDeviceGetAttribute(questions[i].value, questions[i].attribute, card),
                         "read a card's attributes"));
    return OK;
}

/* As nvidia-smi prints it. An instance of a divided card has a name such as "NVIDIA A100 MIG 1g.5gb". */
static void format_uuid(const CudaUuid *uuid, Card *card)
{
    int length = snprintf(card->uuid, sizeof card->uuid, "%s", strstr(card->name, " MIG ") ? "MIG" : "GPU");
    for (int i = 0; i < COUNT_OF(uuid->bytes); i++) {
        bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        length += snprintf(card->uuid + length, sizeof card->uuid - (size_t)length, "%s%02x",
                           starts_group ? "-" : "", (unsigned char)uuid->bytes[i]);
    }
}

static Status identify_card(const Driver *driver, int ordinal, Card *card)
{
    /* One whose place cannot be read goes last. */
    *card = (Card){.ordinal = ordinal, .domain = -1};
    const Question place[] = {{CU_DEVICE_ATTRIBUTE_PCI_DOMAIN_ID, &card->domain},
                              {CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, &card->bus},
                              {CU_DEVICE_ATTRIBUTE_PCI_DEVICE_ID, &card->slot}};
    CudaUuid uuid;
    TRY(driver_check(driver, driver->cuDeviceGet(&card->handle, ordinal), "find a card"));
    TRY(ask(driver, card->handle, place, COUNT_OF(place)));
    TRY(driver_check(driver, driver->cuDeviceGetName(card->name, sizeof card->name - 1, card->handle),
                     "read a card's name"));
    TRY(driver_check(driver, driver->cuDeviceGetUuid_v2(&uuid, card->handle), "read a card's UUID"));
    format_uuid(&uuid, card);
    return OK;
}

static int compare_places(const void *first, const void *second)
{
    const Card *a = first, *b = second;
    if (a->domain != b->domain)
        return (unsigned)a->domain < (unsigned)b->domain ? -1 : 1;
    return a->bus != b->bus     ? a->bus - b->bus
           : a->slot != b->slot ? a->slot - b->slot
                                : a->ordinal - b->ordinal;
}

/* The driver puts the fastest first, and leaves out what CUDA_VISIBLE_DEVICES does. */
static Status list_cards(Arena *arena, const Driver *driver, Cards *cards)
{
    int count = 0;
    TRY(driver_check(driver, driver->cuDeviceGetCount(&count), "count the cards"));
    *cards = (Cards){NEW_ARRAY(arena, Card, count), count, count};
    for (int i = 0; i < count; i++)
        cards->items[i].trouble = identify_card(driver, i, &cards->items[i]);
    qsort(cards->items, (size_t)count, sizeof(Card), compare_places);
    return OK;
}

static Status measure_target(const Driver *driver, CudaDevice card, Target *target)
{
    int major, minor;
    const Question generation[] = {{CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, &major},
                                   {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, &minor}};
    TRY(ask(driver, card, generation, COUNT_OF(generation)));
    *target = target_for_cuda(major * 10 + minor);
    GpuTarget *gpu = &target->gpu;
    gpu->model = (uint32_t)driver->version;
    const Question limits[] = {{CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, &gpu->units},
                               {CU_DEVICE_ATTRIBUTE_WARP_SIZE, &gpu->warp},
                               {CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, &gpu->block_threads},
                               {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, &gpu->block_limits[0]},
                               {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, &gpu->block_limits[1]},
                               {CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, &gpu->block_limits[2]},
                               {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, &gpu->shared_bytes}};
    return ask(driver, card, limits, COUNT_OF(limits));
}

static Status describe_card(const Driver *driver, const Card *card, const DeviceSpec *spec, DeviceInfo *info)
{
    size_t total;
    TRY(measure_target(driver, card->handle, &info->target));
    TRY(driver_check(driver, driver->cuDeviceTotalMem_v2(&total, card->handle), "read a card's memory"));
    info->memory = spec->memory > 0 && spec->memory < (int64_t)total ? spec->memory : (int64_t)total;
    info->preallocate = spec->preallocate;
    snprintf(info->description, sizeof info->description, "%s, sm_%hu", card->name,
             (unsigned short)info->target.gpu.architecture);
    snprintf(info->uuid, sizeof info->uuid, "%s", card->uuid);
    return OK;
}

static void note_version(Component *component, int version)
{
    snprintf(component->loaded, sizeof component->loaded, "%d.%d", MAJOR_OF(version), MINOR_OF(version));
}

static void find_cublaslt(const Driver *driver, DeviceInfo *info)
{
    Component *component = device_info_add_component(info, "cuBLASLt", CUBLASLT_BUILT_AGAINST, "");
    CublasLt library;
    Status missing = cublaslt_open(info->target.gpu.architecture, driver->version, &library);
    if (!missing) {
        size_t version = library.cublasLtGetVersion();
        snprintf(component->loaded, sizeof component->loaded, "%zu.%zu.%zu", version / 10000,
                 version / 100 % 100, version % 100);
        info->target.gpu.features |= GPU_HAS_GEMM;
    }
    status_free(missing);
}

/* Fails if nothing can compile for the card. */
static Status find_components(const Driver *driver, DeviceInfo *info)
{
    note_version(device_info_add_component(info, "CUDA driver", CUDA_BUILT_AGAINST, ""), driver->version);
    Component *compiler = device_info_add_component(info, "NVRTC", CUDA_BUILT_AGAINST, "");
    find_cublaslt(driver, info);
    Nvrtc nvrtc;
    TRY(nvrtc_open(info->target.gpu.architecture, driver->version, &nvrtc));
    note_version(compiler, nvrtc.version);
    return OK;
}

/* Consumes the card's trouble. A card that cannot be read is left with no UUID, and the reason as its
 * description. */
static Status survey_card(const Driver *driver, const Card *card, const DeviceSpec *spec, DeviceInfo *info)
{
    Status trouble = card->trouble ? card->trouble : describe_card(driver, card, spec, info);
    if (!trouble)
        return find_components(driver, info);
    info->target = target_for_cuda(USUAL_ARCHITECTURE);
    snprintf(info->description, sizeof info->description, "%s", status_message(trouble));
    return trouble;
}

/* A card that cannot be used keeps its place among those that can, and says why when it is opened. */
Status cuda_discover(Arena *arena, const DeviceSpec *spec, DeviceInfos *out_infos)
{
    Driver driver;
    Cards cards;
    TRY(driver_open(&driver));
    TRY(list_cards(arena, &driver, &cards));
    Status last_failure = OK;
    bool any_is_usable = false;
    for (int i = 0; i < cards.count; i++) {
        DeviceInfo info = {.unit_count = 1, .units = {i}};
        status_free(last_failure);
        last_failure = survey_card(&driver, &cards.items[i], spec, &info);
        any_is_usable |= !last_failure;
        LIST_PUSH(arena, *out_infos, info);
    }
    if (!any_is_usable)
        return last_failure;
    status_free(last_failure);
    return OK;
}

Status cuda_find_card(const Driver *driver, const DeviceInfo *info, CudaDevice *out_card)
{
    if (!*info->uuid)
        return status_error(STATUS_UNAVAILABLE, "%s", info->description);
    int count = 0;
    TRY(driver_check(driver, driver->cuDeviceGetCount(&count), "count the cards"));
    for (int i = 0; i < count; i++) {
        Card card;
        /* Another card's trouble is not this one's. */
        status_free(identify_card(driver, i, &card));
        if (strcmp(card.uuid, info->uuid) == 0) {
            *out_card = card.handle;
            return OK;
        }
    }
    return status_error(STATUS_UNAVAILABLE, "NVIDIA's driver no longer shows the card %s", info->uuid);
}

Status cuda_parse_target(const char *variant, Target *out_target)
{
    long architecture = USUAL_ARCHITECTURE;
    if (variant) {
        const char *number = strncasecmp(variant, "sm_", 3) == 0 ? variant + 3 : "";
        size_t digits = strspn(number, "0123456789");
        architecture = digits <= 3 && !number[digits] ? strtol(number, NULL, 10) : 0;
    }
    if (architecture < OLDEST_ARCHITECTURE)
        return status_error(STATUS_INVALID_ARGUMENT,
                            "no CUDA architecture \"%s\": write one from sm_%d on, as in cuda:sm_90", variant,
                            OLDEST_ARCHITECTURE);
    *out_target = target_for_cuda((int)architecture);
    return OK;
}
