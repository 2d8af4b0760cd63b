#include "text/tokenizer/character_map.h"

#include "base/sizes.h"

#include <stdint.h>

/* NFKC's longest are 12 and 33 bytes. A damaged trie may have cycles. */
#define MAX_RULE_BYTES 64

#define IS_VALUE 0x80000000U
#define HAS_LEAF 0x100U
#define FAR_OFFSET 0x200U

static uint32_t word_at(struct text_view map, size_t index)
{
    uint32_t word;
    memcpy(&word, map.data + index * sizeof word, sizeof word);
    return word;
}

bool character_map_is_sound(struct text_view map)
{
    if (map.size <= sizeof(uint32_t))
        return map.size == 0;
    size_t trie_size = word_at(map, 0);
    return trie_size % sizeof(uint32_t) == 0 && trie_size < map.size - sizeof(uint32_t) &&
           map.data[map.size - 1] == '\0';
}

/* Outside the trie, one that no byte leads to. */
static uint32_t unit_at(struct text_view map, uint32_t index)
{
    return index < word_at(map, 0) / sizeof(uint32_t) ? word_at(map, (size_t)index + 1)
                                                      : UINT32_MAX;
}

static uint32_t offset_of(uint32_t unit)
{
    return unit >> 10 << (unit & FAR_OFFSET ? 8 : 0);
}

struct character_rule character_map_find(struct text_view map, struct text_view text, bool longest)
{
    struct character_rule rule = {0};
    if (map.size == 0)
        return rule;
    struct text_view texts = view_slice(map, sizeof(uint32_t) + word_at(map, 0), map.size);
    uint32_t node = offset_of(unit_at(map, 0));
    for (size_t i = 0; i < size_min(text.size, MAX_RULE_BYTES) && text.data[i]; i++) {
        unsigned char byte = (unsigned char)text.data[i];
        uint32_t unit = unit_at(map, node ^ byte);
        if ((unit & (IS_VALUE | UINT8_MAX)) != byte)
            break;
        node ^= byte ^ offset_of(unit);
        size_t place = unit & HAS_LEAF ? unit_at(map, node) & ~IS_VALUE : texts.size;
        if (place >= texts.size)
            continue;
        rule = (struct character_rule){
            i + 1, {texts.data + place, strnlen(texts.data + place, MAX_RULE_BYTES)}};
        if (!longest)
            break;
    }
    return rule;
}
