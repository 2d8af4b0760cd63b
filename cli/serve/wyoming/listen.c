/* Speech to text: `transcribe`, `audio-start`, chunks and `audio-stop` get a `transcript`. */
#include "cli/serve/intake.h"
#include "cli/serve/wyoming/session.h"

static bool begin_listening(struct session *session)
{
    session->listening = true;
    return session->server->settings->whisper ||
           refuse_no_model(&session->refusal, "Whisper", "--whisper");
}

static clinfer_transcribe_options options_of(struct session *session)
{
    struct fields fields = fields_open(session->request, &session->refusal);
    const char *language = fields_text(&fields, "language", NULL);
    fields_close_leniently(&fields);
    return recogniser_options(&session->server->recogniser, language, &session->refusal);
}

void on_transcribe(struct session *session, const struct wyoming_event *event)
{
    if (!begin_listening(session))
        return;
    json_decref(session->request);
    session->request = json_incref(event->data);
    options_of(session); /* so that an unknown language is refused before the audio is sent */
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
    const clinfer_audio_options *format = &session->format;
    size_t size = session->audio.size + event->payload_size;
    double seconds =
        (double)size / (double)(format->raw_rate * format->raw_width * format->raw_channels);
    if (session_hold(session, &session->audio_held, size) &&
        recogniser_check_length(&session->server->recogniser, seconds, &session->refusal) &&
        !bytes_append(&session->audio, event->payload, event->payload_size))
        refuse_no_memory(&session->refusal);
}

static bool transcribe(struct session *session, struct transcript *transcript)
{
    struct recogniser *recogniser = &session->server->recogniser;
    struct refusal *refusal = &session->refusal;
    clinfer_audio *audio;
    clinfer_error error;
    clinfer_status status = clinfer_audio_open_bytes(session->audio.data, session->audio.size,
                                                     &session->format, &audio, &error);
    if (refuse_unless_ok(refusal, status, &error))
        recogniser_run(recogniser, audio, options_of(session), session->socket, transcript,
                       refusal);
    clinfer_audio_close(audio);
    return !refusal->status;
}

void on_audio_stop(struct session *session, const struct wyoming_event *event)
{
    (void)event;
    struct transcript transcript = {0};
    if (begin_listening(session) && (!session->audio.size || transcribe(session, &transcript))) {
        json_t *whole = transcript_json(&transcript);
        session_send(session, "transcript",
                     json_pack("{s:O, s:s*, s:O*}", "text", json_object_get(whole, "text"),
                               "language", *transcript.language ? transcript.language : NULL,
                               "context", json_object_get(session->request, "context")),
                     NULL, 0);
        json_decref(whole);
    }
    transcript_free(&transcript);
    bytes_free(&session->audio);
    intake_release(session->server, &session->audio_held);
    json_decref(session->request);
    session->request = NULL;
    session->listening = false;
}
