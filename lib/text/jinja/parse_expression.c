#include "text/jinja/parser.h"

#include "text/jinja/python_text.h"

/* From the loosest binding to the tightest. */
enum level {
    LEVEL_OR,
    LEVEL_AND,
    LEVEL_NOT,
    LEVEL_COMPARISON,
    LEVEL_SUM,
    LEVEL_CONCATENATION,
    LEVEL_PRODUCT,
    LEVEL_POWER,
    LEVEL_UNARY,
};

static bool accept_operator(struct parser *parser, enum level level, enum operator_kind *operation)
{
    static const struct {
        const char *text;
        enum level level;
    } operators[] = {
        [OPERATOR_ADD] = {"+", LEVEL_SUM},
        [OPERATOR_SUBTRACT] = {"-", LEVEL_SUM},
        [OPERATOR_MULTIPLY] = {"*", LEVEL_PRODUCT},
        [OPERATOR_DIVIDE] = {"/", LEVEL_PRODUCT},
        [OPERATOR_FLOOR_DIVIDE] = {"//", LEVEL_PRODUCT},
        [OPERATOR_MODULO] = {"%", LEVEL_PRODUCT},
        [OPERATOR_POWER] = {"**", LEVEL_POWER},
        [OPERATOR_CONCATENATE] = {"~", LEVEL_CONCATENATION},
        [OPERATOR_AND] = {"and", LEVEL_AND},
        [OPERATOR_OR] = {"or", LEVEL_OR},
        [OPERATOR_EQUAL] = {"==", LEVEL_COMPARISON},
        [OPERATOR_NOT_EQUAL] = {"!=", LEVEL_COMPARISON},
        [OPERATOR_LESS] = {"<", LEVEL_COMPARISON},
        [OPERATOR_LESS_EQUAL] = {"<=", LEVEL_COMPARISON},
        [OPERATOR_GREATER] = {">", LEVEL_COMPARISON},
        [OPERATOR_GREATER_EQUAL] = {">=", LEVEL_COMPARISON},
        [OPERATOR_IN] = {"in", LEVEL_COMPARISON},
        [OPERATOR_NOT_IN] = {"not", LEVEL_COMPARISON},
    };
    for (size_t i = 0; i < COUNT_OF(operators); i++) {
        if (operators[i].level != level || !parser_accept(parser, operators[i].text))
            continue;
        *operation = (enum operator_kind)i;
        if (*operation == OPERATOR_NOT_IN)
            parser_expect(parser, "in");
        return true;
    }
    return false;
}

static struct node *constant(struct parser *parser, struct value value)
{
    struct node *node = parser_node(parser, NODE_CONSTANT);
    node->constant = value;
    return node;
}

static struct node *wrap(struct parser *parser, enum node_kind kind, struct node *subject)
{
    struct node *node = parser_node(parser, kind);
    node->subject = subject;
    return node;
}

static struct node *parse_number(struct parser *parser)
{
    const struct lexeme *lexeme = parser_peek(parser, 0);
    struct value number = value_integer(0);
    if (!python_parse_integer(lexeme->text, &number.integer)) {
        number.kind = VALUE_REAL;
        if (!python_parse_real(lexeme->text, &number.real))
            parser_unexpected(parser, "a shorter number");
    }
    parser->position++;
    return constant(parser, number);
}

/* Strings side by side are one. */
static struct node *parse_strings(struct parser *parser)
{
    size_t size = 0, count = 0;
    for (; parser_peek(parser, count)->kind == LEXEME_STRING; count++)
        size += parser_peek(parser, count)->text.size;
    char *joined = arena_allocate(parser->compilation->arena, size + 1, 1);
    if (!compilation_check(parser->compilation, joined))
        return &parser->spare;
    for (size_t filled = 0; count--; parser->position++) {
        struct text_view part = parser_peek(parser, 0)->text;
        memcpy(joined + filled, part.data, part.size);
        filled += part.size;
    }
    return constant(parser, value_text((struct text_view){joined, size}));
}

static struct node *parse_name(struct parser *parser)
{
    if (parser_accept(parser, "true") || parser_accept(parser, "True"))
        return constant(parser, value_boolean(true));
    if (parser_accept(parser, "false") || parser_accept(parser, "False"))
        return constant(parser, value_boolean(false));
    if (parser_accept(parser, "none") || parser_accept(parser, "None"))
        return constant(parser, VALUE_OF_NONE);
    struct node *node = parser_node(parser, NODE_VARIABLE);
    node->name = parser_expect_name(parser);
    return node;
}

static struct node *parse_collection(struct parser *parser, enum node_kind kind,
                                     const char *closing)
{
    struct node *node = parser_node(parser, kind), **tail = &node->items;
    while (parser_list_continues(parser, !node->items, closing)) {
        node_append(&tail, parse_expression(parser));
        if (kind == NODE_DICT) {
            parser_expect(parser, ":");
            node_append(&tail, parse_expression(parser));
        }
    }
    return node;
}

static struct node *parse_primary(struct parser *parser)
{
    enum lexeme_kind kind = parser_peek(parser, 0)->kind;
    if (kind == LEXEME_NAME)
        return parse_name(parser);
    if (kind == LEXEME_STRING)
        return parse_strings(parser);
    if (kind == LEXEME_NUMBER)
        return parse_number(parser);
    if (parser_accept(parser, "["))
        return parse_collection(parser, NODE_LIST, "]");
    if (parser_accept(parser, "{"))
        return parse_collection(parser, NODE_DICT, "}");
    if (!parser_accept(parser, "(")) {
        parser_unexpected(parser, "an expression");
        return &parser->spare;
    }
    if (parser_accept(parser, ")"))
        return parser_node(parser, NODE_TUPLE);
    struct node *inner = parse_tuple(parser, true);
    parser_expect(parser, ")");
    return inner;
}

/* After the "(". */
static struct node *parse_arguments(struct parser *parser)
{
    struct node *arguments = NULL, **tail = &arguments;
    while (parser_list_continues(parser, !arguments, ")")) {
        bool spreads = parser_accept(parser, "**");
        if (!spreads && !lexeme_is(parser_peek(parser, 1), "=")) {
            node_append(&tail, parse_expression(parser));
            continue;
        }
        struct node *keyword = parser_node(parser, NODE_KEYWORD);
        if (!spreads) {
            keyword->name = parser_expect_name(parser);
            parser_expect(parser, "=");
        }
        keyword->operand = parse_expression(parser);
        node_append(&tail, keyword);
    }
    return arguments;
}

static struct node *parse_slice_bound(struct parser *parser)
{
    const struct lexeme *next = parser_peek(parser, 0);
    return lexeme_is(next, ":") || lexeme_is(next, "]") ? constant(parser, VALUE_OF_NONE)
                                                        : parse_expression(parser);
}

/* After the "[". */
static struct node *parse_subscript(struct parser *parser, struct node *subject)
{
    struct node *node = wrap(parser, NODE_SUBSCRIPT, subject), *first = parse_slice_bound(parser);
    if (parser_accept(parser, ":")) {
        struct node **tail = &node->items;
        node->kind = NODE_SLICE;
        node_append(&tail, first);
        node_append(&tail, parse_slice_bound(parser));
        parser_accept(parser, ":");
        node_append(&tail, parse_slice_bound(parser));
    } else {
        node->operand = first;
    }
    parser_expect(parser, "]");
    return node;
}

static struct node *parse_postfix(struct parser *parser, struct node *node)
{
    for (;;) {
        if (parser_accept(parser, "[")) {
            node = parse_subscript(parser, node);
        } else if (parser_accept(parser, "(")) {
            node = wrap(parser, NODE_CALL, node);
            node->items = parse_arguments(parser);
        } else if (!parser_accept(parser, ".")) {
            return node;
        } else if (parser_peek(parser, 0)->kind == LEXEME_NUMBER) {
            node = wrap(parser, NODE_SUBSCRIPT, node);
            node->operand = parse_number(parser);
        } else {
            node = wrap(parser, NODE_ATTRIBUTE, node);
            node->name = parser_expect_name(parser);
        }
    }
}

struct node *parse_filter(struct parser *parser, struct node *subject)
{
    struct node *node = wrap(parser, NODE_FILTER, subject);
    node->name = parser_expect_name(parser);
    if (parser_accept(parser, "("))
        node->items = parse_arguments(parser);
    return node;
}

/* As in `x is divisibleby 3`. */
static bool starts_bare_argument(const struct lexeme *lexeme)
{
    if (lexeme->kind == LEXEME_NAME)
        return !lexeme_is(lexeme, "else") && !lexeme_is(lexeme, "or") && !lexeme_is(lexeme, "and");
    return lexeme->kind == LEXEME_STRING || lexeme->kind == LEXEME_NUMBER ||
           lexeme_is(lexeme, "[") || lexeme_is(lexeme, "{");
}

/* After the "is". */
static struct node *parse_test(struct parser *parser, struct node *subject)
{
    bool negated = parser_accept(parser, "not");
    struct node *node = wrap(parser, NODE_TEST, subject);
    node->name = parser_expect_name(parser);
    if (parser_accept(parser, "("))
        node->items = parse_arguments(parser);
    else if (starts_bare_argument(parser_peek(parser, 0)))
        node->items = parse_postfix(parser, parse_primary(parser));
    return negated ? wrap(parser, NODE_NOT, node) : node;
}

/* A sign binds tighter than filters and "**", unlike in Python. */
static struct node *parse_signed(struct parser *parser)
{
    enum operator_kind sign;
    if (!accept_operator(parser, LEVEL_SUM, &sign))
        return parse_postfix(parser, parse_primary(parser));
    struct node *node = wrap(parser, NODE_BINARY, constant(parser, value_integer(0)));
    node->operation = sign;
    parser_descend(parser);
    node->operand = parse_signed(parser);
    parser->depth--;
    return node;
}

static struct node *parse_filtered(struct parser *parser)
{
    for (struct node *node = parse_signed(parser);;) {
        if (parser_accept(parser, "|"))
            node = parse_filter(parser, node);
        else if (parser_accept(parser, "is"))
            node = parse_test(parser, node);
        else
            return node;
    }
}

static struct node *parse_level(struct parser *parser, enum level level)
{
    if (level == LEVEL_UNARY)
        return parse_filtered(parser);
    if (level == LEVEL_NOT && parser_accept(parser, "not")) {
        parser_descend(parser);
        struct node *node = wrap(parser, NODE_NOT, parse_level(parser, LEVEL_NOT));
        parser->depth--;
        return node;
    }
    struct node *node = parse_level(parser, level + 1), **comparisons = NULL;
    for (enum operator_kind operation; accept_operator(parser, level, &operation);) {
        struct node *binary = parser_node(parser, NODE_BINARY);
        binary->operation = operation;
        binary->operand = parse_level(parser, level + 1);
        if (level != LEVEL_COMPARISON) {
            binary->subject = node;
            node = binary;
            continue;
        }
        if (!comparisons) {
            node = wrap(parser, NODE_COMPARISON, node);
            comparisons = &node->items;
        }
        node_append(&comparisons, binary);
    }
    return node;
}

struct node *parse_expression(struct parser *parser)
{
    parser_descend(parser);
    struct node *node = parse_level(parser, LEVEL_OR);
    while (parser_accept(parser, "if")) {
        node = wrap(parser, NODE_CONDITIONAL, node);
        node->condition = parse_level(parser, LEVEL_OR);
        if (parser_accept(parser, "else"))
            node->operand = parse_expression(parser);
    }
    parser->depth--;
    return node;
}

struct node *parse_tuple(struct parser *parser, bool conditional)
{
    struct node *first = conditional ? parse_expression(parser) : parse_level(parser, LEVEL_OR);
    if (!lexeme_is(parser_peek(parser, 0), ","))
        return first;
    struct node *tuple = parser_node(parser, NODE_TUPLE), **tail = &tuple->items;
    node_append(&tail, first);
    while (parser_accept(parser, ",") && parser_peek(parser, 0)->kind != LEXEME_CLOSE &&
           !lexeme_is(parser_peek(parser, 0), ")"))
        node_append(&tail, conditional ? parse_expression(parser) : parse_level(parser, LEVEL_OR));
    return tuple;
}
