/* /v1/audio/speech. */
#include "cli/serve/routes/routes.h"
#include "cli/serve/routes/sound_file.h"

/* Clients that offer only these get the server's first voice. */
#define OPENAI_VOICES "alloy ash ballad cedar coral echo fable marin nova onyx sage shimmer verse"

static const struct neutral unimplemented[] = {
    {"instructions", "[\"\"]"},
    {"stream_format", "[\"audio\"]"},
    {0},
};

struct recording {
    struct bytes samples;
    struct refusal *refusal;
};

static bool record(void *user, const int16_t *samples, size_t count)
{
    struct recording *recording = user;
    return bytes_append(&recording->samples, samples, count * sizeof *samples) ||
           refuse_no_memory(recording->refusal);
}

/* /v1/models lists the voices, so `model` may name one too. */
static struct speaker *read_voice(struct server *server, struct fields *fields)
{
    const json_t *voice = fields_take(fields, "voice");
    const char *name =
        json_string_value(json_is_object(voice) ? json_object_get(voice, "id") : voice);
    struct speaker *by_model = server_find_speaker(server, fields_text(fields, "model", ""));
    struct speaker *by_name = name ? server_find_speaker(server, name) : NULL;
    if (voice && !by_name && (!name || option_find_choice(OPENAI_VOICES, name) < 0))
        refuse_field(fields->refusal, "voice", "must be one that /v1/models lists, such as '%s'",
                     server->speakers->resident.name);
    return by_name ? by_name : by_model ? by_model : server->speakers;
}

void route_speech(struct exchange *exchange)
{
    struct refusal *refusal = &exchange->refusal;
    struct fields fields = fields_open(exchange->object, refusal);
    struct recording recording = {.refusal = refusal};
    const json_t *input = fields_take(&fields, "input");
    if (!json_string_length(input))
        refuse_field(refusal, "input", "must be a text that is not empty");
    struct speaker *speaker = read_voice(exchange->server, &fields);
    struct speech speech = {
        .text = json_string_value(input),
        .size = json_string_length(input),
        .socket = exchange->socket,
        .on_audio = record,
        .user = &recording,
    };
    speech.speaker = fields_text(&fields, "speaker", NULL);
    speech.speed = fields_number(&fields, "speed", 0.25, 4, 1);
    enum sound_format format =
        (enum sound_format)fields_choice(&fields, "response_format", SOUND_FORMAT_NAMES);
    fields_expect_neutral(&fields, unimplemented);

    struct bytes file = {0};
    if (fields_close(&fields) && sound_check_format(format, speaker->sample_rate, refusal) &&
        speaker_say(speaker, &speech, refusal))
        sound_encode(format, (const void *)recording.samples.data,
                     recording.samples.size / sizeof(int16_t), speaker->sample_rate, &file,
                     refusal);
    bytes_free(&recording.samples);
    exchange->reply = file.data;
    exchange->reply_size = file.size;
    exchange->reply_type = sound_media_type(format);
}
