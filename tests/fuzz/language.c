/* Language models, their tokenizers and their chat templates. */
#include "tests/fuzz/targets.h"

#include "base/mapping.h"
#include "base/sizes.h"
#include "model/language/preview.h"
#include "text/chat.h"
#include "text/stream.h"

#include <clinfer/decoder.h>

#include <stdlib.h>
#include <string.h>

static const char sample[] = "<s>Hello,  wörld's 世界 🙂\r\n 1234<|im_end|>\xff";

/* As a download sees it, cut anywhere. */
static void preview(const char *path, size_t most)
{
    struct mapping file;
    bool wants_more;
    if (file_map(path, &file, NULL) != CLINFER_OK)
        return;
    for (size_t size = size_min(file.size, most); size > 0; size /= 3)
        model_preview(path, file.data, size, (struct model_uses){true, true, true, true},
                      &wants_more, NULL);
    file_unmap(&file);
}

static bool load_and_run(const char *path, const clinfer_model_options *loading)
{
    clinfer_model *model;
    if (clinfer_model_load(path, loading, &model, NULL) != CLINFER_OK)
        return false;
    clinfer_tokens tokens = {0};
    clinfer_model_tokenize(model, sample, sizeof sample, CLINFER_TOKENIZE_PARSE_SPECIAL, &tokens,
                           NULL);
    clinfer_decoder_options options = {.size = sizeof options, .context = 8, .devices = &one_core};
    clinfer_decoder *decoder;
    if (tokens.count && clinfer_decoder_create(model, &options, &decoder, NULL) == CLINFER_OK) {
        clinfer_row rows[] = {{tokens.ids[0], 0, false}, {tokens.ids[tokens.count - 1], 0, true}};
        clinfer_decoder_evaluate(decoder, rows, COUNT_OF(rows), NULL, NULL, NULL);
        clinfer_decoder_free(decoder);
    }
    clinfer_tokens_free(&tokens);
    clinfer_model_free(model);
    return true;
}

bool fuzz_language_model(const uint8_t *data, size_t size)
{
    const char *path = bundle_unpack(data, size);
    preview(path, size);
    return load_and_run(path, NULL);
}

/* The first file is the adapter's, and the folder holds its model too. */
bool fuzz_adapter(const uint8_t *data, size_t size)
{
    const char *path = bundle_unpack(data, size);
    const clinfer_adapter twice[] = {{path, 1}, {path, -0.5F}};
    const clinfer_model_options loading = {
        .size = sizeof loading, .adapters = twice, .adapter_count = COUNT_OF(twice)};
    return load_and_run(scratch_folder(), &loading);
}

static void encode_and_decode(const struct tokenizer *tokenizer, struct text_view text)
{
    static const char *const stops[] = {"d's 世x"};
    struct token_list tokens = {0};
    struct text_stream *stream;
    struct text_view ready;
    tokenizer_encode(tokenizer, text, &(struct encode_options){true, true, true, NULL}, &tokens,
                     NULL);
    if (text_stream_create(tokenizer,
                           &(struct text_stream_options){.stops = stops, .stop_count = 1}, &stream,
                           NULL) == CLINFER_OK) {
        for (size_t i = 0; i < tokens.count; i++)
            if (text_stream_push(stream, tokens.ids[i], &ready, NULL) == CLINFER_OK)
                touch(ready.data, ready.size);
        text_stream_finish(stream, &ready, NULL);
        text_stream_free(stream);
    }
    struct span_list spans = {0};
    if (tokenizer_encode_spans(tokenizer, text, &tokens, &spans, NULL) == CLINFER_OK)
        for (size_t i = 0; i < spans.count; i++)
            if (spans.spans[i].start > spans.spans[i].end || spans.spans[i].end > text.size)
                abort();
    span_list_free(&spans);
    token_list_free(&tokens);
}

/* A tokenizer.json, then the text to encode. */
bool fuzz_tokenizer(const uint8_t *data, size_t size)
{
    const char *text = (const char *)data;
    json_error_t end;
    json_t *definition = json_loadb(text, size, JSON_ALLOW_NUL | JSON_DISABLE_EOF_CHECK, &end);
    struct tokenizer *tokenizer;
    bool accepted = definition && tokenizer_from_json(definition, definition, "input", &tokenizer,
                                                      NULL) == CLINFER_OK;
    json_decref(definition);
    if (accepted) {
        encode_and_decode(tokenizer, (struct text_view){sample, sizeof sample});
        encode_and_decode(tokenizer,
                          (struct text_view){text + end.position, size - (size_t)end.position});
        tokenizer_free(tokenizer);
    }
    return accepted;
}

bool fuzz_sentencepiece(const uint8_t *data, size_t size)
{
    struct text_view file = {(const char *)data, size};
    struct tokenizer *tokenizer;
    if (tokenizer_from_sentencepiece(file, "input", &tokenizer, NULL) != CLINFER_OK)
        return false;
    encode_and_decode(tokenizer, (struct text_view){sample, sizeof sample});
    struct piece_list pieces = {0};
    if (tokenizer_encode_pieces(tokenizer, file, &pieces, NULL) == CLINFER_OK)
        for (size_t i = 0; i < pieces.count; i++)
            touch(piece_list_at(&pieces, i).data, piece_list_at(&pieces, i).size);
    piece_list_free(&pieces);
    tokenizer_free(tokenizer);
    return true;
}

bool fuzz_template(const uint8_t *data, size_t size)
{
    struct jinja_template *chat;
    if (chat_template_create((struct text_view){(const char *)data, size}, "input", &chat, NULL) !=
        CLINFER_OK)
        return false;
    json_t *messages =
        json_pack("[{ssss}{ssss}{sssss[{s{sss{sf}}}]}{ssss}]", "role", "system", "content",
                  "Be brief.", "role", "user", "content", " Grüße\n", "role", "assistant",
                  "content", "<think>a</think>b", "tool_calls", "function", "name", "f",
                  "arguments", "x", 1.5, "role", "tool", "content", "3");
    struct chat_request request = {messages, messages, NULL, true, 1, 0};
    struct marked_bytes prompt = {0};
    chat_template_render(chat, &request, (struct text_view){"<s>", 3},
                         (struct text_view){"</s>", 4}, &prompt, NULL);
    marked_free(&prompt);
    json_decref(messages);
    jinja_free(chat);
    return true;
}
