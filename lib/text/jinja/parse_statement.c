#include "text/jinja/parser.h"

#include <stdlib.h>

static struct node *parse_body(struct parser *parser);

static void parse_end(struct parser *parser, const char *name)
{
    parser_expect(parser, name);
    parser_expect(parser, "%}");
}

/* The end of the tag, and the statements up to the name of the next tag that is not their own. */
static struct node *parse_block(struct parser *parser)
{
    parser_accept(parser, ":");
    parser_expect(parser, "%}");
    struct node *body = parse_body(parser);
    parser_accept(parser, "{%");
    return body;
}

static struct node *parse_target(struct parser *parser);

static struct node *parse_single_target(struct parser *parser)
{
    if (parser_accept(parser, "(")) {
        parser_descend(parser);
        struct node *inner = parse_target(parser);
        parser->depth--;
        parser_expect(parser, ")");
        return inner;
    }
    struct node *variable = parser_node(parser, NODE_VARIABLE);
    variable->name = parser_expect_name(parser);
    if (!parser_accept(parser, "."))
        return variable;
    struct node *attribute = parser_node(parser, NODE_ATTRIBUTE);
    attribute->subject = variable;
    attribute->name = parser_expect_name(parser);
    return attribute;
}

static struct node *parse_target(struct parser *parser)
{
    struct node *first = parse_single_target(parser);
    if (!lexeme_is(parser_peek(parser, 0), ","))
        return first;
    struct node *tuple = parser_node(parser, NODE_TUPLE), **tail = &tuple->items;
    node_append(&tail, first);
    while (parser_accept(parser, ","))
        node_append(&tail, parse_single_target(parser));
    return tuple;
}

static void parse_if(struct parser *parser, struct node *node)
{
    for (;;) {
        node->condition = parse_tuple(parser, false);
        node->body = parse_block(parser);
        if (!parser_accept(parser, "elif"))
            break;
        node = node->otherwise = parser_node(parser, NODE_IF);
    }
    if (parser_accept(parser, "else"))
        node->otherwise = parse_block(parser);
    parse_end(parser, "endif");
}

static void parse_for(struct parser *parser, struct node *node)
{
    node->target = parse_target(parser);
    parser_expect(parser, "in");
    node->subject = parse_tuple(parser, false);
    if (parser_accept(parser, "if"))
        node->condition = parse_expression(parser);
    parser->open_loops++;
    node->body = parse_block(parser);
    parser->open_loops--;
    if (parser_accept(parser, "else"))
        node->otherwise = parse_block(parser);
    parse_end(parser, "endfor");
}

static void parse_capture(struct parser *parser, struct node *node, const char *end)
{
    while (parser_accept(parser, "|"))
        node->subject = parse_filter(parser, node->subject);
    node->body = parse_block(parser);
    parse_end(parser, end);
}

static void parse_set(struct parser *parser, struct node *node)
{
    node->target = parse_target(parser);
    if (!parser_accept(parser, "=")) {
        node->kind = NODE_CAPTURE;
        parse_capture(parser, node, "endset");
        return;
    }
    node->subject = parse_tuple(parser, true);
    parser_expect(parser, "%}");
}

static void parse_filter_block(struct parser *parser, struct node *node)
{
    node->subject = parse_filter(parser, NULL);
    parse_capture(parser, node, "endfilter");
}

/* It marks the assistant's words for training, which changes no text. */
static void parse_generation(struct parser *parser, struct node *node)
{
    parse_capture(parser, node, "endgeneration");
}

static void parse_macro(struct parser *parser, struct node *node)
{
    node->name = parser_expect_name(parser);
    parser_expect(parser, "(");
    for (struct node **tail = &node->items; parser_list_continues(parser, !node->items, ")");) {
        struct node *parameter = parser_node(parser, NODE_KEYWORD);
        parameter->name = parser_expect_name(parser);
        if (parser_accept(parser, "="))
            parameter->operand = parse_expression(parser);
        node_append(&tail, parameter);
    }
    unsigned open_loops = parser->open_loops;
    parser->open_loops = 0;
    node->body = parse_block(parser);
    parser->open_loops = open_loops;
    parse_end(parser, "endmacro");
}

static void parse_loop_control(struct parser *parser, struct node *node)
{
    if (!parser->open_loops)
        compilation_fail(parser->compilation, node->line, "break or continue outside a loop");
    parser_expect(parser, "%}");
}

static struct node *parse_statement(struct parser *parser)
{
    static const struct {
        const char *name;
        enum node_kind kind;
        void (*parse)(struct parser *parser, struct node *node);
    } statements[] = {
        {"if", NODE_IF, parse_if},
        {"for", NODE_FOR, parse_for},
        {"set", NODE_SET, parse_set},
        {"macro", NODE_MACRO, parse_macro},
        {"filter", NODE_CAPTURE, parse_filter_block},
        {"generation", NODE_CAPTURE, parse_generation},
        {"break", NODE_BREAK, parse_loop_control},
        {"continue", NODE_CONTINUE, parse_loop_control},
    };
    for (size_t i = 0; i < COUNT_OF(statements); i++) {
        if (parser_accept(parser, statements[i].name)) {
            struct node *node = parser_node(parser, statements[i].kind);
            statements[i].parse(parser, node);
            return node;
        }
    }
    parser_unexpected(parser, "if, for, set, macro, filter, generation, raw, break or continue");
    return &parser->spare;
}

static struct node *parse_output(struct parser *parser)
{
    struct node *node = parser_node(parser, NODE_OUTPUT);
    if (parser_accept(parser, "{{")) {
        node->subject = parse_tuple(parser, true);
        parser_expect(parser, "}}");
    } else {
        node->subject = parser_node(parser, NODE_CONSTANT);
        node->subject->constant = value_text(parser_peek(parser, 0)->text);
        parser->position++;
    }
    return node;
}

static bool at_end_of_body(const struct parser *parser)
{
    const struct lexeme *name = parser_peek(parser, 1);
    if (parser_peek(parser, 0)->kind != LEXEME_OPEN_STATEMENT)
        return parser_peek(parser, 0)->kind == LEXEME_END;
    return lexeme_is(name, "else") || lexeme_is(name, "elif") ||
           view_starts_with(name->text, view_of("end"));
}

static struct node *parse_body(struct parser *parser)
{
    struct node *body = NULL, **tail = &body;
    parser_descend(parser);
    while (!at_end_of_body(parser))
        node_append(&tail,
                    parser_accept(parser, "{%") ? parse_statement(parser) : parse_output(parser));
    parser->depth--;
    return body;
}

static struct node *parse_template(struct compilation *compilation)
{
    struct parser parser = {.compilation = compilation};
    struct node *body = parse_body(&parser);
    if (parser_accept(&parser, "{%"))
        compilation_fail(compilation, parser_peek(&parser, 0)->line, "\"%.*s\" closes nothing",
                         VIEW_FORMAT(parser_peek(&parser, 0)->text));
    return compilation_ok(compilation) ? body : NULL;
}

clinfer_status jinja_compile(struct text_view source, const char *origin,
                             struct jinja_template **compiled, clinfer_error *error)
{
    *compiled = NULL;
    if (source.size > JINJA_MAX_SOURCE_BYTES)
        return FAIL(error, CLINFER_ERROR_INPUT, origin, "the chat template is larger than %zu MiB",
                    JINJA_MAX_SOURCE_BYTES / MIB);
    struct jinja_template *created = calloc(1, sizeof *created);
    if (!created)
        return FAIL_MEMORY(error, origin);
    struct compilation compilation = {.arena = &created->arena, .origin = origin};
    created->origin = compilation_check(&compilation, arena_printf(&created->arena, "%s", origin));
    lex_template(&compilation, source);
    if (compilation_ok(&compilation))
        created->body = parse_template(&compilation);
    free(compilation.lexemes);
    if (compilation_ok(&compilation))
        *compiled = created;
    else
        jinja_free(created);
    return latch_report(&compilation.latch, error);
}

void jinja_free(struct jinja_template *compiled)
{
    if (!compiled)
        return;
    arena_free(&compiled->arena);
    free(compiled);
}
