/* The tokens of protobuf's text format. */
#pragma once

#include "common/bytes.h"

typedef enum { TEXT_END, TEXT_WORD, TEXT_STRING, TEXT_MARK } TextTokenKind;

/* Its owner sets the first four fields, and then reads the first token. */
typedef struct {
    Arena *arena;
    const char *file_name;
    const char *at, *end;
    int lines_passed;

    TextTokenKind kind;
    /* A name or a number with its sign, adjacent strings with their escapes undone, or one mark. */
    const char *token;
    size_t length; /* a string may hold NULs */
    int line;
} TextTokens;

MUST_USE Status text_tokens_next(TextTokens *tokens);

/* An INVALID_ARGUMENT at the latest token's line. */
MUST_USE Status text_tokens_error(const TextTokens *tokens, const char *format, ...) PRINTF_LIKE(2, 3);
#define text_tokens_error(...) status_surely_failed(text_tokens_error(__VA_ARGS__))
