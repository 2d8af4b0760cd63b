#include "base/clock.h"
#include "base/reports.h"
#include "cli/commands/commands.h"
#include "cli/commands/destinations.h"
#include "cli/commands/listening.h"
#include "cli/support/device_flags.h"
#include "cli/support/json.h"
#include "cli/support/report.h"
#include "cli/support/source.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

/* A recording that has not ended yet. */
struct job {
    struct listening recording; /* first, so that its callback finds the rest */
    struct transcribe *run;
    struct job *next;
    size_t index;
};

struct transcribe {
    struct source source;
    clinfer_device_options devices;
    struct listening_settings settings;
    struct destinations destinations;
    struct text_list files;
    int format; /* an enum transcript_format, or -1 */
    int max_context;
    size_t batch;
    int line_width; /* or -1 */
    const char *compute_type;
    bool json, no_words, no_gpu;

    clinfer_speech_model *model;
    clinfer_transcriber *transcriber;
    struct job *jobs; /* in order */
    double ended_at;  /* the last recording */
    int first_failure;
    bool gave_up; /* after a failure that the next recording would meet too */
};

#define FIELD(member) OPTION_FIELD(struct transcribe, member)
#define DECODING(member) FIELD(settings.decoding.member)

static const struct option_row input_rows[] = {
    {"-m --model", "MODEL",
     "a size (tiny, base, small, medium, large-v3, turbo; base.en), a whisper.cpp file, a Hugging "
     "Face or faster-whisper folder, or hf:OWNER/REPO[/FILE]",
     FIELD(source.model)},
    {"-f --file", "FILE", "a recording; - is standard input", FIELD(files)},
    {"-ot --offset-t", "MS", "skip this many milliseconds", FIELD(settings.offset),
     .maximum = UINT_MAX},
    {"-d --duration", "MS", "stop after this many", FIELD(settings.duration), .maximum = UINT_MAX},
    {"--track", "N", "which of a file's sound tracks, from 1 (default: as a player chooses)",
     FIELD(settings.track), .minimum = 1, .maximum = CLINFER_AUDIO_MAX_TRACKS},
    {"--live", NULL,
     "print words as they are spoken (default for a pipe that arrives in real time)",
     FIELD(settings.is_live)},
    {"--no-vad", NULL, "give the model silence, noise and music too", DECODING(no_vad)},
    {0},
};

static const struct option_row decoding_rows[] = {
    {"-l --language", "LANGUAGE", "such as de, pt-BR or german, or auto (default)",
     DECODING(language)},
    {"-tr --translate", NULL, "translate into English", DECODING(translate)},
    {"--prompt --initial-prompt", "TEXT", "text that sets the style and the spelling of names",
     DECODING(prompt)},
    {"--hotwords", "TEXT", "names and terms to expect throughout", DECODING(hotwords)},
    {"-b --batch-size", "N", "the most windows to decode together (default: as many as fit)",
     FIELD(batch), .minimum = 1, .maximum = CLINFER_SPEECH_MAX_BATCH},
    {"-bs --beam-size", "N", "beams; 1 is greedy (default 5)", DECODING(beam_size), .minimum = 1,
     .maximum = CLINFER_SPEECH_MAX_BEAMS},
    {"-bo --best-of", "N", "candidates at a temperature above 0 (default 5)", DECODING(best_of),
     .minimum = 1, .maximum = CLINFER_SPEECH_MAX_BEAMS},
    {"-tp --temperature --temp", "T", "the first temperature to try (default 0)",
     DECODING(temperature), .maximum = 1},
    {"-nf --no-fallback", NULL, "do not try a bad window again at a higher temperature",
     DECODING(no_fallback)},
    {"-lpt --logprob-thold", "P", "a window is bad below this mean log-probability (default -1)",
     DECODING(log_probability_threshold), .minimum = -1000, .maximum = -0.001},
    {"--compression-ratio-threshold", "R", "or if its text is more repetitive (default 2.4)",
     DECODING(compression_ratio_threshold), .minimum = 0.001},
    {"-nth --no-speech-thold", "P", "a bad window is silence above this (default 0.6)",
     DECODING(no_speech_threshold), .minimum = 0.001, .maximum = 1},
    {"-mc --max-context", "N",
     "-1 shows the model its earlier text, one window at a time; 0 (default) does not",
     FIELD(max_context), .minimum = -1},
    {"-s --seed", "N", "for temperatures above 0", DECODING(seed)},
    {"--compute-type", "TYPE",
     "exact, float16, int8, or auto (default): float16 if the model fits a device, else int8",
     OPTION_PARSED_BY(struct transcribe, compute_type, option_named_choice),
     .choices = "auto exact float16 int8"},
    {"-ng --no-gpu", NULL, "the same as --platform cpu", FIELD(no_gpu)},
    {0},
};

static const struct option_row output_rows[] = {
    {"--format --output-format", "FORMAT", "txt (default), srt, vtt or json",
     OPTION_PARSED_BY(struct transcribe, format, option_choice), .choices = "txt srt vtt json"},
    {"--json", NULL, "print a line of JSON for each recording, with the backend's report",
     FIELD(json)},
    {"--output-dir", "DIR", "also save talk.wav's transcript as DIR/talk.FORMAT",
     FIELD(destinations.folder)},
    {"-otxt --output-txt", NULL, "also save talk.wav.txt",
     FIELD(destinations.formats[TRANSCRIPT_TXT])},
    {"-osrt --output-srt", NULL, "also save talk.wav.srt",
     FIELD(destinations.formats[TRANSCRIPT_SRT])},
    {"-ovtt --output-vtt", NULL, "also save talk.wav.vtt",
     FIELD(destinations.formats[TRANSCRIPT_VTT])},
    {"-oj -ojf --output-json", NULL, "also save talk.wav.json",
     FIELD(destinations.formats[TRANSCRIPT_JSON])},
    {"-of --output-file", "NAME", "save as NAME.FORMAT; give it once for each recording",
     FIELD(destinations.names)},
    {"--overwrite", NULL, "replace earlier transcripts", FIELD(destinations.overwrite)},
    {"-ml --max-len", "N", "cut segments between words, at N characters",
     FIELD(settings.max_length)},
    {"--max-line-width", "N",
     "columns in a line of subtitles (default 42); 0: a cue for each segment", FIELD(line_width),
     .maximum = 1000},
    {"--max-line-count", "N", "lines in a cue (default 2)", FIELD(settings.line_count),
     .minimum = 1, .maximum = 10},
    {"--word-timestamps", NULL, "time each word, and segments by their words (default but for txt)",
     DECODING(word_timestamps)},
    {"--no-word-timestamps", NULL,
     "leave words out of JSON and guess their times in cues, which is faster", FIELD(no_words)},
    {"-nt --no-timestamps", NULL, "one segment for each window of 30 seconds",
     DECODING(no_timestamps)},
    {"-np --no-prints", NULL, "no progress bar and no notes on each recording",
     FIELD(settings.is_quiet)},
    {0},
};

static const struct usage usage = {
    .command = "transcribe",
    .synopsis = "-m MODEL [OPTION]... FILE...",
    .description = "Turns speech into text with Whisper. Reads WAV, FLAC, Ogg, Opus and MP3, and\n"
                   "other audio and video through ffmpeg. Without a FILE it reads standard input.",
    .example = "clinfer transcribe -m base talk.mp3\n"
               "clinfer transcribe -m turbo --format srt --output-dir subtitles *.mkv",
    .max_operands = INT_MAX,
};

/* -ml alone makes its segments the cues, as in whisper.cpp. */
static void settle_lines(struct listening_settings *settings, int width)
{
    bool keeps_segments = width < 0 ? settings->max_length && !settings->line_count : width == 0;
    settings->line_width = keeps_segments ? 0
                           : width < 0    ? SUBTITLE_DEFAULT_WIDTH
                                          : (size_t)MAX(width, SUBTITLE_LEAST_WIDTH);
    if (!settings->line_count)
        settings->line_count = SUBTITLE_DEFAULT_LINES;
}

static bool writes(const struct transcribe *run, enum transcript_format format)
{
    return run->settings.format == format || run->destinations.formats[format];
}

static int settle_options(struct transcribe *run)
{
    struct listening_settings *settings = &run->settings;
    struct destinations *destinations = &run->destinations;
    if (run->max_context > 0)
        return options_refuse(&usage, "-mc", "expected 0 or -1");
    settings->decoding.batched = run->max_context == 0;
    if (run->no_gpu)
        run->devices.platform = "cpu";
    settings->format = run->json         ? TRANSCRIPT_JSON
                       : run->format < 0 ? TRANSCRIPT_TXT
                                         : (enum transcript_format)run->format;
    bool is_named = destinations->folder || destinations->names.count;
    if (is_named && run->format >= 0)
        destinations->formats[run->format] = true;
    if (is_named && !destinations_exist(destinations))
        destinations->formats[settings->format] = true;
    settings->is_saved = destinations_exist(destinations);
    settle_lines(settings, run->line_width);
    bool has_cues =
        settings->line_width && (writes(run, TRANSCRIPT_SRT) || writes(run, TRANSCRIPT_VTT));
    int status = diarize_settle(&settings->speakers, &usage);
    if (!status && settings->speakers.is_on && settings->is_live)
        return options_refuse(&usage, "--live",
                              "it excludes --diarize, which needs the whole recording");
    bool wants_words = has_cues || writes(run, TRANSCRIPT_JSON) || settings->speakers.is_on;
    settings->decoding.word_timestamps |= settings->max_length || (wants_words && !run->no_words);
    return status ? status : destinations_prepare(destinations, &usage);
}

static int start_diarizer(struct transcribe *run)
{
    struct diarize_files files = {0};
    int status = diarize_fetch(&run->settings.speakers, &files);
    if (!status)
        status = REPORT_CALL(diarize_load, &files, &run->devices, &run->settings.diarizer);
    diarize_files_free(&files);
    return status;
}

/* Memory is not taken for more windows than a single recording has. */
static size_t choose_batch(const struct transcribe *run, const struct listening *recording)
{
    size_t most = run->batch ? run->batch : CLINFER_SPEECH_MAX_BATCH;
    if (!run->settings.decoding.batched || run->settings.is_live)
        return 1;
    bool is_known = run->destinations.count == 1 && recording->seconds > 0;
    return is_known ? (size_t)MIN(1 + recording->seconds / 20, (double)most) : most;
}

static int start(struct transcribe *run, const struct listening *recording)
{
    const clinfer_transcribe_options *decoding = &run->settings.decoding;
    clinfer_speech_model_options loading = {.size = sizeof loading, .log = report_log};
    clinfer_transcriber_options options = {
        .size = sizeof options,
        .max_beams = MAX(decoding->beam_size, decoding->best_of),
        .compute_type = run->compute_type,
        .devices = &run->devices,
        .max_batch = choose_batch(run, recording),
    };
    int status = source_resolve(&run->source, false);
    if (status)
        return status;
    clinfer_error error;
    clinfer_status result =
        clinfer_speech_model_load(run->source.path, &loading, &run->model, &error);
    if (result == CLINFER_OK)
        result = clinfer_transcriber_create(run->model, &options, &run->transcriber, &error);
    status = report_status(result, &error);
    if (!run->model && !strchr(run->source.path, '/') && access(run->source.path, F_OK) != 0)
        report_hint("the sizes are tiny, base, small, medium, large-v3 and turbo");
    return status || !run->settings.speakers.is_on ? status : start_diarizer(run);
}

static void summarise(const struct transcribe *run, const char *path,
                      const clinfer_transcription *result, double seconds)
{
    const char *language = clinfer_speech_language_name(result->language);
    if (run->settings.is_quiet)
        return;
    if (result->segment_count && language)
        report_note("%s: %.1f s of audio (%s) in %.1f s", path, result->duration, language,
                    seconds);
    else
        report_note("%s: no speech in %.1f s of audio", path, result->duration);
}

static int print_json(const struct transcribe *run, const struct listening *recording,
                      const clinfer_transcription *result)
{
    json_t *json = transcript_json(&recording->transcript);
    json_t *more = json_pack("{s:o, s:f, s:f}", "file", json_from_text(recording->path),
                             "language_probability", (double)result->language_probability,
                             "skipped", result->skipped);
    struct report_sum sum = {0};
    int status = json_print_with_backend(
        json_merge(json, more), report_sum(&sum, clinfer_transcriber_report(run->transcriber),
                                           clinfer_diarizer_report(run->settings.diarizer)));
    bytes_free(&sum.fallbacks);
    return status;
}

static void note_status(struct transcribe *run, int status)
{
    if (status && (!run->first_failure || run->gave_up))
        run->first_failure = status;
}

static void free_job(struct job *job)
{
    listening_close(&job->recording);
    free(job);
}

static bool end_recording(struct listening *recording, const clinfer_transcription *result)
{
    struct job *job = (struct job *)recording;
    struct transcribe *run = job->run;
    summarise(run, recording->path, result, clock_seconds() - run->ended_at);
    int saved = destinations_save(&run->destinations, job->index, &recording->transcript,
                                  recording->damage.status == CLINFER_OK);
    int printed =
        run->settings.format == TRANSCRIPT_JSON ? print_json(run, recording, result) : EXIT_DONE;
    run->gave_up = !report_flush() && !run->settings.is_saved;
    int read = report_status(recording->damage.status, &recording->damage);
    if (read)
        report_hint("the transcript goes as far as the audio does");
    note_status(run, saved ? saved : printed ? printed : read);
    run->ended_at = clock_seconds();
    run->jobs = job->next;
    free_job(job);
    return !run->gave_up;
}

/* The transcriber has dropped every job if this is a failure. */
static void check(struct transcribe *run, clinfer_status result, const clinfer_error *error)
{
    if (result == CLINFER_OK)
        return;
    run->gave_up = true;
    if (run->jobs)
        listening_abandon(&run->jobs->recording);
    if (run->jobs && run->jobs->recording.transcript.failed)
        note_status(run, report_no_memory());
    else if (result != CLINFER_CANCELLED)
        note_status(run, report_status(result, error));
    for (struct job *job; (job = run->jobs); free_job(job))
        run->jobs = job->next;
}

static void finish_jobs(struct transcribe *run)
{
    clinfer_error error;
    if (run->jobs)
        check(run, clinfer_transcriber_finish(run->transcriber, &error), &error);
}

/* The model is fetched for the first recording that opens, so that a wrong name costs nothing. */
static void add_job(struct transcribe *run, size_t index)
{
    struct job *job = calloc(1, sizeof *job), **end = &run->jobs;
    int status = job ? destinations_check(&run->destinations, index) : report_no_memory();
    if (job && !status)
        status =
            listening_open(run->destinations.recordings[index], &run->settings, &job->recording);
    if (job && !status && !run->transcriber) {
        status = start(run, &job->recording);
        run->gave_up = status != EXIT_DONE;
        run->ended_at = clock_seconds();
    }
    note_status(run, status);
    if (job && status)
        free_job(job);
    if (!job || status)
        return;
    job->recording.on_end = end_recording;
    job->run = run;
    job->index = index;
    while (*end)
        end = &(*end)->next;
    *end = job;
    clinfer_error error;
    check(run, listening_add(&job->recording, run->model, run->transcriber, &error), &error);
}

static int transcribe_all(struct transcribe *run)
{
    for (size_t i = 0; i < run->destinations.count && !run->gave_up; i++) {
        if (listening_is_stream(run->destinations.recordings[i]))
            finish_jobs(run);
        if (!run->gave_up)
            add_job(run, i);
    }
    finish_jobs(run);
    return run->first_failure;
}

int command_transcribe(int count, char **arguments)
{
    struct transcribe run = {
        .source.kind = CLINFER_SOURCE_WHISPER,
        .settings.decoding = {.beam_size = CLINFER_SPEECH_DEFAULT_BEAMS,
                              .best_of = CLINFER_SPEECH_DEFAULT_BEAMS},
        .format = -1,
        .line_width = -1,
    };
    struct option_group groups[] = {
        {"Input", input_rows, &run},
        {"Downloading", source_hub_rows, &run.source},
        {"Decoding", decoding_rows, &run},
        {"Speakers", diarize_rows, &run.settings.speakers},
        {"Output", output_rows, &run},
        DEVICE_GROUP(&run.devices),
        {0},
    };
    size_t operands = (size_t)options_parse(&usage, groups, count, arguments);
    if (!run.files.count && !operands && !isatty(STDIN_FILENO))
        run.files = (struct text_list){{"-"}, 1};
    size_t total = run.files.count + operands;
    int status = source_check(&run.source, &usage);
    if (status || !total)
        return status ? status : options_refuse(&usage, "no recording", "give an audio file");
    const char **recordings = calloc(total, sizeof *recordings);
    if (!recordings)
        return report_no_memory();
    for (size_t i = 0; i < total; i++)
        recordings[i] = i < run.files.count ? run.files.items[i] : arguments[i - run.files.count];
    run.destinations.recordings = recordings;
    run.destinations.count = total;

    status = settle_options(&run);
    if (!status)
        status = device_flags_apply(&run.devices);
    if (!status)
        status = transcribe_all(&run);
    clinfer_diarizer_free(run.settings.diarizer);
    clinfer_transcriber_free(run.transcriber);
    clinfer_speech_model_free(run.model);
    free(run.source.path);
    free(recordings);
    return status;
}
