/* Recursive descent. Functions are named after the grammar's rules, which stand above them.
 *
 * After the first error the parser sees only the end of the file, so every rule returns promptly with a
 * placeholder, and none needs to check for failure. */
#pragma once

#include "compiler/lang/lexer.h"
#include "compiler/lang/syntax.h"

typedef struct {
    Arena *arena;
    Lexer lexer;
    Token token; /* the next one */
    Status failure;
    int nesting, node_count;
} Parser;

/* Where the next token is. */
SourcePlace parser_place(const Parser *parser);
void parser_fail(Parser *parser, SourcePlace place, const char *format, ...) PRINTF_LIKE(3, 4);

/* Fails with "expected WHAT, found ...". */
void parser_expected(Parser *parser, const char *what);

/* Fails with "WHERE may hold at most LIMIT WHAT" if `count` is more. */
void parser_limit(Parser *parser, SourcePlace place, int count, int limit, const char *where,
                  const char *what);

/* The source from `start` up to the next token, on one line and without comments. It may hold no quotes. */
const char *parser_text_since(const Parser *parser, SourcePlace start);

/* Returns the token that it moved past. */
Token parser_advance(Parser *parser);

/* `text` is a word or punctuation. */
bool parser_sees(const Parser *parser, const char *text);
bool parser_accept(Parser *parser, const char *text);
void parser_expect(Parser *parser, const char *text);

void parser_skip_newlines(Parser *parser);

/* Steps through a list whose opening bracket has been taken: `while (parser_next_item(parser, "]", count))`.
 */
bool parser_next_item(Parser *parser, const char *closing, int items_so_far);

/* Steps through the lines between braces likewise. */
bool parser_next_line(Parser *parser, int lines_so_far);

Node *parse_name(Parser *parser, const char *what);
Node *parse_expression(Parser *parser);
Nodes parse_expressions(Parser *parser, const char *closing);
Ranges parse_ranges(Parser *parser);
const char *parse_target(Parser *parser);

/* Each starts after its keyword. */
Op parse_op(Parser *parser);
Kernel parse_kernel(Parser *parser);
Schedule parse_schedule(Parser *parser);
