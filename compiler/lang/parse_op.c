/* The grammar of ops, and of hand-written kernels. */
#include <string.h>

#include "compiler/lang/parser.h"

/* declaration = NAME ":" NAME "[" expressions "]" */
static Declaration parse_declaration(Parser *parser)
{
    Declaration declaration = {.name = parse_name(parser, "a tensor, such as \"x: f32[n]\"")};
    if (parser_sees(parser, "="))
        parser_fail(parser, parser_place(parser), "attributes follow a semicolon: (x: f32[n]; scale = 2)");
    parser_expect(parser, ":");
    declaration.type = parse_name(parser, "a type");
    if (!parser_accept(parser, "["))
        parser_expected(parser, "a shape, such as [n], or [] for a scalar");
    declaration.shape = parse_expressions(parser, "]");
    declaration.text = parser_text_since(parser, declaration.type->place);
    return declaration;
}

static AttributeKind attribute_kind(DType type)
{
    return type == DTYPE_BOOL ? ATTRIBUTE_BOOL : dtype_is_float(type) ? ATTRIBUTE_FLOAT : ATTRIBUTE_INTEGER;
}

static AttributeKind parse_attribute_type(Parser *parser)
{
    static const DType types[] = {DTYPE_I64, DTYPE_F32, DTYPE_F64, DTYPE_BOOL};
    for (int i = 0; i < COUNT_OF(types); i++) {
        if (parser_accept(parser, dtype_name(types[i])))
            return attribute_kind(types[i]);
    }
    parser_expected(parser, "an attribute's type: i64, f32, f64 or bool");
    return ATTRIBUTE_INTEGER;
}

/* attribute = NAME "=" LITERAL | NAME ":" NAME */
static AttributeDeclaration parse_attribute(Parser *parser)
{
    Node *name = parse_name(parser, "an attribute, such as \"stride = 1\"");
    Attribute preset = {.name = name->name};
    if (parser_accept(parser, ":")) {
        preset.kind = parse_attribute_type(parser);
        preset.is_required = true;
        return (AttributeDeclaration){name, preset};
    }
    parser_expect(parser, "=");
    const Node *value = parse_expression(parser);
    if (value->kind != NODE_LITERAL)
        parser_fail(parser, value->place, "an attribute's default is a number, true or false");
    if (value->type.dtype == DTYPE_U64)
        parser_fail(parser, value->place, "an integer attribute is i64, and this is too large for that");
    preset.kind = attribute_kind(value->type.dtype);
    if (preset.kind == ATTRIBUTE_FLOAT)
        preset.real = value->literal.real;
    else
        preset.integer = value->literal.integer;
    return (AttributeDeclaration){name, preset};
}

/* parameters = "(" declarations [";" attributes] ")" */
static void parse_parameters(Parser *parser, Op *op)
{
    parser_expect(parser, "(");
    while (!parser_accept(parser, ";")) {
        if (!parser_next_item(parser, ")", op->inputs.count))
            return;
        LIST_PUSH(parser->arena, op->inputs, parse_declaration(parser));
    }
    while (parser_next_item(parser, ")", op->attributes.count))
        LIST_PUSH(parser->arena, op->attributes, parse_attribute(parser));
}

/* statement = "require" expression | "let" NAME "=" expression | NAME "[" ranges "]" "=" expression */
static void parse_statement(Parser *parser, Op *op)
{
    SourcePlace start = parser_place(parser);
    Node *first = parse_name(parser, "a statement");
    Statement statement = {0};
    Statements *list = &op->preamble;
    if (parser_accept(parser, "[")) {
        statement = (Statement){.name = first, .ranges = parse_ranges(parser)};
        list = &op->definitions;
    } else if (strcmp(first->name, "let") == 0) {
        statement.name = parse_name(parser, "a name");
    } else if (strcmp(first->name, "require") != 0) {
        parser_fail(parser, start, "a statement is \"NAME[INDICES] = ...\", \"let\" or \"require\"");
    }
    if (statement.name)
        parser_expect(parser, "=");
    statement.value = parse_expression(parser);
    LIST_PUSH(parser->arena, *list, statement);
    parser_limit(parser, start, op->preamble.count + op->definitions.count, MAX_STATEMENTS, "an op",
                 "statements");
}

/* op = NAME parameters "->" "(" declarations ")" ["{" statements "}"] */
Op parse_op(Parser *parser)
{
    Op op = {.name = parse_name(parser, "the op's name")};
    SourcePlace start = parser_place(parser);
    parse_parameters(parser, &op);
    parser_skip_newlines(parser);
    parser_expect(parser, "->");
    parser_skip_newlines(parser);
    parser_expect(parser, "(");
    while (parser_next_item(parser, ")", op.outputs.count))
        LIST_PUSH(parser->arena, op.outputs, parse_declaration(parser));
    op.signature = parser_text_since(parser, start);
    if (op.outputs.count == 0)
        parser_fail(parser, op.name->place, "an op needs at least one output");
    parser_skip_newlines(parser);
    op.has_body = parser_accept(parser, "{");
    for (int line = 0; op.has_body && parser_next_line(parser, line); line++)
        parse_statement(parser, &op);
    return op;
}

static Nodes parse_launch_sizes(Parser *parser, const char *keyword)
{
    parser_skip_newlines(parser);
    if (!parser_accept(parser, keyword))
        return (Nodes){0};
    SourcePlace place = parser_place(parser);
    parser_expect(parser, "(");
    Nodes sizes = parse_expressions(parser, ")");
    if (sizes.count < 1 || sizes.count > 3)
        parser_fail(parser, place, "%s(...) takes one, two or three sizes, for x, y and z", keyword);
    return sizes;
}

/* kernel = NAME target ["grid" "(" expressions ")"] ["block" "(" expressions ")"] TEXT */
Kernel parse_kernel(Parser *parser)
{
    Kernel kernel = {.op = parse_name(parser, "an op's name")};
    kernel.target = parse_target(parser);
    kernel.grid = parse_launch_sizes(parser, "grid");
    kernel.block = parse_launch_sizes(parser, "block");
    if (strcmp(kernel.target, "gpu") == 0)
        parser_fail(parser, kernel.op->place, "a kernel is in one target's own C: say cuda or opencl");
    if (strcmp(kernel.target, "cpu") == 0 && (kernel.grid.count || kernel.block.count))
        parser_fail(parser, kernel.op->place, "a cpu kernel runs once, so it has no grid or block");
    parser_skip_newlines(parser);
    if (parser->token.kind != TOKEN_TEXT)
        parser_expected(parser, "the kernel's text, between triple quotes");
    kernel.text_place = parser_place(parser);
    kernel.text_place.offset += strlen(TRIPLE_QUOTE);
    kernel.text = parser_advance(parser).text;
    return kernel;
}
