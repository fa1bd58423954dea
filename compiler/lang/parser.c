/* The parser's cursor, and the top of the grammar. */
#include "compiler/lang/parser.h"

#include <ctype.h>
#include <string.h>

#include "compiler/lang/habits.h"

SourcePlace parser_place(const Parser *parser)
{
    return (SourcePlace){parser->lexer.file, parser->token.offset};
}

static void stop(Parser *parser, Status failure)
{
    parser->failure = failure;
    parser->token.kind = TOKEN_END;
}

void parser_fail(Parser *parser, SourcePlace place, const char *format, ...)
{
    if (parser->failure)
        return;
    Text cause = {.arena = parser->arena};
    va_list arguments;
    va_start(arguments, format);
    text_vformat(&cause, format, arguments);
    va_end(arguments);
    stop(parser, source_error(place, "%s", text_string(&cause)));
}

static const char *describe_token(const Parser *parser)
{
    switch (parser->token.kind) {
    case TOKEN_END: return "the end of the file";
    case TOKEN_NEWLINE: return "the end of the line";
    case TOKEN_QUOTED: return "a quoted name";
    case TOKEN_TEXT: return "a kernel's text";
    default: return arena_format(parser->arena, "\"%.64s\"", parser->token.text);
    }
}

void parser_expected(Parser *parser, const char *what)
{
    SourcePlace place = parser_place(parser);
    parser_fail(parser, place, "expected %s, found %s%s", what, describe_token(parser),
                habit_advice(parser->arena, place));
}

void parser_limit(Parser *parser, SourcePlace place, int count, int limit, const char *where,
                  const char *what)
{
    if (count > limit)
        parser_fail(parser, place, "%s may hold at most %d %s", where, limit, what);
}

const char *parser_text_since(const Parser *parser, SourcePlace start)
{
    Text text = {.arena = parser->arena};
    bool in_comment = false, after_blank = false;
    char last = 0;
    for (size_t at = start.offset; at < parser->token.offset; at++) {
        char byte = start.file->bytes[at];
        in_comment = byte == '#' || (in_comment && byte != '\n' && byte != '\r');
        bool is_blank = in_comment || isspace((unsigned char)byte);
        if (!is_blank) {
            text_format(&text, "%s%c", after_blank && !strchr("([", last) && !strchr(")]", byte) ? " " : "",
                        byte);
            last = byte;
        }
        after_blank = is_blank;
    }
    return text_string(&text);
}

Token parser_advance(Parser *parser)
{
    Token passed = parser->token;
    Status failure = parser->failure ? OK : lexer_next(&parser->lexer, &parser->token);
    if (failure)
        stop(parser, failure);
    return passed;
}

bool parser_sees(const Parser *parser, const char *text)
{
    TokenKind kind = parser->token.kind;
    return (kind == TOKEN_WORD || kind == TOKEN_PUNCTUATION) && strcmp(parser->token.text, text) == 0;
}

bool parser_accept(Parser *parser, const char *text)
{
    bool seen = parser_sees(parser, text);
    if (seen)
        parser_advance(parser);
    return seen;
}

void parser_expect(Parser *parser, const char *text)
{
    if (!parser_accept(parser, text))
        parser_expected(parser, arena_format(parser->arena, "\"%s\"", text));
}

void parser_skip_newlines(Parser *parser)
{
    while (parser->token.kind == TOKEN_NEWLINE)
        parser_advance(parser);
}

bool parser_next_item(Parser *parser, const char *closing, int items_so_far)
{
    if (items_so_far > 0 && !parser_sees(parser, closing) && !parser_accept(parser, ","))
        parser_expected(parser, arena_format(parser->arena, "\",\" or \"%s\"", closing));
    return !parser_accept(parser, closing) && !parser->failure;
}

static bool skip_line_ends(Parser *parser)
{
    bool skipped = false;
    for (; parser->token.kind == TOKEN_NEWLINE || parser_sees(parser, ";"); skipped = true)
        parser_advance(parser);
    return skipped;
}

bool parser_next_line(Parser *parser, int lines_so_far)
{
    bool line_ended = skip_line_ends(parser) || lines_so_far == 0;
    if (parser_accept(parser, "}"))
        return false;
    if (parser->token.kind == TOKEN_END)
        parser_expected(parser, "\"}\"");
    else if (!line_ended)
        parser_expected(parser, "the end of the line");
    return !parser->failure;
}

/* target = "on" ("cpu" | "gpu" | "cuda" | "opencl") */
const char *parse_target(Parser *parser)
{
    static const char *const targets[] = {"cpu", "gpu", "cuda", "opencl"};
    parser_expect(parser, "on");
    for (int i = 0; i < COUNT_OF(targets); i++) {
        if (parser_accept(parser, targets[i]))
            return targets[i];
    }
    parser_expected(parser, "a target: cpu, gpu, cuda or opencl");
    return "";
}

Op *module_find_op(const Module *module, const char *name)
{
    FOR_EACH (op, module->ops) {
        if (strcmp(op->name->name, name) == 0)
            return op;
    }
    return NULL;
}

const Kernel *op_find_kernel(const Op *op, const char *target)
{
    FOR_EACH (kernel, op->kernels) {
        if (strcmp(kernel->target, target) == 0)
            return kernel;
    }
    return NULL;
}

static void add_op(Parser *parser, Module *module, Op op)
{
    parser_limit(parser, op.name->place, module->ops.count + 1, MAX_OPS, "a file", "ops");
    if (module_find_op(module, op.name->name))
        parser_fail(parser, op.name->place, "op \"%s\" is already defined", op.name->name);
    LIST_PUSH(parser->arena, module->ops, op);
}

static void add_schedule(Parser *parser, Module *module, Schedule schedule)
{
    LIST_PUSH(parser->arena, module->schedules, schedule);
    parser_limit(parser, schedule.block.place, module->schedules.count, MAX_BLOCKS, "a file",
                 "schedule blocks");
}

static Status attach_kernels(Arena *arena, const Module *module)
{
    FOR_EACH (kernel, module->kernels) {
        Op *op = module_find_op(module, kernel->op->name);
        if (!op)
            return source_error(kernel->op->place, "this file has no op \"%s\"", kernel->op->name);
        if (op_find_kernel(op, kernel->target))
            return source_error(kernel->op->place, "op \"%s\" already has a kernel for %s", op->name->name,
                                kernel->target);
        LIST_PUSH(arena, op->kernels, *kernel);
    }
    FOR_EACH (op, module->ops) {
        if (!op->has_body && op->kernels.count == 0)
            return source_error(op->name->place, "op \"%s\" needs a body or a kernel", op->name->name);
    }
    return OK;
}

/* module = {"op" op | "kernel" kernel | "schedule" schedule} */
Status parse_module(Arena *arena, const SourceFile *file, Module *out_module)
{
    if (file->size > MAX_SOURCE_BYTES)
        return status_error(STATUS_RESOURCE_EXHAUSTED, "%s has %zu bytes, and a source file may have %d MiB",
                            file->name, file->size, MAX_SOURCE_BYTES >> 20);
    *out_module = (Module){0};
    Parser parser = {.arena = arena, .lexer = {.arena = arena, .file = file, .at = source_start(file)}};
    parser_advance(&parser);
    for (skip_line_ends(&parser); parser.token.kind != TOKEN_END; skip_line_ends(&parser)) {
        if (parser_accept(&parser, "op"))
            add_op(&parser, out_module, parse_op(&parser));
        else if (parser_accept(&parser, "kernel"))
            LIST_PUSH(arena, out_module->kernels, parse_kernel(&parser));
        else if (parser_accept(&parser, "schedule"))
            add_schedule(&parser, out_module, parse_schedule(&parser));
        else
            parser_expected(&parser, "\"op\", \"schedule\" or \"kernel\"");
    }
    return parser.failure ? parser.failure : attach_kernels(arena, out_module);
}
