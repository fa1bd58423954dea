#include "backends/cuda/stream.h"

#include <assert.h>

#include "backends/cuda/discover.h"
#include "common/clock.h"

/* Sleeping on the card and being woken takes about as long as a small request does. */
#define POLLING_TIME (100 * MICROSECOND)

static Status retain_context(Stream *stream)
{
    const Driver *driver = &stream->driver;
    int mode;
    TRY(driver_check(driver,
                     driver->cuDeviceGetAttribute(&mode, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, stream->card),
                     "read the card's compute mode"));
    if (mode == CU_COMPUTEMODE_PROHIBITED)
        return status_error(STATUS_UNAVAILABLE,
                            "the card's compute mode is Prohibited: change it with nvidia-smi -c DEFAULT");
    /* Left to itself, the driver spins for as long as it waits. */
    TRY(driver_check(driver, driver->cuDevicePrimaryCtxSetFlags_v2(stream->card, CU_CTX_SCHED_BLOCKING_SYNC),
                     "set the card's flags"));
    CudaContext context;
    TRY(driver_check(driver, driver->cuDevicePrimaryCtxRetain(&context, stream->card),
                     mode == CU_COMPUTEMODE_EXCLUSIVE_PROCESS
                         ? "open the card, whose compute mode admits one process at a time"
                         : "open the card"));
    stream->context = context;
    return OK;
}

Status stream_open(Stream *stream, const DeviceInfo *info)
{
    Driver *driver = &stream->driver;
    TRY(driver_open(driver));
    TRY(cuda_find_card(driver, info, &stream->card));
    TRY(retain_context(stream));
    TRY(driver_check(driver, driver->cuCtxSetCurrent(stream->context), "use the card"));
    return driver_check(driver, driver->cuStreamCreate(&stream->handle, CU_STREAM_NON_BLOCKING),
                        "make a stream");
}

void stream_close(Stream *stream)
{
    const Driver *driver = &stream->driver;
    FOR_EACH (mark, stream->marks)
        if (*mark)
            driver->cuEventDestroy_v2(*mark);
    if (stream->handle)
        driver->cuStreamDestroy_v2(stream->handle);
    if (stream->context) {
        driver->cuCtxSetCurrent(NULL);
        driver->cuDevicePrimaryCtxRelease_v2(stream->card);
    }
    arena_free(&stream->arena);
}

/* Whatever went wrong with work that was accepted, nothing is known of the card's memory after it. */
static Status check_finished(const Stream *stream, CudaResult result)
{
    Status failure = driver_check(&stream->driver, result, "finish the card's work");
    if (!failure)
        return OK;
    Status status = status_error(STATUS_DATA_LOSS, "%s", status_message(failure));
    status_free(failure);
    return status;
}

Status stream_wait(Stream *stream)
{
    const Driver *driver = &stream->driver;
    int64_t deadline = clock_now() + POLLING_TIME;
    CudaResult result;
    do
        result = driver->cuStreamQuery(stream->handle);
    while (result == CUDA_ERROR_NOT_READY && clock_now() < deadline);
    if (result == CUDA_ERROR_NOT_READY)
        result = driver->cuStreamSynchronize(stream->handle);
    return check_finished(stream, result);
}

/* Any call may report the fault of an earlier kernel, and cuBLASLt does so under codes of its own. What marks
 * such an error out is that every later call fails too, so asking is surer than a list of codes. */
Status stream_judge(Stream *stream, Status status)
{
    Status lost = status ? stream_wait(stream) : OK;
    if (!lost)
        return status;
    status_free(status);
    return lost;
}

Status stream_check(Stream *stream, CudaResult result, const char *action)
{
    return stream_judge(stream, driver_check(&stream->driver, result, action));
}

Status stream_mark(Stream *stream, int number)
{
    const Driver *driver = &stream->driver;
    while (stream->marks.count <= number)
        LIST_PUSH(&stream->arena, stream->marks, NULL);
    CudaEvent *mark = &stream->marks.items[number];
    if (!*mark)
        TRY(stream_check(stream, driver->cuEventCreate(mark, CU_EVENT_BLOCKING_SYNC), "make an event"));
    return stream_check(stream, driver->cuEventRecord(*mark, stream->handle), "record an event");
}

/* The worker paces its launches by these waits. A few short kernels would end before it was woken, and leave
 * the card idle. */
static Status wait_for_event(Stream *stream, CudaEvent event)
{
    const Driver *driver = &stream->driver;
    int64_t deadline = clock_now() + POLLING_TIME;
    CudaResult result;
    do
        result = driver->cuEventQuery(event);
    while (result == CUDA_ERROR_NOT_READY && clock_now() < deadline);
    if (result == CUDA_ERROR_NOT_READY)
        result = driver->cuEventSynchronize(event);
    return stream_check(stream, result, "wait for an event");
}

Status stream_elapsed(Stream *stream, int first, int second, int64_t *out_time)
{
    assert(first < stream->marks.count && second < stream->marks.count);
    const Driver *driver = &stream->driver;
    CudaEvent start = stream->marks.items[first], end = stream->marks.items[second];
    TRY(wait_for_event(stream, end));
    TRY(wait_for_event(stream, start));
    float milliseconds;
    TRY(stream_check(stream, driver->cuEventElapsedTime(&milliseconds, start, end), "read the card's time"));
    *out_time = (int64_t)((double)milliseconds * (double)MILLISECOND);
    return OK;
}
