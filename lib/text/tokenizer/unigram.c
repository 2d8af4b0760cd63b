/* Viterbi's search for the pieces of a word whose scores have the greatest sum. */
#include "text/tokenizer/merger.h"

#include "base/sizes.h"
#include "base/utf8.h"
#include "text/tokenizer/definition.h"

/* Beyond it, a float no longer tells close scores apart. */
#define LARGEST_SUM 1e5

/* The best way to a position of the word. */
struct lattice_node {
    double score;
    int32_t id;    /* of its last piece, or NO_TOKEN for an unknown character */
    uint32_t size; /* of that piece; 0 if no way leads here */
};

struct lattice {
    struct merger *merger;
    size_t base;  /* the position of the first node, at which every way so far meets */
    size_t reach; /* that of the last */
};

static bool offer(struct lattice *lattice, size_t start, size_t end, int32_t id, double score)
{
    struct merger *merger = lattice->merger;
    if (!array_reserve(&merger->nodes, &merger->node_capacity, end - lattice->base + 1,
                       sizeof *merger->nodes))
        return false;
    while (lattice->reach < end)
        merger->nodes[++lattice->reach - lattice->base].size = 0;
    struct lattice_node *node = &merger->nodes[end - lattice->base];
    score += merger->nodes[start - lattice->base].score;
    if (merger->tokenizer->sums_floats)
        score = (float)score;
    if (!node->size || score > node->score)
        *node = (struct lattice_node){score, id, (uint32_t)(end - start)};
    return true;
}

static bool offer_pieces(struct lattice *lattice, size_t start, size_t character_end)
{
    const struct tokenizer *tokenizer = lattice->merger->tokenizer;
    struct text_view word = lattice->merger->word;
    const unsigned char *bytes = (const unsigned char *)word.data;
    size_t limit = size_min(word.size, start + tokenizer->longest_piece), boundary = character_end;
    uint64_t hash = 0;
    bool known = false;
    for (size_t end = start + 1; end <= limit; end++) {
        hash = spelling_hash(hash, bytes[end - 1]);
        if (end > boundary)
            boundary += utf8_at(word, boundary).size;
        int32_t id = end == boundary
                         ? tokenizer_find_hashed(tokenizer, view_slice(word, start, end), hash)
                         : NO_TOKEN;
        if (id != NO_TOKEN && token_comes_from_merging(&tokenizer->tokens[id])) {
            known |= end == character_end;
            if (!offer(lattice, start, end, id, tokenizer->scores[id]))
                return false;
        }
        if (end < limit && !tokenizer->neighbours[bytes[end - 1]][bytes[end]])
            break;
    }
    return known || offer(lattice, start, character_end, NO_TOKEN, tokenizer->unknown_score);
}

/* Emits the best way to the last node, which becomes the first. */
static bool flush(struct lattice *lattice)
{
    struct lattice_node *nodes = lattice->merger->nodes;
    size_t last = lattice->reach - lattice->base;
    double sum = nodes[last].score;
    /* Each piece moves to the node where it starts, so that the way can be read forwards. */
    struct lattice_node piece = nodes[last];
    for (size_t at = last; at > 0;) {
        at -= piece.size;
        struct lattice_node earlier = nodes[at];
        nodes[at] = piece;
        piece = earlier;
    }
    for (size_t at = 0; at < last; at += nodes[at].size)
        if (!merger_emit(
                lattice->merger, nodes[at].id,
                (struct text_span){lattice->base + at, lattice->base + at + nodes[at].size}))
            return false;
    /* The sum goes on, since its rounding decides between ways of equal scores. */
    nodes[0] = (struct lattice_node){.score = sum > -LARGEST_SUM && sum < LARGEST_SUM ? sum : 0};
    lattice->base = lattice->reach;
    return true;
}

bool unigram_encode_word(struct merger *merger)
{
    struct lattice lattice = {.merger = merger};
    if (!array_reserve(&merger->nodes, &merger->node_capacity, 1, sizeof *merger->nodes))
        return false;
    merger->nodes[0] = (struct lattice_node){0};
    for (size_t start = 0, end; start < merger->word.size; start = end) {
        end = start + utf8_at(merger->word, start).size;
        if (!offer_pieces(&lattice, start, end) || (lattice.reach == end && !flush(&lattice)))
            return false;
    }
    return true;
}
