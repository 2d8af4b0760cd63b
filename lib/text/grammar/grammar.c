#include "text/grammar/grammar.h"

#include <stdlib.h>

static node_id add_node(struct grammar *grammar, enum node_kind kind, uint32_t a, uint32_t b,
                        uint32_t c)
{
    if (grammar->nodes.count == MAX_GRAMMAR_NODES)
        REFUSE(grammar->effort, "it is too large: the limit is %d parts, about one a character",
               MAX_GRAMMAR_NODES);
    return tuples_intern(&grammar->nodes, (struct tuple){kind, a, b, c}, grammar->effort);
}

struct grammar grammar_create(struct effort *effort)
{
    struct grammar grammar = {.effort = effort};
    add_node(&grammar, NODE_CONSTANT, NOTHING, 0, 0);
    add_node(&grammar, NODE_CONSTANT, EMPTY, 0, 0);
    return grammar;
}

void grammar_free(struct grammar *grammar)
{
    tuples_free(&grammar->nodes);
    bytes_free(&grammar->names);
    free(grammar->facts);
}

node_id grammar_range(struct grammar *grammar, uint32_t first, uint32_t last)
{
    return first > last ? NOTHING : add_node(grammar, NODE_RANGE, first, last, 0);
}

node_id grammar_literal(struct grammar *grammar, struct text_view bytes)
{
    node_id node = EMPTY;
    for (size_t i = bytes.size; i--;)
        node = grammar_sequence(grammar, grammar_symbol(grammar, (uint8_t)bytes.data[i]), node);
    return node;
}

node_id grammar_sequence(struct grammar *grammar, node_id first, node_id second)
{
    if (first == NOTHING || second == EMPTY)
        return first;
    if (second == NOTHING || first == EMPTY)
        return second;
    return add_node(grammar, NODE_SEQUENCE, first, second, 0);
}

node_id grammar_chain(struct grammar *grammar, const node_id *nodes, size_t count)
{
    node_id node = EMPTY;
    while (count--)
        node = grammar_sequence(grammar, nodes[count], node);
    return node;
}

node_id grammar_choice(struct grammar *grammar, node_id one, node_id other)
{
    if (one == NOTHING || one == other)
        return other;
    return other == NOTHING ? one : add_node(grammar, NODE_CHOICE, one, other, 0);
}

node_id grammar_repeat(struct grammar *grammar, node_id node, uint32_t least, uint32_t most)
{
    if (least > most || (node == NOTHING && least))
        return NOTHING;
    if (most == 0 || node == NOTHING || node == EMPTY)
        return EMPTY;
    return add_node(grammar, NODE_REPEAT, node, least, most);
}

node_id grammar_rule(struct grammar *grammar, struct text_view name)
{
    uint32_t start = (uint32_t)grammar->names.size;
    bytes_append(&grammar->names, name.data, name.size);
    effort_check_memory(grammar->effort, bytes_append(&grammar->names, "", 1));
    return add_node(grammar, NODE_RULE, NOTHING, start, 0);
}

void grammar_define(struct grammar *grammar, node_id rule, node_id body)
{
    if (!effort_failed(grammar->effort))
        grammar->nodes.items[rule].a = body;
}

size_t grammar_children(const struct grammar *grammar, node_id node, node_id children[2])
{
    struct tuple tuple = grammar->nodes.items[node];
    children[0] = tuple.a;
    children[1] = tuple.b;
    if (tuple.kind == NODE_SEQUENCE || tuple.kind == NODE_CHOICE)
        return 2;
    return tuple.kind == NODE_REPEAT || tuple.kind == NODE_RULE;
}

enum fact {
    PRODUCTIVE,
    NULLABLE,
    RANKED,
};

/* A fact spreads from children to their parents. A use is twice the parent, plus the child's side.
 */
struct spread {
    uint32_t first_use, next_use[2];
    uint32_t missing; /* children that must yet have the fact */
    node_id reached;  /* the nodes that have it, in that order */
};

static bool starts_with_second(const struct grammar *grammar, node_id node)
{
    struct tuple tuple = grammar->nodes.items[node];
    return tuple.kind == NODE_CHOICE ||
           (tuple.kind == NODE_SEQUENCE && grammar->facts[tuple.a].nullable);
}

static uint32_t children_needed(const struct grammar *grammar, node_id node, enum fact fact)
{
    struct tuple tuple = grammar->nodes.items[node];
    if (tuple.kind == NODE_CONSTANT || tuple.kind == NODE_RANGE)
        return fact == NULLABLE ? node != EMPTY : fact == PRODUCTIVE && node == NOTHING;
    if (fact == RANKED)
        return 1U + starts_with_second(grammar, node);
    return tuple.kind == NODE_SEQUENCE ? 2 : tuple.kind != NODE_REPEAT || tuple.b > 0;
}

static void spread_fact(struct grammar *grammar, struct spread *nodes, enum fact fact)
{
    size_t count = 0;
    for (node_id node = 0; node < grammar->nodes.count; node++)
        if (!(nodes[node].missing = children_needed(grammar, node, fact)))
            nodes[count++].reached = node;
    for (uint32_t i = 0; i < count; i++) {
        struct node_facts *facts = &grammar->facts[nodes[i].reached];
        facts->productive |= fact == PRODUCTIVE;
        facts->nullable |= fact == NULLABLE;
        facts->rank = i;
        for (uint32_t use = nodes[nodes[i].reached].first_use; use;
             use = nodes[use / 2].next_use[use % 2]) {
            bool counts = fact != RANKED || use % 2 == 0 || starts_with_second(grammar, use / 2);
            if (counts && nodes[use / 2].missing && --nodes[use / 2].missing == 0)
                nodes[count++].reached = use / 2;
        }
    }
}

/* Each node without a rank starts with another such, so following them ends in a cycle. */
static void refuse_cycle(const struct grammar *grammar, const struct spread *nodes, node_id node)
{
    const struct tuple *items = grammar->nodes.items;
    for (size_t i = 0; i < grammar->nodes.count || items[node].kind != NODE_RULE; i++)
        node = nodes[items[node].a].missing ? items[node].a : items[node].b;
    REFUSE(grammar->effort, "the rule '%.80s' can start with itself; repeat with * or + instead",
           grammar->names.data + items[node].b);
}

bool grammar_analyse(struct grammar *grammar)
{
    size_t count = grammar->nodes.count;
    if (!effort_spend(grammar->effort, count))
        return false;
    free(grammar->facts);
    grammar->facts = calloc(count, sizeof *grammar->facts);
    struct spread *nodes = calloc(count, sizeof *nodes);
    if (!grammar->facts || !nodes) {
        free(nodes);
        return effort_check_memory(grammar->effort, false);
    }
    for (node_id node = 0, children[2]; node < count; node++) {
        for (size_t side = grammar_children(grammar, node, children); side--;) {
            nodes[node].next_use[side] = nodes[children[side]].first_use;
            nodes[children[side]].first_use = 2 * node + (uint32_t)side;
        }
    }
    for (enum fact fact = PRODUCTIVE; fact <= RANKED; fact++)
        spread_fact(grammar, nodes, fact);
    for (node_id node = 0; node < count && !effort_failed(grammar->effort); node++)
        if (nodes[node].missing)
            refuse_cycle(grammar, nodes, node);
    free(nodes);
    return !effort_failed(grammar->effort);
}
