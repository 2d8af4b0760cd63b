/* Text to speech: a whole text in `synthesize`, or one that arrives in chunks as a language model
 * writes it. Either is answered by `audio-start`, chunks and `audio-stop`. */
#include "base/clock.h"
#include "cli/serve/wyoming/session.h"

#include <string.h>
#include <strings.h>

#define SAMPLES_IN_A_CHUNK 1024

/* The same region if a voice has it; else the same language. */
static struct speaker *find_by_language(struct server *server, const char *wanted)
{
    struct speaker *found = NULL;
    size_t length = strcspn(wanted, "-_");
    for (size_t i = 0; i < server->speaker_count; i++) {
        const char *language = server->speakers[i].language;
        if (strcspn(language, "-_") != length || strncasecmp(language, wanted, length) != 0)
            continue;
        if (language[length] && wanted[length] &&
            strcasecmp(language + length + 1, wanted + length + 1) == 0)
            return &server->speakers[i];
        found = found ? found : &server->speakers[i];
    }
    return found;
}

static bool begin_speaking(struct session *session, const struct wyoming_event *event)
{
    struct server *server = session->server;
    if (!server->speaker_count)
        return refuse_no_model(&session->refusal, "voice", "--voice");
    struct fields fields = fields_open(event->data, &session->refusal);
    fields_choice(&fields, "text_format", "text");
    json_decref(session->voice);
    session->voice = json_incref(fields_object(&fields, "voice"));
    fields_close_leniently(&fields);

    fields = fields_open(session->voice, &session->refusal);
    const char *name = fields_text(&fields, "name", "");
    const char *language = fields_text(&fields, "language", "");
    fields_text(&fields, "speaker", NULL);
    if (*name)
        session->speaker = server_find_speaker(server, name);
    else
        session->speaker = *language ? find_by_language(server, language) : server->speakers;
    if (!session->speaker)
        refuse(&session->refusal, STATUS_BAD_REQUEST, "there is no voice %s '%.100s'",
               *name ? "called" : "for", *name ? name : language);
    return fields_close_leniently(&fields) && session->speaker;
}

static bool send_audio(struct session *session, const char *type, const int16_t *samples,
                       size_t count)
{
    json_t *format = json_pack("{s:I, s:i, s:i}", "rate", (json_int_t)session->speaker->sample_rate,
                               "width", (int)sizeof *samples, "channels", 1);
    return session_send(session, type, format, samples, count * sizeof *samples);
}

static bool start_audio(struct session *session)
{
    bool started = session->audio_started;
    session->audio_started = true;
    return started || send_audio(session, "audio-start", NULL, 0);
}

static bool send_sentence(void *user, const int16_t *samples, size_t count)
{
    bool sent = start_audio(user);
    for (size_t done = 0; sent && done < count; done += SAMPLES_IN_A_CHUNK)
        sent = send_audio(user, "audio-chunk", samples + done,
                          count - done < SAMPLES_IN_A_CHUNK ? count - done : SAMPLES_IN_A_CHUNK);
    return sent;
}

/* The first `size` bytes of the text that is waiting. */
static bool say(struct session *session, size_t size)
{
    if (size == 0)
        return true;
    const char *name = json_string_value(json_object_get(session->voice, "speaker"));
    const struct speech speech = {
        .text = session->text.data,
        .size = size,
        .speaker = name && *name ? name : NULL,
        .speed = 1,
        .socket = session->socket,
        .on_audio = send_sentence,
        .user = session,
    };
    bool said = speaker_say(session->speaker, &speech, &session->refusal);
    bytes_drop_front(&session->text, size);
    session->began = clock_seconds();
    return said;
}

static bool add_text(struct session *session, const struct wyoming_event *event)
{
    const json_t *text = json_object_get(event->data, "text");
    if (!json_is_string(text))
        return refuse_field(&session->refusal, "text", "must be a string");
    if (!bytes_append(&session->text, json_string_value(text), json_string_length(text)))
        return refuse_no_memory(&session->refusal);
    return speaker_check_length(session->text.data, session->text.size, &session->refusal);
}

static bool end_speaking(struct session *session)
{
    bool ended = say(session, session->text.size) && start_audio(session) &&
                 session_send(session, "audio-stop", json_object(), NULL, 0);
    session->speaker = NULL;
    session->audio_started = false;
    return ended;
}

/* A client that streams its text also sends all of it this way, for servers that cannot stream. */
void on_synthesize(struct session *session, const struct wyoming_event *event)
{
    if (!session->speaker && begin_speaking(session, event) && add_text(session, event))
        end_speaking(session);
}

void on_synthesize_start(struct session *session, const struct wyoming_event *event)
{
    if (session->speaker)
        refuse(&session->refusal, STATUS_BAD_REQUEST, "the last text has had no synthesize-stop");
    else
        begin_speaking(session, event);
}

static bool is_streaming(struct session *session, const struct wyoming_event *event)
{
    return session->speaker || refuse(&session->refusal, STATUS_BAD_REQUEST,
                                      "%s needs a synthesize-start before it", event->type);
}

void on_synthesize_chunk(struct session *session, const struct wyoming_event *event)
{
    if (is_streaming(session, event) && add_text(session, event))
        say(session, clinfer_utterance_ready_size(session->text.data, session->text.size));
}

void on_synthesize_stop(struct session *session, const struct wyoming_event *event)
{
    if (is_streaming(session, event) && end_speaking(session))
        session_send(session, "synthesize-stopped", json_object(), NULL, 0);
}
