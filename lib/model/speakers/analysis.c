#include "model/speakers/analysis.h"

#include "base/bytes.h"
#include "base/sizes.h"

#include <math.h>
#include <stdlib.h>

#define WHAT "diarisation"
#define BATCH_WINDOWS 16
#define BATCH_SAMPLES ((BATCH_WINDOWS - 1) * STEP_SAMPLES + WINDOW_SAMPLES)
#define BATCH_EXCERPTS 16
#define CLASSES 7
#define MAX_WIDTH 4096
#define QUIETEST 1e-5F
#define LOUDEST 1e6F

/* An excerpt is repeated or cut to one of these lengths, so that few plans serve them all. */
static const size_t lengths[] = {100, 200, PHRASE_MAX_ROWS};

struct window_batch {
    float samples[BATCH_SAMPLES];
    float features[FEATURE_ROWS(BATCH_SAMPLES) * FBANK_BINS];
    float input[BATCH_WINDOWS * WINDOW_SAMPLES]; /* of either model */
    size_t count;                                /* of samples */
    size_t first_window;
};

static bool has_form(const clinfer_array *array, int32_t rank, int32_t axis, int64_t size)
{
    return array->element == CLINFER_FLOAT32 &&
           (array->rank < 0 || (array->rank == rank && (size < 0 || array->sizes[axis] < 0 ||
                                                        array->sizes[axis] == size)));
}

static clinfer_status refuse_segmentation(const struct speaker_models *models, clinfer_error *error)
{
    return FAIL(error, CLINFER_ERROR_INPUT, models->segmentation.path,
                "not pyannote's segmentation-3.0, which takes samples and gives %zu frames of %d "
                "classes for ten seconds",
                WINDOW_FRAMES, CLASSES);
}

static clinfer_status refuse_embedding(const struct speaker_models *models, clinfer_error *error)
{
    return FAIL(error, CLINFER_ERROR_INPUT, models->embedding.path,
                "not a speaker embedding model of 3D-Speaker or WeSpeaker, which takes frames of "
                "%d mel bins and gives one vector",
                FBANK_BINS);
}

clinfer_status speaker_models_prepare(struct speaker_models *models, clinfer_error *error)
{
    const clinfer_network_info *info = onnx_model_info(models->segmentation.model);
    if (info->input_count != 1 || !info->output_count || !has_form(info->inputs, 3, 1, 1) ||
        !has_form(info->outputs, 3, 2, CLASSES))
        return refuse_segmentation(models, error);
    info = onnx_model_info(models->embedding.model);
    if (info->input_count != 1 || !info->output_count ||
        !has_form(info->inputs, 3, 2, FBANK_BINS) || !has_form(info->outputs, 2, 1, -1))
        return refuse_embedding(models, error);
    /* As WeSpeaker's own exports and those for transformers.js call their input. */
    const char *name = info->inputs->name;
    fbank_init(&models->fbank, strcmp(name, "feats") == 0 || strcmp(name, "input_features") == 0);
    return CLINFER_OK;
}

static size_t batch_limit(const struct speaker_network *network, size_t limit)
{
    const clinfer_array *input = onnx_model_info(network->model)->inputs;
    return input->rank > 0 && input->sizes[0] == 1 ? 1 : limit;
}

static bool is_silent(const float *samples)
{
    for (size_t i = 0; i < WINDOW_SAMPLES; i++) {
        if (fabsf(samples[i]) > QUIETEST)
            return false;
    }
    return true;
}

/* Of the windows that are in the batch's input. */
static clinfer_status segment(struct analysis *analysis, struct window *const *windows,
                              size_t count, clinfer_error *error)
{
    static const uint8_t voices_of_class[CLASSES] = {0, 1, 2, 4, 1 | 2, 1 | 4, 2 | 4};
    const clinfer_array input = {
        NULL, analysis->batch->input, CLINFER_FLOAT32, 3, {(int64_t)count, 1, WINDOW_SAMPLES}};
    const clinfer_array *output;
    clinfer_status status =
        onnx_session_run(analysis->models->segmentation.session, &input, 1, &output, error);
    if (status != CLINFER_OK)
        return status;
    if (output->rank != 3 || output->sizes[0] != input.sizes[0] ||
        output->sizes[1] != WINDOW_FRAMES || output->sizes[2] != CLASSES)
        return refuse_segmentation(analysis->models, error);
    const float *scores = output->data;
    for (size_t i = 0; i < count * WINDOW_FRAMES; i++, scores += CLASSES) {
        size_t best = 0;
        for (size_t other = 1; other < CLASSES; other++)
            best = scores[other] > scores[best] ? other : best;
        windows[i / WINDOW_FRAMES]->active[i % WINDOW_FRAMES] = voices_of_class[best];
    }
    return CLINFER_OK;
}

static clinfer_status segment_all(struct analysis *analysis, size_t count, clinfer_error *error)
{
    struct window_batch *batch = analysis->batch;
    struct window *waiting[BATCH_WINDOWS];
    size_t limit = batch_limit(&analysis->models->segmentation, BATCH_WINDOWS), taken = 0;
    clinfer_status status = CLINFER_OK;
    for (size_t i = 0; i < count && status == CLINFER_OK; i++) {
        struct window *window = &analysis->voices.windows[batch->first_window + i];
        const float *samples = batch->samples + i * STEP_SAMPLES;
        *window = (struct window){0};
        if (!is_silent(samples)) {
            memcpy(batch->input + taken * WINDOW_SAMPLES, samples, WINDOW_SAMPLES * sizeof(float));
            waiting[taken++] = window;
        }
        if (taken == limit || (taken && i + 1 == count)) {
            status = segment(analysis, waiting, taken, error);
            taken = 0;
        }
    }
    return status;
}

/* At most a fifth is cut. */
static size_t length_for(size_t rows)
{
    size_t index = 0;
    while (index + 1 < COUNT_OF(lengths) && 4 * rows > 5 * lengths[index])
        index++;
    return lengths[index];
}

/* The models want each bin's mean taken away. */
static void write_features(const struct window_batch *batch, const struct excerpt *excerpt,
                           size_t length, float *out)
{
    size_t first = (excerpt->window - batch->first_window) * STEP_ROWS, count = excerpt->count;
    size_t skipped = size_less(count, length) / 2;
    float sums[FBANK_BINS] = {0};
    for (size_t i = 0; i < length; i++) {
        const float *row =
            batch->features + (first + excerpt->rows[(skipped + i) % count]) * FBANK_BINS;
        for (size_t bin = 0; bin < FBANK_BINS; bin++)
            sums[bin] += out[i * FBANK_BINS + bin] = row[bin];
    }
    for (size_t i = 0; i < length * FBANK_BINS; i++)
        out[i] -= sums[i % FBANK_BINS] / (float)length;
}

static void normalise(const float *vector, size_t width, float *out)
{
    double squares = 0;
    for (size_t i = 0; i < width; i++)
        squares += (double)vector[i] * vector[i];
    for (size_t i = 0; i < width; i++)
        out[i] = isnormal(squares) ? (float)(vector[i] / sqrt(squares)) : 0;
}

static clinfer_status embed(struct analysis *analysis, const size_t *chosen, size_t count,
                            size_t length, clinfer_error *error)
{
    struct voices *voices = &analysis->voices;
    float *features = analysis->batch->input;
    for (size_t i = 0; i < count; i++)
        write_features(analysis->batch, &analysis->excerpts.items[chosen[i]], length,
                       features + i * length * FBANK_BINS);
    const clinfer_array input = {
        NULL, features, CLINFER_FLOAT32, 3, {(int64_t)count, (int64_t)length, FBANK_BINS}};
    const clinfer_array *output;
    clinfer_status status =
        onnx_session_run(analysis->models->embedding.session, &input, 1, &output, error);
    if (status != CLINFER_OK)
        return status;
    size_t width = output->rank == 2 ? (size_t)output->sizes[1] : 0;
    if (!width || width > MAX_WIDTH || output->sizes[0] != input.sizes[0] ||
        (voices->width && width != voices->width))
        return refuse_embedding(analysis->models, error);
    voices->width = width;
    if (!array_reserve(&voices->embeddings, &voices->embedding_capacity, voices->embedding_count,
                       width * sizeof(float)))
        return FAIL_MEMORY(error, WHAT);
    size_t forgotten = voices->embedding_count - analysis->excerpts.count;
    for (size_t i = 0; i < count; i++)
        normalise((const float *)output->data + i * width, width,
                  voices->embeddings + (forgotten + chosen[i]) * width);
    return CLINFER_OK;
}

/* Of the excerpts from `first` on that have this length, in batches that are powers of two. */
static clinfer_status embed_all(struct analysis *analysis, size_t first, size_t length,
                                clinfer_error *error)
{
    size_t limit = batch_limit(&analysis->models->embedding, BATCH_EXCERPTS);
    clinfer_status status = CLINFER_OK;
    for (size_t count = 1; count && status == CLINFER_OK;) {
        size_t chosen[BATCH_EXCERPTS];
        count = 0;
        for (size_t i = first; i < analysis->excerpts.count && count < limit; i++) {
            if (length_for(analysis->excerpts.items[i].count) == length)
                chosen[count++] = i;
        }
        while (count & (count - 1))
            count--;
        if (count) {
            status = embed(analysis, chosen, count, length, error);
            first = chosen[count - 1] + 1;
        }
    }
    return status;
}

static bool has_voices(const struct window *windows, size_t count)
{
    static const struct window empty;
    while (count && memcmp(&windows[count - 1], &empty, sizeof empty) == 0)
        count--;
    return count > 0;
}

/* Of the first `count` windows of the batch. */
static clinfer_status analyse(struct analysis *analysis, size_t count, clinfer_error *error)
{
    struct voices *voices = &analysis->voices;
    struct window_batch *batch = analysis->batch;
    batch->first_window = voices->window_count;
    if (!array_reserve(&voices->windows, &voices->window_capacity, voices->window_count + count,
                       sizeof *voices->windows))
        return FAIL_MEMORY(error, WHAT);
    voices->window_count += count;
    clinfer_status status = segment_all(analysis, count, error);
    if (status != CLINFER_OK || !has_voices(voices->windows + batch->first_window, count))
        return status;
    fbank_compute(&analysis->models->fbank, batch->samples,
                  FEATURE_ROWS((count - 1) * STEP_SAMPLES + WINDOW_SAMPLES), batch->features);
    excerpts_forget(&analysis->excerpts, batch->first_window);
    size_t known = analysis->excerpts.count;
    for (size_t i = 0; i < count; i++) {
        if (!phrases_add(voices, batch->first_window + i,
                         batch->features + i * STEP_ROWS * FBANK_BINS, &analysis->excerpts))
            return FAIL_MEMORY(error, WHAT);
    }
    for (size_t i = 0; i < COUNT_OF(lengths) && status == CLINFER_OK; i++)
        status = embed_all(analysis, known, lengths[i], error);
    return status;
}

clinfer_status analysis_add(struct analysis *analysis, const float *samples, size_t count,
                            clinfer_error *error)
{
    if (!analysis->batch && !(analysis->batch = calloc(1, sizeof *analysis->batch)))
        return FAIL_MEMORY(error, WHAT);
    struct window_batch *batch = analysis->batch;
    analysis->total += count;
    for (size_t i = 0; i < count; i++) {
        if (batch->count == BATCH_SAMPLES) {
            clinfer_status status = analyse(analysis, BATCH_WINDOWS, error);
            if (status != CLINFER_OK)
                return status;
            batch->count -= BATCH_WINDOWS * STEP_SAMPLES;
            memmove(batch->samples, batch->samples + BATCH_WINDOWS * STEP_SAMPLES,
                    batch->count * sizeof *samples);
        }
        batch->samples[batch->count++] = fabsf(samples[i]) < LOUDEST ? samples[i] : 0;
    }
    return CLINFER_OK;
}

clinfer_status analysis_finish(struct analysis *analysis, clinfer_error *error)
{
    struct window_batch *batch = analysis->batch;
    clinfer_status status = CLINFER_OK;
    if (batch && batch->count) {
        memset(batch->samples + batch->count, 0, (BATCH_SAMPLES - batch->count) * sizeof(float));
        status = analyse(
            analysis, 1 + divide_up(size_less(batch->count, WINDOW_SAMPLES), STEP_SAMPLES), error);
    }
    free(batch);
    analysis->batch = NULL;
    return status;
}

void analysis_free(struct analysis *analysis)
{
    free(analysis->batch);
    free(analysis->voices.windows);
    free(analysis->excerpts.items);
    free(analysis->voices.phrases);
    free(analysis->voices.embeddings);
    *analysis = (struct analysis){0};
}
