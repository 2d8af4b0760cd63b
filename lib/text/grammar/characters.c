#include "text/grammar/characters.h"

#include "base/sizes.h"
#include "base/utf8.h"

#include <stdlib.h>

#define HIGH_SURROGATE 0xd800
#define LOW_SURROGATE 0xdc00
#define PAST_SURROGATES 0xe000
#define FIRST_ASTRAL 0x10000

void characters_add(struct character_set *set, uint32_t first, uint32_t last, struct effort *effort)
{
    if (first <= last && effort_spend(effort, 8) &&
        effort_reserve(effort, &set->ranges, &set->capacity, set->count + 1, sizeof *set->ranges))
        set->ranges[set->count++] = (struct character_range){first, last};
}

static int compare_ranges(const void *a, const void *b)
{
    const struct character_range *left = a, *right = b;
    return (left->first > right->first) - (left->first < right->first);
}

static void merge_ranges(struct character_set *set)
{
    if (set->count < 2)
        return;
    qsort(set->ranges, set->count, sizeof *set->ranges, compare_ranges);
    struct character_range *kept = set->ranges;
    for (size_t i = 1; i < set->count; i++) {
        if (set->ranges[i].first > kept->last + 1)
            *++kept = set->ranges[i];
        else if (set->ranges[i].last > kept->last)
            kept->last = set->ranges[i].last;
    }
    set->count = (size_t)(kept - set->ranges) + 1;
}

void characters_invert(struct character_set *set, struct effort *effort)
{
    merge_ranges(set);
    struct character_set others = {0};
    uint32_t next = 0;
    for (size_t i = 0; i < set->count; next = set->ranges[i++].last + 1)
        if (set->ranges[i].first > next)
            characters_add(&others, next, set->ranges[i].first - 1, effort);
    characters_add(&others, next, LAST_CHARACTER, effort);
    free(set->ranges);
    *set = others;
}

node_id characters_take(struct grammar *grammar, struct character_set *set, enum spelling spelling)
{
    merge_ranges(set);
    node_id node = NOTHING;
    for (size_t i = 0; i < set->count; i++)
        node = grammar_choice(
            grammar, node,
            characters_range(grammar, set->ranges[i].first, set->ranges[i].last, spelling));
    free(set->ranges);
    *set = (struct character_set){0};
    return node;
}

typedef node_id range_fn(struct grammar *grammar, uint32_t first, uint32_t last);

/* The numbers in a range, as `count` digits of so many bits. The leading digit takes what is left.
 */
static node_id digits(struct grammar *grammar, uint32_t first, uint32_t last, unsigned count,
                      unsigned bits, range_fn *leading, range_fn *other)
{
    if (count == 1)
        return leading(grammar, first, last);
    unsigned shift = bits * (count - 1);
    uint32_t rest = (1U << shift) - 1;
    node_id node = NOTHING;
    for (uint32_t end; first <= last; first = end + 1) {
        bool whole = !(first & rest) && (first | rest) <= last;
        end = whole ? ((last + 1) & ~rest) - 1 : (uint32_t)size_min(first | rest, last);
        node_id tail = digits(grammar, first & rest, end & rest, count - 1, bits, other, other);
        node = grammar_choice(grammar, node,
                              CHAIN(grammar, leading(grammar, first >> shift, end >> shift), tail));
    }
    return node;
}

/* Adds to `*node` the part of a range that lies from `least` to `most`. */
static void add_part(struct grammar *grammar, node_id *node, struct character_range range,
                     uint32_t least, uint32_t most, range_fn *spell)
{
    least = range.first > least ? range.first : least;
    most = range.last < most ? range.last : most;
    if (least <= most)
        *node = grammar_choice(grammar, *node, spell(grammar, least, most));
}

static node_id continuation(struct grammar *grammar, uint32_t first, uint32_t last)
{
    return grammar_range(grammar, 0x80 | first, 0x80 | last);
}

static node_id utf8_of_one_length(struct grammar *grammar, uint32_t first, uint32_t last)
{
    unsigned count = first < 0x800 ? 2 : first < FIRST_ASTRAL ? 3 : 4;
    uint32_t lead = (0xf00U >> count & 0xff) << 6 * (count - 1);
    return digits(grammar, lead | first, lead | last, count, 6, grammar_range, continuation);
}

static node_id utf8(struct grammar *grammar, uint32_t first, uint32_t last)
{
    struct character_range range = {first, last};
    node_id node = NOTHING;
    add_part(grammar, &node, range, 0, 0x7f, grammar_range);
    add_part(grammar, &node, range, 0x80, 0x7ff, utf8_of_one_length);
    add_part(grammar, &node, range, 0x800, HIGH_SURROGATE - 1, utf8_of_one_length);
    add_part(grammar, &node, range, PAST_SURROGATES, FIRST_ASTRAL - 1, utf8_of_one_length);
    add_part(grammar, &node, range, FIRST_ASTRAL, LAST_CHARACTER, utf8_of_one_length);
    return node;
}

static node_id hex_digit(struct grammar *grammar, uint32_t first, uint32_t last)
{
    uint32_t letter = (first > 10 ? first : 10) - 10;
    node_id letters = grammar_choice(grammar, grammar_range(grammar, 'a' + letter, 'a' + last - 10),
                                     grammar_range(grammar, 'A' + letter, 'A' + last - 10));
    return grammar_choice(grammar, letters,
                          grammar_range(grammar, '0' + first, '0' + (last < 9 ? last : 9)));
}

static node_id escape(struct grammar *grammar, uint32_t first, uint32_t last)
{
    return CHAIN(grammar, grammar_literal(grammar, view_of("\\u")),
                 digits(grammar, first, last, 4, 4, hex_digit, hex_digit));
}

static node_id low_surrogate(struct grammar *grammar, uint32_t first, uint32_t last)
{
    return escape(grammar, LOW_SURROGATE + first, LOW_SURROGATE + last);
}

static node_id surrogates(struct grammar *grammar, uint32_t first, uint32_t last)
{
    uint32_t offset = (HIGH_SURROGATE << 10) - FIRST_ASTRAL;
    return digits(grammar, first + offset, last + offset, 2, 10, escape, low_surrogate);
}

/* ASCII that needs no escape may have one only in open text, so that dates and keys stay plain. */
static node_id json(struct grammar *grammar, uint32_t first, uint32_t last)
{
    static const char escaped[] = "\"\\\b\f\n\r\t/", letters[] = "\"\\bfnrt/";
    struct character_range range = {first, last};
    bool open = last >= 0x7f;
    node_id node = NOTHING;
    add_part(grammar, &node, range, ' ', '"' - 1, utf8);
    add_part(grammar, &node, range, '"' + 1, '\\' - 1, utf8);
    add_part(grammar, &node, range, '\\' + 1, LAST_CHARACTER, utf8);
    for (size_t i = 0; escaped[i] && (open || escaped[i] != '/'); i++)
        if ((uint8_t)escaped[i] >= first && (uint8_t)escaped[i] <= last)
            node = grammar_choice(
                grammar, node,
                grammar_literal(grammar, (struct text_view){(char[]){'\\', letters[i]}, 2}));
    add_part(grammar, &node, range, 0, open ? HIGH_SURROGATE - 1 : ' ' - 1, escape);
    add_part(grammar, &node, range, PAST_SURROGATES, FIRST_ASTRAL - 1, escape);
    add_part(grammar, &node, range, FIRST_ASTRAL, LAST_CHARACTER, surrogates);
    return node;
}

node_id characters_range(struct grammar *grammar, uint32_t first, uint32_t last,
                         enum spelling spelling)
{
    if (effort_failed(grammar->effort))
        return NOTHING;
    return (spelling == AS_JSON   ? json
            : spelling == AS_UTF8 ? utf8
                                  : grammar_range)(grammar, first, last);
}

node_id characters_text(struct grammar *grammar, struct text_view text, enum spelling spelling)
{
    node_id node = EMPTY;
    while (text.size) {
        struct character last = utf8_before(text, text.size);
        uint32_t code = (uint32_t)last.code;
        node = grammar_sequence(grammar, characters_range(grammar, code, code, spelling), node);
        text.size -= last.size;
    }
    return node;
}

static node_id copy_node(struct grammar *grammar, struct tuple node, const node_id *copies,
                         enum spelling spelling)
{
    switch ((enum node_kind)node.kind) {
    case NODE_RANGE:
        return characters_range(grammar, node.a, node.b, spelling);
    case NODE_SEQUENCE:
        return grammar_sequence(grammar, copies[node.a], copies[node.b]);
    case NODE_CHOICE:
        return grammar_choice(grammar, copies[node.a], copies[node.b]);
    case NODE_REPEAT:
        return grammar_repeat(grammar, copies[node.a], node.b, node.c);
    case NODE_RULE:
        return grammar_rule(grammar, view_of(""));
    default:
        return node.a;
    }
}

node_id characters_spell(struct grammar *grammar, struct grammar *from, node_id root,
                         enum spelling spelling)
{
    node_id *copies = grammar_analyse(from) ? calloc(from->nodes.count, sizeof *copies) : NULL;
    if (!copies) {
        effort_check_memory(grammar->effort, false);
        return NOTHING;
    }
    struct ids pending = {0};
    for (ids_push(&pending, root, grammar->effort); pending.count;) {
        node_id node = pending.items[--pending.count], children[2];
        if (copies[node] || !from->facts[node].productive)
            continue;
        copies[node] = EMPTY;
        for (size_t side = grammar_children(from, node, children); side--;)
            ids_push(&pending, children[side], grammar->effort);
    }
    const struct tuple *nodes = from->nodes.items;
    for (node_id node = 0; node < from->nodes.count; node++)
        if (copies[node])
            copies[node] = copy_node(grammar, nodes[node], copies, spelling);
    for (node_id node = 0; node < from->nodes.count; node++)
        if (copies[node] && nodes[node].kind == NODE_RULE)
            grammar_define(grammar, copies[node], copies[nodes[node].a]);
    root = copies[root];
    free(pending.items);
    free(copies);
    return root;
}
