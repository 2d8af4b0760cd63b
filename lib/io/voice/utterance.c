#include "api/required.h"
#include "api/sized.h"
#include "base/sizes.h"
#include "io/voice/espeak.h"

#include <clinfer/io.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define WHAT "speech"
/* Text goes to espeak-ng in portions, so that a long one starts to sound at once. */
#define USUAL_CLAUSES 32
/* Bytes of phonemes. A voice's time and memory grow with the square of a sentence's length. */
#define MAX_SENTENCE_SIZE 700
#define MAX_SILENCE_SECONDS 60

struct clinfer_utterance {
    clinfer_voice *voice;
    clinfer_utterance_options options; /* whose pointers are replaced by the next two */
    clinfer_voice_style style;
    struct bytes espeak_data;
    struct bytes text;
    struct bytes sentences; /* the phonemes of one portion, a line for each sentence */
    size_t text_used, sentences_used;
    char phonemes[MAX_SENTENCE_SIZE + 1];
    clinfer_sentence sentence;
};

clinfer_status clinfer_utterance_create(clinfer_voice *voice, const char *text, size_t size,
                                        const clinfer_utterance_options *options,
                                        clinfer_utterance **utterance, clinfer_error *error)
{
    RETURN_IF_NULL(error, utterance);
    *utterance = NULL;
    RETURN_IF_NULL(error, voice);
    RETURN_IF_NULL_ARRAY(error, text, size);
    clinfer_utterance made = {.voice = voice};
    clinfer_status status =
        sized_copy(&made.options, sizeof made.options, options, "clinfer_utterance_options", error);
    if (status == CLINFER_OK)
        status = sized_copy(&made.style, sizeof made.style, made.options.style,
                            "clinfer_voice_style", error);
    if (status != CLINFER_OK)
        return status;
    made.style.size = sizeof made.style;
    if (!made.options.style)
        made.style.speaker = clinfer_voice_get_info(voice)->default_speaker;
    float silence = made.options.sentence_silence;
    if (!(silence >= 0 && silence <= MAX_SILENCE_SECONDS))
        return FAIL(error, CLINFER_ERROR_INPUT, "sentence silence",
                    "it must be from 0 to %d seconds", MAX_SILENCE_SECONDS);
    bytes_append(&made.text, text, size);
    if (made.options.espeak_data)
        bytes_append_text(&made.espeak_data, made.options.espeak_data);
    if (made.text.failed || made.espeak_data.failed || !(*utterance = malloc(sizeof made))) {
        bytes_free(&made.text);
        bytes_free(&made.espeak_data);
        return FAIL_MEMORY(error, WHAT);
    }
    **utterance = made;
    return CLINFER_OK;
}

void clinfer_utterance_free(clinfer_utterance *utterance)
{
    if (!utterance)
        return;
    bytes_free(&utterance->espeak_data);
    bytes_free(&utterance->text);
    bytes_free(&utterance->sentences);
    free((void *)utterance->sentence.samples);
    free(utterance);
}

size_t clinfer_utterance_ready_size(const char *text, size_t size)
{
    size_t finished = 0;
    for (size_t used = 0; text && used < size;) {
        struct clause clause = clause_first(text + used, size - used);
        used += clause.used;
        /* Only the next word shows whether a full stop was an abbreviation's. */
        if (clause.ends_sentence && (used < size || (clause.mark != '.' && text[size - 1] == ' ')))
            finished = used;
    }
    return finished;
}

/* `phonemes` has a line for each clause, or is NULL if the clauses stand for themselves. */
static void write_sentences(struct bytes *out, const struct clause *clauses, size_t count,
                            const char *phonemes)
{
    bool started = false;
    for (const struct clause *clause = clauses; clause < clauses + count; clause++) {
        struct text_view own = {clause->text, clause->size};
        if (phonemes) {
            struct text_view line = {phonemes, strcspn(phonemes, "\n")};
            own = clause->is_phonemes ? own : line;
            phonemes += line.size + 1;
        }
        if (own.size) {
            bytes_append_text(out, started ? " " : "");
            clause_append(out, own);
            bytes_printf(out, "%.1s", &clause->mark);
        }
        started |= own.size > 0;
        if (started && clause->ends_sentence) {
            bytes_append_text(out, "\n");
            started = false;
        }
    }
}

static clinfer_status read_portion(clinfer_utterance *utterance, clinfer_error *error)
{
    struct clause clauses[MAX_CLAUSES];
    size_t count = 0;
    bool has_words = false;
    while (utterance->text_used < utterance->text.size && count < MAX_CLAUSES &&
           (count < USUAL_CLAUSES || !clauses[count - 1].ends_sentence)) {
        struct clause *clause = &clauses[count++];
        *clause = clause_first(utterance->text.data + utterance->text_used,
                               utterance->text.size - utterance->text_used);
        utterance->text_used += clause->used;
        has_words |= clause->size && !clause->is_phonemes;
    }
    const char *voice = clinfer_voice_get_info(utterance->voice)->espeak_voice;
    struct bytes phonemes = {0};
    clinfer_status status = voice && has_words
                                ? espeak_transcribe(voice, utterance->espeak_data.data, clauses,
                                                    count, &phonemes, error)
                                : CLINFER_OK;
    utterance->sentences.size = utterance->sentences_used = 0;
    if (status == CLINFER_OK)
        write_sentences(&utterance->sentences, clauses, count, phonemes.data);
    bytes_free(&phonemes);
    return utterance->sentences.failed ? FAIL_MEMORY(error, WHAT) : status;
}

/* Where to cut a sentence that is too long: after a clause, or else a word, or else a character. */
static size_t find_cut(const char *sentence, size_t most)
{
    for (size_t size = most; size > most / 4; size--) {
        if (sentence[size] == ' ' && strchr(",;:", sentence[size - 1]))
            return size;
    }
    const char *space = memrchr(sentence + 1, ' ', most);
    size_t size = space ? (size_t)(space - sentence) : most;
    while (size > 1 && (sentence[size] & 0xc0) == 0x80)
        size--;
    return size;
}

static clinfer_status speak(clinfer_utterance *utterance, clinfer_error *error)
{
    const clinfer_voice_info *info = clinfer_voice_get_info(utterance->voice);
    clinfer_utterance_options *options = &utterance->options;
    const float *sound;
    size_t count;
    clinfer_status status =
        clinfer_voice_speak(utterance->voice, utterance->phonemes, strlen(utterance->phonemes),
                            &utterance->style, &sound, &count, error);
    if (status != CLINFER_OK)
        return status;
    float peak = 0;
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(sound[i]))
            return FAIL(error, CLINFER_ERROR_FAILED, info->name, "its samples are not finite");
        peak = fabsf(sound[i]) > peak ? fabsf(sound[i]) : peak;
    }
    float gain = options->volume != 0 ? options->volume : 1;
    if (!options->keep_level && peak > 1e-8F)
        gain /= peak;
    size_t silence =
        options->continues ? (size_t)((float)info->sample_rate * options->sentence_silence) : 0;
    int16_t *samples = calloc(silence + count + 1, sizeof *samples);
    if (!samples)
        return FAIL_MEMORY(error, WHAT);
    for (size_t i = 0; i < count; i++) {
        float value = sound[i] * gain;
        value = (value > 1 ? 1 : value > -1 ? value : -1) * INT16_MAX;
        samples[silence + i] = (int16_t)(value + copysignf(0.5F, value));
    }
    utterance->sentence.samples = samples;
    utterance->sentence.sample_count = silence + count;
    options->continues = true;
    return CLINFER_OK;
}

clinfer_status clinfer_utterance_next(clinfer_utterance *utterance,
                                      const clinfer_sentence **sentence, clinfer_error *error)
{
    RETURN_IF_NULL(error, sentence);
    *sentence = NULL;
    RETURN_IF_NULL(error, utterance);
    clinfer_status status = CLINFER_OK;
    while (utterance->sentences_used == utterance->sentences.size) {
        if (utterance->text_used == utterance->text.size ||
            (status = read_portion(utterance, error)) != CLINFER_OK)
            return status;
    }
    const char *rest = utterance->sentences.data + utterance->sentences_used;
    size_t size = strcspn(rest, "\n");
    size_t most =
        size_min(clinfer_voice_get_info(utterance->voice)->max_phoneme_bytes, MAX_SENTENCE_SIZE);
    size = size > most ? find_cut(rest, most) : size;
    snprintf(utterance->phonemes, sizeof utterance->phonemes, "%.*s", (int)size, rest);
    utterance->sentences_used += size + strspn(rest + size, " \n");
    free((void *)utterance->sentence.samples);
    utterance->sentence = (clinfer_sentence){.phonemes = utterance->phonemes};
    if (utterance->options.phonemes_only || (status = speak(utterance, error)) == CLINFER_OK)
        *sentence = &utterance->sentence;
    return status;
}
