/* The vocabularies of a Hugging Face folder, and the defaults of transformers' generate(). */
#include "model/translate/languages.h"

#include <stdio.h>

#define MAX_BANNED 32

static bool list_m2m100_languages(struct piece_table *table, size_t id, struct arena *arena)
{
    bool done = true;
    for (const char *code = m2m100_languages; done && *code; id++) {
        char piece[16];
        int length = (int)strcspn(code, " ");
        snprintf(piece, sizeof piece, "__%.*s__", length, code);
        done = piece_table_set(table, id, view_of(piece), arena);
        code += length + (code[length] == ' ');
    }
    return done;
}

/* Marian and M2M100 number their pieces in a file beside the SentencePiece model. */
static clinfer_status read_pieces(struct translation_model *model, struct package *texts,
                                  const char *name, struct piece_table *table, size_t count,
                                  clinfer_error *error)
{
    struct arena *arena = &model->checkpoint.arena;
    const struct tokenizer *tokenizer = model->source_tokenizer;
    json_t *numbers = NULL, *id;
    clinfer_status status =
        package_holds(texts, "tokenizer.json")
            ? CLINFER_OK
            : package_read_json(texts, name, JSON_OBJECT, &numbers, NULL, error);
    if (status != CLINFER_OK)
        return status;
    bool is_fairseq = model->network.positions == POSITIONS_FAIRSEQ;
    if (!numbers && (!tokenizer || (model->network.positions != POSITIONS_RELATIVE &&
                                    !package_holds(texts, "tokenizer.json"))))
        return FAIL(error, CLINFER_ERROR_INPUT, texts->path,
                    "it has no tokenizer.json, nor a SentencePiece model with its %s", name);
    bool done = piece_table_start(table, count, arena);
    const char *piece;
    json_object_foreach(numbers, piece, id)
    {
        done =
            done && piece_table_set(table, (size_t)json_integer_value(id), view_of(piece), arena);
    }
    if (numbers && is_fairseq)
        done = done && list_m2m100_languages(table, json_object_size(numbers), arena);
    for (size_t i = 0; done && !numbers && i < tokenizer_count(tokenizer); i++)
        done = piece_table_set(table, i, tokenizer_spelling(tokenizer, (int32_t)i), arena);
    json_decref(numbers);
    return done && piece_table_finish(table, arena) ? CLINFER_OK : FAIL_MEMORY(error, texts->path);
}

static int32_t read_token(struct settings *json, const char *key, size_t count)
{
    json_t *value = settings_get(json, key);
    if (json_array_size(value) == 1)
        value = json_array_get(value, 0);
    if (!value)
        return NO_TOKEN;
    if (json_is_integer(value) && (size_t)json_integer_value(value) < count)
        return (int32_t)json_integer_value(value);
    SETTINGS_FAIL(json, CLINFER_ERROR_INPUT, "%s is not one token of the vocabulary", key);
    return NO_TOKEN;
}

static void read_banned(struct translation_model *model, struct settings *json)
{
    const json_t *words = settings_get(json, "bad_words_ids");
    int32_t *banned = arena_allocate(&model->checkpoint.arena, MAX_BANNED, sizeof *banned);
    if (!banned)
        LATCH_MEMORY(json->error, json->source);
    model->rules.banned = banned;
    for (size_t i = 0; banned && i < json_array_size(words); i++) {
        const json_t *word = json_array_get(words, i);
        int32_t token = (int32_t)json_integer_value(json_array_get(word, 0));
        if (json_array_size(word) != 1 || i >= MAX_BANNED)
            SETTINGS_FAIL(json, CLINFER_ERROR_UNSUPPORTED,
                          "bad_words_ids may only be up to %d single tokens", MAX_BANNED);
        else if (token != model->rules.end)
            banned[model->rules.banned_count++] = token;
    }
}

/* Its lengths count the token that starts the decoder. */
static void read_generation(struct translation_model *model, struct settings *json)
{
    size_t count = model->network.decoder.vocabulary;
    const json_t *early = settings_get(json, "early_stopping");
    model->start = read_token(json, "decoder_start_token_id", count);
    model->forced_first = read_token(json, "forced_bos_token_id", count);
    if (model->start == NO_TOKEN && model->network.positions == POSITIONS_RELATIVE)
        model->start = read_token(json, "pad_token_id", count);
    model->rules = (struct search_rules){
        .width = size_min(settings_count(json, "num_beams", 1), SEARCH_MAX_WIDTH),
        .max_length = settings_size(json, "max_new_tokens",
                                    size_less(settings_size(json, "max_length", 0), 1)),
        .end = read_token(json, "eos_token_id", count),
        .stop = json_is_true(early)     ? STOP_WHEN_FULL
                : json_is_string(early) ? STOP_WHEN_HOPELESS
                                        : STOP_WHEN_BEHIND,
        .length_penalty = json_is_number(settings_get(json, "length_penalty"))
                              ? json_number_value(settings_get(json, "length_penalty"))
                              : 1,
        .counts_end = true,
        .forces_end = settings_get(json, "forced_eos_token_id") != NULL,
        .renormalises = settings_flag(json, "renormalize_logits", false),
        .min_length = settings_size(json, "min_new_tokens",
                                    size_less(settings_size(json, "min_length", 0), 1)),
        .no_repeat_ngram = settings_size(json, "no_repeat_ngram_size", 0),
        .start = model->start,
    };
    read_banned(model, json);
    if (model->start == NO_TOKEN || model->rules.end == NO_TOKEN)
        SETTINGS_FAIL(json, CLINFER_ERROR_INPUT, "it lacks decoder_start_token_id or eos_token_id");
}

static clinfer_status read_defaults(struct translation_model *model, clinfer_error *error)
{
    static const char *const inherited[] = {"decoder_start_token_id", "eos_token_id",
                                            "pad_token_id"};
    clinfer_error latch = {0};
    struct settings json = checkpoint_settings(&model->checkpoint, &latch);
    json_t *own;
    const char *path;
    clinfer_status status =
        checkpoint_read_json(&model->checkpoint, "generation_config.json", &own, &path, error);
    if (status != CLINFER_OK)
        return status;
    for (size_t i = 0; own && i < COUNT_OF(inherited); i++) {
        if (!json_object_get(own, inherited[i]))
            json_object_set(own, inherited[i], json_object_get(json.object, inherited[i]));
    }
    if (own)
        json = (struct settings){.object = own, .source = path, .error = &latch};
    read_generation(model, &json);
    json_decref(own);
    return latch_report(&latch, error);
}

clinfer_status translation_read_hugging_face(struct translation_model *model, struct package *texts,
                                             clinfer_error *error)
{
    struct seq2seq *network = &model->network;
    clinfer_status status = seq2seq_read_config(network, &model->checkpoint, error);
    if (status != CLINFER_OK)
        return status;
    if (size_max(network->encoder.vocabulary, network->decoder.vocabulary) > MAX_PIECES)
        return FAIL(error, CLINFER_ERROR_INPUT, model->checkpoint.metadata_path,
                    "a vocabulary may have %d tokens", MAX_PIECES);
    status =
        read_pieces(model, texts, "vocab.json", &model->source, network->encoder.vocabulary, error);
    model->target = model->source;
    if (status == CLINFER_OK && network->encoder.embedding)
        status = read_pieces(model, texts,
                             package_holds(texts, "target_vocab.json") ? "target_vocab.json"
                                                                       : "vocab.json",
                             &model->target, network->decoder.vocabulary, error);
    return status == CLINFER_OK ? read_defaults(model, error) : status;
}
