#include "text/grammar/gbnf.h"

#include "base/text.h"
#include "base/utf8.h"
#include "text/grammar/characters.h"
#include "text/grammar/scanner.h"

#include <stdlib.h>

#define MAX_NAME 255
#define STEPS_FOR_A_NAME 64

struct parser {
    struct scanner scanner;
    struct grammar *grammar;
    const struct gbnf_options *options;
    json_t *rules;     /* their nodes, by name */
    json_t *undefined; /* where each was first used */
    size_t depth;
};

static void skip_space(struct scanner *scanner)
{
    bool comment = false;
    for (int next; (next = scanner_peek(scanner)) != END_OF_TEXT; scanner->at++) {
        comment = next == '#' || (comment && next != '\n' && next != '\r');
        if (!comment && next != ' ' && next != '\t' && next != '\n' && next != '\r')
            return;
    }
}

static bool read_name(struct scanner *scanner, char name[MAX_NAME + 1])
{
    size_t size = 0;
    for (char next; ascii_is_letter(next = (char)scanner_peek(scanner)) || ascii_is_digit(next) ||
                    next == '-' || next == '_';
         scanner->at++) {
        if (size == MAX_NAME)
            scanner_fail(scanner, "a name may have %d characters at most", MAX_NAME);
        else
            name[size++] = next;
    }
    name[size] = '\0';
    return size > 0;
}

static node_id find_rule(struct parser *parser, const char *name, size_t at)
{
    const json_t *known = json_object_get(parser->rules, name);
    if (known || !effort_spend(parser->scanner.effort, STEPS_FOR_A_NAME))
        return (node_id)json_integer_value(known);
    node_id rule = grammar_rule(parser->grammar, view_of(name));
    effort_check_memory(
        parser->scanner.effort,
        json_object_set_new(parser->rules, name, json_integer(rule)) == 0 &&
            json_object_set_new(parser->undefined, name, json_integer((json_int_t)at)) == 0);
    return rule;
}

static uint32_t read_character(struct scanner *scanner)
{
    static const char letters[] = "tnrbf\\\"/[]-^'", meanings[] = "\t\n\r\b\f\\\"/[]-^'";
    if (!scanner_skip(scanner, "\\"))
        return scanner_character(scanner);
    if (scanner_skip(scanner, "x"))
        return scanner_hex(scanner, 2, 2);
    if (scanner_skip(scanner, "u"))
        return scanner_utf16(scanner);
    if (scanner_skip(scanner, "U"))
        return scanner_hex(scanner, 8, 8);
    const char *found = memchr(letters, scanner_peek(scanner), sizeof letters - 1);
    if (!found) {
        scanner_fail(scanner, "this escape is unknown");
        return 0;
    }
    scanner->at++;
    return (uint8_t)meanings[found - letters];
}

static node_id read_literal(struct parser *parser)
{
    struct scanner *scanner = &parser->scanner;
    struct bytes text = {0};
    while (scanner_peek(scanner) != '"' && scanner_peek(scanner) != END_OF_TEXT)
        utf8_append(&text, (int32_t)read_character(scanner));
    scanner_expect(scanner, "\"");
    effort_check_memory(scanner->effort, !text.failed);
    node_id node = EMPTY;
    struct ids symbols = {0};
    if (parser->options->parse_special)
        token_symbols_of(parser->options->trie->tokenizer, view_of_bytes(&text), &symbols,
                         scanner->effort);
    else
        node = grammar_literal(parser->grammar, view_of_bytes(&text));
    for (size_t i = symbols.count; i--;)
        node = grammar_sequence(parser->grammar, grammar_symbol(parser->grammar, symbols.items[i]),
                                node);
    free(symbols.items);
    bytes_free(&text);
    return node;
}

static node_id read_brackets(struct parser *parser)
{
    struct scanner *scanner = &parser->scanner;
    struct character_set set = {0};
    bool inverted = scanner_skip(scanner, "^");
    while (scanner_peek(scanner) != ']' && scanner_peek(scanner) != END_OF_TEXT) {
        uint32_t first = read_character(scanner), last = first;
        bool dash = scanner_skip(scanner, "-");
        if (dash && scanner_peek(scanner) == ']')
            characters_add(&set, '-', '-', scanner->effort);
        else if (dash && (last = read_character(scanner)) < first)
            scanner_fail(scanner, "the range is in the wrong order");
        characters_add(&set, first, last, scanner->effort);
    }
    scanner_expect(scanner, "]");
    if (inverted)
        characters_invert(&set, scanner->effort);
    return characters_take(parser->grammar, &set, AS_UTF8);
}

/* <[ID]>, or a token that is spelled <so>. */
static int32_t find_token(struct parser *parser, struct text_view name)
{
    const struct token_trie *trie = parser->options->trie;
    if (view_starts_with(name, view_of("<[")) && ascii_is_digit(name.data[2])) {
        size_t id = 0, at = 2;
        while (ascii_is_digit(name.data[at]) && id < trie->token_count)
            id = id * 10 + (size_t)(name.data[at++] - '0');
        bool good = id < trie->token_count && view_is(view_slice(name, at, name.size), "]>");
        return good ? (int32_t)id : NO_TOKEN;
    }
    struct token_list tokens = {0};
    if (effort_spend(parser->scanner.effort, 64 + 8 * name.size))
        tokenizer_encode(trie->tokenizer, name, &(struct encode_options){.parse_special = true},
                         &tokens, &parser->scanner.effort->error);
    int32_t token = tokens.count ? tokens.ids[tokens.count - 1] : NO_TOKEN;
    token_list_free(&tokens);
    return view_equal(tokenizer_bytes(trie->tokenizer, token), name) ? token : NO_TOKEN;
}

static node_id read_token(struct parser *parser)
{
    struct scanner *scanner = &parser->scanner;
    struct grammar *grammar = parser->grammar;
    bool inverted = scanner_skip(scanner, "!");
    size_t start = scanner->at;
    scanner_expect(scanner, "<");
    while (scanner_character(scanner) != '>')
        if (effort_failed(scanner->effort))
            return NOTHING;
    struct text_view name = view_slice(scanner->text, start, scanner->at);
    int32_t token = find_token(parser, name);
    if (token == NO_TOKEN) {
        scanner->at = start;
        scanner_fail(scanner, "%.*s is not a token of this model", VIEW_FORMAT(name));
        return NOTHING;
    }
    uint32_t symbol = token_symbol(parser->options->trie->tokenizer, token);
    if (!inverted)
        return grammar_symbol(grammar, symbol);
    return grammar_choice(grammar, grammar_range(grammar, FIRST_TOKEN, symbol - 1),
                          grammar_range(grammar, symbol + 1, LAST_SYMBOL));
}

static node_id read_choice(struct parser *parser);

/* False where a sequence ends, which it also does before the next rule. */
static bool read_item(struct parser *parser, node_id *item)
{
    struct scanner *scanner = &parser->scanner;
    size_t start = scanner->at;
    if (scanner_skip(scanner, "\"")) {
        *item = read_literal(parser);
    } else if (scanner_skip(scanner, "[")) {
        *item = read_brackets(parser);
    } else if (scanner_skip(scanner, ".")) {
        *item = characters_range(parser->grammar, 0, LAST_CHARACTER, AS_UTF8);
    } else if (scanner_peek(scanner) == '<' || scanner_peek(scanner) == '!') {
        *item = read_token(parser);
    } else if (scanner_skip(scanner, "(")) {
        if (++parser->depth > MAX_NESTING)
            scanner_fail(scanner, "groups may nest %d deep at most", MAX_NESTING);
        *item = read_choice(parser);
        parser->depth--;
        scanner_expect(scanner, ")");
    } else {
        char name[MAX_NAME + 1];
        bool named = read_name(scanner, name);
        skip_space(scanner);
        if (!named || scanner_skip(scanner, "::=")) {
            scanner->at = start;
            return false;
        }
        *item = find_rule(parser, name, start);
    }
    return true;
}

static node_id read_choice(struct parser *parser)
{
    struct scanner *scanner = &parser->scanner;
    node_id choice = NOTHING;
    do {
        node_id sequence = EMPTY, item;
        for (skip_space(scanner); read_item(parser, &item);) {
            uint32_t least, most;
            for (skip_space(scanner); scanner_quantifier(scanner, &least, &most);
                 skip_space(scanner))
                item = grammar_repeat(parser->grammar, item, least, most);
            sequence = grammar_sequence(parser->grammar, sequence, item);
        }
        choice = grammar_choice(parser->grammar, choice, sequence);
    } while (scanner_skip(scanner, "|"));
    return choice;
}

static void read_rule(struct parser *parser)
{
    struct scanner *scanner = &parser->scanner;
    char name[MAX_NAME + 1];
    if (!read_name(scanner, name))
        scanner_fail(scanner, "expected a rule, as in: root ::= \"yes\" | \"no\"");
    node_id rule = find_rule(parser, name, scanner->at);
    if (json_object_del(parser->undefined, name) != 0)
        scanner_fail(scanner, "the rule '%s' is defined twice", name);
    skip_space(scanner);
    scanner_expect(scanner, "::=");
    grammar_define(parser->grammar, rule, read_choice(parser));
}

node_id gbnf_compile(struct grammar *grammar, struct text_view text,
                     const struct gbnf_options *options)
{
    struct parser parser = {
        .scanner = {grammar->effort, text, 0, NULL},
        .grammar = grammar,
        .options = options,
        .rules = options->given ? json_copy(options->given) : json_object(),
        .undefined = json_object(),
    };
    effort_check_memory(grammar->effort, parser.rules && parser.undefined);
    for (skip_space(&parser.scanner); scanner_peek(&parser.scanner) != END_OF_TEXT;)
        read_rule(&parser);
    void *missing = json_object_iter(parser.undefined);
    if (missing) {
        parser.scanner.at = (size_t)json_integer_value(json_object_iter_value(missing));
        scanner_fail(&parser.scanner, "the rule '%s' is not defined",
                     json_object_iter_key(missing));
    }
    node_id root = (node_id)json_integer_value(json_object_get(parser.rules, "root"));
    if (root == NOTHING)
        REFUSE(grammar->effort, "it has no rule named root");
    json_decref(parser.rules);
    json_decref(parser.undefined);
    return root;
}
