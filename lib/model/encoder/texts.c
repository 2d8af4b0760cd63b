/* A result for each whole text: its vector, its labels, or how well it answers a query. */
#include "base/text.h"
#include "model/encoder/queue.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define PAIR_HINT "give the second text with --pair or --pair-file (in C, `pairs`)"
#define USUAL_HYPOTHESIS "This example is {}."

clinfer_status encoder_check_pairs(const struct encoder *encoder, bool has_pairs, size_t room,
                                   clinfer_error *error)
{
    const struct description *description = &encoder->description;
    const char *name = description->info.name;
    if (description->info.takes_images)
        return FAIL(error, CLINFER_ERROR_INPUT, name, "it takes images, not texts");
    if (room < frame_size(&description->tokenizer, has_pairs))
        return FAIL(error, CLINFER_ERROR_INPUT, name, "a length of %zu leaves no room for a text",
                    room);
    if (!has_pairs && description->needs_pairs) {
        error_set(error, CLINFER_ERROR_INPUT, name, "a cross-encoder scores pairs of texts");
        error_hint(error, PAIR_HINT);
        return CLINFER_ERROR_INPUT;
    }
    if (has_pairs && description->has_token_types && !encoder->native &&
        !encoder->exported.takes_types) {
        error_set(error, CLINFER_ERROR_UNSUPPORTED, name,
                  "a pair needs token_type_ids, which this export does not take");
        error_hint(error, "use the model's safetensors");
        return CLINFER_ERROR_UNSUPPORTED;
    }
    return CLINFER_OK;
}

struct scoring {
    struct text_queue queue;
    const clinfer_encoder_text_options *options;
    size_t room;
    float *results;
    struct token_list text;
    /* The second texts of one input: its pair, or a hypothesis for each label. */
    struct token_list *seconds;
    size_t second_count;
    size_t entailment, contradiction;
};

static void take_result(void *user, const struct queued *input, struct features features)
{
    const struct scoring *scoring = user;
    const struct encoder *encoder = scoring->queue.encoder;
    encoder_conclude(encoder, features,
                     scoring->results + input->index * encoder->description.info.width);
}

/* A classifier's logits for a whole input. */
static const float *logits_of(const struct description *description, struct features features)
{
    size_t token = description->pooling == POOLING_LAST ? features.tokens - 1 : 0;
    return features.values + token * description->info.width;
}

static bool labels_compete(const clinfer_encoder_text_options *options)
{
    return !options->multi_label && options->label_count > 1;
}

static void take_entailment(void *user, const struct queued *input, struct features features)
{
    const struct scoring *scoring = user;
    const float *logits = logits_of(&scoring->queue.encoder->description, features);
    scoring->results[input->index] =
        logits[scoring->entailment] -
        (labels_compete(scoring->options) ? 0 : logits[scoring->contradiction]);
}

/* The first that starts so in any letter case, or `absent`. */
static size_t find_label(const clinfer_encoder_info *info, const char *start, size_t absent)
{
    for (size_t i = 0; info->labels && i < info->width; i++)
        if (ascii_strncasecmp(info->labels[i], start, strlen(start)) == 0)
            return i;
    return absent;
}

static clinfer_status make_hypotheses(struct scoring *scoring, clinfer_error *error)
{
    const struct description *description = &scoring->queue.encoder->description;
    const clinfer_encoder_info *info = &description->info;
    const clinfer_encoder_text_options *options = scoring->options;
    if (options->pairs)
        return FAIL(error, CLINFER_ERROR_INPUT, "labels", "they cannot be given with pairs");
    scoring->entailment = find_label(info, "entail", info->width);
    scoring->contradiction =
        find_label(info, "contradict", scoring->entailment ? 0 : info->width - 1);
    if (scoring->entailment == info->width || info->width < 2) {
        error_set(error, CLINFER_ERROR_INPUT, info->name,
                  "it cannot score labels of your choice, since none of its own is 'entailment'");
        error_hint(error, "use an NLI model, such as facebook/bart-large-mnli");
        return CLINFER_ERROR_INPUT;
    }
    const char *pattern = options->hypothesis ? options->hypothesis : USUAL_HYPOTHESIS;
    const char *gap = strstr(pattern, "{}");
    if (!gap)
        return FAIL(error, CLINFER_ERROR_INPUT, "hypothesis",
                    "it needs {} where the label goes, as in \"" USUAL_HYPOTHESIS "\"");
    clinfer_status status = CLINFER_OK;
    for (size_t i = 0; i < options->label_count && status == CLINFER_OK; i++) {
        struct bytes text = {0};
        bytes_append(&text, pattern, (size_t)(gap - pattern));
        bytes_printf(&text, "%s%s", options->labels[i], gap + strlen("{}"));
        status = text.failed ? FAIL_MEMORY(error, "labels")
                             : encoder_tokenize(&description->tokenizer, view_of_bytes(&text),
                                                "labels", &scoring->seconds[i], NULL, error);
        bytes_free(&text);
    }
    return status;
}

static bool holds_token(const struct token_list *tokens, int32_t id)
{
    for (size_t i = 0; i < tokens->count; i++)
        if (tokens->ids[i] == id)
            return true;
    return false;
}

/* Refuses an input whose result would look right and be wrong. */
static clinfer_status tokenize(struct scoring *scoring, const clinfer_encoder_text *texts,
                               size_t index, size_t *needed, clinfer_error *error)
{
    const struct description *description = &scoring->queue.encoder->description;
    const struct encoder_tokenizer *tokenizer = &description->tokenizer;
    const clinfer_encoder_text *pairs = scoring->options->pairs;
    char what[32];
    snprintf(what, sizeof what, "texts[%zu]", index);
    scoring->text.count = 0;
    clinfer_status status =
        encoder_tokenize(tokenizer, view_of_input(texts[index]), what, &scoring->text, NULL, error);
    if (status == CLINFER_OK && pairs) {
        scoring->seconds->count = 0;
        status = encoder_tokenize(tokenizer, view_of_input(pairs[index]), what, scoring->seconds,
                                  NULL, error);
    }
    if (status != CLINFER_OK)
        return status;
    size_t longest = 0;
    for (size_t i = 0; i < scoring->second_count; i++)
        longest = size_max(longest, scoring->seconds[i].count);
    *needed = scoring->text.count + longest + frame_size(tokenizer, scoring->second_count);
    if (*needed > scoring->room && !scoring->options->truncate) {
        error_set(error, CLINFER_ERROR_INPUT, what, "it has %zu tokens, and the model takes %zu",
                  *needed, scoring->room);
        error_hint(error, "split it, or ask for a cut with --truncate (in C, `truncate`)");
        return CLINFER_ERROR_INPUT;
    }
    if (!scoring->second_count && description->info.labels && description->has_token_types &&
        holds_token(&scoring->text, tokenizer->last)) {
        error_set(error, CLINFER_ERROR_INPUT, what,
                  "it holds the token that separates a pair, but would be scored as one text");
        error_hint(error, PAIR_HINT);
        return CLINFER_ERROR_INPUT;
    }
    return CLINFER_OK;
}

static clinfer_status add_inputs(struct scoring *scoring, size_t index, clinfer_error *error)
{
    const struct encoder_tokenizer *tokenizer = &scoring->queue.encoder->description.tokenizer;
    size_t count = size_max(scoring->second_count, 1);
    clinfer_status status = CLINFER_OK;
    for (size_t i = 0; i < count && status == CLINFER_OK; i++) {
        struct token_run texts[2] = {{scoring->text.ids, scoring->text.count},
                                     {scoring->seconds[i].ids, scoring->seconds[i].count}};
        frame_cut(tokenizer, texts, scoring->second_count, scoring->room);
        status = queue_add(&scoring->queue, texts, scoring->second_count, index * count + i, error);
    }
    return status;
}

clinfer_status encoder_run_texts(struct encoder *encoder, const clinfer_encoder_text *texts,
                                 size_t count, const clinfer_encoder_text_options *options,
                                 float *results, size_t *token_counts, clinfer_error *error)
{
    const clinfer_encoder_info *info = &encoder->description.info;
    if (encoder->description.pooling == POOLING_NONE)
        return FAIL(error, CLINFER_ERROR_INPUT, info->name,
                    "it was loaded for clinfer_encoder_find_spans");
    size_t labels = options->label_count;
    struct scoring scoring = {
        .queue = {encoder, labels ? take_entailment : take_result, &scoring},
        .options = options,
        .room = size_min(info->max_tokens, options->truncate ? options->truncate : SIZE_MAX),
        .results = results,
        .seconds = calloc(size_max(labels, 1), sizeof *scoring.seconds),
        .second_count = labels ? labels : options->pairs != NULL,
    };
    if (!scoring.seconds)
        return FAIL_MEMORY(error, info->name);
    clinfer_status status = encoder_check_pairs(encoder, scoring.second_count, scoring.room, error);
    if (status == CLINFER_OK && labels)
        status = make_hypotheses(&scoring, error);
    for (size_t i = 0; i < count && status == CLINFER_OK; i++) {
        size_t needed = 0;
        status = tokenize(&scoring, texts, i, &needed, error);
        if (token_counts)
            token_counts[i] = needed;
        if (status == CLINFER_OK && results)
            status = add_inputs(&scoring, i, error);
    }
    status = queue_finish(&scoring.queue, status, error);
    for (size_t i = 0; i < count && labels && results && status == CLINFER_OK; i++)
        features_finish(labels_compete(options) ? FINISH_SOFTMAX : FINISH_SIGMOID,
                        results + i * labels, labels);
    for (size_t i = 0; i < scoring.second_count; i++)
        token_list_free(&scoring.seconds[i]);
    token_list_free(&scoring.text);
    free(scoring.seconds);
    return status;
}

static void take_best_window(void *user, const struct queued *input, struct features features)
{
    const struct scoring *scoring = user;
    float *best = &scoring->results[input->index];
    *best = fmaxf(*best, *logits_of(&scoring->queue.encoder->description, features));
}

clinfer_status encoder_rank(struct encoder *encoder, clinfer_encoder_text query,
                            const clinfer_encoder_text *documents, size_t count,
                            const clinfer_encoder_rank_options *options, float *scores,
                            size_t *token_counts, clinfer_error *error)
{
    const clinfer_encoder_info *info = &encoder->description.info;
    const struct encoder_tokenizer *tokenizer = &encoder->description.tokenizer;
    if (!info->labels || info->width != 1 || encoder->description.pooling == POOLING_NONE) {
        error_set(error, CLINFER_ERROR_INPUT, info->name,
                  "it is no reranker, which gives one score to a query and a document");
        error_hint(error, "use a cross-encoder, such as cross-encoder/ms-marco-MiniLM-L6-v2");
        return CLINFER_ERROR_INPUT;
    }
    struct scoring scoring = {.queue = {encoder, take_best_window, &scoring}, .results = scores};
    struct token_list asked = {0}, *text = &scoring.text;
    size_t most = options->max_document_tokens ? options->max_document_tokens : SIZE_MAX;
    clinfer_status status = encoder_check_pairs(encoder, true, info->max_tokens, error);
    if (status == CLINFER_OK)
        status = encoder_tokenize(tokenizer, view_of_input(query), "query", &asked, NULL, error);
    for (size_t i = 0; i < count && status == CLINFER_OK; i++) {
        char what[32];
        snprintf(what, sizeof what, "documents[%zu]", i);
        scores[i] = -INFINITY;
        text->count = 0;
        status = encoder_tokenize(tokenizer, view_of_input(documents[i]), what, text, NULL, error);
        struct token_run kept = {text->ids, size_min(text->count, most)};
        if (token_counts)
            token_counts[i] = asked.count + kept.count + frame_size(tokenizer, true);
        if (status == CLINFER_OK)
            status = queue_add_windows(&scoring.queue, &(struct token_run){asked.ids, asked.count},
                                       kept, info->max_tokens, i, error);
    }
    status = queue_finish(&scoring.queue, status, error);
    if (status == CLINFER_OK && count)
        features_finish(FINISH_SIGMOID, scores, count);
    token_list_free(&asked);
    token_list_free(text);
    return status;
}
