#include "cli/support/diarize.h"

#include "cli/support/json.h"
#include "cli/support/report.h"
#include "cli/support/source.h"

#include <math.h>
#include <stdlib.h>

#define FIELD(member) OPTION_FIELD(struct diarize_settings, member)

const struct option_row diarize_rows[] = {
    {"-di --diarize", NULL, "tell who speaks; the options below imply it", FIELD(is_on)},
    {"--min-speakers", "N", "at least so many", FIELD(min_speakers), .minimum = 1,
     .maximum = CLINFER_MAX_SPEAKERS},
    {"--max-speakers", "N", "at most so many", FIELD(max_speakers), .minimum = 1,
     .maximum = CLINFER_MAX_SPEAKERS},
    {"--speaker-threshold", "D",
     "how far apart two people's voices are; lower finds more (default 0.45)", FIELD(threshold),
     .minimum = 0.01, .maximum = 2},
    {"--speaker-model", "MODEL",
     "an ONNX file, folder or hf: name of 3D-Speaker or WeSpeaker (default: CAM++)",
     FIELD(embedding)},
    {"--segmentation-model", "MODEL",
     "the same of pyannote's segmentation-3.0 (default: from the hub)", FIELD(segmentation)},
    {0},
};

int diarize_settle(struct diarize_settings *settings, const struct usage *usage)
{
    settings->is_on |= settings->min_speakers || settings->max_speakers ||
                       settings->threshold > 0 || settings->embedding || settings->segmentation;
    if (settings->max_speakers && settings->min_speakers > settings->max_speakers)
        return options_refuse(usage, "--min-speakers", "it is above --max-speakers");
    return EXIT_DONE;
}

clinfer_diarization_options diarize_options(const struct diarize_settings *settings)
{
    return (clinfer_diarization_options){sizeof(clinfer_diarization_options),
                                         settings->min_speakers, settings->max_speakers,
                                         settings->threshold};
}

static int fetch(const char *given, const char *usual, const char *flag, char **path)
{
    struct source source = {.model = given ? given : usual, .kind = CLINFER_SOURCE_NETWORK};
    int status = source_resolve(&source, false);
    if (status && !given)
        report_hint("%s names another copy, or a file on this machine", flag);
    *path = source.path;
    return status;
}

int diarize_fetch(const struct diarize_settings *settings, struct diarize_files *files)
{
    int status = fetch(settings->segmentation, CLINFER_DEFAULT_SEGMENTATION_MODEL,
                       "--segmentation-model", &files->segmentation);
    return status ? status
                  : fetch(settings->embedding, CLINFER_DEFAULT_SPEAKER_MODEL, "--speaker-model",
                          &files->embedding);
}

void diarize_files_free(struct diarize_files *files)
{
    free(files->segmentation);
    free(files->embedding);
    *files = (struct diarize_files){0};
}

/* Whisper has named the device already. */
static void log_unless_routine(void *user, clinfer_log_level level, const char *message)
{
    report_log(user, level == CLINFER_LOG_INFO ? CLINFER_LOG_DEBUG : level, message);
}

clinfer_status diarize_load(const struct diarize_files *files,
                            const clinfer_device_options *devices, clinfer_diarizer **diarizer,
                            clinfer_error *error)
{
    clinfer_device_options quiet = *devices;
    quiet.log = log_unless_routine;
    const clinfer_diarizer_options options = {sizeof options, &quiet};
    return clinfer_diarizer_load(files->segmentation, files->embedding, &options, diarizer, error);
}

static json_t *label_of(size_t speaker)
{
    return json_sprintf(SPEAKER_LABEL "%02zu", speaker);
}

static json_t *json_from_turns(const clinfer_speakers *speakers, double offset)
{
    json_t *turns = json_array();
    for (size_t i = 0; i < speakers->turn_count; i++) {
        const clinfer_speaker_turn *turn = &speakers->turns[i];
        json_append(&turns,
                    json_pack("{s:f, s:f, s:o}", "start", round((offset + turn->start) * 1e3) / 1e3,
                              "end", round((offset + turn->end) * 1e3) / 1e3, "speaker",
                              label_of(turn->speaker)));
    }
    return turns;
}

/* As clinfer_word. A segment without words counts as one. */
static void list_words(const struct transcript *transcript, struct bytes *list)
{
    for (size_t i = 0; i < json_array_size(transcript->segments); i++) {
        const json_t *segment = json_array_get(transcript->segments, i);
        const json_t *words = json_object_get(segment, "words");
        size_t count = json_array_size(words);
        for (size_t j = 0; j < count || j == 0; j++) {
            const json_t *item = count ? json_array_get(words, j) : segment;
            const clinfer_word word = {
                .start = json_real_value(json_object_get(item, "start")) - transcript->offset,
                .end = json_real_value(json_object_get(item, "end")) - transcript->offset,
                .text = json_text_at(item, count ? "word" : "text"),
            };
            bytes_append(list, &word, sizeof word);
        }
    }
}

/* The segment's words from `first` to `end`. Its tokens cannot be shared out. */
static json_t *cut_segment(json_t *segment, size_t first, size_t end, size_t speaker)
{
    const json_t *all = json_object_get(segment, "words");
    json_t *words = json_array();
    struct bytes text = {0};
    for (size_t i = first; i < end; i++) {
        json_t *word = json_array_get(all, i);
        bytes_append_text(&text, json_text_at(word, "word"));
        json_append(&words, json_merge(json_incref(word),
                                       json_pack("{s:o}", "speaker", label_of(speaker))));
    }
    json_t *part = json_merge(
        json_copy(segment), json_pack("{s:o, s:o}", "words", words, "speaker", label_of(speaker)));
    if (end - first < json_array_size(all))
        part =
            json_merge(part, json_pack("{s:O, s:O, s:s, s:[]}", "start",
                                       json_object_get(json_array_get(all, first), "start"), "end",
                                       json_object_get(json_array_get(all, end - 1), "end"), "text",
                                       text.failed ? NULL : text.data, "tokens"));
    bytes_free(&text);
    return part;
}

static json_t *label_segments(const json_t *segments, const size_t *speakers)
{
    json_t *parts = json_array();
    for (size_t i = 0; i < json_array_size(segments); i++) {
        json_t *segment = json_array_get(segments, i);
        size_t count = json_array_size(json_object_get(segment, "words")), first = 0;
        do {
            size_t end = first;
            while (end < count && speakers[end] == speakers[first])
                end++;
            json_append(&parts,
                        json_merge(cut_segment(segment, first, end, speakers[first]),
                                   json_pack("{s:I}", "id", (json_int_t)json_array_size(parts))));
            first = end;
        } while (first < count);
        speakers += count ? count : 1;
    }
    return parts;
}

clinfer_status diarize_transcript(clinfer_diarization *diarization, struct transcript *transcript,
                                  clinfer_error *error)
{
    struct bytes words = {0};
    list_words(transcript, &words);
    size_t count = words.size / sizeof(clinfer_word);
    size_t *speakers = words.failed ? NULL : calloc(count + 1, sizeof *speakers);
    const clinfer_speakers *found = NULL;
    clinfer_status status = speakers ? clinfer_diarization_finish(diarization, &found, error)
                                     : FAIL_MEMORY(error, "speakers");
    if (status == CLINFER_OK)
        status = clinfer_diarization_label(diarization, (const clinfer_word *)words.data, count,
                                           speakers, error);
    if (status == CLINFER_OK) {
        json_t *labelled = label_segments(transcript->segments, speakers);
        json_decref(transcript->segments);
        transcript->segments = labelled;
        transcript->turns = json_from_turns(found, transcript->offset);
        transcript->speaker_count = found->speaker_count;
        transcript->failed |= !labelled || !transcript->turns;
    }
    free(speakers);
    bytes_free(&words);
    return status == CLINFER_OK && transcript->failed ? FAIL_MEMORY(error, "speakers") : status;
}
