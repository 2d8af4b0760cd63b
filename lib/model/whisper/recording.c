#include "model/whisper/recording.h"

#include "base/text.h"
#include "model/whisper/languages.h"

#include <math.h>

/* Far more than the tokens that a prompt can have. */
#define MAX_PROMPT_BYTES 16384

clinfer_status recording_fit_beams(clinfer_transcribe_options *options,
                                   const struct whisper_runner *runner, clinfer_error *error)
{
    size_t beams = runner->network.decoder.size.width;
    if (size_max(options->beam_size, options->best_of) > beams)
        return FAIL(error, CLINFER_ERROR_INPUT,
                    options->beam_size > beams ? "beam size" : "best of",
                    "%zu is more than the %zu beams that the transcriber was made for",
                    size_max(options->beam_size, options->best_of), beams);
    if (options->beam_size == 0)
        options->beam_size = size_min(CLINFER_SPEECH_DEFAULT_BEAMS, beams);
    if (options->best_of == 0)
        options->best_of = size_min(CLINFER_SPEECH_DEFAULT_BEAMS, beams);
    return CLINFER_OK;
}

static clinfer_status settle_options(clinfer_transcribe_options *options, clinfer_error *error)
{
    if (!isfinite(options->temperature) || options->temperature < 0)
        return FAIL(error, CLINFER_ERROR_INPUT, "temperature", "it must be 0 or more");
    if (options->compression_ratio_threshold == 0)
        options->compression_ratio_threshold = 2.4F;
    if (options->log_probability_threshold == 0)
        options->log_probability_threshold = -1;
    if (options->no_speech_threshold == 0)
        options->no_speech_threshold = 0.6F;
    return CLINFER_OK;
}

static clinfer_status choose_language(const struct whisper *model, const char *wanted,
                                      struct decoding_context *context, clinfer_error *error)
{
    size_t known = model->tokens.language_count;
    context->language_probability = 1;
    if (!wanted || !wanted[0] || ascii_strcasecmp(wanted, "auto") == 0) {
        context->detects_language = known > 0;
        return CLINFER_OK;
    }
    context->language = whisper_language_find(wanted);
    if (context->language == WHISPER_LANGUAGES) {
        error_set(error, CLINFER_ERROR_INPUT, "language", "Whisper knows no language \"%.80s\"",
                  wanted);
        error_hint(error, "give a code such as en or de, an English name, or auto");
        return CLINFER_ERROR_INPUT;
    }
    if (context->language >= size_max(known, 1))
        return FAIL(error, CLINFER_ERROR_INPUT, "language", "this model %s %s",
                    known ? "does not know" : "knows only English, not",
                    whisper_languages[context->language].name);
    return CLINFER_OK;
}

static void remember(struct token_history *history, const int32_t *ids, size_t count)
{
    size_t added = size_min(count, WHISPER_MAX_TOKENS);
    size_t kept = size_min(history->count, WHISPER_MAX_TOKENS - added);
    memmove(history->ids, history->ids + history->count - kept, kept * sizeof *ids);
    if (added)
        memcpy(history->ids + kept, ids + count - added, added * sizeof *ids);
    history->count = kept + added;
}

void recording_remember(struct recording *recording, const int32_t *ids, size_t count)
{
    remember(&recording->context.history, ids, count);
}

/* The hotwords, and then the prompt, share what the model takes. */
static clinfer_status take_text(struct recording *recording, bool is_prompt, clinfer_error *error)
{
    static const char blanks[] = " \t\r\n";
    const char *given = is_prompt ? recording->options.prompt : recording->options.hotwords;
    const char *name = is_prompt ? "prompt" : "hotwords";
    struct decoding_context *context = &recording->context;
    struct text_view text = view_of(given ? given + strspn(given, blanks) : NULL);
    while (text.size && strchr(blanks, text.data[text.size - 1]))
        text.size--;
    if (text.size == 0)
        return CLINFER_OK;
    bool is_cut = text.size > MAX_PROMPT_BYTES;
    size_t size = size_min(text.size, MAX_PROMPT_BYTES), first = is_prompt ? text.size - size : 0;
    text = view_slice(text, first, first + size);
    struct bytes spaced = {0};
    struct token_list list = {0};
    bytes_append_text(&spaced, " ");
    bytes_append(&spaced, text.data, text.size);
    /* The model would take them for the start of a sentence, and leave out the same words. */
    if (!is_prompt && !strchr(".?!", text.data[text.size - 1]))
        bytes_append_text(&spaced, ".");
    clinfer_status status =
        spaced.failed ? FAIL_MEMORY(error, name)
                      : tokenizer_encode(recording->model->tokens.tokenizer, view_of_bytes(&spaced),
                                         &(struct encode_options){0}, &list, error);
    size_t most = whisper_max_history(&recording->model->source.config) - context->hotwords.count;
    if (status == CLINFER_OK && (is_cut || list.count > most) &&
        !recording->options.truncate_prompt) {
        status =
            FAIL(error, CLINFER_ERROR_INPUT, name, "%s %s%zu tokens, and the model takes %zu%s",
                 is_prompt ? "it has" : "they have", is_cut ? "over " : "", list.count, most,
                 context->hotwords.count ? " beside the hotwords" : "");
        error_hint(error, "shorten it to the names and words that matter most");
    }
    if (status == CLINFER_OK && !is_prompt && list.count > most)
        list.ids[most - 1] = list.ids[list.count - 1];
    if (status == CLINFER_OK)
        remember(is_prompt ? &context->history : &context->hotwords, list.ids,
                 is_prompt ? list.count : size_min(list.count, most));
    token_list_free(&list);
    bytes_free(&spaced);
    return status;
}

void recording_settle_language(struct recording *recording, const struct decoding_context *window)
{
    recording->context.detects_language = false;
    recording->context.language = window->language;
    recording->result.language = whisper_languages[window->language].code;
    recording->result.language_probability = window->language_probability;
}

clinfer_status recording_open(struct recording *recording, const struct whisper *model,
                              const clinfer_transcribe_options *options, clinfer_error *error)
{
    *recording = (struct recording){.model = model, .options = *options, .result.language = ""};
    clinfer_status status = settle_options(&recording->options, error);
    if (status == CLINFER_OK)
        status = choose_language(model, options->language, &recording->context, error);
    if (status == CLINFER_OK && !recording->context.detects_language)
        recording_settle_language(recording, &recording->context);
    if (status == CLINFER_OK)
        status = take_text(recording, false, error);
    return status == CLINFER_OK ? take_text(recording, true, error) : status;
}

clinfer_status recording_report(const struct recording *recording, uint64_t samples_done,
                                clinfer_error *error)
{
    const clinfer_transcribe_options *options = &recording->options;
    if (options->on_progress && !options->on_progress(options->user, seconds_of(samples_done)))
        return FAIL(error, CLINFER_CANCELLED, "transcription", "cancelled");
    return CLINFER_OK;
}

/* `texts` gets that of the segment, then those of its words. */
static clinfer_status deliver(struct recording *recording, const struct decoding_task *task,
                              size_t index, struct bytes *texts, clinfer_error *error)
{
    const struct whisper_tokens *tokens = &recording->model->tokens;
    const struct window *window = &task->window;
    const struct decoding_result *decoded = &task->result;
    const struct segment *segment = &decoded->segments.items[index];
    clinfer_word words[WHISPER_MAX_TOKENS];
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
        words[word_count++] = (clinfer_word){.start = seconds_of(window->start + word->start),
                                             .end = seconds_of(window->start + word->end),
                                             .probability = word->probability};
    }
    if (texts->failed)
        return FAIL_MEMORY(error, "transcription");
    for (size_t word = 0; word < word_count; word++)
        words[word].text = texts->data + offsets[word];
    const clinfer_segment given = {
        .start = seconds_of(window->start + segment->start),
        .end = seconds_of(window->start + segment->end),
        .text = texts->data,
        .language = recording->result.language,
        .tokens = decoded->hypothesis.tokens + segment->first,
        .token_count = segment->count,
        .words = words,
        .word_count = word_count,
        .window_start = seconds_of(window->start),
        .temperature = decoded->temperature,
        .average_log_probability = decoded->average_log_probability,
        .compression_ratio = decoded->compression_ratio,
        .no_speech_probability = decoded->no_speech_probability,
    };
    recording->result.segment_count++;
    recording->result.token_count += given.token_count;
    const clinfer_transcribe_options *options = &recording->options;
    if (options->on_segment && !options->on_segment(options->user, &given))
        return FAIL(error, CLINFER_CANCELLED, "transcription", "cancelled");
    return CLINFER_OK;
}

clinfer_status recording_deliver(struct recording *recording, const struct decoding_task *task,
                                 clinfer_error *error)
{
    struct bytes texts = {0};
    clinfer_status status = CLINFER_OK;
    for (size_t index = 0; index < task->result.segments.count && status == CLINFER_OK; index++)
        status = deliver(recording, task, index, &texts, error);
    bytes_free(&texts);
    return status;
}
