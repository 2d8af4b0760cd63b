/* Text to tokens, in the stages of the tokenizers package: added tokens, normalizer, added tokens
 * that are matched in normal form, pre-tokenizer, merges. */
#include "text/tokenizer/definition.h"

#include "base/sizes.h"
#include "text/tokenizer/merger.h"

#define ACTION "tokenizing"
#define MAX_INFLATED_KIB 64

struct encoder {
    const struct tokenizer *tokenizer;
    bool parse_special;
    struct marked_bytes normalized[2];
    struct splitter_run splitter;
    struct merger merger;
    clinfer_error *error;
};

typedef clinfer_status encode_stage(struct encoder *encoder, struct marked_view text,
                                    bool at_start);

static clinfer_status append(struct encoder *encoder, int32_t token)
{
    return token_list_append(encoder->merger.out, token) ? CLINFER_OK
                                                         : FAIL_MEMORY(encoder->error, ACTION);
}

static clinfer_status encode_word(void *user, struct text_view word)
{
    struct encoder *encoder = user;
    if (word.size > INT32_MAX)
        return FAIL(encoder->error, CLINFER_ERROR_INPUT, ACTION, "a word is longer than 2 GiB");
    return merger_encode_word(&encoder->merger, word) ? CLINFER_OK
                                                      : FAIL_MEMORY(encoder->error, ACTION);
}

static clinfer_status encode_around_added(struct encoder *encoder, const struct added_set *added,
                                          encode_stage *between, struct marked_view text,
                                          bool at_start)
{
    clinfer_status status = CLINFER_OK;
    for (size_t from = 0; from < text.text.size && status == CLINFER_OK;) {
        struct added_match match = added_set_find(added, text, from, encoder->parse_special);
        if (match.start > from)
            status = between(encoder, marked_slice(text, from, match.start), at_start && from == 0);
        if (status == CLINFER_OK && match.token)
            status = append(encoder, match.token->id);
        from = match.end;
    }
    return status;
}

static clinfer_status encode_plain(struct encoder *encoder, struct marked_view text, bool at_start)
{
    return splitter_run_text(&encoder->splitter, text.text, at_start);
}

static clinfer_status encode_normalized(struct encoder *encoder, struct marked_view text,
                                        bool at_start)
{
    if (!normalizer_apply(&encoder->tokenizer->normalizer, &text, encoder->normalized))
        return FAIL_MEMORY(encoder->error, ACTION);
    return encode_around_added(encoder, &encoder->tokenizer->added_normalized, encode_plain, text,
                               at_start);
}

static void drop_second_bos(struct token_list *tokens, size_t first)
{
    int32_t *ids = tokens->ids + first;
    if (tokens->count - first < 2 || ids[0] != ids[1])
        return;
    tokens->count--;
    memmove(ids, ids + 1, (tokens->count - first) * sizeof *ids);
}

clinfer_status tokenizer_encode(const struct tokenizer *tokenizer, struct text_view text,
                                const struct encode_options *options, struct token_list *tokens,
                                clinfer_error *error)
{
    if (text.size > MAX_INFLATED_KIB * KIB && normalizer_inflates(&tokenizer->normalizer, text))
        return FAIL(error, CLINFER_ERROR_INPUT, ACTION,
                    "the text is mostly ligatures, which the model spells out; give it in parts of "
                    "up to %d KiB",
                    MAX_INFLATED_KIB);
    struct encoder encoder = {
        .tokenizer = tokenizer,
        .parse_special = options->parse_special,
        .splitter = {&tokenizer->splitter, encode_word, &encoder, .error = error},
        .merger = {tokenizer, .out = tokens},
        .error = error,
    };
    size_t first = tokens->count;
    bool add_bos = options->add_bos && tokenizer_adds_bos(tokenizer);
    clinfer_status status = add_bos ? append(&encoder, tokenizer->bos) : CLINFER_OK;
    if (status == CLINFER_OK)
        status = encode_around_added(&encoder, &tokenizer->added_raw, encode_normalized,
                                     (struct marked_view){text, options->from_message}, true);
    if (status == CLINFER_OK && add_bos)
        drop_second_bos(tokens, first);
    if (status == CLINFER_OK && options->add_eos && tokenizer->add_eos &&
        tokenizer->eos != NO_TOKEN)
        status = append(&encoder, tokenizer->eos);
    if (status != CLINFER_OK)
        tokens->count = first;
    marked_free(&encoder.normalized[0]);
    marked_free(&encoder.normalized[1]);
    splitter_run_free(&encoder.splitter);
    merger_free(&encoder.merger);
    return status;
}
