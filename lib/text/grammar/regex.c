/* An anchor or a lookahead restricts all that follows it. So the parts that hold one stay a tree,
 * which is built from its end once the whole pattern is read. */
#include "text/grammar/regex.h"

#include "base/arena.h"
#include "base/text.h"
#include "text/grammar/characters.h"
#include "text/grammar/regular.h"
#include "text/grammar/scanner.h"

#include <stdlib.h>
#include <utf8proc.h>

#define SEVERAL UINT32_MAX

enum part_kind {
    PART_PLAIN,
    PART_START,
    PART_END,
    PART_AHEAD,
    PART_NOT_AHEAD,
    PART_SEQUENCE,
    PART_CHOICE,
};

struct part {
    enum part_kind kind;
    node_id node;             /* if it is plain */
    struct part *last, *left; /* its last child, and the child of its parent before it */
    bool may_be_empty, may_consume;
    bool may_be_first, may_be_later; /* in the text; set while building */
};

struct parser {
    struct scanner scanner;
    struct grammar *grammar;
    struct arena arena;
    size_t depth;
};

static struct part plain(node_id node, bool may_be_empty, bool may_consume)
{
    return (struct part){.node = node, .may_be_empty = may_be_empty, .may_consume = may_consume};
}

/* \p{L} or \p{Lu}: one of Unicode's general categories. */
static void add_category(struct parser *parser, struct character_set *set)
{
    struct scanner *scanner = &parser->scanner;
    char name[3] = "";
    scanner_expect(scanner, "{");
    for (size_t i = 0; i < 2 && ascii_is_letter((char)scanner_peek(scanner)); i++)
        name[i] = (char)scanner_character(scanner);
    bool closed = *name && scanner_skip(scanner, "}");
    if (closed && effort_spend(scanner->effort, LAST_CHARACTER / 4)) {
        for (uint32_t code = 0, first = 0; code <= LAST_CHARACTER + 1; code++) {
            const char *category = utf8proc_category_string((int32_t)code);
            if (code <= LAST_CHARACTER && *category == *name &&
                (!name[1] || category[1] == name[1]))
                continue;
            if (first < code)
                characters_add(set, first, code - 1, scanner->effort);
            first = code + 1;
        }
    }
    if (!set->count)
        scanner_fail(scanner, "\\p is supported only with a general category, such as L or Lu");
}

static void add_class(struct parser *parser, struct character_set *set, char letter)
{
    static const uint16_t digits[] = {'0', '9', 0};
    static const uint16_t word[] = {'0', '9', 'A', 'Z', '_', '_', 'a', 'z', 0};
    static const uint16_t spaces[] = {'\t',   '\r',   ' ',    ' ',    0xa0,   0xa0,   0x1680,
                                      0x1680, 0x2000, 0x200a, 0x2028, 0x2029, 0x202f, 0x202f,
                                      0x205f, 0x205f, 0x3000, 0x3000, 0xfeff, 0xfeff, 0};
    struct effort *effort = parser->scanner.effort;
    struct character_set members = {0};
    char kind = ascii_lower(letter);
    if (kind == 'p')
        add_category(parser, &members);
    else
        for (const uint16_t *at = kind == 'd' ? digits : kind == 'w' ? word : spaces; *at; at += 2)
            characters_add(&members, at[0], at[1], effort);
    if (letter != kind)
        characters_invert(&members, effort);
    for (size_t i = 0; i < members.count; i++)
        characters_add(set, members.ranges[i].first, members.ranges[i].last, effort);
    free(members.ranges);
}

/* One character; or SEVERAL, after adding them to the set. */
static uint32_t read_member(struct parser *parser, struct character_set *set)
{
    static const char letters[] = "tnrfv0", meanings[] = "\t\n\r\f\v";
    struct scanner *scanner = &parser->scanner;
    if (!scanner_skip(scanner, "\\"))
        return scanner_character(scanner);
    if (scanner_skip(scanner, "u{")) {
        uint32_t code = scanner_hex(scanner, 1, 6);
        scanner_expect(scanner, "}");
        return code;
    }
    uint32_t code = scanner_character(scanner);
    char letter = (char)(code < 0x80 ? code : 0);
    if (!ascii_is_letter(letter) && !ascii_is_digit(letter))
        return code;
    if (letter == 'x' || letter == 'u')
        return letter == 'x' ? scanner_hex(scanner, 2, 2) : scanner_utf16(scanner);
    const char *found = strchr(letters, letter);
    if (found)
        return (uint8_t)meanings[found - letters];
    if (strchr("dwsp", ascii_lower(letter)))
        add_class(parser, set, letter);
    else
        scanner_fail(scanner, "\\%c is not supported", letter);
    return SEVERAL;
}

static void read_brackets(struct parser *parser, struct character_set *set)
{
    struct scanner *scanner = &parser->scanner;
    bool inverted = scanner_skip(scanner, "^");
    while (scanner_peek(scanner) != ']' && scanner_peek(scanner) != END_OF_TEXT) {
        uint32_t first = read_member(parser, set), last = first;
        if (first == SEVERAL)
            continue;
        if (scanner_skip(scanner, "-")) {
            last = scanner_peek(scanner) == ']' ? SEVERAL : read_member(parser, set);
            if (last == SEVERAL)
                characters_add(set, '-', '-', scanner->effort);
            if (last < first)
                scanner_fail(scanner, "the range is in the wrong order");
        }
        characters_add(set, first, last == SEVERAL ? first : last, scanner->effort);
    }
    scanner_expect(scanner, "]");
    if (inverted)
        characters_invert(set, scanner->effort);
}

static node_id read_characters(struct parser *parser)
{
    struct scanner *scanner = &parser->scanner;
    struct character_set set = {0};
    if (scanner_skip(scanner, "[")) {
        read_brackets(parser, &set);
    } else if (scanner_skip(scanner, ".")) {
        characters_add(&set, '\n', '\n', scanner->effort);
        characters_add(&set, '\r', '\r', scanner->effort);
        characters_add(&set, 0x2028, 0x2029, scanner->effort);
        characters_invert(&set, scanner->effort);
    } else {
        uint32_t code = read_member(parser, &set);
        if (code != SEVERAL)
            return grammar_symbol(parser->grammar, code);
    }
    return characters_take(parser->grammar, &set, AS_CODE_POINTS);
}

static void add_child(struct parser *parser, struct part *parent, struct part child)
{
    struct part *copy = arena_allocate(&parser->arena, 1, sizeof *copy);
    effort_check_memory(parser->scanner.effort, copy);
    if (!copy || !effort_spend(parser->scanner.effort, 64))
        return;
    *copy = child;
    copy->left = parent->last;
    parent->last = copy;
}

/* Adds `next` to a sequence or a choice, which stays plain while all its members are. */
static void join(struct parser *parser, struct part *all, enum part_kind kind, struct part next)
{
    node_id (*combine)(struct grammar *, node_id, node_id) =
        kind == PART_CHOICE ? grammar_choice : grammar_sequence;
    if (all->kind == PART_PLAIN && next.kind == PART_PLAIN) {
        all->node = combine(parser->grammar, all->node, next.node);
    } else {
        if (all->kind == PART_PLAIN)
            add_child(parser, all, *all);
        all->kind = kind;
        add_child(parser, all, next);
    }
    all->may_consume |= next.may_consume;
    all->may_be_empty = kind == PART_CHOICE ? all->may_be_empty || next.may_be_empty
                                            : all->may_be_empty && next.may_be_empty;
}

static struct part read_choice(struct parser *parser);

static struct part read_group(struct parser *parser)
{
    struct scanner *scanner = &parser->scanner;
    struct part look = {.may_be_empty = true};
    if (scanner_skip(scanner, "?="))
        look.kind = PART_AHEAD;
    else if (scanner_skip(scanner, "?!"))
        look.kind = PART_NOT_AHEAD;
    else if (scanner_skip(scanner, "?<=") || scanner_skip(scanner, "?<!"))
        scanner_fail(scanner, "lookbehind is not supported");
    else if (scanner_skip(scanner, "?<") || scanner_skip(scanner, "?P<"))
        while (scanner_character(scanner) != '>' && !effort_failed(scanner->effort))
            continue;
    else if (!scanner_skip(scanner, "?:") && scanner_peek(scanner) == '?')
        scanner_fail(scanner, "flags and other groups that start with ? are not supported");
    if (++parser->depth > MAX_NESTING)
        scanner_fail(scanner, "groups may nest %d deep at most", MAX_NESTING);
    struct part inner = read_choice(parser);
    parser->depth--;
    scanner_expect(scanner, ")");
    if (look.kind == PART_PLAIN)
        return inner;
    add_child(parser, &look, inner);
    return look;
}

static struct part read_repeated(struct parser *parser)
{
    struct scanner *scanner = &parser->scanner;
    uint32_t least, most;
    if (scanner_quantifier(scanner, &least, &most))
        scanner_fail(scanner, "there is nothing to repeat");
    if (scanner_skip(scanner, "^") || scanner_skip(scanner, "\\A"))
        return (struct part){.kind = PART_START, .may_be_empty = true};
    if (scanner_skip(scanner, "$") || scanner_skip(scanner, "\\Z") || scanner_skip(scanner, "\\z"))
        return (struct part){.kind = PART_END, .may_be_empty = true};
    struct part part = scanner_skip(scanner, "(") ? read_group(parser)
                                                  : plain(read_characters(parser), false, true);
    if (!scanner_quantifier(scanner, &least, &most))
        return part;
    scanner_skip(scanner, "?"); /* being lazy changes what is captured, not what matches */
    if (part.kind == PART_PLAIN)
        return plain(grammar_repeat(parser->grammar, part.node, least, most),
                     part.may_be_empty || !least, part.may_consume);
    if (most != 1)
        scanner_fail(scanner, "an anchor or a lookahead cannot be repeated");
    struct part optional = plain(least ? NOTHING : EMPTY, !least, false);
    join(parser, &optional, PART_CHOICE, part);
    return optional;
}

static struct part read_choice(struct parser *parser)
{
    struct part choice = plain(NOTHING, false, false);
    do {
        struct part sequence = plain(EMPTY, true, false);
        for (int next;
             (next = scanner_peek(&parser->scanner)) != END_OF_TEXT && next != '|' && next != ')';)
            join(parser, &sequence, PART_SEQUENCE, read_repeated(parser));
        join(parser, &choice, PART_CHOICE, sequence);
    } while (scanner_skip(&parser->scanner, "|"));
    return choice;
}

/* Tells each child whether text can have come before it. */
static void place_children(struct part *part)
{
    size_t solid = 0, consuming = 0;
    for (struct part *child = part->last; child; child = child->left) {
        solid += !child->may_be_empty;
        consuming += child->may_consume;
    }
    for (struct part *child = part->last; child; child = child->left) {
        solid -= !child->may_be_empty;
        consuming -= child->may_consume;
        child->may_be_first = part->may_be_first && (part->kind != PART_SEQUENCE || !solid);
        child->may_be_later = part->may_be_later || (part->kind == PART_SEQUENCE && consuming);
    }
}

/* The part, and then `rest` to the end of the text. */
static node_id build(struct parser *parser, struct part *part, node_id rest)
{
    struct grammar *grammar = parser->grammar;
    node_id any = NOTHING;
    if (!effort_spend(grammar->effort, 1))
        return NOTHING;
    place_children(part);
    switch (part->kind) {
    case PART_PLAIN:
        return grammar_sequence(grammar, part->node, rest);
    case PART_START:
        if (part->may_be_first && part->may_be_later)
            scanner_fail(&parser->scanner, "^ is not supported after something optional");
        return part->may_be_first ? rest : NOTHING;
    case PART_END:
        return grammar_analyse(grammar) && grammar->facts[rest].nullable ? EMPTY : NOTHING;
    case PART_AHEAD:
    case PART_NOT_AHEAD:
        any = build(parser, part->last, grammar_any_text(grammar));
        return (part->kind == PART_AHEAD ? regular_intersect : regular_subtract)(grammar, rest,
                                                                                 any);
    case PART_SEQUENCE:
        for (struct part *child = part->last; child; child = child->left)
            rest = build(parser, child, rest);
        return rest;
    case PART_CHOICE:
        for (struct part *child = part->last; child; child = child->left)
            any = grammar_choice(grammar, any, build(parser, child, rest));
        break;
    }
    return any;
}

static node_id compile(struct grammar *grammar, struct text_view pattern, bool whole)
{
    struct parser parser = {{grammar->effort, pattern, 0, "the pattern"}, grammar, {0}, 0};
    struct part part = read_choice(&parser);
    if (scanner_peek(&parser.scanner) != END_OF_TEXT)
        scanner_fail(&parser.scanner, "this ) closes nothing");
    node_id around = whole ? EMPTY : grammar_any_text(grammar);
    part.may_be_first = true;
    node_id node = build(&parser, &part, around);
    if (!whole) {
        part.may_be_first = false;
        part.may_be_later = true;
        node_id later = CHAIN(grammar, around, grammar_range(grammar, 0, LAST_CHARACTER),
                              build(&parser, &part, around));
        node = grammar_choice(grammar, node, later);
    }
    arena_free(&parser.arena);
    return node;
}

node_id regex_whole(struct grammar *grammar, struct text_view pattern)
{
    return compile(grammar, pattern, true);
}

node_id regex_within(struct grammar *grammar, struct text_view pattern)
{
    return compile(grammar, pattern, false);
}
