/* How the mock and a test speak to one another. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "tests/mock_cuda/driver/driver.h"

static void append(const char *kind, const char *text)
{
    const char *path = getenv("MOCK_CUDA_JOURNAL");
    int file = path ? open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666) : -1;
    if (file < 0)
        return;
    dprintf(file, "%s %s\n", kind, text);
    close(file);
}

int mock_complain(int code, const char *format, ...)
{
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "mock cuda: %s\n", text);
    append("complaint", text);
    return code;
}

void mock_note(const char *what)
{
    char card[16];
    snprintf(card, sizeof card, "%d", current_card()->index);
    append(what, card);
}

bool trip_is_set(void)
{
    const char *path = getenv("MOCK_CUDA_TRIP");
    return path && unlink(path) == 0;
}

static CUresult describe(CUresult error, bool by_name, const char **out_text)
{
    switch (error) {
    case CUDA_SUCCESS: *out_text = by_name ? "CUDA_SUCCESS" : "no error"; return CUDA_SUCCESS;
#define X(name, number, text) \
    case (number): *out_text = by_name ? "CUDA_ERROR_" #name : (text); return CUDA_SUCCESS;
        CUDA_ERRORS(X)
#undef X
    default: *out_text = NULL; return CUDA_ERROR_INVALID_VALUE;
    }
}

EXPORT CUresult cuGetErrorName(CUresult error, const char **out_name)
{
    return describe(error, true, out_name);
}

EXPORT CUresult cuGetErrorString(CUresult error, const char **out_text)
{
    return describe(error, false, out_text);
}
