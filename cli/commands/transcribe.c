#include "base/clock.h"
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

struct transcribe {
    struct source source;
    clinfer_device_options devices;
    struct listening_settings settings;
    struct destinations destinations;
    struct text_list files;
    int format; /* an enum transcript_format, or -1 */
    int max_context;
    int line_width; /* or -1 */
    const char *compute_type;
    bool json, no_words, no_gpu;

    clinfer_speech_model *model;
    clinfer_transcriber *transcriber;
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
    {"--no-vad", NULL, "give the model silence, noise and music too", DECODING(no_vad)},
    {0},
};

static const struct option_row decoding_rows[] = {
    {"-l --language", "LANGUAGE", "a code such as de, or auto (default)", DECODING(language)},
    {"-tr --translate", NULL, "translate into English", DECODING(translate)},
    {"--prompt --initial-prompt", "TEXT", "text that sets the style and the spelling of names",
     DECODING(prompt)},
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
    {"-mc --max-context", "N", "0 hides the earlier text from the model; -1 (default) shows it",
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
    settings->decoding.no_context = run->max_context == 0;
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
    settings->decoding.word_timestamps |=
        settings->max_length || ((has_cues || writes(run, TRANSCRIPT_JSON)) && !run->no_words);
    return destinations_prepare(destinations, &usage);
}

static int start(struct transcribe *run)
{
    const clinfer_transcribe_options *decoding = &run->settings.decoding;
    clinfer_speech_model_options loading = {.size = sizeof loading, .log = report_log};
    clinfer_transcriber_options options = {
        .size = sizeof options,
        .max_beams = MAX(decoding->beam_size, decoding->best_of),
        .compute_type = run->compute_type,
        .devices = &run->devices,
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
    return status;
}

static void summarise(const struct transcribe *run, const char *path, double seconds)
{
    const clinfer_transcription *result = clinfer_transcriber_get_result(run->transcriber);
    const char *language = clinfer_speech_language_name(result->language);
    if (run->settings.is_quiet)
        return;
    if (result->segment_count && language)
        report_note("%s: %.1f s of audio (%s) in %.1f s", path, result->duration, language,
                    seconds);
    else
        report_note("%s: no speech in %.1f s of audio", path, result->duration);
}

static int print_json(const struct transcribe *run, const struct listening *recording)
{
    const clinfer_transcription *result = clinfer_transcriber_get_result(run->transcriber);
    json_t *json = transcript_json(&recording->transcript);
    json_t *more = json_pack("{s:o, s:f, s:f}", "file", json_from_text(recording->path),
                             "language_probability", (double)result->language_probability,
                             "skipped", result->skipped);
    return json_print_with_backend(json_merge(json, more),
                                   clinfer_transcriber_report(run->transcriber));
}

static int transcribe_recording(struct transcribe *run, size_t index, struct listening *recording)
{
    clinfer_error error;
    double began = clock_seconds();
    clinfer_status result = listening_run(recording, run->transcriber, &error);
    run->gave_up = result != CLINFER_OK;
    if (run->gave_up)
        return result == CLINFER_CANCELLED ? EXIT_DONE : report_status(result, &error);
    summarise(run, recording->path, clock_seconds() - began);
    int saved = destinations_save(&run->destinations, index, &recording->transcript,
                                  recording->damage.status == CLINFER_OK);
    int printed = run->settings.format == TRANSCRIPT_JSON ? print_json(run, recording) : EXIT_DONE;
    run->gave_up = !report_flush() && !run->settings.is_saved;
    int read = report_status(recording->damage.status, &recording->damage);
    if (read)
        report_hint("the transcript goes as far as the audio does");
    return saved ? saved : printed ? printed : read;
}

/* The model is fetched for the first recording that opens, so that a wrong name costs nothing. */
static int transcribe_all(struct transcribe *run)
{
    int first_failure = EXIT_DONE;
    for (size_t i = 0; i < run->destinations.count && !run->gave_up; i++) {
        struct listening recording = {0};
        int status = destinations_check(&run->destinations, i);
        if (!status)
            status = listening_open(run->destinations.recordings[i], &run->settings, &recording);
        if (!status && !run->transcriber) {
            status = start(run);
            run->gave_up = status != EXIT_DONE;
        }
        if (!status)
            status = transcribe_recording(run, i, &recording);
        listening_close(&recording);
        if (status && (!first_failure || run->gave_up))
            first_failure = status;
    }
    return first_failure;
}

int command_transcribe(int count, char **arguments)
{
    struct transcribe run = {
        .source.kind = CLINFER_SOURCE_WHISPER,
        .settings.decoding = {.beam_size = CLINFER_SPEECH_DEFAULT_BEAMS,
                              .best_of = CLINFER_SPEECH_DEFAULT_BEAMS},
        .format = -1,
        .max_context = -1,
        .line_width = -1,
    };
    struct option_group groups[] = {
        {"Input", input_rows, &run},       {"Downloading", source_hub_rows, &run.source},
        {"Decoding", decoding_rows, &run}, {"Output", output_rows, &run},
        DEVICE_GROUP(&run.devices),        {0},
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
    clinfer_transcriber_free(run.transcriber);
    clinfer_speech_model_free(run.model);
    free(run.source.path);
    free(recordings);
    return status;
}
