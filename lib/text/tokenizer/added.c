#include "text/tokenizer/added.h"

#include "base/utf8.h"
#include "text/json_fields.h"

#include <stdlib.h>

struct added_token added_token_from_json(const json_t *entry, int32_t id)
{
    return (struct added_token){
        .spelling = text_at(entry, "content"),
        .id = id,
        .strip_left = flag_at(entry, "lstrip", false),
        .strip_right = flag_at(entry, "rstrip", false),
        .single_word = flag_at(entry, "single_word", false),
    };
}

bool added_set_append(struct added_set *set, struct added_token token)
{
    if (!array_reserve(&set->tokens, &set->capacity, set->count + 1, sizeof token))
        return false;
    set->tokens[set->count++] = token;
    return true;
}

void added_set_free(struct added_set *set)
{
    free(set->tokens);
}

bool added_set_index(struct added_set *set, struct arena *arena)
{
    size_t most_nodes = 1;
    for (size_t i = 0; i < set->count; i++)
        most_nodes += set->tokens[i].spelling.size;
    set->token_at_node = arena_allocate(arena, most_nodes, sizeof *set->token_at_node);
    if (most_nodes > INT32_MAX || !set->token_at_node ||
        !pair_table_create(&set->edges, arena, most_nodes))
        return false;
    int32_t last_node = 0;
    for (size_t index = 0; index < set->count; index++) {
        const struct added_token *token = &set->tokens[index];
        if (token->spelling.size == 0)
            continue;
        int32_t node = 0;
        for (size_t i = 0; i < token->spelling.size; i++) {
            unsigned char byte = (unsigned char)token->spelling.data[i];
            struct pair_entry *edge = pair_table_slot(&set->edges, node, byte);
            if (!edge->rank)
                *edge = (struct pair_entry){node, byte, ++last_node, 1};
            node = edge->result;
        }
        set->token_at_node[node] = token;
        set->first_bytes[(unsigned char)token->spelling.data[0]] = true;
    }
    return true;
}

static bool is_permitted(struct added_match match, struct marked_view text, bool parse_special)
{
    const struct added_token *token = match.token;
    if (!parse_special && (token->control || token->reserved || token->tag))
        return false;
    enum mark mark = mark_of(marked_slice(text, match.start, match.end));
    if ((token->reserved && mark != MARK_NONE) || (token->tag && mark == MARK_MESSAGE))
        return false;
    return !token->single_word || (!character_is_word(utf8_before(text.text, match.start).code) &&
                                   (match.end == text.text.size ||
                                    !character_is_word(utf8_at(text.text, match.end).code)));
}

static struct added_match longest_at(const struct added_set *set, struct marked_view text,
                                     size_t start, bool parse_special)
{
    struct added_match longest = {0};
    int32_t node = 0;
    for (size_t i = start; i < text.text.size; i++) {
        const struct pair_entry *edge =
            pair_table_slot(&set->edges, node, (unsigned char)text.text.data[i]);
        if (!edge->rank)
            break;
        node = edge->result;
        struct added_match match = {set->token_at_node[node], start, i + 1};
        if (match.token && is_permitted(match, text, parse_special))
            longest = match;
    }
    return longest;
}

static struct added_match strip_spaces(struct added_match match, struct text_view text, size_t from)
{
    while (match.token->strip_left && match.start > from) {
        struct character character =
            utf8_before(view_slice(text, from, text.size), match.start - from);
        if (!character_is_space(character.code))
            break;
        match.start -= character.size;
    }
    while (match.token->strip_right && match.end < text.size) {
        struct character character = utf8_at(text, match.end);
        if (!character_is_space(character.code))
            break;
        match.end += character.size;
    }
    return match;
}

struct added_match added_set_find(const struct added_set *set, struct marked_view text, size_t from,
                                  bool parse_special)
{
    for (size_t start = from; start < text.text.size; start++) {
        if (!set->first_bytes[(unsigned char)text.text.data[start]])
            continue;
        struct added_match match = longest_at(set, text, start, parse_special);
        if (match.token)
            return strip_spaces(match, text.text, from);
    }
    return (struct added_match){NULL, text.text.size, text.text.size};
}
