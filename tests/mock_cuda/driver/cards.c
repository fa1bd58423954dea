/* Initialisation, and the cards that MOCK_CUDA_CARDS lists. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tests/mock_cuda/driver/driver.h"
#include "tests/mock_cuda/image.h"

enum { MAX_CARDS = 8 };

static Card cards[MAX_CARDS];
static int card_count;
static bool is_in_pci_order;
static pid_t initialiser;

/* "ARCHITECTURE:MEBIBYTES[:FLAW]...", with commas between cards. */
static void read_cards(const char *text)
{
    for (card_count = 0; *text && card_count < MAX_CARDS; card_count++) {
        Card *card = &cards[card_count];
        char *rest;
        card->index = card_count;
        card->architecture = (int)strtol(text, &rest, 10);
        card->memory = (*rest == ':' ? strtoull(rest + 1, &rest, 10) : 1024) << 20;
        int length = (int)strcspn(rest, ",");
        snprintf(card->flaws, sizeof card->flaws, "%.*s", length, rest);
        text = rest + length + (rest[length] == ',');
    }
}

EXPORT CUresult cuInit(unsigned flags)
{
    REQUIRE(flags == 0, INVALID_VALUE, "cuInit: the flags must be 0");
    if (initialiser)
        return require_initialised(__func__);
    TRY(mock_setting("MOCK_CUDA_INIT_RESULT", CUDA_SUCCESS));
    const char *listed = getenv("MOCK_CUDA_CARDS"), *order = getenv("CUDA_DEVICE_ORDER");
    read_cards(listed ? listed : "90:1024");
    if (card_count == 0)
        return CUDA_ERROR_NO_DEVICE;
    is_in_pci_order = order && strcmp(order, "PCI_BUS_ID") == 0;
    initialiser = getpid();
    return CUDA_SUCCESS;
}

CUresult require_initialised(const char *call)
{
    REQUIRE(initialiser, NOT_INITIALIZED, "%s: cuInit has not succeeded", call);
    REQUIRE(initialiser == getpid(), NOT_INITIALIZED, "%s: the process forked after cuInit", call);
    return CUDA_SUCCESS;
}

/* Ordinals run against PCI order, and this mapping is its own inverse. */
static int reorder(int place)
{
    return is_in_pci_order ? place : card_count - 1 - place;
}

CUresult card_find(const char *call, CUdevice ordinal, Card **out_card)
{
    TRY(require_initialised(call));
    REQUIRE(ordinal >= 0 && ordinal < card_count, INVALID_DEVICE, "%s: no device %d", call, ordinal);
    *out_card = &cards[reorder(ordinal)];
    return CUDA_SUCCESS;
}

int driver_version(void)
{
    return mock_setting("MOCK_CUDA_DRIVER_VERSION", 13000);
}

bool mock_has_flaw(const char *name)
{
    return strstr(current_card()->flaws, name);
}

int mock_architecture(void)
{
    return current_card()->architecture;
}

EXPORT CUresult cuDriverGetVersion(int *out_version)
{
    *out_version = driver_version();
    return CUDA_SUCCESS;
}

EXPORT CUresult cuDeviceGetCount(int *out_count)
{
    TRY(require_initialised(__func__));
    *out_count = card_count;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuDeviceGet(CUdevice *out_device, int ordinal)
{
    Card *card;
    TRY(card_find(__func__, ordinal, &card));
    *out_device = ordinal;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuDeviceGetName(char *out_name, int room, CUdevice device)
{
    Card *card;
    TRY(card_find(__func__, device, &card));
    snprintf(out_name, room, "Mock GPU %d", card->index);
    return CUDA_SUCCESS;
}

/* Every byte is 0xa0 plus the card's index. */
EXPORT CUresult cuDeviceGetUuid_v2(char out_uuid[16], CUdevice device)
{
    Card *card;
    TRY(card_find(__func__, device, &card));
    memset(out_uuid, 0xa0 + card->index, 16);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuDeviceTotalMem_v2(size_t *out_bytes, CUdevice device)
{
    Card *card;
    TRY(card_find(__func__, device, &card));
    *out_bytes = card->memory;
    return CUDA_SUCCESS;
}

static int pci_bus(const Card *card)
{
    return 0x0a + 0x17 * card->index;
}

static int compute_mode(const Card *card)
{
    enum { DEFAULT = 0, PROHIBITED = 2, EXCLUSIVE_PROCESS = 3 };
    return strstr(card->flaws, "prohibited") ? PROHIBITED
           : strstr(card->flaws, "taken")    ? EXCLUSIVE_PROCESS
                                             : DEFAULT;
}

EXPORT CUresult cuDeviceGetAttribute(int *out_value, int attribute, CUdevice device)
{
    Card *card;
    TRY(card_find(__func__, device, &card));
    const struct {
        int attribute, value;
    } known[] = {
        {1, 1024},                                 /* MAX_THREADS_PER_BLOCK */
        {2, 1024},                                 /* MAX_BLOCK_DIM_X */
        {3, 1024},                                 /* MAX_BLOCK_DIM_Y */
        {4, 64},                                   /* MAX_BLOCK_DIM_Z */
        {5, INT32_MAX},                            /* MAX_GRID_DIM_X */
        {6, 65535},                                /* MAX_GRID_DIM_Y */
        {7, 65535},                                /* MAX_GRID_DIM_Z */
        {8, MAX_SHARED_BYTES},                     /* MAX_SHARED_MEMORY_PER_BLOCK */
        {10, 32},                                  /* WARP_SIZE */
        {12, 65536},                               /* MAX_REGISTERS_PER_BLOCK */
        {16, mock_setting("MOCK_CUDA_UNITS", 40)}, /* MULTIPROCESSOR_COUNT */
        {18, 0},                                   /* INTEGRATED */
        {20, compute_mode(card)},                  /* COMPUTE_MODE */
        {33, pci_bus(card)},                       /* PCI_BUS_ID */
        {34, 0},                                   /* PCI_DEVICE_ID */
        {38, 4 << 20},                             /* L2_CACHE_SIZE */
        {39, 1024},                                /* MAX_THREADS_PER_MULTIPROCESSOR */
        {41, 1},                                   /* UNIFIED_ADDRESSING */
        {50, 0},                                   /* PCI_DOMAIN_ID */
        {75, card->architecture / 10},             /* COMPUTE_CAPABILITY_MAJOR */
        {76, card->architecture % 10},             /* COMPUTE_CAPABILITY_MINOR */
    };
    for (int i = 0; i < COUNT_OF(known); i++)
        if (known[i].attribute == attribute) {
            *out_value = known[i].value;
            return CUDA_SUCCESS;
        }
    return mock_complain(CUDA_ERROR_INVALID_VALUE, "%s: the mock lacks attribute %d", __func__, attribute);
}
