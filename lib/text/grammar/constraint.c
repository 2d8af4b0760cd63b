/* The matcher's states become a DFA over bytes as they are met, and each keeps its mask. */
#include "text/grammar/constraint.h"

#include "base/sizes.h"
#include "text/grammar/matcher.h"
#include "text/search/logits.h"

#include <stdlib.h>

/* A tenth of a second or so, in which the other answers of a batch wait. */
#define STEPS_FOR_A_TOKEN 3000000
#define CACHE_BYTES (16 * MIB)
#define UNKNOWN UINT32_MAX
#define MAX_PLAIN_PLACES 64

struct row {
    state_id next[256];
    uint64_t *mask; /* a bit for each token; or NULL */
};

struct constraint {
    const struct token_trie *trie;
    struct effort effort;
    struct matcher matcher;
    state_id state;
    bool drops_space;
    struct row *rows; /* for the first states */
    size_t row_count, row_capacity, mask_bytes;
    state_id path[]; /* the state before each byte of a token */
};

clinfer_status constraint_create(const struct grammar *grammar, const struct token_trie *trie,
                                 node_id root, bool drops_space, struct constraint **constraint,
                                 clinfer_error *error)
{
    struct constraint *created = *constraint =
        calloc(1, sizeof *created + (trie->longest + 1) * sizeof *created->path);
    if (!created)
        return FAIL_MEMORY(error, "the grammar");
    created->trie = trie;
    created->drops_space = drops_space;
    created->effort = (struct effort){
        .what = "the grammar",
        .too_much = "it is too ambiguous: it can read the answer so far in too many ways",
        .steps = STEPS_FOR_A_TOKEN,
    };
    created->state = matcher_start(&created->matcher, grammar, root, &created->effort);
    clinfer_status status = constraint_check(created, error);
    if (status != CLINFER_OK) {
        constraint_free(created);
        *constraint = NULL;
    }
    return status;
}

static void drop_rows(struct constraint *constraint)
{
    while (constraint->row_count)
        free(constraint->rows[--constraint->row_count].mask);
    constraint->mask_bytes = 0;
}

void constraint_free(struct constraint *constraint)
{
    if (!constraint)
        return;
    drop_rows(constraint);
    free(constraint->rows);
    matcher_release(&constraint->matcher);
    free(constraint);
}

clinfer_status constraint_check(const struct constraint *constraint, clinfer_error *error)
{
    return latch_report(&constraint->effort.error, error);
}

static bool add_rows(struct constraint *constraint)
{
    size_t count = constraint->matcher.state_count;
    if (!effort_reserve(&constraint->effort, &constraint->rows, &constraint->row_capacity, count,
                        sizeof *constraint->rows))
        return false;
    for (; constraint->row_count < count; constraint->row_count++) {
        struct row *row = &constraint->rows[constraint->row_count];
        memset(row->next, 0xff, sizeof row->next);
        row->mask = NULL;
    }
    return true;
}

/* It serves for the bytes around this one too, as far as they take the same edges. */
static state_id find_step(struct constraint *constraint, state_id state, uint8_t byte)
{
    size_t count, first = 0, last = UINT8_MAX;
    const struct edge *edges = matcher_edges(&constraint->matcher, state, &count);
    for (const struct edge *edge = edges; count--; edge++) {
        if (edge->first > byte) {
            last = size_min(last, edge->first - 1);
        } else if (edge->last < byte) {
            first = size_max(first, edge->last + 1);
        } else {
            first = size_max(first, edge->first);
            last = size_min(last, edge->last);
        }
    }
    state_id next = matcher_step(&constraint->matcher, state, byte);
    if (!add_rows(constraint))
        return DEAD;
    while (first <= last)
        constraint->rows[state].next[first++] = next;
    return next;
}

/* From a state that has a row, to one that has. */
static inline state_id step_byte(struct constraint *constraint, state_id state, uint8_t byte)
{
    state_id next = constraint->rows[state].next[byte];
    return next != UNKNOWN ? next : find_step(constraint, state, byte);
}

static state_id step_token(struct constraint *constraint, int32_t token)
{
    const struct tokenizer *tokenizer = constraint->trie->tokenizer;
    struct text_view bytes = tokenizer_bytes(tokenizer, token);
    if ((size_t)token >= constraint->trie->token_count || !add_rows(constraint))
        return DEAD;
    state_id state = bytes.size && !token_is_hidden(tokenizer, token) ? constraint->state : DEAD;
    for (size_t i = constraint->drops_space && state && *bytes.data == ' '; state && i < bytes.size;
         i++)
        state = step_byte(constraint, state, (uint8_t)bytes.data[i]);
    struct matcher *matcher = &constraint->matcher;
    return matcher_unite(matcher, state,
                         matcher_step(matcher, constraint->state, token_symbol(tokenizer, token)));
}

bool constraint_allows(struct constraint *constraint, int32_t token)
{
    state_id next = step_token(constraint, token);
    bool allowed = tokenizer_is_end(constraint->trie->tokenizer, token)
                       ? matcher_accepts(&constraint->matcher, constraint->state) ||
                             matcher_accepts(&constraint->matcher, next)
                       : next != DEAD;
    return allowed && !effort_failed(&constraint->effort);
}

/* Pairs of a state and that of plain text. */
struct places {
    struct place {
        state_id state;
        unsigned plain;
    } items[MAX_PLAIN_PLACES];
    size_t count;
};

static bool add_place(struct places *places, struct place place)
{
    for (size_t i = places->count; i--;)
        if (places->items[i].state == place.state && places->items[i].plain == place.plain)
            return true;
    if (places->count == MAX_PLAIN_PLACES)
        return false;
    places->items[places->count++] = place;
    return true;
}

/* Moves on by any one plain character. If all are refused, no place is left. False if only some
 * are, or the places are too many. */
static bool pass_plain_character(struct constraint *constraint, struct places *places)
{
    struct places within = *places;
    bool some_live = false, some_die = false;
    places->count = 0;
    for (size_t i = 0; i < within.count && !(some_live && some_die); i++) {
        struct place from = within.items[i];
        for (unsigned byte = from.plain ? 0x80 : ' '; byte <= (from.plain ? 0xbf : 0xf4); byte++) {
            unsigned plain = plain_after(from.plain, (uint8_t)byte);
            if (plain == PLAIN_STATES)
                continue;
            state_id state = step_byte(constraint, from.state, (uint8_t)byte);
            *(state ? &some_live : &some_die) = true;
            if (state && !add_place(plain ? &within : places, (struct place){state, plain}))
                return false;
        }
    }
    return !(some_live && some_die);
}

/* The plain tokens that it takes, if their length alone decides that; else NULL. */
static const uint64_t *find_plain_mask(struct constraint *constraint)
{
    struct places places = {{{constraint->state, 0}}, 1};
    for (size_t length = 0; length < LONGEST_PLAIN; length++) {
        if (!pass_plain_character(constraint, &places))
            return NULL;
        if (!places.count)
            return constraint->trie->plain[length];
    }
    return constraint->trie->plain[LONGEST_PLAIN];
}

static void allow_by_bytes(struct constraint *constraint, uint64_t *mask)
{
    const struct token_trie *trie = constraint->trie;
    state_id *path = constraint->path;
    path[0] = constraint->state;
    const uint64_t *plain = constraint->drops_space ? NULL : find_plain_mask(constraint);
    if (plain)
        memcpy(mask, plain, divide_up(trie->token_count, 64) * sizeof *mask);
    struct trie_nodes nodes = plain ? trie->not_plain : trie->all;
    for (size_t i = 0; i < nodes.count;) {
        struct trie_node node = nodes.items[i];
        bool dropped = !node.depth && node.byte == ' ' && constraint->drops_space;
        state_id next = dropped ? path[0] : step_byte(constraint, path[node.depth], node.byte);
        path[node.depth + 1] = next;
        if (next != DEAD && node.token != NO_TOKEN)
            mask[node.token / 64] |= (uint64_t)1 << node.token % 64;
        i = next != DEAD ? i + 1 : node.after;
    }
}

static void allow_by_symbol(struct constraint *constraint, uint64_t *mask, struct edge edge,
                            uint32_t base)
{
    size_t end = size_min(size_less((size_t)edge.last + 1, base), constraint->trie->token_count);
    size_t id = size_less(edge.first, base);
    if (effort_spend(&constraint->effort, size_less(end, id) / 8))
        for (; id < end; id++)
            if (token_symbol(constraint->trie->tokenizer, (int32_t)id) == base + id)
                mask[id / 64] |= (uint64_t)1 << id % 64;
}

static void fill_mask(struct constraint *constraint, uint64_t *mask)
{
    allow_by_bytes(constraint, mask);
    size_t count;
    const struct edge *edges = matcher_edges(&constraint->matcher, constraint->state, &count);
    for (size_t i = 0; i < count; i++) {
        allow_by_symbol(constraint, mask, edges[i], FIRST_TOKEN);
        allow_by_symbol(constraint, mask, edges[i], FIRST_CONTROL);
    }
    const int32_t *ends = tokenizer_end_tokens(constraint->trie->tokenizer, &count);
    for (size_t i = 0; i < count; i++) {
        uint64_t bit = (uint64_t)1 << ends[i] % 64, *word = &mask[ends[i] / 64];
        *word = constraint_allows(constraint, ends[i]) ? *word | bit : *word & ~bit;
    }
}

/* NULL after a failure. */
static const uint64_t *find_mask(struct constraint *constraint, size_t words)
{
    if (add_rows(constraint) && !constraint->rows[constraint->state].mask) {
        uint64_t *mask = constraint->rows[constraint->state].mask = calloc(words + 1, sizeof *mask);
        effort_check_memory(&constraint->effort, mask);
        constraint->mask_bytes += words * sizeof *mask;
        if (mask)
            fill_mask(constraint, mask);
    }
    return effort_failed(&constraint->effort) ? NULL : constraint->rows[constraint->state].mask;
}

void constraint_mask(struct constraint *constraint, float *logits, size_t count)
{
    size_t words = divide_up(constraint->trie->token_count, 64);
    const uint64_t *mask = find_mask(constraint, words);
    logits_keep(logits, count, mask, mask ? words : 0);
}

void constraint_accept(struct constraint *constraint, int32_t token)
{
    const struct tokenizer *tokenizer = constraint->trie->tokenizer;
    constraint->effort.steps = STEPS_FOR_A_TOKEN;
    constraint->state = step_token(constraint, token);
    /* The masks so far allowed for that space. */
    if (constraint->drops_space && !token_is_hidden(tokenizer, token) &&
        tokenizer_bytes(tokenizer, token).size) {
        constraint->drops_space = false;
        drop_rows(constraint);
    }
    size_t bytes = matcher_bytes(&constraint->matcher) + constraint->mask_bytes +
                   constraint->row_count * sizeof *constraint->rows;
    if (bytes <= CACHE_BYTES || constraint->state == DEAD)
        return;
    drop_rows(constraint);
    constraint->state = matcher_keep_only(&constraint->matcher, constraint->state);
    if (matcher_bytes(&constraint->matcher) > CACHE_BYTES / 2)
        REFUSE(&constraint->effort, "%s", constraint->effort.too_much);
}

bool constraint_is_done(const struct constraint *constraint)
{
    size_t count;
    matcher_edges(&constraint->matcher, constraint->state, &count);
    return !count && matcher_accepts(&constraint->matcher, constraint->state);
}
