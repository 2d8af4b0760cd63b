#include "model/whisper/hearing.h"

#include "model/whisper/languages.h"
#include "model/whisper/logits.h"
#include "model/whisper/published.h"

#include <math.h>
#include <stdlib.h>
#include <zlib.h>

#define TEMPERATURE_STEP 0.2F
#define HIGHEST_TEMPERATURE 1.001F
#define ERRATIC_TEMPERATURE 0.5F
/* Text that is made up for music mostly lies below this mean log-probability. */
#define SURE_LOG_PROBABILITY (-0.8F)
#define MAX_TASK_LENGTH 3

static const struct whisper_tokens *tokens_of(const struct listener *listener)
{
    return &listener->runner->network.model->tokens;
}

static float probability_among(const float *logits, struct token_range range, int32_t token)
{
    struct scored_token best = {NO_TOKEN, -INFINITY};
    logits_take_best(logits, range, &best, 1);
    float probability =
        expf(logits[token] - best.score) / logits_mass(logits, range, best.score, 1);
    return isfinite(probability) ? probability : 0;
}

static clinfer_status detect_language(struct listener *listener, clinfer_error *error)
{
    const struct whisper_tokens *tokens = tokens_of(listener);
    clinfer_status status = whisper_prompt(listener->runner, &tokens->start, 1, 0, error);
    if (status != CLINFER_OK)
        return status;
    const float *logits = listener->runner->network.logits;
    struct token_range range = {tokens->first_language, tokens->translate};
    struct scored_token best = {range.start, -INFINITY};
    logits_take_best(logits, range, &best, 1);
    listener->language = (size_t)(best.token - range.start);
    listener->language_probability = probability_among(logits, range, best.token);
    return CLINFER_OK;
}

/* Asked to translate, turbo writes the speech down in its own language. */
static clinfer_status check_task(const struct listener *listener, clinfer_error *error)
{
    const char *name = whisper_published_name(listener->runner->network.config);
    if (!listener->options->translate || listener->language == whisper_language_find("en") ||
        !name || strcmp(name, "large-v3-turbo") != 0)
        return CLINFER_OK;
    error_set(error, CLINFER_ERROR_INPUT, "translation",
              "%s was not trained to translate; large-v3, medium and the smaller sizes were", name);
    return CLINFER_ERROR_INPUT;
}

static size_t write_task(const struct listener *listener, int32_t task[static MAX_TASK_LENGTH])
{
    const struct whisper_tokens *tokens = tokens_of(listener);
    task[0] = tokens->start;
    if (tokens->language_count == 0)
        return 1;
    task[1] = tokens->first_language + (int32_t)listener->language;
    task[2] = listener->options->translate ? tokens->translate : tokens->transcribe;
    return MAX_TASK_LENGTH;
}

static clinfer_status prompt(const struct listener *listener, size_t earlier, struct search *search,
                             struct hearing *hearing, clinfer_error *error)
{
    const struct whisper_tokens *tokens = tokens_of(listener);
    const struct whisper_network *network = &listener->runner->network;
    int32_t ids[WHISPER_MAX_TEXT_CONTEXT];
    size_t count = 0;
    if (earlier > 0) {
        ids[count++] = tokens->previous;
        memcpy(ids + count, listener->history + listener->history_length - earlier,
               earlier * sizeof *ids);
        count += earlier;
    }
    size_t start = count, size = network->config->vocabulary_size;
    count += write_task(listener, ids + count);
    if (!search->timestamps)
        ids[count++] = tokens->no_timestamps;
    search->prompt_length = count;
    clinfer_status status = whisper_prompt(listener->runner, ids, count, start, error);
    if (status != CLINFER_OK)
        return status;
    hearing->no_speech_probability = probability_among(
        network->logits, (struct token_range){0, (int32_t)size}, tokens->no_speech);
    memcpy(search->first_logits, network->logits + (start + 1 < count ? size : 0),
           size * sizeof(float));
    return CLINFER_OK;
}

static bool is_doubtful(const struct listener *listener, const struct hearing *hearing)
{
    return hearing->no_speech_probability > listener->options->no_speech_threshold;
}

/* Given noise, the model repeats the earlier text, and is too sure of it to be taken for silent. */
static clinfer_status prompt_with_history(const struct listener *listener, struct search *search,
                                          struct hearing *hearing, clinfer_error *error)
{
    size_t earlier = size_min(listener->history_length, whisper_max_history(listener));
    clinfer_status status = prompt(listener, earlier, search, hearing, error);
    return status == CLINFER_OK && earlier > 0 && is_doubtful(listener, hearing)
               ? prompt(listener, 0, search, hearing, error)
               : status;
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

static bool is_silence(const clinfer_transcribe_options *options, float no_speech,
                       float log_probability)
{
    return no_speech > options->no_speech_threshold &&
           log_probability < options->log_probability_threshold;
}

/* If no temperature gives a good result, the likeliest that does not repeat itself is kept. */
static clinfer_status search_until_good(const struct listener *listener,
                                        const struct window *window, struct search *search,
                                        struct hearing *hearing, clinfer_error *error)
{
    const clinfer_transcribe_options *options = listener->options;
    for (unsigned attempt = 0;; attempt++) {
        search->temperature = options->temperature + (float)attempt * TEMPERATURE_STEP;
        search->beams = search->temperature > 0 ? options->best_of : options->beam_size;
        struct hypothesis found;
        float ratio;
        clinfer_status status = whisper_search(search, &found, error);
        if (status == CLINFER_OK)
            status = measure_compression(tokens_of(listener), &found, &ratio, error);
        if (status != CLINFER_OK)
            return status;
        float average = (float)(found.score / (double)(found.count + 1));
        bool repeats = ratio > options->compression_ratio_threshold;
        bool good = (!repeats && average >= options->log_probability_threshold) ||
                    is_silence(options, hearing->no_speech_probability, average);
        bool kept_repeats = hearing->compression_ratio > options->compression_ratio_threshold;
        if (good || attempt == 0 ||
            (repeats == kept_repeats ? average > hearing->average_log_probability : kept_repeats)) {
            hearing->hypothesis = found;
            hearing->temperature = search->temperature;
            hearing->average_log_probability = average;
            hearing->compression_ratio = ratio;
        }
        hearing->was_erratic = search->temperature > ERRATIC_TEMPERATURE;
        if (good || options->no_fallback || window->faint ||
            search->temperature + TEMPERATURE_STEP > HIGHEST_TEMPERATURE)
            return CLINFER_OK;
    }
}

/* Such as "Thank you." for music: fewer tokens than seconds of sound, and each of them less likely
 * than that there is no speech. */
static bool is_invented(const struct listener *listener, const struct window *window,
                        const struct hearing *hearing)
{
    size_t sound = 0, spoken = 0;
    for (size_t index = 0; index < window->span_count; index++)
        sound += size_min(window->spans[index].end, window->length) - window->spans[index].start;
    for (size_t index = 0; index < hearing->hypothesis.count; index++)
        spoken += hearing->hypothesis.tokens[index] < tokens_of(listener)->end;
    return is_doubtful(listener, hearing) && spoken * AUDIO_RATE < sound &&
           expf(hearing->average_log_probability) < hearing->no_speech_probability;
}

/* What the detector is not sure of counts only if the model is. */
static bool is_unconfirmed(const struct listener *listener, const struct window *window,
                           const struct hearing *hearing)
{
    return window->faint &&
           (is_doubtful(listener, hearing) ||
            hearing->average_log_probability < SURE_LOG_PROBABILITY ||
            hearing->compression_ratio > listener->options->compression_ratio_threshold);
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

static clinfer_status divide(const struct listener *listener, const struct window *window,
                             struct hearing *hearing, clinfer_error *error)
{
    const clinfer_transcribe_options *options = listener->options;
    if (is_silence(options, hearing->no_speech_probability, hearing->average_log_probability))
        hearing->hypothesis.count = 0;
    whisper_split(tokens_of(listener), &hearing->hypothesis, window, &hearing->segments);
    /* What the text did not cover is still heard again, since speech may follow the music. */
    if (is_invented(listener, window, hearing) || is_unconfirmed(listener, window, hearing))
        hearing->segments.count = 0;
    if (options->no_timestamps)
        join(&hearing->segments);
    hearing->words.count = 0;
    if (!options->word_timestamps)
        return CLINFER_OK;
    int32_t task[MAX_TASK_LENGTH];
    const struct word_request request = {
        .runner = listener->runner,
        .task = task,
        .task_length = write_task(listener, task),
        .has_spaces = options->translate || whisper_language_has_spaces(listener->language),
        .hypothesis = &hearing->hypothesis,
        .window = window,
    };
    return whisper_find_words(&request, &hearing->segments, &hearing->words, error);
}

static clinfer_status decode(const struct listener *listener, const struct window *window,
                             struct search *search, struct hearing *hearing, clinfer_error *error)
{
    clinfer_status status = prompt_with_history(listener, search, hearing, error);
    if (status == CLINFER_OK)
        status = search_until_good(listener, window, search, hearing, error);
    return status == CLINFER_OK ? divide(listener, window, hearing, error) : status;
}

static clinfer_status attempt(struct listener *listener, const struct window *window,
                              struct hearing *hearing, clinfer_error *error)
{
    uint64_t random = listener->options->seed ^ window->start;
    struct search search = {
        .runner = listener->runner,
        .first_logits = listener->first_logits,
        /* Where a window may end within a word, only timestamps tell how far its text goes. */
        .timestamps = !listener->options->no_timestamps || !window->closed,
        .random = &random,
        .keep_going = listener->keep_going,
        .user = listener->user,
    };
    clinfer_status status = whisper_encode(listener->runner, error);
    if (status == CLINFER_OK && listener->detects_language)
        status = detect_language(listener, error);
    if (status == CLINFER_OK)
        status = check_task(listener, error);
    if (status == CLINFER_OK)
        status = decode(listener, window, &search, hearing, error);
    /* The model skips a sentence where the earlier text makes it expect the next. */
    if (status == CLINFER_OK && listener->history_length > 0 &&
        whisper_omits_speech(window, &hearing->segments)) {
        listener->history_length = 0;
        status = decode(listener, window, &search, hearing, error);
    }
    return status;
}

clinfer_status whisper_hear(struct listener *listener, const struct window *window,
                            struct hearing *hearing, clinfer_error *error)
{
    struct whisper_network *network = &listener->runner->network;
    mel_compute(listener->mel, window->samples, window->length, 2 * network->config->audio_context,
                network->mel);
    const struct checkpoint *files = &network->model->source.checkpoint;
    for (;;) {
        clinfer_status status = checkpoint_confirm(files, CLINFER_OK, error);
        if (status == CLINFER_OK)
            status = checkpoint_confirm(files, attempt(listener, window, hearing, error), error);
        if (status == CLINFER_OK)
            return CLINFER_OK;
        status = whisper_recover(listener->runner, status, error);
        if (status != CLINFER_OK)
            return status;
    }
}
