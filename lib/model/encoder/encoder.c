#include "model/encoder/encoder.h"

#include <math.h>

static void pool(enum token_pooling pooling, struct features features, size_t width, float *result)
{
    const float *tokens = features.values;
    size_t count = features.tokens, first = pooling == POOLING_LAST ? count - 1 : 0;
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

void features_finish(enum finish kind, float *values, size_t count)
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
}

static bool are_finite(const float *values, size_t count)
{
    bool finite = true;
    for (size_t i = 0; i < count; i++)
        finite &= isfinite(values[i]) != 0;
    return finite;
}

clinfer_status encoder_run_batch(struct encoder *encoder, struct features *each,
                                 clinfer_error *error)
{
    const struct description *description = &encoder->description;
    const struct encoder_batch *batch = &encoder->batch;
    struct features all;
    clinfer_status status = encoder->native
                                ? native_run(encoder->native, &all, error)
                                : exported_run(&encoder->exported, description, batch, &all, error);
    size_t width = description->info.width;
    for (size_t i = 0; i < batch->count && status == CLINFER_OK; i++) {
        each[i] = (struct features){
            all.values + i * all.tokens * width,
            size_min(all.tokens, batch->length ? (size_t)batch->lengths[i] : SIZE_MAX)};
        if (!are_finite(each[i].values, each[i].tokens * width))
            status = FAIL(error, CLINFER_ERROR_FAILED, encoder->folder.path,
                          "its results are not finite");
    }
    return status;
}

void encoder_conclude(const struct encoder *encoder, struct features features, float *result)
{
    const struct description *description = &encoder->description;
    pool(description->pooling, features, description->info.width, result);
    features_finish(description->finish, result, description->info.width);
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
    clinfer_status status = CLINFER_OK;
    for (size_t done = 0; done < count && status == CLINFER_OK; done += most) {
        size_t taken = encoder->batch.count = size_min(count - done, most);
        struct features features[MAX_BATCH_IMAGES];
        for (size_t i = 0; i < taken && status == CLINFER_OK; i++)
            status = preprocess_apply(preprocess, &images[done + i],
                                      encoder->batch.pixels + i * values, error);
        if (status == CLINFER_OK)
            status = encoder_run_batch(encoder, features, error);
        for (size_t i = 0; i < taken && status == CLINFER_OK; i++)
            encoder_conclude(encoder, features[i], results + (done + i) * info->width);
    }
    return status;
}
