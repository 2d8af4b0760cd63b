/* /v1/audio/transcriptions, /v1/audio/translations, and whisper.cpp's /inference. */
#include "cli/serve/routes/routes.h"

#include <math.h>
#include <string.h>

#define FORMAT_NAMES "json verbose_json text srt vtt diarized_json"
#define GRANULARITIES "timestamp_granularities[]"

enum format {
    FORMAT_JSON,
    FORMAT_VERBOSE_JSON,
    FORMAT_TEXT,
    FORMAT_SRT,
    FORMAT_VTT,
    FORMAT_DIARIZED_JSON,
};

static const struct neutral openai_unimplemented[] = {
    {"stream", "[false]"},
    {"chunking_strategy", "[\"auto\"]"},
    {0},
};

/* With whisper.cpp's defaults, which some of its clients spell out. */
static const struct neutral whisper_cpp_unimplemented[] = {
    {"offset_t", "[0]"},
    {"offset_n", "[0]"},
    {"duration", "[0]"},
    {"max_context", "[-1]"},
    {"max_len", "[0]"},
    {"audio_ctx", "[0]"},
    {"word_thold", "[0.01]"},
    {"entropy_thold", "[2.4]"},
    {"tinydiarize", "[false]"},
    {"split_on_word", "[false]"},
    {"detect_language", "[false]"},
    {0},
};

static json_t *verbose_json(const struct transcript *transcript,
                            const clinfer_transcribe_options *options)
{
    json_t *result = transcript_json(transcript), *words = json_array();
    const json_t *segments = json_object_get(result, "segments");
    for (size_t i = 0; i < json_array_size(segments); i++)
        json_array_extend(words, json_object_get(json_array_get(segments, i), "words"));
    const char *language = clinfer_speech_language_name(transcript->language);
    json_object_update_new(result, json_pack("{s:s, s:s, s:O*}", "task",
                                             options->translate ? "translate" : "transcribe",
                                             "language", language ? language : "", "words",
                                             options->word_timestamps ? words : NULL));
    json_decref(words);
    return result;
}

static json_t *usage_json(const struct transcript *transcript)
{
    return json_pack("{s:s, s:I}", "type", "duration", "seconds",
                     (json_int_t)ceil(transcript->duration));
}

/* OpenAI calls speakers A, B and so on; AA follows Z. */
static json_t *letters_of(int speaker)
{
    enum {
        LETTERS = 26
    };
    char letters[] = {(char)('A' + speaker / LETTERS - 1), (char)('A' + speaker % LETTERS), '\0'};
    return json_string(letters + (speaker < LETTERS));
}

static json_t *diarized_json(const struct transcript *transcript,
                             const clinfer_transcribe_options *options)
{
    json_t *whole = transcript_json(transcript), *segments = json_array();
    for (size_t i = 0; i < json_array_size(transcript->segments); i++) {
        const json_t *segment = json_array_get(transcript->segments, i);
        const char *text = json_text_at(segment, "text");
        json_append(&segments,
                    json_pack("{s:s, s:o, s:O, s:O, s:s, s:o}", "type", "transcript.text.segment",
                              "id", json_sprintf("seg_%zu", i), "start",
                              json_object_get(segment, "start"), "end",
                              json_object_get(segment, "end"), "text", text + strspn(text, " "),
                              "speaker", letters_of(transcript_speaker(segment))));
    }
    json_t *result = json_pack(
        "{s:s, s:O, s:O, s:o, s:o}", "task", options->translate ? "translate" : "transcribe",
        "duration", json_object_get(whole, "duration"), "text", json_object_get(whole, "text"),
        "segments", segments, "usage", usage_json(transcript));
    json_decref(whole);
    return result;
}

/* whisper.cpp has a line for each segment, where OpenAI has one for all, unless there are speakers.
 */
static void reply_plainly(struct exchange *exchange, const struct transcript *transcript, bool json)
{
    bool lines = exchange->dialect == DIALECT_WHISPER_CPP;
    char *text = transcript_text(transcript, TRANSCRIPT_TXT);
    for (char *at = text; at && !lines && !transcript->turns && *at; at++)
        if (*at == '\n' && at[1])
            *at = ' ';
    exchange_reply_text(exchange, "text/plain; charset=utf-8", text);
    if (!json || !text)
        return;
    json_t *whole = lines ? NULL : transcript_json(transcript);
    json_t *value = lines || transcript->turns ? json_from_text(text)
                                               : json_incref(json_object_get(whole, "text"));
    json_t *usage = lines ? NULL : usage_json(transcript);
    exchange_reply_json(exchange, json_pack("{s:o, s:o*}", "text", value, "usage", usage));
    json_decref(whole);
}

static void reply(struct exchange *exchange, const struct transcript *transcript,
                  const clinfer_transcribe_options *options, enum format format)
{
    if (format == FORMAT_VERBOSE_JSON)
        exchange_reply_json(exchange, verbose_json(transcript, options));
    else if (format == FORMAT_DIARIZED_JSON)
        exchange_reply_json(exchange, diarized_json(transcript, options));
    else if (format == FORMAT_SRT)
        exchange_reply_text(exchange, "application/x-subrip; charset=utf-8",
                            transcript_text(transcript, TRANSCRIPT_SRT));
    else if (format == FORMAT_VTT)
        exchange_reply_text(exchange, "text/vtt; charset=utf-8",
                            transcript_text(transcript, TRANSCRIPT_VTT));
    else
        reply_plainly(exchange, transcript, format == FORMAT_JSON);
}

static void transcribe(struct exchange *exchange, const clinfer_transcribe_options *options,
                       const clinfer_diarization_options *speakers, size_t track,
                       enum format format)
{
    const clinfer_audio_options upload = {
        .size = sizeof upload, .name = "the audio file", .track = track};
    clinfer_audio *audio;
    struct transcript transcript = {.line_width = SUBTITLE_DEFAULT_WIDTH,
                                    .line_count = SUBTITLE_DEFAULT_LINES};
    clinfer_error error;
    clinfer_status status =
        clinfer_audio_open_bytes(exchange->file, exchange->file_size, &upload, &audio, &error);
    if (refuse_unless_ok(&exchange->refusal, status, &error) &&
        recogniser_run(&exchange->server->recogniser, audio, *options, speakers, exchange->socket,
                       &transcript, &exchange->refusal))
        reply(exchange, &transcript, options, format);
    transcript_free(&transcript);
    clinfer_audio_close(audio);
}

static void read_openai_options(struct fields *fields, clinfer_transcribe_options *options,
                                enum format format)
{
    const char *given = fields_text(fields, "timestamp_granularities", "");
    given = fields_text(fields, GRANULARITIES, given);
    for (; *(given += strspn(given, " ")); given += strcspn(given, " ")) {
        size_t length = strcspn(given, " ");
        bool word = length == strlen("word") && strncmp(given, "word", length) == 0;
        bool segment = length == strlen("segment") && strncmp(given, "segment", length) == 0;
        options->word_timestamps |= word;
        if (!word && !segment)
            refuse_field(fields->refusal, GRANULARITIES, "must be word or segment");
    }
    if (options->word_timestamps && format != FORMAT_VERBOSE_JSON)
        refuse_field(fields->refusal, GRANULARITIES, "needs the response_format verbose_json");
    fields_expect_neutral(fields, openai_unimplemented);
}

/* To whisper.cpp, -1 is the default. */
static size_t read_beams(struct fields *fields, const char *name, size_t most, size_t absent)
{
    int64_t count = fields_whole(fields, name, -1, (int64_t)most, -1);
    return count > 0 ? (size_t)count : absent;
}

static void read_whisper_cpp_options(const struct recogniser *recogniser, struct fields *fields,
                                     clinfer_transcribe_options *options, enum format format)
{
    options->translate = fields_flag(fields, "translate", false);
    options->beam_size = read_beams(fields, "beam_size", recogniser->max_beams, options->beam_size);
    options->best_of = read_beams(fields, "best_of", recogniser->max_beams, 0);
    options->no_timestamps = fields_flag(fields, "no_timestamps", false);
    options->batched = options->no_context = fields_flag(fields, "no_context", false);
    options->no_vad = !fields_flag(fields, "vad", true);
    options->word_timestamps = fields_flag(fields, "token_timestamps", !options->no_timestamps) &&
                               format == FORMAT_VERBOSE_JSON;
    options->log_probability_threshold = fields_number(fields, "logprob_thold", -100, -0.001, 0);
    options->no_speech_threshold = fields_number(fields, "no_speech_thold", 0.001, 1, 0);
    float increase = fields_number(fields, "temperature_inc", 0, 1, 0.2F);
    options->no_fallback = increase == 0;
    if (increase != 0 && increase != 0.2F)
        refuse_field(fields->refusal, "temperature_inc", "can only be 0 or 0.2");
    fields_ignore(fields, (const char *const[]){"debug_mode", "no_language_probabilities", NULL});
    fields_expect_neutral(fields, whisper_cpp_unimplemented);
}

/* Returns whether they are wanted. A request's bounds replace both of the server's. */
static bool read_speakers(const struct diarize_settings *settings, struct fields *fields,
                          enum format format, clinfer_diarization_options *options)
{
    size_t least = (size_t)fields_whole(fields, "min_speakers", 1, CLINFER_MAX_SPEAKERS, 0);
    size_t most = (size_t)fields_whole(fields, "max_speakers", 1, CLINFER_MAX_SPEAKERS, 0);
    *options = diarize_options(settings);
    if (least || most) {
        options->min_speakers = least;
        options->max_speakers = most;
    }
    if (most && least > most)
        refuse_field(fields->refusal, "min_speakers", "is above max_speakers");
    bool by_format = format == FORMAT_DIARIZED_JSON;
    bool are_wanted = fields_flag(fields, "diarize", least || most) || by_format;
    if (are_wanted && !settings->is_on)
        refuse_field(fields->refusal, by_format ? "response_format" : "diarize",
                     "asks for speakers, but the server was started without --diarize");
    return are_wanted;
}

static void answer(struct exchange *exchange, bool translate)
{
    const struct recogniser *recogniser = &exchange->server->recogniser;
    struct fields fields = fields_open(exchange->object, &exchange->refusal);
    fields.textual = true;
    clinfer_transcribe_options options =
        recogniser_options(recogniser, fields_text(&fields, "language", NULL), &exchange->refusal);
    options.translate = translate;
    options.prompt = fields_text(&fields, "prompt", options.prompt);
    options.hotwords = fields_text(&fields, "hotwords", options.hotwords);
    size_t track = (size_t)fields_whole(&fields, "track", 1, CLINFER_AUDIO_MAX_TRACKS, 0);
    options.temperature = fields_number(&fields, "temperature", 0, 1, 0);
    enum format format = (enum format)fields_choice(&fields, "response_format", FORMAT_NAMES);
    fields_take(&fields, "model");
    if (exchange->dialect == DIALECT_WHISPER_CPP)
        read_whisper_cpp_options(recogniser, &fields, &options, format);
    else
        read_openai_options(&fields, &options, format);
    clinfer_diarization_options speakers;
    bool has_speakers =
        read_speakers(&exchange->server->settings->speakers, &fields, format, &speakers);
    options.word_timestamps |= has_speakers || format == FORMAT_SRT || format == FORMAT_VTT;
    if (fields_close(&fields))
        transcribe(exchange, &options, has_speakers ? &speakers : NULL, track, format);
}

void route_transcriptions(struct exchange *exchange)
{
    answer(exchange, false);
}

void route_translations(struct exchange *exchange)
{
    answer(exchange, true);
}
