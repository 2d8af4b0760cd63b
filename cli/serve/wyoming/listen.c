/* Speech to text: `transcribe`, `audio-start`, chunks and `audio-stop` get `transcript-start`,
 * chunks of text, the whole `transcript` and `transcript-stop`. */
#include "base/clock.h"
#include "cli/serve/intake.h"
#include "cli/serve/sockets.h"
#include "cli/serve/wyoming/session.h"

#include <poll.h>
#include <string.h>

/* A voice command is over sooner, and is answered fastest if it is decoded only once. */
#define LIVE_FROM_SECONDS 5.0
#define LIVE_STEP_SECONDS 0.6
/* With a slower model, decoding while it is spoken would only delay the whole transcript. */
#define LIVE_WINDOW_SECONDS 1.5

static bool begin_listening(struct session *session)
{
    session->listening = true;
    return session->server->settings->whisper ||
           refuse_no_model(&session->refusal, "Whisper", "--whisper");
}

static bool start_transcript(struct session *session, const char *language)
{
    bool started = session->transcript_started;
    session->transcript_started = true;
    return started || session_send(session, "transcript-start",
                                   json_pack("{s:s*, s:O*}", "language", language, "context",
                                             json_object_get(session->request, "context")),
                                   NULL, 0);
}

static bool send_segment(void *user, const clinfer_segment *segment)
{
    struct session *session = user;
    const char *text =
        segment->text + (session->transcript_started ? 0 : strspn(segment->text, " "));
    if (session->dictation && !transcript_add(&session->transcript, segment))
        return refuse_no_memory(&session->refusal);
    return start_transcript(session, segment->language) &&
           session_send(session, "transcript-chunk",
                        json_pack("{s:o}", "text", json_from_text(text)), NULL, 0);
}

static clinfer_transcribe_options options_of(struct session *session)
{
    struct fields fields = fields_open(session->request, &session->refusal);
    const char *language = fields_text(&fields, "language", NULL);
    fields_close_leniently(&fields);
    clinfer_transcribe_options options =
        recogniser_options(&session->server->recogniser, language, &session->refusal);
    options.on_segment = send_segment;
    options.user = session;
    /* A home may have more names than the model takes, and the protocol puts them in order. */
    options.truncate_prompt = session->hotwords.size > 0;
    if (session->hotwords.size)
        options.hotwords = session->hotwords.data;
    return options;
}

static void add_hotwords(struct session *session, struct fields *fields, const char *name)
{
    const json_t *list = fields_list(fields, name);
    for (size_t index = 0; index < json_array_size(list); index++) {
        const char *word = json_string_value(json_array_get(list, index));
        if (!word)
            refuse_field(&session->refusal, name, "must be a list of strings");
        else if (*word)
            bytes_printf(&session->hotwords, "%s%s", session->hotwords.size ? ", " : "", word);
    }
}

void on_transcribe(struct session *session, const struct wyoming_event *event)
{
    if (!begin_listening(session))
        return;
    json_decref(session->request);
    session->request = json_incref(event->data);
    bytes_free(&session->hotwords);
    struct fields fields = fields_open(session->request, &session->refusal);
    add_hotwords(session, &fields, "transcript_names");
    add_hotwords(session, &fields, "transcript_terms");
    if (fields_close_leniently(&fields) && session->hotwords.failed)
        refuse_no_memory(&session->refusal);
    options_of(session); /* so that an unknown language is refused before the audio is sent */
}

static double seconds_in(const struct session *session, size_t size)
{
    const clinfer_audio_options *format = &session->format;
    return (double)size / (double)(format->raw_rate * format->raw_width * format->raw_channels);
}

static bool read_format(struct session *session, const struct wyoming_event *event)
{
    struct fields fields = fields_open(event->data, &session->refusal);
    clinfer_audio_options *known = &session->format, given = {sizeof given, .name = "the audio"};
    given.raw_rate = (size_t)fields_whole(&fields, "rate", CLINFER_AUDIO_MIN_RATE,
                                          CLINFER_AUDIO_MAX_RATE, (int64_t)known->raw_rate);
    given.raw_width = (size_t)fields_whole(&fields, "width", 1, 4, (int64_t)known->raw_width);
    given.raw_channels = (size_t)fields_whole(&fields, "channels", 1, CLINFER_AUDIO_MAX_CHANNELS,
                                              (int64_t)known->raw_channels);
    if (!fields_close_leniently(&fields))
        return false;
    if (!given.raw_rate || !given.raw_width || !given.raw_channels)
        return refuse(&session->refusal, STATUS_BAD_REQUEST,
                      "audio needs its rate, width and channels");
    if (session->audio.size &&
        (given.raw_rate != known->raw_rate || given.raw_width != known->raw_width ||
         given.raw_channels != known->raw_channels))
        return refuse(&session->refusal, STATUS_BAD_REQUEST, "the audio changed its format");
    *known = given;
    return true;
}

void on_audio(struct session *session, const struct wyoming_event *event)
{
    if (!begin_listening(session) || !read_format(session, event))
        return;
    size_t size = session->audio.size + event->payload_size;
    double seconds = seconds_in(session, size);
    if (session_hold(session, &session->audio_held, size) &&
        recogniser_check_length(&session->server->recogniser, seconds, &session->refusal) &&
        !bytes_append(&session->audio, event->payload, event->payload_size))
        refuse_no_memory(&session->refusal);
}

/* Whatever has not been decoded yet. */
static bool transcribe(struct session *session, bool is_last)
{
    struct recogniser *recogniser = &session->server->recogniser;
    struct refusal *refusal = &session->refusal;
    size_t size = session->audio.size - session->dictated;
    size -= size % (session->format.raw_width * session->format.raw_channels);
    clinfer_audio *audio;
    clinfer_error error;
    clinfer_status status = clinfer_audio_open_bytes(session->audio.data + session->dictated, size,
                                                     &session->format, &audio, &error);
    if (!refuse_unless_ok(refusal, status, &error))
        return false;
    if (session->dictation) {
        recogniser_dictate(recogniser, session->dictation, audio, is_last, session->socket,
                           refusal);
        snprintf(session->transcript.language, sizeof session->transcript.language, "%s",
                 clinfer_dictation_get_result(session->dictation)->language);
    } else {
        recogniser_run(recogniser, audio, options_of(session), NULL, session->socket,
                       &session->transcript, refusal);
    }
    session->dictated += size;
    clinfer_audio_close(audio);
    return !refusal->status;
}

static bool is_still_wanted(void *user, double seconds)
{
    (void)seconds;
    return !peer_is_gone(((const struct session *)user)->socket);
}

void session_follow_speech(struct session *session)
{
    struct recogniser *recogniser = &session->server->recogniser;
    if (!session->audio.size || server_is_stopping(session->server))
        return;
    double seconds = seconds_in(session, session->audio.size);
    struct pollfd more = {.fd = session->socket, .events = POLLIN};
    if (seconds - seconds_in(session, session->dictated) < LIVE_STEP_SECONDS || poll(&more, 1, 0))
        return;
    if (!session->dictation) {
        bool is_recording = seconds > 2 * (clock_seconds() - session->began);
        if (seconds < LIVE_FROM_SECONDS || is_recording ||
            recogniser->window_seconds > LIVE_WINDOW_SECONDS)
            return;
        clinfer_transcribe_options options = options_of(session);
        options.on_progress = is_still_wanted;
        clinfer_error error;
        clinfer_status status =
            clinfer_dictation_create(recogniser->model, &options, &session->dictation, &error);
        if (!refuse_unless_ok(&session->refusal, status, &error))
            return;
    }
    transcribe(session, false);
}

void session_end_listening(struct session *session)
{
    clinfer_dictation_free(session->dictation);
    transcript_free(&session->transcript);
    bytes_free(&session->hotwords);
    bytes_free(&session->audio);
    intake_release(session->server, &session->audio_held);
    json_decref(session->request);
    session->dictation = NULL;
    session->request = NULL;
    session->dictated = 0;
    session->listening = session->transcript_started = false;
}

void on_audio_stop(struct session *session, const struct wyoming_event *event)
{
    (void)event;
    if (begin_listening(session) && (!session->audio.size || transcribe(session, true)) &&
        start_transcript(session, NULL)) {
        const char *language = session->transcript.language;
        json_t *whole = transcript_json(&session->transcript);
        if (session_send(session, "transcript",
                         json_pack("{s:O, s:s*, s:O*}", "text", json_object_get(whole, "text"),
                                   "language", *language ? language : NULL, "context",
                                   json_object_get(session->request, "context")),
                         NULL, 0))
            session_send(session, "transcript-stop", json_object(), NULL, 0);
        json_decref(whole);
    }
    session_end_listening(session);
}
