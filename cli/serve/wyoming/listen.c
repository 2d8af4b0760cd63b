/* Speech to text: `transcribe`, `audio-start`, chunks and `audio-stop` get a `transcript`. */
#include "cli/serve/intake.h"
#include "cli/serve/wyoming/session.h"

#define BYTES_IN_A_FEED (1 << 16)

/* The audio is kept as it came, and converted as Whisper reads it. */
struct playback {
    struct pcm *pcm;
    const struct bytes *audio;
    size_t position;
    bool ended;
};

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
    struct pcm_format *known = &session->format, given = {0};
    given.rate =
        (size_t)fields_whole(&fields, "rate", PCM_MIN_RATE, PCM_MAX_RATE, (int64_t)known->rate);
    given.width = (size_t)fields_whole(&fields, "width", 1, 4, (int64_t)known->width);
    given.channels =
        (size_t)fields_whole(&fields, "channels", 1, PCM_MAX_CHANNELS, (int64_t)known->channels);
    if (!fields_close_leniently(&fields))
        return false;
    if (!given.rate || !given.width || !given.channels)
        return refuse(&session->refusal, STATUS_BAD_REQUEST,
                      "audio needs its rate, width and channels");
    if (session->audio.size && (given.rate != known->rate || given.width != known->width ||
                                given.channels != known->channels))
        return refuse(&session->refusal, STATUS_BAD_REQUEST, "the audio changed its format");
    *known = given;
    return true;
}

void on_audio(struct session *session, const struct wyoming_event *event)
{
    if (!begin_listening(session) || !read_format(session, event))
        return;
    const struct pcm_format *format = &session->format;
    size_t size = session->audio.size + event->payload_size;
    double seconds = (double)size / (double)(format->rate * format->width * format->channels);
    if (session_hold(session, &session->audio_held, size) &&
        recogniser_check_length(&session->server->recogniser, seconds, &session->refusal) &&
        !bytes_append(&session->audio, event->payload, event->payload_size))
        refuse_no_memory(&session->refusal);
}

static clinfer_status play(void *source, const float **samples, size_t *count, clinfer_error *error)
{
    struct playback *playback = source;
    clinfer_status status = CLINFER_OK;
    for (*count = 0; status == CLINFER_OK && !*count && !playback->ended;) {
        size_t size = playback->audio->size - playback->position;
        size = size < BYTES_IN_A_FEED ? size : BYTES_IN_A_FEED;
        playback->ended = size == 0;
        status =
            pcm_convert(playback->pcm, size ? playback->audio->data + playback->position : NULL,
                        size, samples, count, error);
        playback->position += size;
    }
    return status;
}

static bool transcribe(struct session *session, struct transcript *transcript)
{
    struct recogniser *recogniser = &session->server->recogniser;
    struct refusal *refusal = &session->refusal;
    struct playback playback = {.audio = &session->audio};
    clinfer_error error;
    if (refuse_unless_ok(refusal, pcm_create("the audio", &session->format, &playback.pcm, &error),
                         &error))
        recogniser_run(recogniser, (struct audio_feed){play, &playback}, options_of(session),
                       session->socket, transcript, refusal);
    pcm_free(playback.pcm);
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
