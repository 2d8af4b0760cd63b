/* One Wyoming connection. A refusal is sent as an `error` event, and ends it. */
#pragma once

#include "base/bytes.h"
#include "cli/serve/routes/fields.h"
#include "cli/serve/server.h"
#include "cli/serve/wyoming/event.h"

struct session {
    struct server *server;
    int socket;
    struct refusal refusal;
    double began; /* the wait for a request, or for the next sentence of its text */
    bool backlog_counted;
    ssize_t backlog; /* bytes that were waiting when a stopping server's patience ended */

    /* From `transcribe` or the first audio, to `audio-stop`. */
    json_t *request; /* the data of `transcribe`, or NULL */
    clinfer_audio_options format;
    struct bytes audio;
    size_t audio_held; /* of the memory for uploads */
    struct bytes hotwords;
    struct transcript transcript;
    clinfer_dictation *dictation; /* once the audio has proved to be long and live */
    size_t dictated;              /* bytes of the audio that it has had */
    bool listening, transcript_started;

    /* From `synthesize-start` to `synthesize-stop`, and during a plain `synthesize`. */
    struct speaker *speaker;
    json_t *voice;     /* as it was asked for, or NULL */
    struct bytes text; /* not yet spoken */
    bool audio_started;
};

/* Takes `data` over; NULL counts as being out of memory. */
bool session_send(struct session *session, const char *type, json_t *data, const void *payload,
                  size_t size);

/* intake_hold, for audio that is also within --max-upload. */
bool session_hold(struct session *session, size_t *held, size_t size);

/* When no event is waiting: sends what has become settled of live speech. */
void session_follow_speech(struct session *session);
void session_end_listening(struct session *session);

typedef void event_fn(struct session *session, const struct wyoming_event *event);

event_fn on_describe;                            /* wyoming_info.c */
event_fn on_transcribe, on_audio, on_audio_stop; /* wyoming_listen.c */
event_fn on_synthesize, on_synthesize_start, on_synthesize_chunk,
    on_synthesize_stop; /* wyoming_speak.c */
