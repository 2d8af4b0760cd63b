#include "model/piper/piper.h"

#include "base/sizes.h"
#include "base/utf8.h"
#include "format/json_file.h"
#include "format/settings.h"

#include <stdlib.h>
#include <utf8proc.h>

#define MAX_SPEAKERS 65536
#define MAX_SAMPLE_RATE 384000
#define MAX_CLUSTERS 1024
#define MAX_PHONEME_BYTES 700

static void read_speakers(struct piper_config *config, struct settings *file)
{
    size_t count = size_max(settings_size(file, "num_speakers", 1), 1);
    if (count > MAX_SPEAKERS) {
        SETTINGS_FAIL(file, CLINFER_ERROR_INPUT, "more than the limit of %d speakers",
                      MAX_SPEAKERS);
        return;
    }
    const char **names = arena_allocate(&config->arena, count, sizeof *names);
    if (!names) {
        SETTINGS_FAIL(file, CLINFER_ERROR_MEMORY, "out of memory");
        return;
    }
    for (size_t i = 0; i < count; i++)
        names[i] = "";
    struct settings map = settings_section(file, "speaker_id_map");
    for (void *at = json_object_iter(map.object); at; at = json_object_iter_next(map.object, at)) {
        const char *name = json_object_iter_key(at);
        size_t speaker = settings_size(&map, name, 0);
        if (speaker < count)
            names[speaker] = name;
        else
            SETTINGS_FAIL(file, CLINFER_ERROR_INPUT, "speaker %.80s is beyond num_speakers", name);
    }
    /* Piper ignores it in a voice with one speaker. */
    config->info.default_speaker = count > 1 ? settings_size(file, "default_speaker_id", 0) : 0;
    if (config->info.default_speaker >= count)
        SETTINGS_FAIL(file, CLINFER_ERROR_INPUT, "default_speaker_id is beyond num_speakers");
    config->info.speaker_count = count;
    config->info.speaker_names = names;
}

static bool is_list_of_ids(const json_t *list)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *id = json_array_get(list, i);
        if (!json_is_integer(id) || json_integer_value(id) < 0 ||
            json_integer_value(id) > INT32_MAX)
            return false;
    }
    return json_array_size(list) > 0;
}

static void read_phonemes(struct piper_config *config, struct settings *file)
{
    config->ids = settings_get(file, "phoneme_id_map");
    config->replacements = settings_get(file, "phoneme_map");
    config->clusters = settings_get(file, "vowel_clusters");
    if (!json_object_get(config->ids, "^") || !json_object_get(config->ids, "_") ||
        !json_object_get(config->ids, "$"))
        SETTINGS_FAIL(
            file, CLINFER_ERROR_INPUT,
            "not a Piper voice's configuration: it has no phoneme_id_map with ^, _ and $");
    for (void *at = json_object_iter(config->ids); at;
         at = json_object_iter_next(config->ids, at)) {
        if (!is_list_of_ids(json_object_iter_value(at)))
            SETTINGS_FAIL(file, CLINFER_ERROR_INPUT, "phoneme '%.40s' has no list of ids",
                          json_object_iter_key(at));
    }
    if (json_array_size(config->clusters) > MAX_CLUSTERS)
        SETTINGS_FAIL(file, CLINFER_ERROR_INPUT, "more than the limit of %d vowel_clusters",
                      MAX_CLUSTERS);

    /* Some trainers wrote the name of Python's enum member. */
    const char *type = settings_text(file, "phoneme_type", "espeak");
    struct settings espeak = settings_section(file, "espeak");
    if (strcmp(type, "espeak") == 0 || strcmp(type, "PhonemeType.ESPEAK") == 0)
        config->info.espeak_voice = settings_text(&espeak, "voice", "en-us");
    else if (strcmp(type, "text") != 0)
        SETTINGS_FAIL(file, CLINFER_ERROR_UNSUPPORTED,
                      "the phoneme_type %.40s is not supported; espeak and text are", type);
}

clinfer_status piper_config_read(const char *path, struct piper_config *config,
                                 clinfer_error *error)
{
    config->missed = json_object();
    clinfer_status status = json_file_read(path, true, &config->file, error);
    if (status != CLINFER_OK)
        return status;
    clinfer_error problem = {0};
    struct settings file = {.object = config->file, .source = path, .error = &problem};
    struct settings audio = settings_section(&file, "audio"),
                    language = settings_section(&file, "language");
    struct settings inference = settings_section(&file, "inference");
    read_phonemes(config, &file);
    read_speakers(config, &file);
    clinfer_voice_info *info = &config->info;
    info->language = settings_text(&language, "code", "");
    info->sample_rate = (uint32_t)settings_count(&audio, "sample_rate", 0);
    info->max_phoneme_bytes = MAX_PHONEME_BYTES;
    info->length_scale = (float)settings_number(&inference, "length_scale", 1);
    info->noise_scale = (float)settings_number(&inference, "noise_scale", 0.667);
    info->noise_w_scale = (float)settings_number(&inference, "noise_w", 0.8);
    if (info->sample_rate > MAX_SAMPLE_RATE)
        SETTINGS_FAIL(&file, CLINFER_ERROR_INPUT, "sample_rate is over the limit of %d",
                      MAX_SAMPLE_RATE);
    return latch_report(&problem, error);
}

void piper_config_free(struct piper_config *config)
{
    json_decref(config->file);
    json_decref(config->missed);
    arena_free(&config->arena);
    *config = (struct piper_config){0};
}

/* False if the voice lacks the phoneme. */
static bool append_ids(const struct piper_config *config, struct text_view phoneme,
                       struct piper_ids *ids)
{
    const json_t *list = json_object_getn(config->ids, phoneme.data, phoneme.size);
    for (size_t i = 0; i < json_array_size(list); i++, ids->count++) {
        if (ids->count < COUNT_OF(ids->ids))
            ids->ids[ids->count] = (int32_t)json_integer_value(json_array_get(list, i));
    }
    return list != NULL;
}

static void append_phoneme(struct piper_config *config, struct text_view phoneme,
                           const struct logger *logger, struct piper_ids *ids)
{
    if (!phoneme.size)
        return;
    if (append_ids(config, phoneme, ids)) {
        append_ids(config, view_of("_"), ids);
    } else if (!json_object_getn(config->missed, phoneme.data, phoneme.size)) {
        json_object_setn_new_nocheck(config->missed, phoneme.data, phoneme.size, json_null());
        log_warning(logger, "the voice has no phoneme '%.*s', which is left out",
                    VIEW_FORMAT(phoneme));
    }
}

/* A phoneme is one character, or the longest cluster of vowels that the voice takes as one. */
static struct text_view first_phoneme(const struct piper_config *config, struct text_view text)
{
    size_t longest = utf8_at(text, 0).size;
    for (size_t i = 0; i < json_array_size(config->clusters); i++) {
        const json_t *cluster = json_array_get(config->clusters, i);
        size_t size = 0, matched = 0;
        for (; matched < json_array_size(cluster); matched++) {
            struct text_view vowel = view_of_json(json_array_get(cluster, matched));
            if (!view_starts_with(view_slice(text, size, text.size), vowel))
                break;
            size += vowel.size;
        }
        if (matched == json_array_size(cluster))
            longest = size_max(longest, size);
    }
    return view_slice(text, 0, longest);
}

clinfer_status piper_spell(struct piper_config *config, struct text_view phonemes,
                           const struct logger *logger, struct piper_ids *ids, clinfer_error *error)
{
    utf8proc_uint8_t *decomposed = NULL;
    utf8proc_ssize_t size = utf8proc_map(
        (const utf8proc_uint8_t *)phonemes.data, (utf8proc_ssize_t)phonemes.size, &decomposed,
        UTF8PROC_DECOMPOSE | (config->info.espeak_voice ? 0 : UTF8PROC_CASEFOLD));
    if (size == UTF8PROC_ERROR_NOMEM)
        return FAIL_MEMORY(error, "phonemes");
    if (size < 0)
        return FAIL(error, CLINFER_ERROR_INPUT, "phonemes", "they are not UTF-8");
    ids->count = 0;
    append_phoneme(config, view_of("^"), logger, ids);
    for (struct text_view rest = {(const char *)decomposed, (size_t)size};
         rest.size && ids->count <= COUNT_OF(ids->ids);) {
        struct text_view phoneme = first_phoneme(config, rest);
        const json_t *others = json_object_getn(config->replacements, phoneme.data, phoneme.size);
        if (!others)
            append_phoneme(config, phoneme, logger, ids);
        for (size_t i = 0; i < json_array_size(others); i++)
            append_phoneme(config, view_of_json(json_array_get(others, i)), logger, ids);
        rest = view_slice(rest, phoneme.size, rest.size);
    }
    append_ids(config, view_of("$"), ids);
    free(decomposed);
    return CLINFER_OK;
}
