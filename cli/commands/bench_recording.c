#include "cli/commands/bench_recording.h"

#include "base/clock.h"
#include "base/sizes.h"
#include "cli/commands/bench_profile.h"
#include "cli/commands/median.h"
#include "cli/support/progress.h"
#include "cli/support/report.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define RATE ((size_t)CLINFER_SPEECH_SAMPLE_RATE)
#define SYLLABLE ((size_t)3840)
#define PHRASE_SYLLABLES 14
#define PHRASE (PHRASE_SYLLABLES * SYLLABLE + RATE * 2 / 5) /* with a breath after it */
#define FORMANTS 3

struct sound {
    float phrase[PHRASE];
    size_t position, length;
};

/* Vowels by the source-filter model: pulses of a falling pitch through three resonators. The voice
 * detector takes them for speech. */
static void make_phrase(float phrase[PHRASE])
{
    static const double vowels[][FORMANTS] = {{730, 1090, 2440},
                                              {270, 2290, 3010},
                                              {570, 840, 2410},
                                              {530, 1840, 2480},
                                              {300, 870, 2240}};
    double phase = 0, source = 0, past[FORMANTS][2] = {{0}};
    for (size_t at = 0; at < PHRASE_SYLLABLES * SYLLABLE; at++) {
        size_t syllable = at / SYLLABLE;
        double time = (double)at / RATE, part = (double)(at % SYLLABLE) / SYLLABLE;
        phase += (150 - 12 * time + 22 * sin(7 * time) - 15 * part) / RATE;
        source = 0.9 * source + (phase >= 1) - 0.01;
        phase -= floor(phase);
        double value = source * sqrt(fmax(sin(M_PI * part * 1.25), 0));
        for (size_t index = 0; index < FORMANTS; index++) {
            double from = vowels[syllable * 2 % COUNT_OF(vowels)][index];
            double to = vowels[(syllable * 3 + 1) % COUNT_OF(vowels)][index];
            double radius = 0.98,
                   turn = 2 * radius * cos(2 * M_PI * (from + (to - from) * part) / RATE);
            value = (1 - turn + radius * radius) * value + turn * past[index][0] -
                    radius * radius * past[index][1];
            past[index][1] = past[index][0];
            past[index][0] = value;
        }
        phrase[at] = (float)(value / 8);
    }
}

static clinfer_status read_sound(void *user, float *samples, size_t capacity, size_t *count,
                                 clinfer_error *error)
{
    (void)error;
    struct sound *sound = user;
    size_t at = sound->position % PHRASE;
    *count = size_min(size_min(capacity, PHRASE - at), sound->length - sound->position);
    memcpy(samples, sound->phrase + at, *count * sizeof *samples);
    sound->position += *count;
    return CLINFER_OK;
}

static bool show_progress(void *user, double seconds)
{
    progress_show("audio", seconds * RATE / (double)((const struct sound *)user)->length, NULL);
    return true;
}

static int transcribe(const struct speech_bench *bench, clinfer_transcriber *transcriber,
                      struct sound *sound, double *seconds)
{
    const clinfer_transcribe_options options = {.size = sizeof options,
                                                .language = "en",
                                                .beam_size = bench->options.max_beams,
                                                .on_progress = show_progress,
                                                .user = sound,
                                                .batched = true};
    sound->position = 0;
    double start = clock_seconds();
    clinfer_error error;
    clinfer_status status =
        clinfer_transcriber_run(transcriber, read_sound, sound, &options, &error);
    *seconds = clock_seconds() - start;
    progress_clear();
    return report_status(status, &error);
}

static int print(const struct speech_bench *bench, clinfer_transcriber *transcriber, size_t batch,
                 double *times, json_t *profiles)
{
    const clinfer_transcription *result = clinfer_transcriber_get_result(transcriber);
    const char *name = clinfer_speech_model_get_info(bench->model)->name,
               *type = clinfer_tools_compute_type(transcriber);
    double median = median_of(times, bench->repetitions);
    if (bench->json)
        return json_print_with_backend(
            json_pack("{s:f, s:f, s:f, s:I, s:I, s:I, s:I, s:s, s:s, s:O*}", "seconds", median,
                      "audio_seconds", result->duration, "skipped", result->skipped, "windows",
                      (json_int_t)result->window_count, "batch", (json_int_t)batch, "n_gen",
                      (json_int_t)bench->tokens, "beam_size", (json_int_t)bench->options.max_beams,
                      "model", name, "compute_type", type, "profile", profiles),
            clinfer_transcriber_report(transcriber));
    printf("%-8s%10.2f s         (%zu s of sound through %s in %s; %zu runs, %.2f to %.2f)\n",
           "audio", median, bench->seconds, name, type, bench->repetitions, times[0],
           times[bench->repetitions - 1]);
    printf("%-8s%10zu           (%zu at a time, each of %zu tokens with a beam size of %zu; %.0f s "
           "skipped)\n",
           "windows", result->window_count, batch, bench->tokens, bench->options.max_beams,
           result->skipped);
    profile_print("audio", "window", json_object_get(profiles, "audio"));
    return EXIT_DONE;
}

int bench_recording(const struct speech_bench *bench, clinfer_transcriber *transcriber,
                    json_t *profiles)
{
    struct sound *sound = calloc(1, sizeof *sound);
    if (!sound)
        return report_no_memory();
    make_phrase(sound->phrase);
    sound->length = bench->seconds * RATE;
    /* Two tokens for each window load the weights and make the same plans. */
    double times[MAX_REPETITIONS];
    clinfer_tools_fix_speech_tokens(transcriber, 2);
    int status = transcribe(bench, transcriber, sound, times);
    size_t batch = clinfer_tools_fix_speech_tokens(transcriber, bench->tokens);
    json_decref(clinfer_tools_profile(NULL, transcriber, 0));
    for (size_t i = 0; i < bench->repetitions && !status; i++)
        status = transcribe(bench, transcriber, sound, &times[i]);
    free(sound);
    size_t windows = bench->repetitions * clinfer_transcriber_get_result(transcriber)->window_count;
    if (!status && profiles)
        status = profile_add(profiles, "audio", clinfer_tools_profile(NULL, transcriber, windows));
    return status ? status : print(bench, transcriber, batch, times, profiles);
}
