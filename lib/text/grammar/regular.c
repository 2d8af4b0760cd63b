#include "text/grammar/regular.h"

#include "text/grammar/matcher.h"

#include <stdlib.h>

/* The product of two automata, with a rule for each pair of their states. */
struct product {
    struct grammar *grammar;
    struct matcher sides[2];
    bool subtracts;
    struct tuples pairs;
    struct ids rules; /* one for each pair */
    struct ids cuts;  /* the symbols at which the next pair may change */
    struct ids targets, symbols;
};

static node_id rule_of(struct product *product, state_id one, state_id other)
{
    struct effort *effort = product->grammar->effort;
    if (one == DEAD || (other == DEAD && !product->subtracts))
        return NOTHING;
    uint32_t pair = tuples_intern(&product->pairs, (struct tuple){0, one, other, 0}, effort);
    if (pair == product->rules.count)
        ids_push(&product->rules, grammar_rule(product->grammar, view_of("")), effort);
    return effort_failed(effort) ? NOTHING : product->rules.items[pair];
}

static void add_cuts(struct product *product, size_t side, state_id state)
{
    size_t count;
    const struct edge *edges = matcher_edges(&product->sides[side], state, &count);
    for (size_t i = 0; i < count; i++) {
        ids_push(&product->cuts, edges[i].first, product->grammar->effort);
        ids_push(&product->cuts, edges[i].last + 1, product->grammar->effort);
    }
}

/* The symbols of each target are gathered, since many states then share their node. */
static void add_way(struct product *product, uint32_t first, uint32_t last, node_id target)
{
    struct grammar *grammar = product->grammar;
    size_t at = 0;
    while (at < product->targets.count && product->targets.items[at] != target)
        at++;
    if (at == product->targets.count) {
        ids_push(&product->targets, target, grammar->effort);
        ids_push(&product->symbols, NOTHING, grammar->effort);
    }
    if (effort_spend(grammar->effort, at / 32))
        product->symbols.items[at] = grammar_choice(grammar, product->symbols.items[at],
                                                    grammar_range(grammar, first, last));
}

static node_id build_pair(struct product *product, state_id one, state_id other)
{
    struct grammar *grammar = product->grammar;
    product->cuts.count = product->targets.count = product->symbols.count = 0;
    add_cuts(product, 0, one);
    add_cuts(product, 1, other);
    ids_sort(&product->cuts);
    node_id target = NOTHING;
    for (uint32_t i = 0, first = 0; i < product->cuts.count; i++) {
        uint32_t cut = product->cuts.items[i];
        state_id next = matcher_step(&product->sides[0], one, cut);
        node_id rule =
            next ? rule_of(product, next, matcher_step(&product->sides[1], other, cut)) : NOTHING;
        if (rule != target && target != NOTHING)
            add_way(product, first, cut - 1, target);
        first = rule != target ? cut : first;
        target = rule;
    }
    bool accepts = matcher_accepts(&product->sides[0], one) &&
                   matcher_accepts(&product->sides[1], other) != product->subtracts;
    node_id body = accepts ? EMPTY : NOTHING;
    for (size_t i = 0; i < product->symbols.count; i++)
        body = grammar_choice(grammar, body,
                              CHAIN(grammar, product->symbols.items[i], product->targets.items[i]));
    return body;
}

static node_id multiply(struct grammar *grammar, node_id one, node_id other, bool subtracts)
{
    if (!grammar_analyse(grammar))
        return NOTHING;
    struct product product = {.grammar = grammar, .subtracts = subtracts};
    node_id start =
        rule_of(&product, matcher_start(&product.sides[0], grammar, one, grammar->effort),
                matcher_start(&product.sides[1], grammar, other, grammar->effort));
    for (size_t i = 0; i < product.rules.count && !effort_failed(grammar->effort); i++) {
        node_id body = build_pair(&product, product.pairs.items[i].a, product.pairs.items[i].b);
        grammar_define(grammar, product.rules.items[i], body);
    }
    matcher_release(&product.sides[0]);
    matcher_release(&product.sides[1]);
    tuples_free(&product.pairs);
    free(product.rules.items);
    free(product.cuts.items);
    free(product.targets.items);
    free(product.symbols.items);
    return start;
}

node_id regular_intersect(struct grammar *grammar, node_id one, node_id other)
{
    node_id any = grammar_any_text(grammar);
    if (one == any || other == any)
        return one == any ? other : one;
    return multiply(grammar, one, other, false);
}

node_id regular_subtract(struct grammar *grammar, node_id one, node_id other)
{
    return other == NOTHING ? one : multiply(grammar, one, other, true);
}

/* How much of the mark a text ends in, if it ended in `done` of it before this symbol. */
static size_t overlap(const uint32_t *mark, size_t done, uint32_t symbol)
{
    size_t length = done + 1;
    while (length && (mark[length - 1] != symbol ||
                      memcmp(mark, mark + done + 1 - length, (length - 1) * sizeof *mark) != 0))
        length--;
    return length;
}

/* Other tokens than control tokens count by their bytes. */
static node_id free_symbols(struct grammar *grammar, uint32_t first, uint32_t last)
{
    return grammar_choice(
        grammar, grammar_range(grammar, first, last < 0xff ? last : 0xff),
        grammar_range(grammar, first > FIRST_CONTROL ? first : FIRST_CONTROL, last));
}

node_id regular_except(struct grammar *grammar, node_id start)
{
    node_id any = grammar_repeat(grammar, free_symbols(grammar, 0, LAST_SYMBOL), 0, UNBOUNDED);
    return regular_subtract(grammar, any, CHAIN(grammar, start, any));
}

node_id regular_until(struct grammar *grammar, const uint32_t *mark, size_t count)
{
    struct ids rules = {0}, symbols = {0};
    for (size_t i = 0; i < count; i++) {
        ids_push(&rules, grammar_rule(grammar, view_of("")), grammar->effort);
        ids_push(&symbols, mark[i], grammar->effort);
    }
    ids_push(&rules, EMPTY, grammar->effort);
    ids_sort(&symbols);
    for (size_t done = 0; done < count && effort_spend(grammar->effort, count); done++) {
        node_id body = NOTHING, others = NOTHING;
        uint32_t next = 0;
        for (size_t i = 0; i < symbols.count; i++) {
            uint32_t symbol = symbols.items[i];
            size_t length = overlap(mark, done, symbol);
            if (!length)
                continue;
            body = grammar_choice(
                grammar, body,
                CHAIN(grammar, grammar_symbol(grammar, symbol), rules.items[length]));
            if (symbol > next)
                others = grammar_choice(grammar, others, free_symbols(grammar, next, symbol - 1));
            next = symbol + 1;
        }
        others = grammar_choice(grammar, others, free_symbols(grammar, next, LAST_SYMBOL));
        grammar_define(grammar, rules.items[done],
                       grammar_choice(grammar, body, CHAIN(grammar, others, rules.items[0])));
    }
    node_id start = rules.count ? rules.items[0] : NOTHING;
    free(rules.items);
    free(symbols.items);
    return start;
}
