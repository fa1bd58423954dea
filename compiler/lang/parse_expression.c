/* The grammar of expressions. */
#include <math.h>
#include <string.h>

#include "compiler/lang/parser.h"

/* Loosest first. All group to the left. */
static const struct {
    const char *spelling;
    int level;
} infix_operators[] = {{"||", 1}, {"&&", 2}, {"==", 3}, {"!=", 3}, {"<", 4}, {"<=", 4}, {">", 4},
                       {">=", 4}, {"+", 5},  {"-", 5},  {"*", 6},  {"/", 6}, {"%", 6}};

static const struct {
    const char *name;
    ValueType type;
    Scalar value;
} named_constants[] = {
    {"true", {DTYPE_BOOL, false}, {.integer = 1}},
    {"false", {DTYPE_BOOL, false}, {.integer = 0}},
    {"inf", {DTYPE_F64, true}, {.real = INFINITY}},
    {"nan", {DTYPE_F64, true}, {.real = NAN}},
};

/* Makes a node of the next token, and moves past it. */
static Node *take_node(Parser *parser, NodeKind kind)
{
    Node *node = NEW(parser->arena, Node);
    *node = (Node){.kind = kind, .place = parser_place(parser), .name = parser->token.text};
    parser_limit(parser, node->place, ++parser->node_count, MAX_NODES, "a file",
                 "names, numbers and operators");
    parser_advance(parser);
    return node;
}

static Node *take_literal(Parser *parser, ValueType type, Scalar value)
{
    Node *node = take_node(parser, NODE_LITERAL);
    node->type = type;
    node->literal = value;
    return node;
}

static void check_nesting(Parser *parser, SourcePlace place, int nesting)
{
    if (nesting > MAX_NESTING)
        parser_fail(parser, place, "an expression may nest at most %d deep; define a part of it separately",
                    MAX_NESTING);
}

static void add_operand(Parser *parser, Node *node, Node *operand)
{
    LIST_PUSH(parser->arena, node->args, operand);
    node->has_reduction |= operand->has_reduction;
    if (node->height <= operand->height)
        node->height = operand->height + 1;
    check_nesting(parser, node->place, node->height);
}

static int find_named_constant(const Parser *parser)
{
    for (int i = 0; i < COUNT_OF(named_constants); i++) {
        if (parser_sees(parser, named_constants[i].name))
            return i;
    }
    return -1;
}

Node *parse_name(Parser *parser, const char *what)
{
    if (parser->token.kind != TOKEN_WORD || find_named_constant(parser) >= 0)
        parser_expected(parser, what);
    return take_node(parser, NODE_NAME);
}

/* expressions = [expression {"," expression} [","]] closing */
Nodes parse_expressions(Parser *parser, const char *closing)
{
    Nodes nodes = {0};
    while (parser_next_item(parser, closing, nodes.count))
        LIST_PUSH(parser->arena, nodes, parse_expression(parser));
    return nodes;
}

/* range = NAME ["<" expression] | "..."
 *
 * Ranges are first read as expressions, since only what follows them tells a reduction from a read. */
static Ranges as_ranges(Parser *parser, Nodes nodes)
{
    Ranges ranges = {0};
    FOR_EACH (item, nodes) {
        Node *node = *item;
        bool has_extent = node->kind == NODE_CALL && strcmp(node->name, "<") == 0;
        Range range = has_extent ? (Range){node->args.items[0], node->args.items[1]} : (Range){node, NULL};
        if (range.index->kind != NODE_NAME && node->kind != NODE_REST)
            parser_fail(parser, node->place, "expected an index and its range, such as \"k < n\"");
        LIST_PUSH(parser->arena, ranges, range);
    }
    return ranges;
}

Ranges parse_ranges(Parser *parser)
{
    return as_ranges(parser, parse_expressions(parser, "]"));
}

static void parse_operands(Parser *parser, Node *node, NodeKind kind, const char *closing)
{
    node->kind = kind;
    while (parser_next_item(parser, closing, node->args.count))
        add_operand(parser, node, parse_expression(parser));
}

/* named = NAME | NAME "(" expressions ")" | NAME "[" expressions "]" | NAME "[" ranges "]" "(" expression ")"
 */
static Node *parse_named(Parser *parser)
{
    Node *node = parse_name(parser, "a value");
    if (parser_accept(parser, "("))
        parse_operands(parser, node, NODE_CALL, ")");
    else if (parser_accept(parser, "["))
        parse_operands(parser, node, NODE_READ, "]");
    if (node->kind == NODE_READ && parser_accept(parser, "(")) {
        node->kind = NODE_REDUCTION;
        node->has_reduction = true;
        node->ranges = as_ranges(parser, node->args);
        node->args = (Nodes){0};
        add_operand(parser, node, parse_expression(parser));
        parser_expect(parser, ")");
    }
    return node;
}

/* primary = NUMBER | CONSTANT | "..." | "(" expression ")" | named */
static Node *parse_primary(Parser *parser)
{
    Token token = parser->token;
    if (token.kind == TOKEN_INTEGER && token.number.integer < 0) /* only one type holds it */
        return take_literal(parser, (ValueType){DTYPE_U64, false}, token.number);
    if (token.kind == TOKEN_INTEGER || token.kind == TOKEN_REAL)
        return take_literal(parser, (ValueType){token.kind == TOKEN_REAL ? DTYPE_F64 : DTYPE_I64, true},
                            token.number);
    int constant = find_named_constant(parser);
    if (constant >= 0)
        return take_literal(parser, named_constants[constant].type, named_constants[constant].value);
    if (parser_sees(parser, "..."))
        return take_node(parser, NODE_REST);
    if (!parser_accept(parser, "("))
        return parse_named(parser);
    Node *inner = parse_expression(parser);
    parser_expect(parser, ")");
    return inner;
}

/* Every cycle in the grammar passes through here, which bounds the stack. */
static Node *descend(Parser *parser, Node *(*rule)(Parser *))
{
    check_nesting(parser, parser_place(parser), ++parser->nesting);
    Node *node = rule(parser);
    parser->nesting--;
    return node;
}

/* prefixed = ("-" | "!") prefixed | primary */
static Node *parse_prefixed(Parser *parser)
{
    if (!parser_sees(parser, "-") && !parser_sees(parser, "!"))
        return parse_primary(parser);
    Node *node = take_node(parser, NODE_CALL), *operand = descend(parser, parse_prefixed);
    if (node->name[0] == '-' && operand->kind == NODE_LITERAL && operand->type.dtype == DTYPE_U64)
        parser_fail(parser, node->place,
                    "this is u64, so it cannot be negative; the least i64 is lowest(i64)");
    if (node->name[0] == '!' || operand->kind != NODE_LITERAL || !operand->type.is_weak) {
        add_operand(parser, node, operand);
        return node;
    }
    operand->place = node->place;
    operand->literal = operand->type.dtype == DTYPE_F64 ? (Scalar){.real = -operand->literal.real}
                                                        : (Scalar){.integer = -operand->literal.integer};
    return operand;
}

/* 0 if the next token is not an infix operator. */
static int infix_level(const Parser *parser)
{
    for (int i = 0; i < COUNT_OF(infix_operators); i++) {
        if (parser_sees(parser, infix_operators[i].spelling))
            return infix_operators[i].level;
    }
    return 0;
}

/* infix = prefixed {OPERATOR prefixed}, taking the operators that bind more tightly than `above` */
static Node *parse_infix(Parser *parser, int above)
{
    Node *left = parse_prefixed(parser);
    for (int level = infix_level(parser); level > above; level = infix_level(parser)) {
        Node *node = take_node(parser, NODE_CALL);
        add_operand(parser, node, left);
        add_operand(parser, node, parse_infix(parser, level));
        left = node;
    }
    return left;
}

/* expression = infix ["?" expression ":" expression] */
static Node *parse_choice(Parser *parser)
{
    Node *condition = parse_infix(parser, 0);
    if (!parser_sees(parser, "?"))
        return condition;
    Node *choice = take_node(parser, NODE_CHOICE);
    add_operand(parser, choice, condition);
    add_operand(parser, choice, parse_expression(parser));
    parser_expect(parser, ":");
    add_operand(parser, choice, parse_expression(parser));
    return choice;
}

Node *parse_expression(Parser *parser)
{
    return descend(parser, parse_choice);
}
