#include "model/whisper/dictation.h"

/* This near the end of what it has, the detector may not have heard a word begin or fade. */
#define UNSURE_PAUSE ((size_t)16 * WHISPER_ROW_SAMPLES)
/* Less audio than this does not fix the language for the rest, and a guess below this probability
 * settles no word. */
#define TELLS_LANGUAGE ((size_t)4 * AUDIO_RATE)
#define SURE_LANGUAGE 0.7F
/* A cut leaves so many settled words, so that an inexact time takes nothing from the next. */
#define KEPT_WORDS 3

clinfer_status dictation_open(struct dictation *dictation, const struct whisper *model,
                              const clinfer_transcribe_options *options, clinfer_error *error)
{
    clinfer_status status = recording_open(&dictation->recording, model, options, error);
    if (status == CLINFER_OK)
        status = windows_open(&dictation->windows, &model->source.config, error);
    dictation->windows.closes_all = true;
    return status;
}

void dictation_release(struct dictation *dictation)
{
    windows_release(&dictation->windows);
}

static void drop_tokens(struct hypothesis *hypothesis, size_t count)
{
    hypothesis->count = size_less(hypothesis->count, count);
    memmove(hypothesis->tokens, hypothesis->tokens + count, hypothesis->count * sizeof(int32_t));
    memmove(hypothesis->log_probabilities, hypothesis->log_probabilities + count,
            hypothesis->count * sizeof(float));
}

/* The first settled tokens become earlier text, and their audio goes. */
static void leave_behind(struct dictation *dictation, size_t tokens, size_t samples)
{
    struct recording *recording = &dictation->recording;
    recording_remember(recording, dictation->settled.tokens, tokens);
    if (tokens && recording->options.no_context)
        recording->context.history.count = 0;
    drop_tokens(&dictation->settled, tokens);
    drop_tokens(&dictation->latest, tokens);
    windows_advance(&dictation->windows, samples);
}

static void end_utterance(struct dictation *dictation, size_t samples)
{
    leave_behind(dictation, dictation->settled.count, samples);
    dictation->latest.count = 0;
}

static clinfer_status decode(struct dictation *dictation, struct whisper_runner *runner,
                             bool is_final, clinfer_error *error)
{
    struct recording *recording = &dictation->recording;
    struct decoding_task *task = &dictation->task;
    clinfer_transcribe_options options = recording->options;
    options.no_timestamps = options.word_timestamps = true;
    options.no_fallback |= !is_final;
    task->runner = runner;
    task->options = &options;
    task->context = recording->context;
    task->prefix = &dictation->settled;
    task->has_begun = task->is_done = false;
    clinfer_status status = recording_fit_beams(&options, runner, error);
    while (status == CLINFER_OK && !task->is_done) {
        status = recording_report(recording, task->window.start, error);
        if (status == CLINFER_OK)
            status = whisper_decode_some(&task, 1, error);
    }
    whisper_task_release(task);
    task->options = NULL;
    recording->result.window_count++;
    return status;
}

static bool repeats(const struct dictation *dictation)
{
    return dictation->task.result.compression_ratio >
           dictation->recording.options.compression_ratio_threshold;
}

/* The words of this pass that the last one had too, followed by the same token: what follows tells
 * that a word is whole, and that its punctuation is not just the end of the audio. */
static size_t count_agreed(const struct dictation *dictation)
{
    const struct decoding_task *task = &dictation->task;
    const struct hypothesis *now = &task->result.hypothesis, *before = &dictation->latest;
    const struct segments *words = &task->result.words;
    if (repeats(dictation) ||
        (task->context.detects_language && task->context.language_probability < SURE_LANGUAGE))
        return 0;
    size_t same = 0, count = 0;
    while (same < size_min(now->count, before->count) && now->tokens[same] == before->tokens[same])
        same++;
    while (count + 1 < words->count && words->items[count + 1].first < same)
        count++;
    return count;
}

static bool ends_sentence(const struct dictation *dictation, const struct segment *word)
{
    static const char *const marks[] = {".", "?", "!", "。", "？", "！"};
    struct text_view last =
        tokenizer_bytes(dictation->recording.model->tokens.tokenizer,
                        dictation->task.result.hypothesis.tokens[word->first + word->count - 1]);
    for (size_t index = 0; index < COUNT_OF(marks); index++)
        if (view_contains(last, view_of(marks[index])))
            return true;
    return false;
}

/* The word with which a long utterance is to start from now on, or NULL: one that opens a sentence,
 * or any once the window is nearly full. */
static const struct segment *find_cut(const struct dictation *dictation, size_t agreed)
{
    const struct segment *words = dictation->task.result.words.items;
    size_t length = dictation->task.window.length, most = dictation->windows.most;
    size_t tokens = dictation->task.result.hypothesis.count;
    bool is_full = length > most / 3 * 2 ||
                   tokens > dictation->recording.model->source.config.text_context / 4;
    if (agreed <= KEPT_WORDS || (length < most / 3 && !is_full))
        return NULL;
    for (size_t index = agreed - KEPT_WORDS; index > 0 && !is_full; index--)
        if (ends_sentence(dictation, &words[index - 1]))
            return &words[index];
    return is_full ? &words[agreed - KEPT_WORDS] : NULL;
}

/* Makes one segment of what is new in the first `count` words. */
static clinfer_status settle(struct dictation *dictation, size_t count, clinfer_error *error)
{
    struct recording *recording = &dictation->recording;
    struct decoding_task *task = &dictation->task;
    struct segments *words = &task->result.words;
    size_t from = dictation->settled.count, kept = 0;
    uint64_t start = task->window.start;
    size_t time = dictation->delivered > start ? (size_t)(dictation->delivered - start) : 0;
    for (size_t index = 0; index < count; index++) {
        struct segment word = words->items[index];
        size_t end = word.first + word.count;
        if (end <= from)
            continue;
        word.first = size_max(word.first, from);
        word.count = end - word.first;
        word.start = size_max(word.start, time);
        time = word.end = size_max(word.end, word.start + WHISPER_ROW_SAMPLES);
        words->items[kept++] = word;
    }
    if (kept == 0)
        return CLINFER_OK;
    dictation->delivered = start + time;
    dictation->settled = task->result.hypothesis;
    dictation->settled.count = words->items[kept - 1].first + words->items[kept - 1].count;
    task->result.segments.items[0] = (struct segment){.first = from,
                                                      .count = dictation->settled.count - from,
                                                      .start = words->items[0].start,
                                                      .end = time};
    words->count = recording->options.word_timestamps ? kept : 0;
    if (recording->context.detects_language) {
        recording_settle_language(recording, &task->context);
        recording->context.detects_language = task->window.length < TELLS_LANGUAGE;
    }
    return recording_deliver(recording, task, error);
}

static clinfer_status take_window(struct dictation *dictation, struct whisper_runner *runner,
                                  bool is_final, clinfer_error *error)
{
    const struct decoding_task *task = &dictation->task;
    clinfer_status status = decode(dictation, runner, is_final, error);
    if (status != CLINFER_OK)
        return status;
    size_t agreed = is_final ? task->result.words.count : count_agreed(dictation);
    /* Then the last word may be a part of one, and the utterance goes on from those before it. */
    if (is_final && agreed > KEPT_WORDS + 1 && !repeats(dictation) &&
        whisper_overflows(&task->window, &task->result.hypothesis)) {
        is_final = false;
        agreed--;
    }
    const struct segment *cut = is_final ? NULL : find_cut(dictation, agreed);
    size_t tokens = cut ? cut->first : 0, samples = cut ? (cut[-1].end + cut->start) / 2 : 0;
    dictation->latest = task->result.hypothesis;
    status = settle(dictation, agreed, error);
    if (is_final)
        end_utterance(dictation, task->window.length);
    else if (cut)
        leave_behind(dictation, tokens, samples);
    return status;
}

/* Decodes every utterance that is over, and unless more audio is at hand, the one that is not. */
static clinfer_status catch_up(struct dictation *dictation, struct whisper_runner *runner,
                               bool has_more, clinfer_error *error)
{
    struct windows *windows = &dictation->windows;
    struct window *window = &dictation->task.window;
    clinfer_status status = CLINFER_OK;
    while (status == CLINFER_OK && windows->count > (has_more ? windows->most : 0)) {
        dictation->recording.result.skipped += seconds_of(windows_next(windows, window));
        if (window->length == 0 && window->span_count)
            continue;
        if (window->length == 0) {
            end_utterance(dictation, 0);
            break;
        }
        bool is_final = windows->ended || windows->count >= windows->most;
        if (!is_final && window->span_count &&
            window->spans[window->span_count - 1].end + UNSURE_PAUSE <= windows->count) {
            window->length = size_min(window->length, windows->count - UNSURE_PAUSE);
            is_final = true;
        }
        status = take_window(dictation, runner, is_final, error);
        if (!is_final)
            break;
    }
    return status;
}

clinfer_status dictation_feed(struct dictation *dictation, struct whisper_runner *runner,
                              const float *samples, size_t count, bool is_last,
                              clinfer_error *error)
{
    struct windows *windows = &dictation->windows;
    if (windows->ended)
        return FAIL(error, CLINFER_ERROR_INPUT, "dictation", "it has ended");
    windows->vad = dictation->recording.options.no_vad ? NULL : runner->vad;
    clinfer_status status;
    do {
        size_t taken = size_min(count, windows->capacity - windows->count);
        if (taken) {
            memcpy(windows->samples + windows->count, samples, taken * sizeof *samples);
            samples += taken;
        }
        windows->count += taken;
        count -= taken;
        windows->ended = is_last && count == 0;
        dictation->recording.result.duration = seconds_of(windows->start + windows->count);
        status = catch_up(dictation, runner, count > 0, error);
    } while (status == CLINFER_OK && count > 0);
    windows->ended |= status != CLINFER_OK;
    return status;
}
