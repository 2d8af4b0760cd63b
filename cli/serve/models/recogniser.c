#include "cli/serve/models/recogniser.h"

#include "base/bytes.h"
#include "base/clock.h"
#include "cli/serve/sockets.h"
#include "cli/support/report.h"

#include <math.h>
#include <string.h>
#include <strings.h>

#define WARM_UP_TOKENS 3

struct transcription {
    struct recogniser *recogniser;
    clinfer_audio *audio;
    const clinfer_diarization_options *speakers;
    clinfer_diarization *diarization;
    size_t total; /* samples read */
    int socket;
    struct transcript *transcript;
    struct refusal *refusal;
    clinfer_segment_fn on_segment;
    void *user;
};

static clinfer_status load(struct resident *resident, clinfer_error *error)
{
    struct recogniser *recogniser = (struct recogniser *)resident;
    clinfer_transcriber_options options = {
        .size = sizeof options,
        .max_beams = recogniser->max_beams,
        .devices = resident->devices,
        .max_batch = resident->settings->whisper_batch,
    };
    clinfer_status status =
        clinfer_transcriber_create(recogniser->model, &options, &recogniser->transcriber, error);
    if (status != CLINFER_OK || !resident->settings->speakers.is_on)
        return status;
    return diarize_load(&recogniser->speaker_files, resident->devices, &recogniser->diarizer,
                        error);
}

static bool count_down(void *tokens_left, double seconds)
{
    (void)seconds;
    return (*(size_t *)tokens_left)-- > 0;
}

static int warm_up(struct resident *resident)
{
    static const float silence[CLINFER_SPEECH_SAMPLE_RATE];
    size_t tokens_left = WARM_UP_TOKENS;
    clinfer_transcribe_options options = {
        .size = sizeof options,
        .language = "en",
        .beam_size = resident->settings->beam_size,
        .no_vad = true,
        .on_progress = count_down,
        .user = &tokens_left,
    };
    clinfer_error error;
    clinfer_status status =
        clinfer_transcriber_run_samples(((struct recogniser *)resident)->transcriber, silence,
                                        CLINFER_SPEECH_SAMPLE_RATE, &options, &error);
    return status == CLINFER_CANCELLED ? EXIT_DONE : report_status(status, &error);
}

static void unload(struct resident *resident)
{
    struct recogniser *recogniser = (struct recogniser *)resident;
    clinfer_transcriber_free(recogniser->transcriber);
    clinfer_diarizer_free(recogniser->diarizer);
    recogniser->transcriber = NULL;
    recogniser->diarizer = NULL;
}

static const clinfer_report *report(struct resident *resident)
{
    struct recogniser *recogniser = (struct recogniser *)resident;
    return report_sum(&recogniser->report, clinfer_transcriber_report(recogniser->transcriber),
                      clinfer_diarizer_report(recogniser->diarizer));
}

static int open_model(struct resident *resident)
{
    struct recogniser *recogniser = (struct recogniser *)resident;
    const struct serve_settings *settings = resident->settings;
    clinfer_speech_model_options options = {.size = sizeof options, .log = report_log};
    int status =
        REPORT_CALL(clinfer_speech_model_load, resident->path, &options, &recogniser->model);
    if (status)
        return status;
    recogniser->info = clinfer_speech_model_get_info(recogniser->model);
    recogniser->max_beams = size_max(settings->beam_size, CLINFER_SPEECH_DEFAULT_BEAMS);
    struct refusal refusal = {0};
    recogniser_options(recogniser, NULL, &refusal);
    if (refusal.status)
        return report_failure(EXIT_USAGE, "--language", "%s does not know '%s'", resident->name,
                              settings->language);
    return settings->speakers.is_on ? diarize_fetch(&settings->speakers, &recogniser->speaker_files)
                                    : EXIT_DONE;
}

static void close_model(struct resident *resident)
{
    struct recogniser *recogniser = (struct recogniser *)resident;
    clinfer_speech_model_free(recogniser->model);
    diarize_files_free(&recogniser->speaker_files);
    bytes_free(&recogniser->report.fallbacks);
}

const struct resident_calls recogniser_calls = {
    .kind = "whisper",
    .open = open_model,
    .close = close_model,
    .load = load,
    .unload = unload,
    .report = report,
    .warm_up = warm_up,
};

static const char *find_language(const clinfer_speech_model_info *info, const char *wanted)
{
    const char *name = clinfer_speech_language_name(wanted);
    for (size_t i = 0; name && i < info->language_count; i++)
        if (strcmp(clinfer_speech_language_name(info->languages[i]), name) == 0)
            return info->languages[i];
    return NULL;
}

clinfer_transcribe_options recogniser_options(const struct recogniser *recogniser,
                                              const char *language, struct refusal *refusal)
{
    const struct serve_settings *settings = recogniser->resident.settings;
    clinfer_transcribe_options options = {.size = sizeof options,
                                          .prompt = settings->prompt,
                                          .hotwords = settings->hotwords,
                                          .batched = true,
                                          .beam_size = settings->beam_size};
    if (!language || !*language)
        language = settings->language;
    if (!language || strcasecmp(language, "auto") == 0)
        return options;
    options.language = find_language(recogniser->info, language);
    if (!options.language)
        refuse_field(refusal, "language", "is '%.40s', which %s does not know", language,
                     recogniser->resident.name);
    return options;
}

bool recogniser_check_length(const struct recogniser *recogniser, double seconds,
                             struct refusal *refusal)
{
    unsigned limit = recogniser->resident.settings->audio_seconds;
    return seconds <= limit || refuse(refusal, STATUS_TOO_LARGE,
                                      "the audio is longer than %u seconds (--max-audio)", limit);
}

static clinfer_status read_samples(void *user, float *samples, size_t capacity, size_t *count,
                                   clinfer_error *error)
{
    struct transcription *transcription = user;
    clinfer_status status =
        clinfer_audio_read(transcription->audio, samples, capacity, count, error);
    transcription->total += *count;
    /* A file may hold more than it says, and ffmpeg tells the length only with the first samples.
     */
    double seconds = fmax((double)transcription->total / CLINFER_SPEECH_SAMPLE_RATE,
                          clinfer_audio_seconds(transcription->audio));
    if (status == CLINFER_OK &&
        !recogniser_check_length(transcription->recogniser, seconds, transcription->refusal))
        return error->status = CLINFER_CANCELLED;
    if (status == CLINFER_OK && transcription->diarization)
        status = clinfer_diarization_add(transcription->diarization, samples, *count, error);
    return status;
}

static bool keep_segment(void *user, const clinfer_segment *segment)
{
    struct transcription *transcription = user;
    if (!transcript_add(transcription->transcript, segment))
        return refuse_no_memory(transcription->refusal);
    return !transcription->on_segment || transcription->on_segment(transcription->user, segment);
}

static bool is_still_wanted(void *user, double seconds)
{
    (void)seconds;
    return !peer_is_gone(((const struct transcription *)user)->socket);
}

static void note_speed(struct recogniser *recogniser, double began, size_t windows)
{
    if (windows)
        recogniser->window_seconds = (clock_seconds() - began) / (double)windows;
}

static void take_turn(struct transcription *transcription, clinfer_transcribe_options options)
{
    struct recogniser *recogniser = transcription->recogniser;
    struct transcript *transcript = transcription->transcript;
    if (!resident_take(&recogniser->resident, transcription->socket, transcription->refusal))
        return;
    options.on_segment = keep_segment;
    options.on_progress = is_still_wanted;
    options.user = transcription;
    double began = clock_seconds();
    clinfer_error error;
    clinfer_status status =
        transcription->speakers
            ? clinfer_diarization_create(recogniser->diarizer, transcription->speakers,
                                         &transcription->diarization, &error)
            : CLINFER_OK;
    if (status == CLINFER_OK)
        status = clinfer_transcriber_run(recogniser->transcriber, read_samples, transcription,
                                         &options, &error);
    if (status == CLINFER_OK && transcription->diarization)
        status = diarize_transcript(transcription->diarization, transcript, &error);
    clinfer_diarization_free(transcription->diarization);
    if (status == CLINFER_OK) {
        const clinfer_transcription *result =
            clinfer_transcriber_get_result(recogniser->transcriber);
        snprintf(transcript->language, sizeof transcript->language, "%s", result->language);
        transcript->duration = result->duration;
        note_speed(recogniser, began, result->window_count);
    }
    resident_give(&recogniser->resident, transcript->duration);
    refuse_unless_ok(transcription->refusal, status, &error);
}

bool recogniser_run(struct recogniser *recogniser, clinfer_audio *audio,
                    clinfer_transcribe_options options, const clinfer_diarization_options *speakers,
                    int socket, struct transcript *transcript, struct refusal *refusal)
{
    if (!recogniser_check_length(recogniser, clinfer_audio_seconds(audio), refusal) ||
        !resident_join(&recogniser->resident, refusal))
        return false;
    struct transcription transcription = {
        .recogniser = recogniser,
        .audio = audio,
        .speakers = speakers,
        .socket = socket,
        .transcript = transcript,
        .refusal = refusal,
        .on_segment = options.on_segment,
        .user = options.user,
    };
    take_turn(&transcription, options);
    resident_part(&recogniser->resident);
    return !refusal->status;
}

static bool read_whole(clinfer_audio *audio, struct bytes *samples, struct refusal *refusal)
{
    float piece[1 << 12];
    size_t count;
    clinfer_error error;
    do {
        clinfer_status status = clinfer_audio_read(audio, piece, COUNT_OF(piece), &count, &error);
        if (!refuse_unless_ok(refusal, status, &error))
            return false;
    } while (bytes_append(samples, piece, count * sizeof *piece) && count);
    return !samples->failed || refuse_no_memory(refusal);
}

bool recogniser_dictate(struct recogniser *recogniser, clinfer_dictation *dictation,
                        clinfer_audio *audio, bool is_last, int socket, struct refusal *refusal)
{
    if (!resident_join(&recogniser->resident, refusal))
        return false;
    if (resident_take(&recogniser->resident, socket, refusal)) {
        const clinfer_transcription *result = clinfer_dictation_get_result(dictation),
                                    before = *result;
        double began = clock_seconds();
        struct bytes samples = {0};
        clinfer_error error;
        if (read_whole(audio, &samples, refusal))
            refuse_unless_ok(refusal,
                             clinfer_dictation_feed(dictation, recogniser->transcriber,
                                                    (const void *)samples.data,
                                                    samples.size / sizeof(float), is_last, &error),
                             &error);
        bytes_free(&samples);
        note_speed(recogniser, began, result->window_count - before.window_count);
        resident_give(&recogniser->resident, result->duration - before.duration);
    }
    resident_part(&recogniser->resident);
    return !refusal->status;
}
