/* What a Wyoming client is told that this server offers. */
#include "cli/serve/wyoming/session.h"

#define WHISPER_HOME "https://github.com/openai/whisper"
#define PIPER_HOME "https://github.com/rhasspy/piper"

/* The keys that every program, model and voice must have; `rest` is taken over. */
static json_t *artifact(const char *name, const char *maker, const char *home, json_t *rest)
{
    json_t *all = json_pack("{s:o, s:o, s:{s:s, s:s}, s:b, s:s}", "name", json_from_text(name),
                            "description", json_from_text(name), "attribution", "name", maker,
                            "url", home, "installed", true, "version", PACKAGE_VERSION);
    return json_merge(all, rest);
}

static json_t *recognition(const struct recogniser *recogniser)
{
    if (!recogniser->info)
        return json_array();
    json_t *languages = json_array();
    for (size_t i = 0; i < recogniser->info->language_count; i++)
        json_append(&languages, json_string(recogniser->info->languages[i]));
    json_t *model = artifact(recogniser->resident.name, "OpenAI", WHISPER_HOME,
                             json_pack("{s:o}", "languages", languages));
    return json_pack("[o]", artifact(PACKAGE_NAME, "OpenAI", WHISPER_HOME,
                                     json_pack("{s:[o], s:b}", "models", model,
                                               "supports_transcript_streaming", true)));
}

static json_t *voice_json(const struct speaker *speaker)
{
    json_t *speakers = json_array_size(speaker->names) ? json_array() : NULL;
    for (size_t i = 0; i < json_array_size(speaker->names); i++)
        json_append(&speakers, json_pack("{s:O}", "name", json_array_get(speaker->names, i)));
    return artifact(speaker->resident.name, "Piper", PIPER_HOME,
                    json_pack("{s:[o], s:o?}", "languages", json_from_text(speaker->language),
                              "speakers", speakers));
}

static json_t *synthesis(const struct server *server)
{
    json_t *voices = json_array();
    if (!server->speaker_count)
        return voices;
    for (size_t i = 0; i < server->speaker_count; i++)
        json_append(&voices, voice_json(&server->speakers[i]));
    return json_pack("[o]", artifact(PACKAGE_NAME, "Piper", PIPER_HOME,
                                     json_pack("{s:o, s:b}", "voices", voices,
                                               "supports_synthesize_streaming", true)));
}

void on_describe(struct session *session, const struct wyoming_event *event)
{
    (void)event;
    session_send(session, "info",
                 json_pack("{s:o, s:o, s:[], s:[], s:[], s:[], s:[]}", "asr",
                           recognition(&session->server->recogniser), "tts",
                           synthesis(session->server), "handle", "intent", "wake", "mic", "snd"),
                 NULL, 0);
}
