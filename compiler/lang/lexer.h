/* Cuts source text into tokens, one at a time. No word is reserved: the parser knows each by its place. */
#pragma once

#include "compiler/graph/expr.h"
#include "compiler/schedule/directive.h"

#define TRIPLE_QUOTE "\"\"\""

typedef enum {
    TOKEN_END,
    TOKEN_NEWLINE, /* only outside round and square brackets */
    TOKEN_WORD,
    TOKEN_PUNCTUATION,
    TOKEN_QUOTED,  /* "any name" */
    TOKEN_TEXT,    /* """a kernel's source""" */
    TOKEN_INTEGER, /* its number is a u64 */
    TOKEN_REAL,
} TokenKind;

typedef struct {
    TokenKind kind;
    size_t offset;
    const char *text; /* as written, less any quotes and escapes; never NULL */
    Scalar number;
} Token;

typedef struct {
    Arena *arena;
    const SourceFile *file;
    size_t at;
    int open_brackets;
} Lexer;

/* The token's text lives in the arena. */
MUST_USE Status lexer_next(Lexer *lexer, Token *out_token);
