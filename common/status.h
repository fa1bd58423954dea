/* The result of anything that can fail: a gRPC code and a message that says what to change. */
#pragma once

#include <stdarg.h>
#include <stddef.h>

#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))
#define MUST_USE __attribute__((warn_unused_result))

/* The numbers are gRPC's. */
#define STATUS_CODES(X)       \
    X(OK, 0)                  \
    X(CANCELLED, 1)           \
    X(UNKNOWN, 2)             \
    X(INVALID_ARGUMENT, 3)    \
    X(DEADLINE_EXCEEDED, 4)   \
    X(NOT_FOUND, 5)           \
    X(ALREADY_EXISTS, 6)      \
    X(PERMISSION_DENIED, 7)   \
    X(RESOURCE_EXHAUSTED, 8)  \
    X(FAILED_PRECONDITION, 9) \
    X(ABORTED, 10)            \
    X(OUT_OF_RANGE, 11)       \
    X(UNIMPLEMENTED, 12) X(INTERNAL, 13) X(UNAVAILABLE, 14) X(DATA_LOSS, 15) X(UNAUTHENTICATED, 16)

typedef enum {
#define X(name, number) STATUS_##name = (number),
    STATUS_CODES(X)
#undef X
} StatusCode;

/* NULL is success. Whoever holds a failure passes it on or calls `status_free`. */
typedef struct StatusRecord *Status;
#define OK ((Status)0)

#define TRY(call)                    \
    do {                             \
        Status try_failure = (call); \
        if (try_failure)             \
            return try_failure;      \
    } while (0)

MUST_USE __attribute__((returns_nonnull)) Status status_error(StatusCode code, const char *format, ...)
    PRINTF_LIKE(2, 3);
MUST_USE __attribute__((returns_nonnull)) Status status_verror(StatusCode code, const char *format,
                                                               va_list arguments) PRINTF_LIKE(2, 0);

/* clang 14's analyser ignores returns_nonnull, and would follow paths on which a new error counts as success.
 * So each function that makes one has a macro of its name, and parentheses round that name where it is
 * defined. */
MUST_USE static inline Status status_surely_failed(Status status)
{
    if (!status)
        __builtin_unreachable();
    return status;
}
#define status_error(...) status_surely_failed(status_error(__VA_ARGS__))

/* Puts "context: " before a failure's message, consuming it. Success passes through. */
MUST_USE Status status_context(Status status, const char *format, ...) PRINTF_LIKE(2, 3);
MUST_USE Status status_copy(Status status);

/* A failure that came from the daemon has the id of its call, which context and copies keep. Others have
 * NULL. */
void status_set_request_id(Status failure, const char *id, size_t length);
const char *status_request_id(Status status);

StatusCode status_code(Status status);
const char *status_message(Status status);
const char *status_code_name(StatusCode code);
void status_free(Status status);
