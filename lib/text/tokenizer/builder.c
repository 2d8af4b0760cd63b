#include "text/tokenizer/definition.h"

#include "base/sizes.h"
#include "text/tokenizer/byte_alphabet.h"
#include "text/tokenizer/character_map.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Below the lowest score of a piece. */
#define UNKNOWN_PENALTY 10

static uint64_t hash_of(struct text_view spelling)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < spelling.size; i++)
        hash = spelling_hash(hash, (unsigned char)spelling.data[i]);
    return hash;
}

static int32_t *find_slot(const struct tokenizer *tokenizer, struct text_view spelling,
                          uint64_t hash)
{
    for (size_t index = (size_t)(hash >> 32);; index++) {
        int32_t *slot = &tokenizer->slots[index & tokenizer->slot_mask];
        if (!*slot || view_equal(tokenizer->tokens[*slot - 1].spelling, spelling))
            return slot;
    }
}

int32_t tokenizer_find_hashed(const struct tokenizer *tokenizer, struct text_view spelling,
                              uint64_t hash)
{
    return *find_slot(tokenizer, spelling, hash) - 1;
}

int32_t tokenizer_find(const struct tokenizer *tokenizer, struct text_view spelling)
{
    return tokenizer_find_hashed(tokenizer, spelling, hash_of(spelling));
}

int32_t tokenizer_find_added(const struct tokenizer *tokenizer, struct text_view spelling)
{
    const struct added_set *sets[] = {&tokenizer->added_raw, &tokenizer->added_normalized};
    for (size_t set = 0; set < COUNT_OF(sets); set++)
        for (size_t i = 0; i < sets[set]->count; i++)
            if (view_equal(tokenizer->tokens[sets[set]->tokens[i].id].spelling, spelling))
                return sets[set]->tokens[i].id;
    return tokenizer_find(tokenizer, spelling);
}

static bool check_memory(struct tokenizer_builder *builder, bool allocated)
{
    if (!allocated)
        LATCH_MEMORY(&builder->latch, builder->source);
    return allocated && builder_ok(builder);
}

bool builder_start(struct tokenizer_builder *builder, size_t token_count)
{
    if (token_count == 0)
        BUILDER_FAIL(builder, CLINFER_ERROR_INPUT, "the tokenizer has no vocabulary");
    if (token_count > MAX_TOKEN_COUNT)
        BUILDER_FAIL(builder, CLINFER_ERROR_INPUT,
                     "the vocabulary has %zu tokens; the limit is %zu", token_count,
                     MAX_TOKEN_COUNT);
    if (!builder_ok(builder))
        return false;
    struct tokenizer *tokenizer = builder->tokenizer = calloc(1, sizeof *tokenizer);
    if (!tokenizer)
        return check_memory(builder, false);
    tokenizer->count = token_count;
    tokenizer->bos = tokenizer->eos = tokenizer->unknown = NO_TOKEN;
    tokenizer->slot_mask = table_slot_count(token_count) - 1;
    tokenizer->tokens = arena_allocate(&tokenizer->arena, token_count, sizeof(struct token));
    tokenizer->slots = arena_allocate(&tokenizer->arena, tokenizer->slot_mask + 1, sizeof(int32_t));
    tokenizer->ends = arena_allocate(&tokenizer->arena, token_count, sizeof(int32_t));
    return check_memory(builder, tokenizer->tokens && tokenizer->slots && tokenizer->ends);
}

static struct text_view keep(struct tokenizer_builder *builder, struct text_view text)
{
    const char *copy = arena_copy_text(&builder->tokenizer->arena, text.data, text.size);
    return check_memory(builder, copy) ? (struct text_view){copy, text.size} : view_of("");
}

void builder_set_token(struct tokenizer_builder *builder, int32_t id, struct text_view spelling,
                       enum token_type type)
{
    struct token *tokens = builder->tokenizer->tokens;
    if (tokens[id].type)
        BUILDER_FAIL(builder, CLINFER_ERROR_INPUT, "two tokens have the id %d", id);
    if (!builder_ok(builder))
        return;
    tokens[id] = (struct token){.spelling = keep(builder, spelling), .type = type};
    int32_t *slot = find_slot(builder->tokenizer, tokens[id].spelling, hash_of(spelling));
    if (!*slot || type == TOKEN_NORMAL || tokens[*slot - 1].type != TOKEN_NORMAL)
        *slot = id + 1;
}

void builder_use_unigram(struct tokenizer_builder *builder)
{
    struct tokenizer *tokenizer = builder->tokenizer;
    tokenizer->scores = arena_allocate(&tokenizer->arena, tokenizer->count, sizeof(double));
    tokenizer->unknown_score = -UNKNOWN_PENALTY;
    check_memory(builder, tokenizer->scores);
}

/* Orders scores from the highest down, as unsigned numbers. */
static uint32_t rank_of_score(float score)
{
    score += 0.0F; /* turns -0 into 0 */
    uint32_t bits;
    memcpy(&bits, &score, sizeof bits);
    return bits >> 31 ? bits : INT32_MAX - bits;
}

void builder_set_score(struct tokenizer_builder *builder, int32_t id, double score)
{
    struct tokenizer *tokenizer = builder->tokenizer;
    struct token *token = &tokenizer->tokens[id];
    score = isnan(score) ? -INFINITY : score;
    token->rank = rank_of_score((float)score);
    if (!tokenizer->scores)
        return;
    if (token->spelling.size > MAX_UNIGRAM_PIECE_BYTES)
        BUILDER_FAIL(builder, CLINFER_ERROR_INPUT, "piece %d is longer than %d bytes", id,
                     MAX_UNIGRAM_PIECE_BYTES);
    tokenizer->scores[id] = score;
    tokenizer->longest_piece = size_max(tokenizer->longest_piece, token->spelling.size);
    if (token->type == TOKEN_NORMAL)
        tokenizer->unknown_score = fmin(tokenizer->unknown_score, score - UNKNOWN_PENALTY);
}

static struct text_view normalized_copy(struct tokenizer_builder *builder, struct text_view text)
{
    struct marked_bytes scratch[2] = {0};
    struct marked_view view = {.text = text};
    if (check_memory(builder,
                     normalizer_apply(&builder->tokenizer->normalizer, &view, scratch, NULL)))
        text = keep(builder, view.text);
    marked_free(&scratch[0]);
    marked_free(&scratch[1]);
    return text;
}

void builder_add_token(struct tokenizer_builder *builder, struct added_token added, bool normalized)
{
    struct tokenizer *tokenizer = builder->tokenizer;
    if (added.spelling.size > MAX_ADDED_TOKEN_BYTES)
        BUILDER_FAIL(builder, CLINFER_ERROR_INPUT, "added token %d is longer than %d bytes",
                     added.id, MAX_ADDED_TOKEN_BYTES);
    if (!builder_ok(builder))
        return;
    struct token *token = &tokenizer->tokens[added.id];
    if (!view_equal(token->spelling, added.spelling))
        token->spelling = keep(builder, added.spelling);
    token->type = added.control ? TOKEN_CONTROL : TOKEN_USER_DEFINED;
    added.reserved = added.control || spelling_marks_turn(added.spelling);
    added.tag = spelling_is_tag(added.spelling);
    token->markup = added.reserved || added.tag;
    added.spelling = normalized ? normalized_copy(builder, token->spelling) : token->spelling;
    check_memory(
        builder,
        added_set_append(normalized ? &tokenizer->added_normalized : &tokenizer->added_raw, added));
}

void builder_start_merges(struct tokenizer_builder *builder, size_t count)
{
    struct tokenizer *tokenizer = builder->tokenizer;
    check_memory(builder, count < UINT32_MAX &&
                              pair_table_create(&tokenizer->merges, &tokenizer->arena, count));
}

void builder_add_merge(struct tokenizer_builder *builder, size_t index, struct text_view left,
                       struct text_view right)
{
    struct tokenizer *tokenizer = builder->tokenizer;
    builder->scratch.size = 0;
    bytes_append(&builder->scratch, left.data, left.size);
    bytes_append(&builder->scratch, right.data, right.size);
    if (!check_memory(builder, !builder->scratch.failed))
        return;
    struct pair_entry merge = {tokenizer_find(tokenizer, left), tokenizer_find(tokenizer, right),
                               tokenizer_find(tokenizer, view_of_bytes(&builder->scratch)),
                               (uint32_t)index + 1};
    if (merge.left == NO_TOKEN || merge.right == NO_TOKEN || merge.result == NO_TOKEN)
        BUILDER_FAIL(builder, CLINFER_ERROR_INPUT,
                     "merge %zu (\"%.*s\" + \"%.*s\") needs a token that is not in the vocabulary",
                     index, VIEW_FORMAT(left), VIEW_FORMAT(right));
    else if (token_comes_from_merging(&tokenizer->tokens[merge.result]))
        *pair_table_slot(&tokenizer->merges, merge.left, merge.right) = merge;
}

void builder_add_merge_line(struct tokenizer_builder *builder, size_t index, struct text_view line)
{
    size_t space = view_find(line, 1, view_of(" "));
    if (space >= line.size)
        BUILDER_FAIL(builder, CLINFER_ERROR_INPUT, "merge %zu (\"%.*s\") is not a pair of tokens",
                     index, VIEW_FORMAT(line));
    else
        builder_add_merge(builder, index, view_slice(line, 0, space),
                          view_slice(line, space + 1, line.size));
}

void builder_add_normalizer(struct tokenizer_builder *builder, struct normalizer_step step)
{
    struct normalizer *normalizer = &builder->tokenizer->normalizer;
    if (normalizer->count == MAX_NORMALIZER_STEPS)
        BUILDER_FAIL(builder, CLINFER_ERROR_UNSUPPORTED, "the normalizer has more than %d steps",
                     MAX_NORMALIZER_STEPS);
    bool maps = step.kind == NORMALIZER_MAP_LONGEST || step.kind == NORMALIZER_MAP_GRAPHEMES;
    if (maps && !character_map_is_sound(step.pattern))
        BUILDER_FAIL(builder, CLINFER_ERROR_INPUT, "the precompiled normalisation map is damaged");
    step.pattern = keep(builder, step.pattern);
    step.content = keep(builder, step.content);
    if (builder_ok(builder))
        normalizer->steps[normalizer->count++] = step;
    builder->tokenizer->adds_space_prefix |= step.kind == NORMALIZER_PREPEND;
}

void builder_add_splitter(struct tokenizer_builder *builder, struct splitter_step step,
                          struct text_view pattern)
{
    struct tokenizer *tokenizer = builder->tokenizer;
    if (builder_ok(builder))
        splitter_add(&tokenizer->splitter, step, pattern, builder->source, &builder->latch);
    tokenizer->byte_alphabet |= step.kind == SPLITTER_BYTE_ALPHABET;
    tokenizer->adds_space_prefix |= step.prefix != NULL;
}

static void decode_token(struct tokenizer_builder *builder, struct token *token,
                         struct marked_bytes *decoded)
{
    marked_clear(decoded);
    bool byte_alphabet = builder->tokenizer->byte_alphabet;
    if (token->type == TOKEN_NORMAL && byte_alphabet)
        byte_alphabet_decode(token->spelling, &decoded->text);
    else if (token_is_text(token) && !byte_alphabet)
        replace_all((struct marked_view){.text = token->spelling}, view_of(SPACE_MARK),
                    view_of(" "), decoded, NULL);
    else if (token->type != TOKEN_UNUSED)
        bytes_append(&decoded->text, token->spelling.data, token->spelling.size);
    struct text_view bytes = view_of_bytes(&decoded->text);
    token->bytes = view_equal(bytes, token->spelling) ? token->spelling : keep(builder, bytes);
}

static void decode_tokens(struct tokenizer_builder *builder)
{
    struct tokenizer *tokenizer = builder->tokenizer;
    struct marked_bytes decoded = {0};
    for (size_t id = 0; id < tokenizer->count; id++) {
        struct token *token = &tokenizer->tokens[id];
        decode_token(builder, token, &decoded);
        const unsigned char *spelling = (const unsigned char *)token->spelling.data;
        for (size_t i = 1; token_is_text(token) && i < token->spelling.size; i++)
            tokenizer->neighbours[spelling[i - 1]][spelling[i]] = true;
    }
    check_memory(builder, !marked_failed(&decoded));
    marked_free(&decoded);
}

static void find_byte_tokens(struct tokenizer_builder *builder)
{
    struct tokenizer *tokenizer = builder->tokenizer;
    for (unsigned byte = 0; byte < 256; byte++) {
        char spelling[8];
        snprintf(spelling, sizeof spelling, "<0x%02X>", byte);
        int32_t id =
            tokenizer->byte_fallback ? tokenizer_find(tokenizer, view_of(spelling)) : NO_TOKEN;
        tokenizer->byte_tokens[byte] = id;
        if (id == NO_TOKEN)
            continue;
        tokenizer->tokens[id].type = TOKEN_BYTE;
        tokenizer->tokens[id].bytes = keep(builder, (struct text_view){&(char){(char)byte}, 1});
    }
}

static void finish_added(struct tokenizer_builder *builder, struct added_set *set)
{
    struct tokenizer *tokenizer = builder->tokenizer;
    /* In gpt-oss's harmony format, <|end|> ends only one of the messages of a turn. */
    bool harmony = false;
    for (size_t i = 0; i < set->count; i++)
        harmony |= view_is(set->tokens[i].spelling, "<|return|>");
    for (size_t i = 0; i < set->count; i++) {
        struct added_token *added = &set->tokens[i];
        struct text_view spelling = tokenizer->tokens[added->id].spelling;
        /* Some vocabularies have these two as HTML. */
        bool plain_end = view_is(spelling, "</s>") || view_is(spelling, "<eos>");
        bool ends = spelling_ends_turn(spelling) && !(harmony && view_is(spelling, "<|end|>"));
        if (ends || (plain_end && added->control))
            tokenizer_add_end_token(tokenizer, added->id);
        added->reserved |= tokenizer_is_end(tokenizer, added->id) || added->id == tokenizer->bos;
    }
    check_memory(builder, added_set_index(set, &tokenizer->arena));
}

clinfer_status builder_finish(struct tokenizer_builder *builder, struct tokenizer **tokenizer,
                              clinfer_error *error)
{
    struct tokenizer *built = builder->tokenizer;
    if (builder_ok(builder)) {
        decode_tokens(builder);
        find_byte_tokens(builder);
        int32_t declared_eos = built->eos;
        tokenizer_add_end_token(built, declared_eos);
        finish_added(builder, &built->added_raw);
        finish_added(builder, &built->added_normalized);
        built->eos = declared_eos; /* a familiar spelling ends a turn, but is not EOS for that */
    }
    bytes_free(&builder->scratch);
    if (!builder_ok(builder)) {
        tokenizer_free(built);
        built = NULL;
    }
    *tokenizer = built;
    return latch_report(&builder->latch, error);
}
