#include "proto/text_tokens.h"

#include <ctype.h>
#include <string.h>

Status(text_tokens_error)(const TextTokens *tokens, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    Status failure = status_verror(STATUS_INVALID_ARGUMENT, format, arguments);
    va_end(arguments);
    return status_context(failure, "%s:%d", tokens->file_name, tokens->line);
}

/* 0 at the end. */
static unsigned char peek(const TextTokens *tokens)
{
    return tokens->at < tokens->end ? (unsigned char)*tokens->at : 0;
}

static bool is_among(unsigned char character, const char *characters)
{
    return character && strchr(characters, character);
}

static void skip_blanks(TextTokens *tokens)
{
    for (bool in_comment = false; tokens->at < tokens->end; tokens->at++) {
        unsigned char next = peek(tokens);
        bool starts_pair = next == '\r' && tokens->at + 1 < tokens->end && tokens->at[1] == '\n';
        bool ends_line = is_among(next, "\r\n") && !starts_pair;
        tokens->lines_passed += ends_line;
        in_comment = (in_comment || next == '#') && !ends_line;
        if (!in_comment && !isspace(next))
            return;
    }
}

/* Gives -1 if there is no digit. */
static int64_t read_digits(TextTokens *tokens, int base, int most)
{
    static const char digits[] = "0123456789abcdef";
    int64_t value = -1;
    for (const char *digit; most-- > 0 && (digit = memchr(digits, tolower(peek(tokens)), (size_t)base));) {
        value = (value < 0 ? 0 : value) * base + (digit - digits);
        tokens->at++;
    }
    return value;
}

static void append_code_point(Text *text, int64_t code)
{
    int further = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    unsigned char bytes[4] = {(unsigned char)((further ? 0xff80 >> further : 0) | code >> 6 * further)};
    for (int i = 1; i <= further; i++)
        bytes[i] = (unsigned char)(0x80 | (code >> 6 * (further - i) & 0x3f));
    text_append(text, bytes, (size_t)further + 1);
}

static Status read_escape(TextTokens *tokens, Text *text)
{
    static const char letters[] = "abfnrtv?\\'\"", meanings[] = "\a\b\f\n\r\t\v?\\'\"";
    unsigned char letter = peek(tokens);
    bool is_code_point = is_among(letter, "uU");
    int64_t value = read_digits(tokens, 8, 3);
    if (is_among(letter, letters)) {
        value = (unsigned char)meanings[strchr(letters, letter) - letters];
        tokens->at++;
    } else if (is_among(letter, "xXuU")) {
        tokens->at++;
        value = read_digits(tokens, 16, letter == 'U' ? 8 : letter == 'u' ? 4 : 2);
    }
    if (value < 0 || value > (is_code_point ? 0x10ffff : 0xff))
        return text_tokens_error(tokens, "a string has an unknown escape; write a backslash as \\\\");
    if (is_code_point)
        append_code_point(text, value);
    else
        text_append(text, &(unsigned char){(unsigned char)value}, 1);
    return OK;
}

static Status read_string(TextTokens *tokens, Text *text)
{
    char quote = *tokens->at++;
    tokens->line = tokens->lines_passed + 1;
    while (tokens->at < tokens->end && !is_among(peek(tokens), "\r\n")) {
        char next = *tokens->at++;
        if (next == quote)
            return OK;
        if (next == '\\')
            TRY(read_escape(tokens, text));
        else
            text_append(text, &next, 1);
    }
    return text_tokens_error(tokens, "a string has no closing %c on its line", quote);
}

static bool is_in_word(unsigned char character)
{
    return isalnum(character) || is_among(character, "_.+-");
}

static void read_word(TextTokens *tokens, Text *text)
{
    if (peek(tokens) == '-') {
        text_append(text, tokens->at++, 1);
        skip_blanks(tokens);
    }
    while (is_in_word(peek(tokens)))
        text_append(text, tokens->at++, 1);
}

static Status refuse_character(const TextTokens *tokens)
{
    unsigned char next = peek(tokens);
    if (next == '/')
        return text_tokens_error(tokens, "unexpected /; a comment starts with #");
    if (isprint(next))
        return text_tokens_error(tokens, "unexpected %c", next);
    return text_tokens_error(
        tokens, "unexpected byte 0x%02x; save the file as UTF-8, with plain quotes and spaces", next);
}

Status text_tokens_next(TextTokens *tokens)
{
    skip_blanks(tokens);
    tokens->line = tokens->lines_passed + 1;
    Text text = {.arena = tokens->arena};
    if (tokens->at == tokens->end) {
        tokens->kind = TEXT_END;
    } else if (is_among(peek(tokens), "\"'")) {
        tokens->kind = TEXT_STRING;
        for (; is_among(peek(tokens), "\"'"); skip_blanks(tokens))
            TRY(read_string(tokens, &text));
    } else if (is_in_word(peek(tokens))) {
        tokens->kind = TEXT_WORD;
        read_word(tokens, &text);
    } else if (is_among(peek(tokens), "{}<>[]:,;")) {
        tokens->kind = TEXT_MARK;
        tokens->token = arena_string(tokens->arena, tokens->at++, tokens->length = 1);
        return OK;
    } else {
        return refuse_character(tokens);
    }
    tokens->token = text_string(&text);
    tokens->length = text.length;
    return OK;
}
