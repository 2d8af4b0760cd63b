/* One window of audio to its tokens, with OpenAI's retries at higher temperatures. */
#pragma once

#include "model/whisper/segments.h"
#include "signal/mel.h"

struct decoding_result {
    struct hypothesis hypothesis;
    float temperature, average_log_probability, compression_ratio, no_speech_probability;
    bool was_erratic; /* it took so high a temperature that the text is no guide to what follows */
    struct segments segments, words;
};

struct decoding_task {
    struct whisper_runner *runner;
    struct mel *mel;
    const clinfer_transcribe_options *options; /* with its defaults filled in */
    struct generate_request request;           /* the owner sets its runner, logits and callback */
    int32_t sot[3]; /* the start token, and the language and the task if the model has any */
    size_t sot_length;
    struct window window;
    struct decoding_result result;

    /* What lasts from one window to the next. */
    bool detects_language;
    size_t language;
    float language_probability;
    int32_t history[WHISPER_MAX_TOKENS]; /* the latest tokens, oldest first */
    size_t history_length;
};

/* How many tokens of the prompt and the earlier text the model is shown. */
static inline size_t whisper_max_history(const struct decoding_task *task)
{
    return task->runner->network.config->text_context / 2 - 1;
}

/* From the task's window to its result. A device that fails is left behind and the window is done
 * again. It may set the language and drop the history. `error` is not NULL. */
clinfer_status whisper_decode_window(struct decoding_task *task, clinfer_error *error);
/* Its last step, in words.c. Every text token of the segments is in one word, and every word has a
 * length. The segments' times become their words'. */
clinfer_status whisper_find_words(struct decoding_task *task, clinfer_error *error);
