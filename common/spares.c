#include "common/spares.h"

#include <pthread.h>
#include <stdalign.h>
#include <stdint.h>
#include <stdlib.h>

enum { SMALLEST_KEPT = 64 << 10, MOST_KEPT = 8, MOST_BYTES_KEPT = 128 << 20 };

typedef struct Spare {
    struct Spare *next;
    size_t bytes;
    alignas(max_align_t) char data[];
} Spare;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static Spare *kept; /* the most recently used first */

static Spare *take_kept(size_t bytes)
{
    pthread_mutex_lock(&lock);
    Spare **link = &kept;
    while (*link && ((*link)->bytes < bytes || (*link)->bytes / 2 > bytes))
        link = &(*link)->next;
    Spare *spare = *link;
    if (spare)
        *link = spare->next;
    pthread_mutex_unlock(&lock);
    return spare;
}

void *spare_take(size_t bytes)
{
    Spare *spare = bytes >= SMALLEST_KEPT ? take_kept(bytes) : NULL;
    if (spare)
        return spare->data;
    /* With a margin, so that the next message fits though it is a little longer. */
    size_t room = bytes + bytes / 8;
    if (bytes > SIZE_MAX / 2 || !(spare = malloc(sizeof *spare + room)))
        return NULL;
    spare->bytes = room;
    return spare->data;
}

static void keep_newest(int count, size_t bytes)
{
    for (Spare **link = &kept; *link;) {
        Spare *spare = *link;
        if (spare->bytes <= bytes && count-- > 0) {
            bytes -= spare->bytes;
            link = &spare->next;
        } else {
            *link = spare->next;
            free(spare);
        }
    }
}

void spare_give_back(void *block)
{
    Spare *spare = block ? (Spare *)((char *)block - offsetof(Spare, data)) : NULL;
    if (!spare || spare->bytes < SMALLEST_KEPT) {
        free(spare);
        return;
    }
    pthread_mutex_lock(&lock);
    spare->next = kept;
    kept = spare;
    keep_newest(MOST_KEPT, MOST_BYTES_KEPT);
    pthread_mutex_unlock(&lock);
}

void spares_trim(void)
{
    pthread_mutex_lock(&lock);
    keep_newest(0, 0);
    pthread_mutex_unlock(&lock);
}
