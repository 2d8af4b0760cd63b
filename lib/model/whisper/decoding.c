#include "model/whisper/decoding.h"

#include "model/whisper/languages.h"
#include "model/whisper/published.h"

#include <math.h>
#include <stdlib.h>
#include <zlib.h>

#define TEMPERATURE_STEP 0.2F
#define HIGHEST_TEMPERATURE 1.001F
#define ERRATIC_TEMPERATURE 0.5F
/* Text that is made up for music mostly lies below this mean log-probability. */
#define SURE_LOG_PROBABILITY (-0.8F)

static const struct whisper_tokens *tokens_of(const struct decoding_task *task)
{
    return &task->runner->network.model->tokens;
}

static float probability_among(const float *logits, size_t count, int32_t index)
{
    float offset = logits_log_sum_exp(logits, count, logits_best(logits, count).logit);
    return isfinite(offset) && !isnan(logits[index]) ? expf(logits[index] - offset) : 0;
}

static clinfer_status detect_language(struct decoding_task *task, clinfer_error *error)
{
    const struct whisper_tokens *tokens = tokens_of(task);
    clinfer_status status = whisper_prompt(task->runner, 0, &tokens->start, 1, 0, error);
    if (status != CLINFER_OK)
        return status;
    const float *logits = task->runner->network.decoder.logits + tokens->first_language;
    int32_t best = logits_best(logits, tokens->language_count).id;
    task->language = (size_t)best;
    task->language_probability = probability_among(logits, tokens->language_count, best);
    return CLINFER_OK;
}

/* Asked to translate, turbo writes the speech down in its own language. */
static clinfer_status check_task(const struct decoding_task *task, clinfer_error *error)
{
    const char *name = whisper_published_name(task->runner->network.config);
    if (!task->options->translate || task->language == whisper_language_find("en") || !name ||
        strcmp(name, "large-v3-turbo") != 0)
        return CLINFER_OK;
    return FAIL(error, CLINFER_ERROR_INPUT, "translation",
                "%s was not trained to translate; large-v3, medium and the smaller sizes were",
                name);
}

static clinfer_status prompt(struct decoding_task *task, size_t earlier, clinfer_error *error)
{
    const struct whisper_tokens *tokens = tokens_of(task);
    const struct whisper_network *network = &task->runner->network;
    int32_t ids[WHISPER_MAX_TEXT_CONTEXT];
    size_t count = 0;
    if (earlier > 0) {
        ids[count++] = tokens->previous;
        memcpy(ids + count, task->history + task->history_length - earlier, earlier * sizeof *ids);
        count += earlier;
    }
    size_t start = count, size = network->config->vocabulary_size;
    task->sot[0] = tokens->start;
    task->sot[1] = tokens->first_language + (int32_t)task->language;
    task->sot[2] = task->options->translate ? tokens->translate : tokens->transcribe;
    task->sot_length = tokens->language_count ? COUNT_OF(task->sot) : 1;
    memcpy(ids + count, task->sot, task->sot_length * sizeof *ids);
    count += task->sot_length;
    if (!task->request.timestamps)
        ids[count++] = tokens->no_timestamps;
    task->request.prompt_length = count;
    clinfer_status status = whisper_prompt(task->runner, 0, ids, count, start, error);
    if (status != CLINFER_OK)
        return status;
    task->result.no_speech_probability =
        probability_among(network->decoder.logits, size, tokens->no_speech);
    memcpy(task->request.first_logits, network->decoder.logits + (start + 1 < count ? size : 0),
           size * sizeof(float));
    return CLINFER_OK;
}

static bool is_doubtful(const struct decoding_task *task)
{
    return task->result.no_speech_probability > task->options->no_speech_threshold;
}

/* Text that repeats itself compresses well. */
static clinfer_status measure_compression(const struct whisper_tokens *tokens,
                                          const struct hypothesis *hypothesis, float *ratio,
                                          clinfer_error *error)
{
    struct bytes text = {0};
    whisper_tokens_text(tokens, hypothesis->tokens, hypothesis->count, &text);
    size_t skipped = text.failed ? 0 : strspn(text.data, " "), size = text.size - skipped;
    uLongf packed_size = compressBound(size);
    Bytef *packed = text.failed ? NULL : malloc(packed_size);
    bool done =
        packed && compress(packed, &packed_size, (const Bytef *)text.data + skipped, size) == Z_OK;
    *ratio = (float)size / (float)packed_size;
    free(packed);
    bytes_free(&text);
    return done ? CLINFER_OK : FAIL_MEMORY(error, "transcription");
}

static bool is_silence(const struct decoding_task *task, float log_probability)
{
    return is_doubtful(task) && log_probability < task->options->log_probability_threshold;
}

/* If no temperature gives a good result, the likeliest that does not repeat itself is kept. */
static clinfer_status decode_with_fallback(struct decoding_task *task, clinfer_error *error)
{
    const clinfer_transcribe_options *options = task->options;
    struct generate_request *request = &task->request;
    struct decoding_result *result = &task->result;
    for (unsigned attempt = 0;; attempt++) {
        request->temperature = options->temperature + (float)attempt * TEMPERATURE_STEP;
        request->beams = request->temperature > 0 ? options->best_of : options->beam_size;
        struct hypothesis found;
        float ratio;
        clinfer_status status = whisper_generate(request, &found, error);
        if (status == CLINFER_OK)
            status = measure_compression(tokens_of(task), &found, &ratio, error);
        if (status != CLINFER_OK)
            return status;
        float average = (float)(found.score / (double)(found.count + 1));
        bool repeats = ratio > options->compression_ratio_threshold;
        bool good = (!repeats && average >= options->log_probability_threshold) ||
                    is_silence(task, average);
        bool kept_repeats = result->compression_ratio > options->compression_ratio_threshold;
        if (good || attempt == 0 ||
            (repeats == kept_repeats ? average > result->average_log_probability : kept_repeats)) {
            result->hypothesis = found;
            result->temperature = request->temperature;
            result->average_log_probability = average;
            result->compression_ratio = ratio;
        }
        result->was_erratic = request->temperature > ERRATIC_TEMPERATURE;
        if (good || options->no_fallback || task->window.faint ||
            request->temperature + TEMPERATURE_STEP > HIGHEST_TEMPERATURE)
            return CLINFER_OK;
    }
}

/* Such as "Thank you." for music: fewer tokens than seconds of sound, and each of them less likely
 * than that there is no speech. */
static bool is_invented(const struct decoding_task *task)
{
    const struct window *window = &task->window;
    const struct decoding_result *result = &task->result;
    size_t sound = 0, spoken = 0;
    for (size_t index = 0; index < window->span_count; index++)
        sound += size_min(window->spans[index].end, window->length) - window->spans[index].start;
    for (size_t index = 0; index < result->hypothesis.count; index++)
        spoken += result->hypothesis.tokens[index] < tokens_of(task)->end;
    return is_doubtful(task) && spoken * AUDIO_RATE < sound &&
           expf(result->average_log_probability) < result->no_speech_probability;
}

/* What the detector is not sure of counts only if the model is. */
static bool is_unconfirmed(const struct decoding_task *task)
{
    return task->window.faint &&
           (is_doubtful(task) || task->result.average_log_probability < SURE_LOG_PROBABILITY ||
            task->result.compression_ratio > task->options->compression_ratio_threshold);
}

static void join(struct segments *segments)
{
    if (segments->count < 2)
        return;
    struct segment *first = segments->items, *last = first + segments->count - 1;
    first->count = last->first + last->count - first->first;
    first->end = last->end;
    segments->count = 1;
}

static clinfer_status divide(struct decoding_task *task, clinfer_error *error)
{
    const clinfer_transcribe_options *options = task->options;
    struct decoding_result *result = &task->result;
    if (is_silence(task, result->average_log_probability))
        result->hypothesis.count = 0;
    whisper_split(tokens_of(task), &result->hypothesis, &task->window, &result->segments);
    /* What the text did not cover is still decoded again, since speech may follow the music. */
    if (is_invented(task) || is_unconfirmed(task))
        result->segments.count = 0;
    if (options->no_timestamps)
        join(&result->segments);
    return options->word_timestamps ? whisper_find_words(task, error) : CLINFER_OK;
}

static clinfer_status decode(struct decoding_task *task, clinfer_error *error)
{
    size_t earlier = size_min(task->history_length, whisper_max_history(task));
    clinfer_status status = prompt(task, earlier, error);
    /* Given noise, the model repeats the earlier text, too surely to be taken for silent. */
    if (status == CLINFER_OK && earlier > 0 && is_doubtful(task))
        status = prompt(task, 0, error);
    if (status == CLINFER_OK)
        status = decode_with_fallback(task, error);
    return status == CLINFER_OK ? divide(task, error) : status;
}

static clinfer_status attempt(void *user, clinfer_error *error)
{
    struct decoding_task *task = user;
    const struct checkpoint *files = &task->runner->network.model->source.checkpoint;
    task->request.seed = task->options->seed ^ task->window.start;
    /* Where a window may end within a word, only timestamps tell how far its text goes. */
    task->request.timestamps = !task->options->no_timestamps || !task->window.closed;
    clinfer_status status = checkpoint_confirm(files, CLINFER_OK, error);
    if (status == CLINFER_OK)
        status = whisper_encode(task->runner, 0, error);
    if (status == CLINFER_OK && task->detects_language)
        status = detect_language(task, error);
    if (status == CLINFER_OK)
        status = check_task(task, error);
    if (status == CLINFER_OK)
        status = decode(task, error);
    /* The model skips a sentence where the earlier text makes it expect the next. */
    if (status == CLINFER_OK && task->history_length > 0 &&
        whisper_omits_speech(&task->window, &task->result.segments)) {
        task->history_length = 0;
        status = decode(task, error);
    }
    return checkpoint_confirm(files, status, error);
}

clinfer_status whisper_decode_window(struct decoding_task *task, clinfer_error *error)
{
    struct whisper_network *network = &task->runner->network;
    mel_compute(task->mel, task->window.samples, task->window.length,
                2 * network->config->audio_context, network->mel);
    return executor_attempt(task->runner->scheduler, attempt, task, error);
}
