#include "model/whisper/tokens.h"

#include "model/whisper/bounds.h"
#include "model/whisper/languages.h"
#include "text/stream.h"
#include "text/tokenizer/merger.h"

#define ENGLISH_VOCABULARY 51864
#define MULTILINGUAL_VOCABULARY 51865
#define LARGE_V3_MEL_BINS 128

struct whisper_tokens whisper_tokens_for(const struct whisper_config *config)
{
    /* Tokens that were added in fine-tuning come after the timestamps. */
    bool newest =
        config->vocabulary_size > MULTILINGUAL_VOCABULARY && config->mel_bins == LARGE_V3_MEL_BINS;
    int32_t size = (int32_t)size_min(config->vocabulary_size, MULTILINGUAL_VOCABULARY) + newest;
    int32_t languages = WHISPER_LANGUAGES - !newest, timestamps = size - WHISPER_TIMESTAMPS;
    return (struct whisper_tokens){
        .end = timestamps - 8 - languages,
        .start = timestamps - 7 - languages,
        .first_language = timestamps - 6 - languages,
        .translate = timestamps - 6,
        .transcribe = timestamps - 5,
        .previous = timestamps - 3,
        .no_speech = timestamps - 2,
        .no_timestamps = timestamps - 1,
        .first_timestamp = timestamps,
        .space = NO_TOKEN,
        .language_count = size == ENGLISH_VOCABULARY ? 0 : (size_t)languages,
    };
}

/* The first token of `text`, unless it must be the only one and is not. */
static int32_t first_token(const struct whisper_tokens *tokens, struct text_view text, bool only)
{
    struct token_list list = {0};
    clinfer_status status =
        tokenizer_encode(tokens->tokenizer, text, &(struct encode_options){0}, &list, NULL);
    int32_t id =
        status == CLINFER_OK && list.count && (list.count == 1 || !only) ? list.ids[0] : NO_TOKEN;
    token_list_free(&list);
    return id;
}

static bool suppress(struct whisper_tokens *tokens, int32_t id)
{
    return id < 0 || id >= tokens->end || token_list_append(&tokens->suppressed, id);
}

/* Each symbol in the list, with and without the space before it. */
static bool suppress_symbols(struct whisper_tokens *tokens, const char *list, bool only)
{
    bool stored = true;
    for (size_t size; *list && stored; list += size) {
        size = 1 + strcspn(list + 1, " ");
        stored =
            suppress(tokens, first_token(tokens, (struct text_view){list, size}, only)) &&
            suppress(tokens, first_token(tokens, (struct text_view){list + 1, size - 1}, only));
    }
    return stored;
}

/* What marks speakers, noises and music in subtitles, and is never spoken. */
static bool suppress_annotations(struct whisper_tokens *tokens)
{
    return suppress_symbols(
               tokens,
               " \" # ( ) * + / : ; < = > @ [ \\ ] ^ _ ` { | } ~ 「 」 『 』 << >> <<< >>>"
               " -- --- -( -[ (' (\" (( )) ((( ))) [[ ]] {{ }} ♪♪ ♪♪♪",
               true) &&
           suppress_symbols(tokens, " ♩ ♪ ♫ ♬ ♭ ♮ ♯", false) &&
           suppress(tokens, first_token(tokens, view_of(" -"), true)) &&
           suppress(tokens, first_token(tokens, view_of(" '"), true));
}

clinfer_status whisper_tokens_load(const struct whisper_source *source,
                                   struct whisper_tokens *tokens, clinfer_error *error)
{
    const char *path = source->checkpoint.path;
    *tokens = whisper_tokens_for(&source->config);
    if (source->token_count < (size_t)tokens->end)
        return FAIL(error, CLINFER_ERROR_INPUT, path,
                    "its vocabulary has %zu tokens of text, but the model has %d",
                    source->token_count, tokens->end);
    clinfer_status status =
        tokenizer_from_ranks(source->tokens, (size_t)tokens->end, path, &tokens->tokenizer, error);
    if (status != CLINFER_OK)
        return status;
    tokens->space = first_token(tokens, view_of(" "), true);
    bool stored = source->suppressed_count || suppress_annotations(tokens);
    for (size_t index = 0; index < source->suppressed_count && stored; index++)
        stored = suppress(tokens, source->suppressed[index]);
    return stored ? CLINFER_OK : FAIL_MEMORY(error, path);
}

void whisper_tokens_free(struct whisper_tokens *tokens)
{
    token_list_free(&tokens->suppressed);
    tokenizer_free(tokens->tokenizer);
}

void whisper_tokens_text(const struct whisper_tokens *tokens, const int32_t *ids, size_t count,
                         struct bytes *text)
{
    struct text_stream *stream = NULL;
    clinfer_status status =
        text_stream_create(tokens->tokenizer, &(struct text_stream_options){0}, &stream, NULL);
    bytes_append_text(text, "");
    for (size_t index = 0; index <= count && status == CLINFER_OK; index++) {
        struct text_view ready;
        status = index < count ? text_stream_push(stream, ids[index], &ready, NULL)
                               : text_stream_finish(stream, &ready, NULL);
        for (size_t at = 0; at < ready.size; at++)
            bytes_append(text, ready.data + at, ready.data[at] != 0);
    }
    text->failed |= status != CLINFER_OK;
    text_stream_free(stream);
}
