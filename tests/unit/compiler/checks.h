/* cmocka, with the headers that it needs first, and the checks that the compiler's tests share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "common/status.h"

#define TEST(name) static void name(__attribute__((unused)) void **state)

static inline void assert_ok(Status status)
{
    if (status)
        fail_msg("%s", status_message(status));
}

static inline void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("expected \"%s\" in:\n%s", part, text);
}

/* Consumes the status. */
static inline void assert_fails(Status status, StatusCode code, const char *part)
{
    if (!status)
        fail_msg("expected an error with \"%s\"", part);
    assert_contains(status_message(status), part);
    assert_int_equal(status_code(status), code);
    status_free(status);
}
