#include "cli/serve/models/speaker.h"

#include "base/utf8.h"
#include "cli/support/report.h"

#include <stdlib.h>
#include <string.h>

static clinfer_status load(struct resident *resident, clinfer_error *error)
{
    clinfer_voice_options options = {.size = sizeof options, .devices = resident->devices};
    struct speaker *speaker = (struct speaker *)resident;
    clinfer_status status = clinfer_voice_load(resident->path, &options, &speaker->voice, error);
    if (status != CLINFER_OK)
        return status;
    return resident_check_same(
        resident, clinfer_voice_get_info(speaker->voice)->sample_rate == speaker->sample_rate,
        error);
}

static int copy_info(struct speaker *speaker)
{
    const clinfer_voice_info *info = clinfer_voice_get_info(speaker->voice);
    snprintf(speaker->resident.name, sizeof speaker->resident.name, "%s", info->name);
    snprintf(speaker->language, sizeof speaker->language, "%s", info->language);
    speaker->sample_rate = info->sample_rate;
    speaker->names = json_array();
    for (size_t i = 0; info->speaker_count > 1 && i < info->speaker_count; i++) {
        const char *known = info->speaker_names[i];
        json_append(&speaker->names, *known ? json_from_text(known) : json_sprintf("%zu", i));
    }
    return speaker->names ? EXIT_DONE : report_no_memory();
}

static int warm_up(struct resident *resident)
{
    static const char text[] = "a";
    struct speaker *speaker = (struct speaker *)resident;
    clinfer_utterance *utterance = NULL;
    const clinfer_sentence *sentence;
    clinfer_error error;
    clinfer_status status =
        clinfer_utterance_create(speaker->voice, text, strlen(text), NULL, &utterance, &error);
    if (status == CLINFER_OK)
        status = clinfer_utterance_next(utterance, &sentence, &error);
    clinfer_utterance_free(utterance);
    return status == CLINFER_OK ? copy_info(speaker) : report_status(status, &error);
}

static void unload(struct resident *resident)
{
    struct speaker *speaker = (struct speaker *)resident;
    clinfer_voice_free(speaker->voice);
    speaker->voice = NULL;
}

static const clinfer_report *report(struct resident *resident)
{
    return clinfer_voice_report(((struct speaker *)resident)->voice);
}

static void free_names(struct resident *resident)
{
    json_decref(((struct speaker *)resident)->names);
}

const struct resident_calls speaker_calls = {
    .kind = "voice",
    .close = free_names,
    .load = load,
    .unload = unload,
    .report = report,
    .warm_up = warm_up,
};

bool speaker_check_length(const char *text, size_t size, struct refusal *refusal)
{
    return utf8_count((struct text_view){text, size}) <= MAX_SPOKEN_CHARACTERS ||
           refuse(refusal, STATUS_BAD_REQUEST, "the text has more than %d characters",
                  MAX_SPOKEN_CHARACTERS);
}

static clinfer_status start_utterance(clinfer_voice *voice, const struct speech *speech,
                                      clinfer_utterance **utterance, clinfer_error *error)
{
    const clinfer_voice_info *info = clinfer_voice_get_info(voice);
    clinfer_voice_style style = {.size = sizeof style,
                                 .speaker = info->default_speaker,
                                 .length_scale = info->length_scale / speech->speed};
    const clinfer_utterance_options options = {.size = sizeof options, .style = &style};
    if (speech->speaker) {
        clinfer_status status =
            clinfer_voice_find_speaker(voice, speech->speaker, &style.speaker, error);
        if (status != CLINFER_OK)
            return status;
    }
    return clinfer_utterance_create(voice, speech->text, speech->size, &options, utterance, error);
}

/* `*copy` outlasts the turn with the voice; it is NULL after the last sentence. */
static bool next_sentence(struct speaker *speaker, const struct speech *speech,
                          clinfer_utterance **utterance, int16_t **copy, size_t *count,
                          struct refusal *refusal)
{
    if (!resident_take(&speaker->resident, speech->socket, refusal))
        return false;
    clinfer_error error;
    const clinfer_sentence *sentence = NULL;
    clinfer_status status =
        *utterance ? CLINFER_OK : start_utterance(speaker->voice, speech, utterance, &error);
    if (status == CLINFER_OK)
        status = clinfer_utterance_next(*utterance, &sentence, &error);
    if (refuse_unless_ok(refusal, status, &error) && sentence) {
        *count = sentence->sample_count;
        *copy = malloc(*count * sizeof **copy);
        if (*copy)
            memcpy(*copy, sentence->samples, *count * sizeof **copy);
        else
            refuse_no_memory(refusal);
    }
    resident_give(&speaker->resident, *copy ? (double)*count / speaker->sample_rate : 0);
    return *copy;
}

bool speaker_say(struct speaker *speaker, const struct speech *speech, struct refusal *refusal)
{
    if (!speaker_check_length(speech->text, speech->size, refusal) ||
        !resident_join(&speaker->resident, refusal))
        return false;
    clinfer_utterance *utterance = NULL;
    for (bool more = true; more;) {
        int16_t *samples = NULL;
        size_t count = 0;
        more = next_sentence(speaker, speech, &utterance, &samples, &count, refusal) &&
               (speech->on_audio(speech->user, samples, count) || refuse_gone(refusal));
        free(samples);
    }
    clinfer_utterance_free(utterance);
    resident_part(&speaker->resident);
    return !refusal->status;
}
