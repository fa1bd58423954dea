/* Streams and events. Work is done as late as the rules allow: only when the host waits for it, or for
 * something that must follow it. So a missing wait shows as a wrong answer. */
#include <string.h>
#include <time.h>

#include "tests/mock_cuda/driver/driver.h"

enum { STREAM_NON_BLOCKING = 1, EVENT_DISABLE_TIMING = 2, EVENT_FLAGS = 3 };

typedef struct Work {
    struct Work *next;
    CUresult (*run)(void *data);
    _Alignas(max_align_t) char data[];
} Work;

typedef struct Stream {
    Resource resource;
    Work *first, *last;
    uint64_t queued, done;
    bool is_blocking; /* it and the legacy stream wait for one another */
    bool was_polled;
} Stream;

/* The moment at which a stream has done its first `count` pieces of work. */
typedef struct {
    Stream *stream;
    uint64_t count;
} Point;

typedef struct {
    Resource resource;
    Point point; /* with no stream until it is recorded */
    bool has_time;
    double milliseconds;
} Event;

/* The device's clock runs only while it works. */
static double device_milliseconds;

static double host_milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static Point end_of(Stream *stream)
{
    return (Point){stream, stream->queued};
}

static bool is_reached(Point point)
{
    return !point.stream || point.stream->done >= point.count;
}

static CUresult reach(Point point)
{
    Card *card = current_card();
    while (!card->sticky && !is_reached(point)) {
        Work *work = point.stream->first;
        point.stream->first = work->next;
        double device_start = device_milliseconds, host_start = host_milliseconds();
        card->sticky = work->run(work->data);
        device_milliseconds = device_start + host_milliseconds() - host_start;
        point.stream->done++;
        free(work);
    }
    return card->sticky;
}

static CUresult run_wait(void *point)
{
    return reach(*(Point *)point);
}

static void append(Stream *stream, CUresult (*run)(void *data), const void *data, size_t size)
{
    Work *work = mock_allocate(sizeof *work + size);
    work->run = run;
    memcpy(work->data, data, size);
    *(stream->first ? &stream->last->next : &stream->first) = work;
    stream->last = work;
    stream->queued++;
}

static void append_wait(Stream *stream, Point point)
{
    if (!is_reached(point))
        append(stream, run_wait, &point, sizeof point);
}

/* Finds the stream, and has its next work follow whatever the legacy stream's rules put before it. */
static CUresult open_stream(const char *call, CUstream handle, Stream **out_stream)
{
    Card *card = current_card();
    if (!card->legacy_stream)
        card->legacy_stream = resource_create(STREAM, sizeof(Stream));
    if (handle) {
        TRY(resource_check(call, handle, STREAM));
        if (handle->is_blocking)
            append_wait(handle, end_of(card->legacy_stream));
    } else {
        for (Resource *other = card->live; other; other = other->next)
            if (other->kind == STREAM && ((Stream *)other)->is_blocking)
                append_wait(card->legacy_stream, end_of((Stream *)other));
    }
    *out_stream = handle ? handle : card->legacy_stream;
    return CUDA_SUCCESS;
}

CUresult mock_enqueue(CUstream handle, CUresult (*run)(void *data), const void *data, size_t size)
{
    Stream *stream;
    TRY(open_stream("queueing work", handle, &stream));
    append(stream, run, data, size);
    return CUDA_SUCCESS;
}

CUresult stream_synchronise(const char *call, CUstream handle)
{
    Stream *stream;
    TRY(open_stream(call, handle, &stream));
    return reach(end_of(stream));
}

CUresult context_synchronise(void)
{
    for (Resource *resource = current_card()->live; resource; resource = resource->next)
        if (resource->kind == STREAM)
            TRY(reach(end_of((Stream *)resource)));
    return CUDA_SUCCESS;
}

void stream_release(Resource *resource)
{
    for (Work *work = ((Stream *)resource)->first, *next; work; work = next) {
        next = work->next;
        free(work);
    }
}

/* Unfinished work is not ready at the first asking, and is at the second. */
static CUresult poll_point(Point point)
{
    if (is_reached(point))
        return CUDA_SUCCESS;
    point.stream->was_polled = !point.stream->was_polled;
    return point.stream->was_polled ? CUDA_ERROR_NOT_READY : reach(point);
}

EXPORT CUresult cuStreamCreate(CUstream *out_stream, unsigned flags)
{
    ENTER();
    REQUIRE(flags <= STREAM_NON_BLOCKING, INVALID_VALUE, "%s: bad flags %#x", __func__, flags);
    *out_stream = resource_create(STREAM, sizeof(Stream));
    (*out_stream)->is_blocking = !flags;
    return CUDA_SUCCESS;
}

/* Its work is still done. */
EXPORT CUresult cuStreamDestroy_v2(CUstream stream)
{
    ENTER();
    TRY(resource_check(__func__, stream, STREAM));
    TRY(reach(end_of(stream)));
    resource_destroy(stream);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuStreamSynchronize(CUstream stream)
{
    ENTER();
    return stream_synchronise(__func__, stream);
}

EXPORT CUresult cuStreamQuery(CUstream handle)
{
    ENTER();
    Stream *stream;
    TRY(open_stream(__func__, handle, &stream));
    return poll_point(end_of(stream));
}

EXPORT CUresult cuEventCreate(Event **out_event, unsigned flags)
{
    ENTER();
    REQUIRE(flags <= EVENT_FLAGS, INVALID_VALUE, "%s: bad flags %#x", __func__, flags);
    *out_event = resource_create(EVENT, sizeof(Event));
    (*out_event)->has_time = !(flags & EVENT_DISABLE_TIMING);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuEventDestroy_v2(Event *event)
{
    ENTER();
    TRY(resource_check(__func__, event, EVENT));
    resource_destroy(event);
    return CUDA_SUCCESS;
}

static CUresult run_record(void *event)
{
    (*(Event **)event)->milliseconds = device_milliseconds;
    return CUDA_SUCCESS;
}

EXPORT CUresult cuEventRecord(Event *event, CUstream handle)
{
    ENTER();
    TRY(resource_check(__func__, event, EVENT));
    Stream *stream;
    TRY(open_stream(__func__, handle, &stream));
    append(stream, run_record, &event, sizeof event);
    event->point = end_of(stream);
    return CUDA_SUCCESS;
}

EXPORT CUresult cuEventQuery(Event *event)
{
    ENTER();
    TRY(resource_check(__func__, event, EVENT));
    return poll_point(event->point);
}

EXPORT CUresult cuEventSynchronize(Event *event)
{
    ENTER();
    TRY(resource_check(__func__, event, EVENT));
    return reach(event->point);
}

EXPORT CUresult cuEventElapsedTime(float *out_milliseconds, Event *start, Event *end)
{
    ENTER();
    TRY(resource_check(__func__, start, EVENT));
    TRY(resource_check(__func__, end, EVENT));
    REQUIRE(start->point.stream && end->point.stream, INVALID_HANDLE, "%s: an event was never recorded",
            __func__);
    REQUIRE(start->has_time && end->has_time, INVALID_HANDLE, "%s: an event has timing disabled", __func__);
    if (!is_reached(start->point) || !is_reached(end->point))
        return CUDA_ERROR_NOT_READY;
    *out_milliseconds = (float)(end->milliseconds - start->milliseconds);
    return CUDA_SUCCESS;
}
