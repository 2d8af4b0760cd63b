#include "text/grammar/token_trie.h"

#include "base/sizes.h"
#include "text/tokenizer/definition.h"

#include <stdlib.h>

#define MAX_DEPTH 0x7fffff

struct entry {
    struct text_view bytes;
    int32_t token;
    uint32_t shared; /* nodes that the entry before has made for it */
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

static bool is_plain(struct text_view bytes)
{
    unsigned state = bytes.size <= LONGEST_PLAIN ? 0 : PLAIN_STATES;
    for (size_t i = 0; i < bytes.size && state < PLAIN_STATES; i++)
        state = plain_after(state, (uint8_t)bytes.data[i]);
    return state < PLAIN_STATES;
}

static void add_nodes(struct token_trie *trie, const struct entry *entry)
{
    bool plain = is_plain(entry->bytes);
    trie->plain[entry->token / 64] |= (uint64_t)plain << entry->token % 64;
    for (size_t depth = entry->shared; depth < entry->bytes.size; depth++)
        trie->nodes[trie->node_count++] = (struct trie_node){
            .token = depth + 1 == entry->bytes.size ? entry->token : NO_TOKEN,
            .depth = depth & MAX_DEPTH,
            .byte = (uint8_t)entry->bytes.data[depth],
            .plain = plain,
        };
    trie->longest = size_max(trie->longest, entry->bytes.size);
}

struct token_trie *token_trie_create(const struct tokenizer *tokenizer)
{
    struct entry *entries = calloc(tokenizer->count + 1, sizeof *entries);
    if (!entries)
        return NULL;
    size_t count = 0, nodes = 0;
    for (int32_t token = 0; (size_t)token < tokenizer->count; token++) {
        struct text_view bytes = tokenizer_bytes(tokenizer, token);
        if (bytes.size && bytes.size <= MAX_DEPTH && !token_is_hidden(tokenizer, token))
            entries[count++] = (struct entry){bytes, token, 0};
    }
    qsort(entries, count, sizeof *entries, compare_entries);
    for (struct entry *entry = entries; entry < entries + count; entry++) {
        size_t most = entry == entries ? 0 : size_min(entry[-1].bytes.size, entry->bytes.size - 1);
        while (entry->shared < most &&
               entry->bytes.data[entry->shared] == entry[-1].bytes.data[entry->shared])
            entry->shared++;
        nodes += entry->bytes.size - entry->shared;
    }
    size_t start = round_up(sizeof(struct token_trie) + nodes * sizeof(struct trie_node), 8);
    struct token_trie *trie =
        nodes < UINT32_MAX ? calloc(1, start + 8 * divide_up(tokenizer->count, 64)) : NULL;
    if (trie) {
        trie->plain = (uint64_t *)trie + start / 8;
        trie->tokenizer = tokenizer;
        trie->token_count = tokenizer->count;
        for (size_t i = 0; i < count; i++)
            add_nodes(trie, &entries[i]);
        for (size_t i = nodes; i--;) {
            size_t after = i + 1;
            while (after < nodes && trie->nodes[after].depth > trie->nodes[i].depth) {
                trie->nodes[i].plain &= trie->nodes[after].plain;
                after = trie->nodes[after].after;
            }
            trie->nodes[i].after = (uint32_t)after;
        }
    }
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
