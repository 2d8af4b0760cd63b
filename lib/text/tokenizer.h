/* Text to token ids and back. A tokenizer copies what it is built from, and once built may be
 * used from several threads at once. */
#pragma once

#include "base/bytes.h"
#include "base/view.h"

#include <jansson.h>
#include <stdint.h>

#define NO_TOKEN (-1)

/* The values of tokenizer.ggml.token_type. */
enum token_type {
    TOKEN_NORMAL = 1,
    TOKEN_UNKNOWN,
    TOKEN_CONTROL,
    TOKEN_USER_DEFINED,
    TOKEN_UNUSED,
    TOKEN_BYTE,
};

enum vocabulary_switch {
    VOCABULARY_DEFAULT, /* the key is absent */
    VOCABULARY_OFF,
    VOCABULARY_ON,
};

/* The tokenizer.ggml.* keys of a GGUF file, as they are: the tokenizer checks them. */
struct vocabulary {
    struct text_view model, pre;
    /* general.architecture and general.name: GGUF has no key for Phi-3's space stripping. */
    struct text_view architecture, name;
    const struct text_view *tokens;
    size_t token_count;
    const void *scores; /* token_count floats, aligned or not; or NULL */
    const void *types;  /* token_count int32_t, aligned or not; or NULL */
    const struct text_view *merges;
    size_t merge_count;
    int32_t bos, eos, eot, eom, unknown; /* NO_TOKEN when absent */
    enum vocabulary_switch add_bos, add_eos, add_space_prefix;
};

struct tokenizer;

/* `source` is the file that errors name. */
clinfer_status tokenizer_from_vocabulary(const struct vocabulary *vocabulary, const char *source,
                                         struct tokenizer **tokenizer, clinfer_error *error);
/* From tokenizer.json (parse it with JSON_ALLOW_NUL), and tokenizer_config.json or NULL. */
clinfer_status tokenizer_from_json(const json_t *definition, const json_t *config,
                                   const char *source, struct tokenizer **tokenizer,
                                   clinfer_error *error);
/* From the bytes of each token, as in tiktoken: text is split as for GPT-2, and the pair that makes
 * the lowest id is merged first. There are no special tokens. */
clinfer_status tokenizer_from_ranks(const struct text_view *tokens, size_t count,
                                    const char *source, struct tokenizer **tokenizer,
                                    clinfer_error *error);
/* From the bytes of a SentencePiece model, Unigram or BPE. As there, no text spells a control
 * token, and encoding adds neither BOS nor EOS. */
clinfer_status tokenizer_from_sentencepiece(struct text_view file, const char *source,
                                            struct tokenizer **tokenizer, clinfer_error *error);
void tokenizer_free(struct tokenizer *tokenizer);

/* While loading, for the ids in config.json and generation_config.json. The first one also becomes
 * the EOS token if there was none. Both ignore ids outside the vocabulary. */
void tokenizer_add_end_token(struct tokenizer *tokenizer, int64_t token);
void tokenizer_set_default_bos(struct tokenizer *tokenizer, int64_t token);

/* NO_TOKEN if the vocabulary proper has no such spelling. */
int32_t tokenizer_find(const struct tokenizer *tokenizer, struct text_view spelling);
/* Every id is below this. */
size_t tokenizer_count(const struct tokenizer *tokenizer);
/* As in the file; empty for an id that it lacks. */
struct text_view tokenizer_spelling(const struct tokenizer *tokenizer, int32_t token);
int32_t tokenizer_unknown(const struct tokenizer *tokenizer);
int32_t tokenizer_bos(const struct tokenizer *tokenizer);
int32_t tokenizer_eos(const struct tokenizer *tokenizer);
bool tokenizer_adds_bos(const struct tokenizer *tokenizer);
bool tokenizer_adds_eos(const struct tokenizer *tokenizer);
/* Whether encoding puts a space before the text, as SentencePiece does. */
bool tokenizer_adds_space(const struct tokenizer *tokenizer);
/* Every token that ends a turn: those declared, and well-known spellings such as <|im_end|>. */
const int32_t *tokenizer_end_tokens(const struct tokenizer *tokenizer, size_t *count);
bool tokenizer_is_end(const struct tokenizer *tokenizer, int32_t token);
/* Control tokens, such as BOS, structure a prompt and are not shown. */
bool tokenizer_is_control(const struct tokenizer *tokenizer, int32_t token);
/* The bytes that a token stands for (a control token's spelling). A model may have more rows than
 * its vocabulary has tokens; those ids give none. */
struct text_view tokenizer_bytes(const struct tokenizer *tokenizer, int32_t token);

/* Zeroed means empty. */
struct token_list {
    int32_t *ids;
    size_t count, capacity;
};

void token_list_free(struct token_list *list);

struct encode_options {
    /* Add BOS and EOS if the model asks for them. A text that starts with BOS gets no second. */
    bool add_bos, add_eos;
    /* Spellings of control tokens, and of tags such as <think>, become those tokens. */
    bool parse_special;
    /* NULL, or a mark (marked.h) for each byte of the text, which keeps those tokens off it. */
    const char *from_message;
};

/* Appends to `tokens`. Any bytes are accepted; time is close to linear in their number. */
clinfer_status tokenizer_encode(const struct tokenizer *tokenizer, struct text_view text,
                                const struct encode_options *options, struct token_list *tokens,
                                clinfer_error *error);

struct text_span {
    size_t start, end;
};

/* Zeroed means empty. */
struct span_list {
    struct text_span *spans;
    size_t count, capacity;
};

void span_list_free(struct span_list *list);

/* With special tokens parsed, and without BOS and EOS. Appends to `tokens`, and to `spans`, which
 * may be NULL, the bytes of the text that each token came from. */
clinfer_status tokenizer_encode_spans(const struct tokenizer *tokenizer, struct text_view text,
                                      struct token_list *tokens, struct span_list *spans,
                                      clinfer_error *error);

/* Zeroed means empty. */
struct piece_list {
    struct bytes text;
    size_t *ends;
    size_t count, capacity;
};

static inline struct text_view piece_list_at(const struct piece_list *list, size_t index)
{
    return view_slice(view_of_bytes(&list->text), index ? list->ends[index - 1] : 0,
                      list->ends[index]);
}

void piece_list_free(struct piece_list *list);

/* Replaces `pieces` with the spellings of the same tokens, for a model that numbers them in a
 * vocabulary of its own. An unknown token is spelled as the normalised text has it. */
clinfer_status tokenizer_encode_pieces(const struct tokenizer *tokenizer, struct text_view text,
                                       struct piece_list *pieces, clinfer_error *error);
