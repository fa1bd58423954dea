/* A device as the configuration asks for it. A back end says what the machine really has. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { MAX_DEVICES = 64 };

typedef enum {
    CARD_NONE, /* it is a CPU device */
    CARD_BY_INDEX,
    CARD_BY_UUID,
    CARD_EVERY, /* it stands for a device on each of its back end's cards, and has the first one's name */
} CardChoice;

typedef struct {
    CardChoice choice;
    int index;
    const char *uuid;
} CardSpec;

typedef struct {
    const char *name;    /* "cpu:0" */
    const char *backend; /* "cpu" */
    int64_t memory;      /* in bytes; 0 for as much as it has */

    const char *isa; /* NULL for the best that it has */
    const int *cores;
    int core_count;    /* 0 for all */
    bool shares_cores; /* with another device */

    CardSpec card;
    bool preallocate; /* takes its memory when it opens, and not as it is needed */
} DeviceSpec;
