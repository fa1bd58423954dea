/* Reads what compiler/schedule/print.c prints. Whether the names exist, and the directives are legal, is for
 * the schedule to find out. */
#include "compiler/lang/parser.h"

static const char *const directive_keywords[] = {
#define X(id, keyword) keyword,
    DIRECTIVES(X)
#undef X
};

/* label = WORD | QUOTED */
static const char *parse_label(Parser *parser)
{
    if (parser->token.kind != TOKEN_WORD && parser->token.kind != TOKEN_QUOTED)
        parser_expected(parser, "a name, in quotes unless it is a plain word");
    return parser_advance(parser).text;
}

static int64_t parse_factor(Parser *parser)
{
    Token token = parser->token;
    if (token.kind != TOKEN_INTEGER || token.number.integer < 1 || token.number.integer > MAX_FACTOR)
        parser_expected(parser, arena_format(parser->arena, "a whole number from 1 to %d", MAX_FACTOR));
    return parser_advance(parser).number.integer;
}

/* Adds a name to the directive, after the word or punctuation `before` if that is given. */
static void add_name(Parser *parser, Directive *directive, const char *before)
{
    if (before)
        parser_expect(parser, before);
    LIST_PUSH(parser->arena, directive->names, parse_label(parser));
}

static void add_further_names(Parser *parser, Directive *directive)
{
    while (parser_sees(parser, ","))
        add_name(parser, directive, ",");
}

static void add_factor(Parser *parser, Directive *directive)
{
    parser_expect(parser, "by");
    directive->factor = parse_factor(parser);
}

/* hardware axis = ("block" | "thread") "." ("x" | "y" | "z") */
static const char *parse_hardware_axis(Parser *parser)
{
    if (!parser_sees(parser, "block") && !parser_sees(parser, "thread"))
        parser_expected(parser, "\"block\" or \"thread\"");
    const char *level = parser_advance(parser).text;
    parser_expect(parser, ".");
    if (!parser_sees(parser, "x") && !parser_sees(parser, "y") && !parser_sees(parser, "z"))
        parser_expected(parser, "\"x\", \"y\" or \"z\"");
    return arena_format(parser->arena, "%s.%s", level, parser_advance(parser).text);
}

/* terms = "as" [term {"," term}];  term = label [("/" | "%") FACTOR] */
static void add_terms(Parser *parser, Directive *layout)
{
    parser_expect(parser, "as");
    if (parser->token.kind == TOKEN_NEWLINE) /* a scalar has no axes */
        return;
    do {
        LayoutTerm term = {.axis = parse_label(parser), .kind = TERM_WHOLE};
        if (parser_accept(parser, "/"))
            term.kind = TERM_QUOTIENT;
        else if (parser_accept(parser, "%"))
            term.kind = TERM_REMAINDER;
        if (term.kind != TERM_WHOLE)
            term.factor = parse_factor(parser);
        LIST_PUSH(parser->arena, layout->terms, term);
    } while (parser_accept(parser, ","));
}

/* memory = "in" ("local" | "shared") {"double_buffered" | "packed" | "gathered"} */
static void add_memory(Parser *parser, Directive *stage)
{
    parser_expect(parser, "in");
    stage->in_shared = parser_accept(parser, "shared");
    if (!stage->in_shared && !parser_accept(parser, "local"))
        parser_expected(parser, "\"local\" or \"shared\"");
    for (;;) {
        if (parser_accept(parser, "double_buffered"))
            stage->double_buffered = true;
        else if (parser_accept(parser, "packed"))
            stage->packed = true;
        else if (parser_accept(parser, "gathered"))
            stage->gathered = true;
        else
            return;
    }
}

/* What follows a directive's first name. compiler/schedule/directive.h gives the forms. */
static void add_operands(Parser *parser, Directive *directive)
{
    switch (directive->kind) {
    case DIRECTIVE_SPLIT:
    case DIRECTIVE_SPLIT_REDUCE:
        add_factor(parser, directive);
        add_name(parser, directive, "into");
        add_name(parser, directive, ",");
        break;
    case DIRECTIVE_FUSE:
        add_name(parser, directive, ",");
        add_further_names(parser, directive);
        add_name(parser, directive, "into");
        break;
    case DIRECTIVE_REORDER: add_further_names(parser, directive); break;
    case DIRECTIVE_BIND:
        parser_expect(parser, "to");
        LIST_PUSH(parser->arena, directive->names, parse_hardware_axis(parser));
        break;
    case DIRECTIVE_COMPUTE_AT: add_name(parser, directive, "."); break;
    case DIRECTIVE_LAYOUT: add_terms(parser, directive); break;
    case DIRECTIVE_STAGE:
        add_name(parser, directive, "at");
        add_memory(parser, directive);
        break;
    case DIRECTIVE_PREFETCH:
        add_name(parser, directive, "at");
        add_factor(parser, directive);
        directive->spread = parser_accept(parser, "spread");
        break;
    case DIRECTIVE_TENSORIZE:
        add_further_names(parser, directive);
        add_name(parser, directive, "with");
        break;
    default: break;
    }
}

static DirectiveKind parse_directive_keyword(Parser *parser)
{
    for (int kind = 0; kind < COUNT_OF(directive_keywords); kind++) {
        if (parser_accept(parser, directive_keywords[kind]))
            return (DirectiveKind)kind;
    }
    Text choices = {.arena = parser->arena};
    for (int kind = 0; kind < COUNT_OF(directive_keywords); kind++)
        text_format(&choices, "%s%s", kind ? ", " : "one of the directives ", directive_keywords[kind]);
    parser_expected(parser, text_string(&choices));
    return DIRECTIVE_INLINE;
}

static Directive parse_directive(Parser *parser)
{
    Directive directive = {.place = parser_place(parser)};
    directive.kind = parse_directive_keyword(parser);
    if (directive.kind != DIRECTIVE_INLINE && directive.kind != DIRECTIVE_COMPUTE_ROOT) {
        add_name(parser, &directive, NULL);
        add_operands(parser, &directive);
    }
    return directive;
}

/* schedule = label "." label target ["when" expression] "{" directives "}" */
Schedule parse_schedule(Parser *parser)
{
    Schedule schedule = {.block.place = parser_place(parser)};
    schedule.function = parse_label(parser);
    parser_expect(parser, ".");
    schedule.block.stage = parse_label(parser);
    schedule.target = parse_target(parser);
    if (parser_accept(parser, "when"))
        schedule.when = parse_expression(parser);
    parser_skip_newlines(parser);
    parser_expect(parser, "{");
    for (int fuses = 0; parser_next_line(parser, schedule.block.directives.count);) {
        Directive directive = parse_directive(parser);
        LIST_PUSH(parser->arena, schedule.block.directives, directive);
        fuses += directive.kind == DIRECTIVE_FUSE;
        parser_limit(parser, directive.place, schedule.block.directives.count, MAX_DIRECTIVES, "a block",
                     "directives");
        parser_limit(parser, directive.place, fuses, MAX_FUSES, "a block", "`fuse` directives");
    }
    return schedule;
}
