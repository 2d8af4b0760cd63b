#include "model/encoder/encoder.h"

#include "base/utf8.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define SORTED_TOGETHER 256
#define PAIR_HINT "give the second text with --pair or --pair-file (in C, `pairs`)"

static void pool(enum token_pooling pooling, const float *tokens, size_t count, size_t width,
                 float *result)
{
    size_t first = pooling == POOLING_LAST ? count - 1 : 0;
    memcpy(result, tokens + first * width, width * sizeof *result);
    if (pooling == POOLING_FIRST || pooling == POOLING_LAST)
        return;
    for (const float *token = tokens + width; token < tokens + count * width; token += width) {
        for (size_t i = 0; i < width; i++)
            result[i] = pooling == POOLING_MAX ? fmaxf(result[i], token[i]) : result[i] + token[i];
    }
    float divisor = pooling == POOLING_ROOT ? sqrtf((float)count) : (float)count;
    for (size_t i = 0; i < width && pooling != POOLING_MAX; i++)
        result[i] /= divisor;
}

/* False if a value is not finite. */
static bool finish(enum finish kind, float *values, size_t count)
{
    double squares = 0, largest = values[0], total = 0;
    for (size_t i = 0; i < count; i++) {
        squares += (double)values[i] * values[i];
        largest = fmax(largest, values[i]);
    }
    for (size_t i = 0; i < count && kind == FINISH_SOFTMAX; i++)
        total += exp(values[i] - largest);
    for (size_t i = 0; i < count; i++) {
        double value = values[i];
        if (kind == FINISH_UNIT_LENGTH)
            value /= fmax(sqrt(squares), 1e-12);
        else if (kind == FINISH_SOFTMAX)
            value = exp(value - largest) / total;
        else if (kind == FINISH_SIGMOID)
            value = 1 / (1 + exp(-value));
        values[i] = (float)value;
    }
    return isfinite(squares);
}

/* `results` has a place for each input of the batch. */
static clinfer_status run_batch(struct encoder *encoder, float *const *results,
                                clinfer_error *error)
{
    const struct description *description = &encoder->description;
    const struct encoder_batch *batch = &encoder->batch;
    struct features features;
    clinfer_status status =
        encoder->native ? native_run(encoder->native, &features, error)
                        : exported_run(&encoder->exported, description, batch, &features, error);
    size_t width = description->info.width;
    for (size_t i = 0; i < batch->count && status == CLINFER_OK; i++) {
        size_t tokens =
            size_min(features.tokens, batch->length ? (size_t)batch->lengths[i] : SIZE_MAX);
        pool(description->pooling, features.values + i * features.tokens * width, tokens, width,
             results[i]);
        if (!finish(description->finish, results[i], width))
            status = FAIL(error, CLINFER_ERROR_FAILED, encoder->folder.path,
                          "its results are not finite");
    }
    return status;
}

struct tokenized {
    const int32_t *ids;
    size_t length, first_length;
    float *result;
};

static int longest_first(const void *left, const void *right)
{
    const struct tokenized *a = left, *b = right;
    if (a->length != b->length)
        return a->length > b->length ? -1 : 1;
    return (a->ids > b->ids) - (a->ids < b->ids);
}

/* Takes texts while padding them costs less than reading the weights again would. */
static void fill_batch(struct encoder *encoder, const struct tokenized *texts, size_t count,
                       float **results)
{
    enum {
        FREE_PADDING = 6
    };
    struct encoder_batch *batch = &encoder->batch;
    size_t longest = texts[0].length, length = size_max(longest, encoder->exported.fixed_length);
    count = size_min(count, encoder->exported.takes_one ? 1 : MAX_BATCH_TEXTS);
    count = size_min(count, size_max(BATCH_TOKENS / length, 1));
    while (longest - texts[count - 1].length > FREE_PADDING + longest / 8)
        count--;
    batch->count = count;
    batch->length = length;
    memset(batch->ids, 0, count * length * sizeof *batch->ids);
    memset(batch->types, 0, count * length * sizeof *batch->types);
    for (size_t i = 0; i < count; i++) {
        memcpy(batch->ids + i * length, texts[i].ids, texts[i].length * sizeof *batch->ids);
        for (size_t at = texts[i].first_length; at < texts[i].length; at++)
            batch->types[i * length + at] = encoder->description.has_token_types;
        batch->lengths[i] = (int32_t)texts[i].length;
        results[i] = texts[i].result;
    }
}

static clinfer_status run_sorted(struct encoder *encoder, struct tokenized *texts, size_t count,
                                 clinfer_error *error)
{
    qsort(texts, count, sizeof *texts, longest_first);
    clinfer_status status = CLINFER_OK;
    for (size_t done = 0; done < count && status == CLINFER_OK; done += encoder->batch.count) {
        float *results[MAX_BATCH_TEXTS] = {0};
        fill_batch(encoder, texts + done, count - done, results);
        status = run_batch(encoder, results, error);
    }
    return status;
}

static clinfer_status check_options(const struct encoder *encoder, bool has_pairs, size_t room,
                                    clinfer_error *error)
{
    const struct description *description = &encoder->description;
    const char *name = description->info.name;
    if (description->info.takes_images)
        return FAIL(error, CLINFER_ERROR_INPUT, name, "it takes images, not texts");
    if (room < 2U + has_pairs)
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

static bool is_utf8(struct text_view text)
{
    size_t at = 0;
    for (struct character next; at < text.size && (next = utf8_at(text, at)).code >= 0;)
        at += next.size;
    return at == text.size;
}

/* Refuses an input whose result would look right and be wrong. */
static clinfer_status tokenize(const struct description *description,
                               const clinfer_encoder_text *texts, size_t index,
                               const clinfer_encoder_text_options *options, size_t room,
                               int32_t *ids, struct wordpiece_encoded *encoded,
                               clinfer_error *error)
{
    const clinfer_encoder_text *pair = options->pairs ? &options->pairs[index] : NULL;
    struct text_view first = {texts[index].text, texts[index].size}, second = {0};
    if (pair)
        second = (struct text_view){pair->text, pair->size};
    char what[32];
    snprintf(what, sizeof what, "texts[%zu]", index);
    *encoded = wordpiece_encode(description->wordpiece, first, pair ? &second : NULL, ids, room);
    if (!encoded->needed)
        return FAIL_MEMORY(error, what);
    if (!is_utf8(first) || !is_utf8(second))
        return FAIL(error, CLINFER_ERROR_INPUT, what, "it is not UTF-8");
    if (encoded->needed > room && !options->truncate) {
        error_set(error, CLINFER_ERROR_INPUT, what, "it has %zu tokens, and the model takes %zu",
                  encoded->needed, room);
        error_hint(error, "split it, or ask for a cut with --truncate (in C, `truncate`)");
        return CLINFER_ERROR_INPUT;
    }
    if (encoded->has_separator && !pair && description->info.labels &&
        description->has_token_types) {
        error_set(error, CLINFER_ERROR_INPUT, what,
                  "it holds the token that separates a pair, but would be scored as one text");
        error_hint(error, PAIR_HINT);
        return CLINFER_ERROR_INPUT;
    }
    return CLINFER_OK;
}

clinfer_status encoder_run_texts(struct encoder *encoder, const clinfer_encoder_text *texts,
                                 size_t count, const clinfer_encoder_text_options *options,
                                 float *results, size_t *token_counts, clinfer_error *error)
{
    const clinfer_encoder_info *info = &encoder->description.info;
    size_t room = size_min(info->max_tokens, options->truncate ? options->truncate : SIZE_MAX);
    clinfer_status status = check_options(encoder, options->pairs != NULL, room, error);
    if (status != CLINFER_OK)
        return status;
    /* Each input borrows the next one's place while it is tokenized. */
    int32_t *ids = calloc(size_min(count, SORTED_TOGETHER) + 1, room * sizeof *ids);
    if (!ids)
        return FAIL_MEMORY(error, info->name);
    struct tokenized waiting[SORTED_TOGETHER];
    for (size_t i = 0; i < count && status == CLINFER_OK; i++) {
        size_t slot = i % SORTED_TOGETHER;
        int32_t *own = ids + slot * room;
        struct wordpiece_encoded encoded;
        status = tokenize(&encoder->description, texts, i, options, room, own, &encoded, error);
        if (token_counts)
            token_counts[i] = encoded.needed;
        if (status != CLINFER_OK || !results)
            continue;
        waiting[slot] =
            (struct tokenized){own, encoded.count, encoded.first_count, results + i * info->width};
        if (slot + 1 == SORTED_TOGETHER || i + 1 == count)
            status = run_sorted(encoder, waiting, slot + 1, error);
    }
    free(ids);
    return status;
}

clinfer_status encoder_run_images(struct encoder *encoder, const clinfer_encoder_image *images,
                                  size_t count, float *results, clinfer_error *error)
{
    const clinfer_encoder_info *info = &encoder->description.info;
    const struct preprocess *preprocess = &encoder->description.preprocess;
    if (!info->takes_images)
        return FAIL(error, CLINFER_ERROR_INPUT, info->name, "it takes texts, not images");
    size_t most = encoder->exported.takes_one ? 1 : MAX_BATCH_IMAGES;
    size_t values = CHANNELS * preprocess->result.width * preprocess->result.height;
    float *places[MAX_BATCH_IMAGES] = {0};
    clinfer_status status = CLINFER_OK;
    for (size_t i = 0; i < count && status == CLINFER_OK; i++) {
        size_t slot = i % most;
        places[slot] = results + i * info->width;
        encoder->batch.count = slot + 1;
        status =
            preprocess_apply(preprocess, &images[i], encoder->batch.pixels + slot * values, error);
        if (status == CLINFER_OK && (slot + 1 == most || i + 1 == count))
            status = run_batch(encoder, places, error);
    }
    return status;
}
