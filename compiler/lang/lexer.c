#include "compiler/lang/lexer.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/pasted.h"
#include "compiler/lang/habits.h"

/* Each stands before those that it starts with. */
static const char *const punctuation[] = {"...", "->", "<=", ">=", "==", "!=", "&&", "||", "(", ")",
                                          "[",   "]",  "{",  "}",  ",",  ";",  ":",  ".",  "?", "=",
                                          "<",   ">",  "+",  "-",  "*",  "/",  "%",  "!"};

/* The byte so far ahead, or EOF past the end. */
static int peek(const Lexer *lexer, size_t ahead)
{
    return lexer->at + ahead < lexer->file->size ? (unsigned char)lexer->file->bytes[lexer->at + ahead] : EOF;
}

static bool take(Lexer *lexer, const char *text)
{
    size_t length = 0;
    for (; text[length]; length++) {
        if (peek(lexer, length) != (unsigned char)text[length])
            return false;
    }
    lexer->at += length;
    return true;
}

static void take_while(Lexer *lexer, int (*belongs)(int))
{
    while (peek(lexer, 0) != EOF && belongs(peek(lexer, 0)))
        lexer->at++;
}

static int is_in_word(int byte)
{
    return isalnum(byte) || byte == '_';
}

static int is_in_line(int byte)
{
    return byte != '\n' && byte != '\r';
}

static const char *text_since(const Lexer *lexer, size_t start)
{
    return arena_string(lexer->arena, lexer->file->bytes + start, lexer->at - start);
}

static SourcePlace place_at(const Lexer *lexer, size_t offset)
{
    return (SourcePlace){lexer->file, offset};
}

static void skip_blanks(Lexer *lexer)
{
    for (;;) {
        int byte = peek(lexer, 0);
        if (byte == '#')
            take_while(lexer, is_in_line);
        else if (isspace(byte) && (is_in_line(byte) || lexer->open_brackets > 0))
            lexer->at++;
        else if (!take(lexer, NO_BREAK_SPACE))
            return;
    }
}

static Status lex_number(Lexer *lexer, Token *token)
{
    take_while(lexer, isdigit);
    token->kind = take(lexer, ".") ? TOKEN_REAL : TOKEN_INTEGER;
    take_while(lexer, isdigit);
    if (take(lexer, "e") || take(lexer, "E")) {
        token->kind = TOKEN_REAL;
        if (!take(lexer, "-"))
            take(lexer, "+");
    }
    take_while(lexer, is_in_word);
    token->text = text_since(lexer, token->offset);

    char *end;
    errno = 0;
    if (token->kind == TOKEN_REAL)
        token->number.real = strtod(token->text, &end);
    else
        token->number.integer = (int64_t)strtoull(token->text, &end, 10);
    if (*end)
        return source_error(place_at(lexer, token->offset), "\"%s\" is not a number", token->text);
    if (token->kind == TOKEN_REAL ? isinf(token->number.real) : errno == ERANGE)
        return source_error(place_at(lexer, token->offset), "this number is too large for 64 bits");
    return OK;
}

/* Gives 0 unless it is \", \\ or \xHH. */
static char lex_escape(Lexer *lexer)
{
    if (take(lexer, "\\\""))
        return '"';
    if (take(lexer, "\\\\"))
        return '\\';
    if (!isxdigit(peek(lexer, 2)) || !isxdigit(peek(lexer, 3)) || !take(lexer, "\\x"))
        return 0;
    lexer->at += 2;
    return (char)strtol(text_since(lexer, lexer->at - 2), NULL, 16);
}

static Status lex_quoted(Lexer *lexer, Token *token)
{
    Text name = {.arena = lexer->arena};
    while (!take(lexer, "\"")) {
        size_t start = lexer->at;
        if (peek(lexer, 0) < ' ')
            return source_error(place_at(lexer, token->offset), "this name has no closing quote");
        char byte = peek(lexer, 0) == '\\' ? lex_escape(lexer) : lexer->file->bytes[lexer->at++];
        if (!byte)
            return source_error(place_at(lexer, start), "the escapes are \\\", \\\\ and \\x01 to \\xff");
        text_append(&name, &byte, 1);
    }
    token->kind = TOKEN_QUOTED;
    token->text = text_string(&name);
    return OK;
}

static Status lex_text(Lexer *lexer, Token *token)
{
    const char *start = lexer->file->bytes + lexer->at;
    const char *end = memmem(start, lexer->file->size - lexer->at, TRIPLE_QUOTE, strlen(TRIPLE_QUOTE));
    if (!end)
        return source_error(place_at(lexer, token->offset), "this text has no closing %s", TRIPLE_QUOTE);
    const char *zero = memchr(start, 0, (size_t)(end - start));
    if (zero)
        return source_error(place_at(lexer, (size_t)(zero - lexer->file->bytes)), "unexpected byte 0x00");
    token->kind = TOKEN_TEXT;
    token->text =
        pasted_with_plain_spaces(lexer->arena, arena_string(lexer->arena, start, (size_t)(end - start)));
    lexer->at += (size_t)(end - start) + strlen(TRIPLE_QUOTE);
    return OK;
}

static Status lex_punctuation(Lexer *lexer, Token *token)
{
    int byte = peek(lexer, 0);
    for (int i = 0; i < COUNT_OF(punctuation); i++) {
        if (take(lexer, punctuation[i])) {
            token->kind = TOKEN_PUNCTUATION;
            token->text = punctuation[i];
            lexer->open_brackets += (byte == '(' || byte == '[') - (byte == ')' || byte == ']');
            return OK;
        }
    }
    SourcePlace place = place_at(lexer, lexer->at);
    const char *pasted = pasted_advice(lexer->file->bytes + lexer->at, lexer->file->size - lexer->at);
    if (pasted)
        return source_error(place, "found %s", pasted);
    if (isgraph(byte))
        return source_error(place, "unexpected \"%c\"%s", byte, habit_advice(lexer->arena, place));
    return source_error(place, "unexpected byte 0x%02x; outside comments and quotes, source is ASCII text",
                        byte);
}

Status lexer_next(Lexer *lexer, Token *out_token)
{
    skip_blanks(lexer);
    *out_token = (Token){.kind = TOKEN_END, .offset = lexer->at, .text = ""};
    int byte = peek(lexer, 0);
    if (byte == EOF)
        return OK;
    if (take(lexer, "\r\n") || take(lexer, "\n") || take(lexer, "\r")) {
        take_while(lexer, isspace);
        out_token->kind = TOKEN_NEWLINE;
        return OK;
    }
    if (isdigit(byte) || (byte == '.' && isdigit(peek(lexer, 1))))
        return lex_number(lexer, out_token);
    if (is_in_word(byte)) {
        take_while(lexer, is_in_word);
        out_token->kind = TOKEN_WORD;
        out_token->text = text_since(lexer, out_token->offset);
        return OK;
    }
    if (take(lexer, TRIPLE_QUOTE))
        return lex_text(lexer, out_token);
    return take(lexer, "\"") ? lex_quoted(lexer, out_token) : lex_punctuation(lexer, out_token);
}
