#include "model/whisper/transcribe.h"

#include "base/text.h"
#include "model/whisper/decoding.h"
#include "model/whisper/languages.h"

#include <math.h>
#include <stdlib.h>

/* Far more than the tokens that a prompt can have. */
#define MAX_PROMPT_BYTES 16384

struct transcription {
    clinfer_transcribe_options options;
    clinfer_transcription *result;
    struct windows windows;
    struct decoding_task task;
    struct bytes texts; /* of the segment being delivered, then of its words */
    clinfer_word words[WHISPER_MAX_TOKENS];
};

static double seconds_of(uint64_t samples)
{
    return (double)samples / AUDIO_RATE;
}

static clinfer_status settle_options(clinfer_transcribe_options *options, size_t beams,
                                     clinfer_error *error)
{
    if (size_max(options->beam_size, options->best_of) > beams)
        return FAIL(error, CLINFER_ERROR_INPUT,
                    options->beam_size > beams ? "beam size" : "best of",
                    "%zu is more than the %zu beams that the transcriber was made for",
                    size_max(options->beam_size, options->best_of), beams);
    if (!isfinite(options->temperature) || options->temperature < 0)
        return FAIL(error, CLINFER_ERROR_INPUT, "temperature", "it must be 0 or more");
    if (options->beam_size == 0)
        options->beam_size = size_min(CLINFER_SPEECH_DEFAULT_BEAMS, beams);
    if (options->best_of == 0)
        options->best_of = size_min(CLINFER_SPEECH_DEFAULT_BEAMS, beams);
    if (options->compression_ratio_threshold == 0)
        options->compression_ratio_threshold = 2.4F;
    if (options->log_probability_threshold == 0)
        options->log_probability_threshold = -1;
    if (options->no_speech_threshold == 0)
        options->no_speech_threshold = 0.6F;
    return CLINFER_OK;
}

static clinfer_status choose_language(struct decoding_task *task, const char *wanted,
                                      clinfer_error *error)
{
    const struct whisper *model = task->runner->network.model;
    size_t known = model->tokens.language_count;
    task->language_probability = 1;
    if (!wanted || !wanted[0] || ascii_strcasecmp(wanted, "auto") == 0) {
        task->detects_language = known > 0;
        return CLINFER_OK;
    }
    task->language = whisper_language_find(wanted);
    if (task->language == WHISPER_LANGUAGES) {
        error_set(error, CLINFER_ERROR_INPUT, "language", "Whisper knows no language \"%.80s\"",
                  wanted);
        error_hint(error, "give a code such as en or de, an English name, or auto");
        return CLINFER_ERROR_INPUT;
    }
    if (task->language >= size_max(known, 1))
        return FAIL(error, CLINFER_ERROR_INPUT, "language", "this model %s %s",
                    known ? "does not know" : "knows only English, not",
                    whisper_languages[task->language].name);
    return CLINFER_OK;
}

static void remember(struct decoding_task *task, const int32_t *ids, size_t count)
{
    size_t added = size_min(count, WHISPER_MAX_TOKENS);
    size_t kept = size_min(task->history_length, WHISPER_MAX_TOKENS - added);
    memmove(task->history, task->history + task->history_length - kept, kept * sizeof *ids);
    if (added)
        memcpy(task->history + kept, ids + count - added, added * sizeof *ids);
    task->history_length = kept + added;
}

static clinfer_status take_prompt(struct decoding_task *task, const char *prompt,
                                  clinfer_error *error)
{
    static const char blanks[] = " \t\r\n";
    struct text_view text = view_of(prompt ? prompt + strspn(prompt, blanks) : NULL);
    while (text.size && strchr(blanks, text.data[text.size - 1]))
        text.size--;
    if (text.size == 0)
        return CLINFER_OK;
    bool is_cut = text.size > MAX_PROMPT_BYTES;
    text = view_slice(text, text.size - size_min(text.size, MAX_PROMPT_BYTES), text.size);
    struct bytes spaced = {0};
    struct token_list list = {0};
    bytes_append_text(&spaced, " ");
    bytes_append(&spaced, text.data, text.size);
    clinfer_status status =
        spaced.failed
            ? FAIL_MEMORY(error, "prompt")
            : tokenizer_encode(task->runner->network.model->tokens.tokenizer,
                               view_of_bytes(&spaced), &(struct encode_options){0}, &list, error);
    size_t most = whisper_max_history(task);
    if (status == CLINFER_OK && (is_cut || list.count > most) && !task->options->truncate_prompt) {
        status = FAIL(error, CLINFER_ERROR_INPUT, "prompt",
                      "it has %s%zu tokens, and the model takes %zu", is_cut ? "over " : "",
                      list.count, most);
        error_hint(error, "shorten it to the names and words that matter most");
    }
    if (status == CLINFER_OK)
        remember(task, list.ids, list.count);
    token_list_free(&list);
    bytes_free(&spaced);
    return status;
}

static bool report_progress(void *user)
{
    const struct transcription *transcription = user;
    const clinfer_transcribe_options *options = &transcription->options;
    return !options->on_progress ||
           options->on_progress(options->user, seconds_of(transcription->windows.start));
}

static clinfer_status deliver(struct transcription *transcription, size_t index,
                              clinfer_error *error)
{
    const struct whisper_tokens *tokens = &transcription->task.runner->network.model->tokens;
    const struct window *window = &transcription->task.window;
    const struct decoding_result *decoded = &transcription->task.result;
    const struct segment *segment = &decoded->segments.items[index];
    struct bytes *texts = &transcription->texts;
    size_t word_count = 0, offsets[WHISPER_MAX_TOKENS];
    texts->size = 0;
    whisper_tokens_text(tokens, decoded->hypothesis.tokens + segment->first, segment->count, texts);
    for (size_t at = 0; at < decoded->words.count; at++) {
        const struct segment *word = &decoded->words.items[at];
        if (word->parent != index)
            continue;
        bytes_append(texts, "", 1);
        offsets[word_count] = texts->size;
        whisper_tokens_text(tokens, decoded->hypothesis.tokens + word->first, word->count, texts);
        transcription->words[word_count++] =
            (clinfer_word){.start = seconds_of(window->start + word->start),
                           .end = seconds_of(window->start + word->end),
                           .probability = word->probability};
    }
    if (texts->failed)
        return FAIL_MEMORY(error, "transcription");
    for (size_t word = 0; word < word_count; word++)
        transcription->words[word].text = texts->data + offsets[word];
    const clinfer_segment given = {
        .start = seconds_of(window->start + segment->start),
        .end = seconds_of(window->start + segment->end),
        .text = texts->data,
        .language = transcription->result->language,
        .tokens = decoded->hypothesis.tokens + segment->first,
        .token_count = segment->count,
        .words = transcription->words,
        .word_count = word_count,
        .window_start = seconds_of(window->start),
        .temperature = decoded->temperature,
        .average_log_probability = decoded->average_log_probability,
        .compression_ratio = decoded->compression_ratio,
        .no_speech_probability = decoded->no_speech_probability,
    };
    remember(&transcription->task, given.tokens, given.token_count);
    transcription->result->segment_count++;
    transcription->result->token_count += given.token_count;
    const clinfer_transcribe_options *options = &transcription->options;
    if (options->on_segment && !options->on_segment(options->user, &given))
        return FAIL(error, CLINFER_CANCELLED, "transcription", "cancelled");
    return CLINFER_OK;
}

static void settle_language(struct transcription *transcription)
{
    struct decoding_task *task = &transcription->task;
    task->detects_language = false;
    transcription->result->language = whisper_languages[task->language].code;
    transcription->result->language_probability = task->language_probability;
}

static clinfer_status take_window(struct transcription *transcription, clinfer_error *error)
{
    const struct decoding_result *decoded = &transcription->task.result;
    clinfer_status status = whisper_decode_window(&transcription->task, error);
    if (status != CLINFER_OK)
        return status;
    transcription->result->window_count++;
    windows_advance(&transcription->windows, decoded->segments.covered);
    /* What was detected in a window of music does not count, and the prompt still applies. */
    if (decoded->segments.count == 0)
        return CLINFER_OK;
    settle_language(transcription);
    for (size_t index = 0; index < decoded->segments.count && status == CLINFER_OK; index++)
        status = deliver(transcription, index, error);
    if (transcription->options.no_context || decoded->was_erratic)
        transcription->task.history_length = 0;
    return status;
}

static clinfer_status take_all(struct transcription *transcription, clinfer_error *error)
{
    struct windows *windows = &transcription->windows;
    struct window *window = &transcription->task.window;
    for (;;) {
        clinfer_status status = windows_next(windows, window, error);
        transcription->result->duration = seconds_of(windows->start + windows->count);
        transcription->result->skipped = seconds_of(windows->skipped);
        if (status == CLINFER_OK && !report_progress(transcription))
            status = FAIL(error, CLINFER_CANCELLED, "transcription", "cancelled");
        if (status == CLINFER_OK && window->length > 0)
            status = take_window(transcription, error);
        if (status != CLINFER_OK || (window->length == 0 && windows->count == 0))
            return status;
    }
}

static clinfer_status start(struct transcription *transcription, struct whisper_runner *runner,
                            clinfer_error *error)
{
    const struct whisper_config *config = runner->network.config;
    clinfer_transcribe_options *options = &transcription->options;
    struct decoding_task *task = &transcription->task;
    *task = (struct decoding_task){
        .runner = runner,
        .options = options,
        .request = {.runner = runner,
                    .first_logits = malloc(config->vocabulary_size * sizeof(float)),
                    .keep_going = report_progress,
                    .user = transcription},
    };
    clinfer_status status = mel_create(config->mel_bins, &task->mel, error);
    if (status == CLINFER_OK && !task->request.first_logits)
        status = FAIL_MEMORY(error, "transcription");
    if (status == CLINFER_OK)
        status = settle_options(options, runner->network.decoder.size.width, error);
    if (status == CLINFER_OK)
        status = choose_language(task, options->language, error);
    if (status == CLINFER_OK && !task->detects_language)
        settle_language(transcription);
    return status == CLINFER_OK ? take_prompt(task, options->prompt, error) : status;
}

clinfer_status whisper_transcribe(struct whisper_runner *runner, clinfer_audio_fn read, void *user,
                                  const clinfer_transcribe_options *options,
                                  clinfer_transcription *result, clinfer_error *error)
{
    *result = (clinfer_transcription){.language = ""};
    struct transcription *transcription = calloc(1, sizeof *transcription);
    if (!transcription)
        return FAIL_MEMORY(error, "transcription");
    transcription->options = *options;
    transcription->result = result;
    clinfer_status status = start(transcription, runner, error);
    if (status == CLINFER_OK)
        status = windows_open(&transcription->windows, read, user,
                              runner->network.config->audio_context * WHISPER_ROW_SAMPLES,
                              !options->no_vad, error);
    if (status == CLINFER_OK)
        status = take_all(transcription, error);
    windows_release(&transcription->windows);
    bytes_free(&transcription->texts);
    free(transcription->task.request.first_logits);
    mel_free(transcription->task.mel);
    free(transcription);
    return status;
}
