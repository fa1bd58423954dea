/* Primary contexts, and the resources that they own. */
#include <string.h>

#include "tests/mock_cuda/driver/driver.h"

static _Thread_local Card *current;

static const struct {
    const char *name;
    void (*release)(Resource *resource);
} kinds[] = {
    [DEVICE_MEMORY] = {"device allocation", memory_release},
    [PINNED_MEMORY] = {"pinned allocation", memory_release},
    [STREAM] = {"stream", stream_release},
    [EVENT] = {"event", NULL},
    [MODULE] = {"module", module_release},
    [FUNCTION] = {"function", NULL},
};

Card *current_card(void)
{
    return current;
}

CUresult mock_enter(const char *call, void **out_context)
{
    TRY(require_initialised(call));
    REQUIRE(current && current->retained, INVALID_CONTEXT, "%s: this thread has no current context", call);
    if (out_context)
        *out_context = current;
    return current->sticky;
}

void *resource_create(ResourceKind kind, size_t size)
{
    Resource *resource = mock_allocate(size);
    *resource = (Resource){.next = current->live, .kind = kind};
    return current->live = resource;
}

CUresult resource_check(const char *call, const void *handle, ResourceKind kind)
{
    const Resource *found = current->live;
    while (found && found != handle)
        found = found->next;
    REQUIRE(found && found->kind == kind, INVALID_HANDLE, "%s: %p is no %s of the current context", call,
            handle, kinds[kind].name);
    return CUDA_SUCCESS;
}

void resource_destroy(void *handle)
{
    Resource *resource = handle, **link = &current->live;
    while (*link != resource)
        link = &(*link)->next;
    *link = resource->next;
    resource->next = current->destroyed;
    resource->is_destroyed = true;
    current->destroyed = resource;
}

/* After a sticky error nothing can be freed, so nothing is a leak. */
static void end_context(Card *card)
{
    for (Resource *resource = card->live; resource && !card->sticky; resource = resource->next)
        if (resource->kind != FUNCTION && resource != (Resource *)card->legacy_stream)
            mock_complain(0, "leak: a %s outlived its context", kinds[resource->kind].name);
    Resource *lists[] = {card->live, card->destroyed};
    for (int i = 0; i < COUNT_OF(lists); i++)
        for (Resource *resource = lists[i], *next; resource; resource = next) {
            next = resource->next;
            if (kinds[resource->kind].release)
                kinds[resource->kind].release(resource);
            free(resource);
        }
    card->live = card->destroyed = NULL;
    card->legacy_stream = NULL;
    card->memory_used = 0;
}

/* A sticky error outlasts the context: only a new process gets the card back. */
EXPORT CUresult cuDevicePrimaryCtxRetain(Card **out_context, CUdevice device)
{
    Card *card;
    TRY(card_find(__func__, device, &card));
    TRY(card->sticky);
    if (strstr(card->flaws, "prohibited") || strstr(card->flaws, "taken"))
        return CUDA_ERROR_DEVICE_UNAVAILABLE;
    card->retained++;
    *out_context = card;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuDevicePrimaryCtxRelease_v2(CUdevice device)
{
    Card *card;
    TRY(card_find(__func__, device, &card));
    REQUIRE(card->retained > 0, INVALID_CONTEXT, "%s: the context is not retained", __func__);
    if (--card->retained == 0)
        end_context(card);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuDevicePrimaryCtxSetFlags_v2(CUdevice device, unsigned flags)
{
    Card *card;
    TRY(card_find(__func__, device, &card));
    unsigned schedule = flags & 7;
    REQUIRE(flags <= 0xff && !(schedule & (schedule - 1)), INVALID_VALUE, "%s: bad flags %#x", __func__,
            flags);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuCtxSetCurrent(Card *context)
{
    TRY(require_initialised(__func__));
    REQUIRE(!context || context->retained, INVALID_CONTEXT, "%s: the context has ended", __func__);
    current = context;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuCtxSynchronize(void)
{
    ENTER();
    return context_synchronise();
}
