#include "text/grammar/token_trie.h"

#include "base/sizes.h"
#include "text/tokenizer/definition.h"

#include <stdlib.h>

#define MAX_DEPTH 0x7fffff

struct entry {
    struct text_view bytes;
    int32_t token;
    unsigned plain_length; /* 0 if it is not plain */
};

static int compare_entries(const void *a, const void *b)
{
    struct text_view left = ((const struct entry *)a)->bytes;
    struct text_view right = ((const struct entry *)b)->bytes;
    int order = memcmp(left.data, right.data, size_min(left.size, right.size));
    return order ? order : (left.size > right.size) - (left.size < right.size);
}

/* UTF-8: the state counts the bytes to come, or from 4 on names a lead byte that narrows the next.
 */
unsigned plain_after(unsigned state, uint8_t byte)
{
    static const struct {
        uint8_t least, most, next;
    } within[PLAIN_STATES] = {{0},
                              {0x80, 0xbf, 0},
                              {0x80, 0xbf, 1},
                              {0x80, 0xbf, 2},
                              {0xa0, 0xbf, 1},
                              {0x80, 0x9f, 1},
                              {0x90, 0xbf, 2},
                              {0x80, 0x8f, 2}};
    if (state)
        return byte >= within[state].least && byte <= within[state].most ? within[state].next
                                                                         : PLAIN_STATES;
    if (byte < ' ' || byte == '"' || byte == '\\' || (byte >= 0x80 && byte < 0xc2) || byte > 0xf4)
        return PLAIN_STATES;
    if (byte < 0xe0)
        return byte >= 0x80;
    if (byte < 0xf0)
        return byte == 0xe0 ? 4 : byte == 0xed ? 5 : 2;
    return byte == 0xf0 ? 6 : byte == 0xf4 ? 7 : 3;
}

static unsigned plain_length(struct text_view bytes)
{
    unsigned state = 0, length = 0;
    for (size_t i = 0; i < bytes.size && state < PLAIN_STATES; i++) {
        length += !state;
        state = plain_after(state, (uint8_t)bytes.data[i]);
    }
    return state < PLAIN_STATES && length <= LONGEST_PLAIN ? length : 0;
}

/* Of the sorted entries, with the plain ones or without. With no `nodes`, it only counts them. */
static size_t write_nodes(const struct entry *entries, size_t count, bool with_plain,
                          struct trie_node *nodes)
{
    struct text_view before = {0};
    size_t written = 0;
    for (const struct entry *entry = entries; entry < entries + count; entry++) {
        if (entry->plain_length && !with_plain)
            continue;
        size_t depth = 0, most = size_min(before.size, entry->bytes.size - 1);
        while (depth < most && entry->bytes.data[depth] == before.data[depth])
            depth++;
        for (before = entry->bytes; depth < before.size; depth++, written++)
            if (nodes)
                nodes[written] = (struct trie_node){
                    .token = depth + 1 == before.size ? entry->token : NO_TOKEN,
                    .depth = depth & MAX_DEPTH,
                    .byte = (uint8_t)before.data[depth],
                };
    }
    for (size_t i = written; nodes && i--;) {
        size_t after = i + 1;
        while (after < written && nodes[after].depth > nodes[i].depth)
            after = nodes[after].after;
        nodes[i].after = (uint32_t)after;
    }
    return written;
}

static struct token_trie *create_from(const struct tokenizer *tokenizer,
                                      const struct entry *entries, size_t count)
{
    size_t all = write_nodes(entries, count, true, NULL);
    size_t others = write_nodes(entries, count, false, NULL);
    size_t words = divide_up(tokenizer->count, 64);
    struct token_trie *trie =
        all < UINT32_MAX ? calloc(1, sizeof *trie + (LONGEST_PLAIN + 1) * words * sizeof(uint64_t) +
                                         (all + others) * sizeof(struct trie_node))
                         : NULL;
    if (!trie)
        return NULL;
    *trie = (struct token_trie){.tokenizer = tokenizer, .token_count = tokenizer->count};
    for (size_t length = 0; length <= LONGEST_PLAIN; length++)
        trie->plain[length] = (uint64_t *)(trie + 1) + length * words;
    trie->all = (struct trie_nodes){(struct trie_node *)(trie->plain[LONGEST_PLAIN] + words), all};
    trie->not_plain = (struct trie_nodes){trie->all.items + all, others};
    write_nodes(entries, count, true, trie->all.items);
    write_nodes(entries, count, false, trie->not_plain.items);
    for (const struct entry *entry = entries; entry < entries + count; entry++) {
        trie->longest = size_max(trie->longest, entry->bytes.size);
        for (size_t length = entry->plain_length; length && length <= LONGEST_PLAIN; length++)
            trie->plain[length][entry->token / 64] |= (uint64_t)1 << entry->token % 64;
    }
    return trie;
}

struct token_trie *token_trie_create(const struct tokenizer *tokenizer)
{
    struct entry *entries = calloc(tokenizer->count + 1, sizeof *entries);
    if (!entries)
        return NULL;
    size_t count = 0;
    for (int32_t token = 0; (size_t)token < tokenizer->count; token++) {
        struct text_view bytes = tokenizer_bytes(tokenizer, token);
        if (bytes.size && bytes.size <= MAX_DEPTH && !token_is_hidden(tokenizer, token))
            entries[count++] = (struct entry){bytes, token, plain_length(bytes)};
    }
    qsort(entries, count, sizeof *entries, compare_entries);
    struct token_trie *trie = create_from(tokenizer, entries, count);
    free(entries);
    return trie;
}

static void add_bytes(struct text_view text, struct ids *symbols, struct effort *effort)
{
    for (size_t i = 0; i < text.size; i++)
        ids_push(symbols, (uint8_t)text.data[i], effort);
}

void token_symbols_of(const struct tokenizer *tokenizer, struct text_view text, struct ids *symbols,
                      struct effort *effort)
{
    struct token_list tokens = {0};
    if (effort_spend(effort, 64 + 8 * text.size))
        tokenizer_encode(tokenizer, text, &(struct encode_options){.parse_special = true}, &tokens,
                         &effort->error);
    for (size_t i = 0; i < tokens.count; i++) {
        struct text_view spelling = tokenizer_bytes(tokenizer, tokens.ids[i]);
        if (!token_is_hidden(tokenizer, tokens.ids[i]) || !effort_spend(effort, text.size / 64))
            continue;
        size_t at = view_find(text, 0, spelling);
        if (at == text.size)
            continue; /* the token for unknown characters */
        add_bytes(view_slice(text, 0, at), symbols, effort);
        ids_push(symbols, token_symbol(tokenizer, tokens.ids[i]), effort);
        text = view_slice(text, at + spelling.size, text.size);
    }
    add_bytes(text, symbols, effort);
    token_list_free(&tokens);
}
