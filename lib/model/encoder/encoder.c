#include "model/encoder/encoder.h"

#include <math.h>
#include <stdlib.h>

#define SORTED_TOGETHER 256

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
    size_t length;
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
    for (size_t i = 0; i < count; i++) {
        memcpy(batch->ids + i * length, texts[i].ids, texts[i].length * sizeof *batch->ids);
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

clinfer_status encoder_run_texts(struct encoder *encoder, const clinfer_encoder_text *texts,
                                 size_t count, float *results, size_t *token_counts,
                                 clinfer_error *error)
{
    const clinfer_encoder_info *info = &encoder->description.info;
    if (info->takes_images)
        return FAIL(error, CLINFER_ERROR_INPUT, info->name, "it takes images, not texts");
    int32_t *ids = calloc(size_min(count + 1, SORTED_TOGETHER) * info->max_tokens, sizeof *ids);
    clinfer_status status = ids ? CLINFER_OK : FAIL_MEMORY(error, info->name);
    struct tokenized waiting[SORTED_TOGETHER];
    for (size_t i = 0; i < count && status == CLINFER_OK; i++) {
        size_t slot = i % SORTED_TOGETHER;
        int32_t *own = ids + slot * info->max_tokens;
        size_t length = wordpiece_encode(encoder->description.wordpiece,
                                         (struct text_view){texts[i].text, texts[i].size}, own,
                                         info->max_tokens);
        waiting[slot] =
            (struct tokenized){own, size_min(length, info->max_tokens), results + i * info->width};
        if (token_counts)
            token_counts[i] = length;
        if (!length)
            status = FAIL_MEMORY(error, info->name);
        else if (slot + 1 == SORTED_TOGETHER || i + 1 == count)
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
