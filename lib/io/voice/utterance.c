#include "io/voice/utterance.h"

#include "io/audio/failure.h"
#include "io/voice/espeak.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define WHAT "speech"
/* Text goes to espeak-ng in portions, so that a long one starts to sound at once. */
#define USUAL_CLAUSES 32
#define MAX_CLAUSES 128
/* Bytes of phonemes. A voice's time and memory grow with the square of a sentence's length. */
#define MAX_SENTENCE_SIZE 700
#define MAX_SILENCE_SECONDS 60

struct utterance {
    clinfer_voice *voice;
    struct utterance_options options;
    char *text;
    size_t size, used;
    char *sentences, *unspoken; /* the phonemes of one portion, a line for each sentence */
    char spoken[MAX_SENTENCE_SIZE + 1];
    int16_t *samples;
};

clinfer_status utterance_start(clinfer_voice *voice, const char *text, size_t size,
                               const struct utterance_options *options,
                               struct utterance **utterance, clinfer_error *error)
{
    *utterance = NULL;
    if (!(options->sentence_silence >= 0 && options->sentence_silence <= MAX_SILENCE_SECONDS))
        return AUDIO_FAIL(error, CLINFER_ERROR_INPUT, "sentence silence",
                          "it must be from 0 to %d seconds", MAX_SILENCE_SECONDS);
    struct utterance *made = malloc(sizeof *made);
    char *copy = malloc(size + 1);
    if (!made || !copy) {
        free(made);
        free(copy);
        return AUDIO_FAIL_MEMORY(error, WHAT);
    }
    if (size)
        memcpy(copy, text, size);
    *made = (struct utterance){.voice = voice, .options = *options, .text = copy, .size = size};
    made->options.style.size = sizeof made->options.style;
    *utterance = made;
    return CLINFER_OK;
}

void utterance_free(struct utterance *utterance)
{
    if (!utterance)
        return;
    free(utterance->text);
    free(utterance->sentences);
    free(utterance->samples);
    free(utterance);
}

size_t utterance_finished_size(const char *text, size_t size)
{
    size_t finished = 0;
    for (size_t used = 0; used < size;) {
        struct clause clause = clause_first(text + used, size - used);
        used += clause.used;
        /* Only the next word shows whether a full stop was an abbreviation's. */
        if (clause.ends_sentence && (used < size || (clause.mark != '.' && text[size - 1] == ' ')))
            finished = used;
    }
    return finished;
}

/* `phonemes` has a line for each clause, or is NULL if the clauses stand for themselves. */
static void write_sentences(FILE *out, const struct clause *clauses, size_t count,
                            const char *phonemes)
{
    bool started = false;
    for (const struct clause *clause = clauses; clause < clauses + count; clause++) {
        char own[MAX_CLAUSE_SIZE + 1];
        clause_copy(clause, own);
        const char *line = phonemes && !clause->is_phonemes ? phonemes : own;
        int size = (int)strcspn(line, "\n");
        if (phonemes)
            phonemes += strcspn(phonemes, "\n") + 1;
        if (size)
            fprintf(out, "%s%.*s%.1s", started ? " " : "", size, line, &clause->mark);
        started |= size > 0;
        if (started && clause->ends_sentence) {
            fputc('\n', out);
            started = false;
        }
    }
}

static clinfer_status read_portion(struct utterance *utterance, clinfer_error *error)
{
    struct clause clauses[MAX_CLAUSES];
    size_t count = 0;
    bool has_words = false;
    while (utterance->used < utterance->size && count < MAX_CLAUSES &&
           (count < USUAL_CLAUSES || !clauses[count - 1].ends_sentence)) {
        struct clause *clause = &clauses[count++];
        *clause =
            clause_first(utterance->text + utterance->used, utterance->size - utterance->used);
        utterance->used += clause->used;
        has_words |= clause->size && !clause->is_phonemes;
    }
    const struct espeak espeak = {clinfer_voice_get_info(utterance->voice)->espeak_voice,
                                  utterance->options.espeak_data};
    char *phonemes = NULL;
    clinfer_status status = espeak.voice && has_words
                                ? espeak_transcribe(&espeak, clauses, count, &phonemes, error)
                                : CLINFER_OK;
    free(utterance->sentences);
    utterance->sentences = NULL;
    size_t size;
    FILE *out = status == CLINFER_OK ? open_memstream(&utterance->sentences, &size) : NULL;
    if (out)
        write_sentences(out, clauses, count, phonemes);
    if (status == CLINFER_OK && (!out || fclose(out) != 0))
        status = AUDIO_FAIL_MEMORY(error, WHAT);
    utterance->unspoken = status == CLINFER_OK ? utterance->sentences : NULL;
    free(phonemes);
    return status;
}

/* Where to cut a sentence that is too long: after a clause, or else a word, or else a character. */
static size_t find_cut(const char *sentence)
{
    for (size_t size = MAX_SENTENCE_SIZE; size > MAX_SENTENCE_SIZE / 4; size--) {
        if (sentence[size] == ' ' && strchr(",;:", sentence[size - 1]))
            return size;
    }
    const char *space = memrchr(sentence + 1, ' ', MAX_SENTENCE_SIZE);
    size_t size = space ? (size_t)(space - sentence) : MAX_SENTENCE_SIZE;
    while (size > 1 && (sentence[size] & 0xc0) == 0x80)
        size--;
    return size;
}

static clinfer_status convert(struct utterance *utterance, const float *samples, size_t count,
                              size_t silence, clinfer_error *error)
{
    float peak = 0;
    for (size_t i = 0; i < count; i++) {
        if (!isfinite(samples[i]))
            return AUDIO_FAIL(error, CLINFER_ERROR_FAILED,
                              clinfer_voice_get_info(utterance->voice)->name,
                              "its samples are not finite");
        peak = fabsf(samples[i]) > peak ? fabsf(samples[i]) : peak;
    }
    float gain = utterance->options.volume != 0 ? utterance->options.volume : 1;
    if (!utterance->options.keep_level && peak > 1e-8F)
        gain /= peak;
    free(utterance->samples);
    utterance->samples = calloc(silence + count + 1, sizeof *utterance->samples);
    if (!utterance->samples)
        return AUDIO_FAIL_MEMORY(error, WHAT);
    for (size_t i = 0; i < count; i++) {
        float value = samples[i] * gain;
        value = (value > 1 ? 1 : value > -1 ? value : -1) * INT16_MAX;
        utterance->samples[silence + i] = (int16_t)(value + copysignf(0.5F, value));
    }
    return CLINFER_OK;
}

clinfer_status utterance_next(struct utterance *utterance, const int16_t **samples, size_t *count,
                              clinfer_error *error)
{
    *samples = NULL;
    *count = 0;
    clinfer_status status = CLINFER_OK;
    while (!utterance->unspoken || !*utterance->unspoken) {
        if (utterance->used == utterance->size ||
            (status = read_portion(utterance, error)) != CLINFER_OK)
            return status;
    }
    size_t size = strcspn(utterance->unspoken, "\n");
    size = size > MAX_SENTENCE_SIZE ? find_cut(utterance->unspoken) : size;
    snprintf(utterance->spoken, sizeof utterance->spoken, "%.*s", (int)size, utterance->unspoken);
    utterance->unspoken += size + strspn(utterance->unspoken + size, " \n");

    const float *sound;
    float rate = (float)clinfer_voice_get_info(utterance->voice)->sample_rate;
    size_t length, silence = utterance->options.continues
                                 ? (size_t)(rate * utterance->options.sentence_silence)
                                 : 0;
    status = clinfer_voice_speak(utterance->voice, utterance->spoken, size,
                                 &utterance->options.style, &sound, &length, error);
    if (status == CLINFER_OK)
        status = convert(utterance, sound, length, silence, error);
    if (status == CLINFER_OK) {
        *samples = utterance->samples;
        *count = silence + length;
        utterance->options.continues = true;
    }
    return status;
}

const char *utterance_phonemes(const struct utterance *utterance)
{
    return utterance->spoken;
}
