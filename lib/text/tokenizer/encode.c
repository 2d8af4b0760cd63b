/* Text to tokens, in the stages of the tokenizers package: added tokens, normalizer, added tokens
 * that are matched in normal form, pre-tokenizer, BPE or Unigram. */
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

    /* What is wanted beside the ids, or NULL. */
    struct span_list *spans;
    struct piece_list *pieces;
    struct span_list in_word;
    struct alignment alignments[MAX_NORMALIZER_STEPS];
};

/* The spans that a stage appends are within its own text. */
typedef clinfer_status encode_stage(struct encoder *encoder, struct marked_view text,
                                    bool at_start);

static size_t span_count(const struct encoder *encoder)
{
    return encoder->spans ? encoder->spans->count : 0;
}

static bool piece_list_append(struct piece_list *list, struct text_view piece)
{
    if (!bytes_append(&list->text, piece.data, piece.size) ||
        !array_reserve(&list->ends, &list->capacity, list->count + 1, sizeof *list->ends))
        return false;
    list->ends[list->count++] = list->text.size;
    return true;
}

static clinfer_status append(struct encoder *encoder, int32_t token, struct text_span span)
{
    bool stored =
        token_list_append(encoder->merger.out, token) &&
        (!encoder->spans || span_list_append(encoder->spans, span)) &&
        (!encoder->pieces ||
         piece_list_append(encoder->pieces, tokenizer_spelling(encoder->tokenizer, token)));
    return stored ? CLINFER_OK : FAIL_MEMORY(encoder->error, ACTION);
}

static bool describe(struct encoder *encoder, int32_t token, struct text_view part)
{
    if (encoder->spans)
        return span_list_append(encoder->spans, splitter_trace(&encoder->splitter, part));
    const struct tokenizer *tokenizer = encoder->tokenizer;
    return piece_list_append(
        encoder->pieces, token == tokenizer->unknown ? part : tokenizer_spelling(tokenizer, token));
}

static clinfer_status encode_word(void *user, struct text_view word)
{
    struct encoder *encoder = user;
    if (word.size > INT32_MAX)
        return FAIL(encoder->error, CLINFER_ERROR_INPUT, ACTION, "a word is longer than 2 GiB");
    size_t first = encoder->merger.out->count;
    encoder->in_word.count = 0;
    bool stored = merger_encode_word(&encoder->merger, word);
    for (size_t i = 0; stored && i < encoder->in_word.count; i++) {
        struct text_span span = encoder->in_word.spans[i];
        stored = describe(encoder, encoder->merger.out->ids[first + i],
                          view_slice(word, span.start, span.end));
    }
    return stored ? CLINFER_OK : FAIL_MEMORY(encoder->error, ACTION);
}

static clinfer_status encode_around_added(struct encoder *encoder, const struct added_set *added,
                                          encode_stage *between, struct marked_view text,
                                          bool at_start)
{
    clinfer_status status = CLINFER_OK;
    for (size_t from = 0; from < text.text.size && status == CLINFER_OK;) {
        struct added_match match = added_set_find(added, text, from, encoder->parse_special);
        size_t first = span_count(encoder);
        if (match.start > from)
            status = between(encoder, marked_slice(text, from, match.start), at_start && from == 0);
        for (size_t i = first; i < span_count(encoder); i++) {
            encoder->spans->spans[i].start += from;
            encoder->spans->spans[i].end += from;
        }
        if (status == CLINFER_OK && match.token)
            status = append(encoder, match.token->id, (struct text_span){match.start, match.end});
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
    const struct tokenizer *tokenizer = encoder->tokenizer;
    if (!normalizer_apply(&tokenizer->normalizer, &text, encoder->normalized,
                          encoder->spans ? encoder->alignments : NULL))
        return FAIL_MEMORY(encoder->error, ACTION);
    size_t first = span_count(encoder);
    clinfer_status status =
        encode_around_added(encoder, &tokenizer->added_normalized, encode_plain, text, at_start);
    for (size_t i = first; i < span_count(encoder); i++)
        for (size_t step = tokenizer->normalizer.count; step-- > 0;)
            encoder->spans->spans[i] =
                alignment_trace(&encoder->alignments[step], encoder->spans->spans[i]);
    return status;
}

static void drop_second_bos(struct token_list *tokens, size_t first)
{
    int32_t *ids = tokens->ids + first;
    if (tokens->count - first < 2 || ids[0] != ids[1])
        return;
    tokens->count--;
    memmove(ids, ids + 1, (tokens->count - first) * sizeof *ids);
}

static clinfer_status encode(const struct tokenizer *tokenizer, struct text_view text,
                             const struct encode_options *options, struct token_list *tokens,
                             struct span_list *spans, struct piece_list *pieces,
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
        .splitter = {&tokenizer->splitter, encode_word, &encoder, .error = error, .traces = spans},
        .merger = {tokenizer, .out = tokens, .spans = spans || pieces ? &encoder.in_word : NULL},
        .error = error,
        .spans = spans,
        .pieces = pieces,
    };
    size_t first = tokens->count;
    bool add_bos = options->add_bos && tokenizer_adds_bos(tokenizer);
    clinfer_status status =
        add_bos ? append(&encoder, tokenizer->bos, (struct text_span){0}) : CLINFER_OK;
    if (status == CLINFER_OK)
        status = encode_around_added(&encoder, &tokenizer->added_raw, encode_normalized,
                                     (struct marked_view){text, options->from_message}, true);
    if (status == CLINFER_OK && add_bos)
        drop_second_bos(tokens, first);
    if (status == CLINFER_OK && options->add_eos && tokenizer_adds_eos(tokenizer))
        status = append(&encoder, tokenizer->eos, (struct text_span){0});
    if (status != CLINFER_OK)
        tokens->count = first;
    marked_free(&encoder.normalized[0]);
    marked_free(&encoder.normalized[1]);
    splitter_run_free(&encoder.splitter);
    merger_free(&encoder.merger);
    span_list_free(&encoder.in_word);
    for (size_t i = 0; i < MAX_NORMALIZER_STEPS; i++)
        alignment_free(&encoder.alignments[i]);
    return status;
}

clinfer_status tokenizer_encode(const struct tokenizer *tokenizer, struct text_view text,
                                const struct encode_options *options, struct token_list *tokens,
                                clinfer_error *error)
{
    return encode(tokenizer, text, options, tokens, NULL, NULL, error);
}

static const struct encode_options bare = {.parse_special = true};

clinfer_status tokenizer_encode_spans(const struct tokenizer *tokenizer, struct text_view text,
                                      struct token_list *tokens, struct span_list *spans,
                                      clinfer_error *error)
{
    return encode(tokenizer, text, &bare, tokens, spans, NULL, error);
}

clinfer_status tokenizer_encode_pieces(const struct tokenizer *tokenizer, struct text_view text,
                                       struct piece_list *pieces, clinfer_error *error)
{
    struct token_list tokens = {0};
    pieces->count = pieces->text.size = 0;
    clinfer_status status = encode(tokenizer, text, &bare, &tokens, NULL, pieces, error);
    token_list_free(&tokens);
    return status;
}
