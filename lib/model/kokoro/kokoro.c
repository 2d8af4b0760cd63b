#include "model/kokoro/kokoro.h"

#include "base/mapping.h"
#include "base/sizes.h"
#include "base/text.h"
#include "base/utf8.h"
#include "base/watch.h"
#include "format/file_kind.h"
#include "format/json_file.h"

#include <math.h>
#include <stdlib.h>
#include <unistd.h>

#define SAMPLE_RATE 24000
#define STYLE_BYTES (KOKORO_STYLE_SIZE * sizeof(float))
#define END_MARK 0

enum {
    AMERICAN = 1,
    BRITISH = 2,
    ENGLISH = AMERICAN | BRITISH,
    OTHER = 4,
    ANY = ENGLISH | OTHER,
};

/* A voice's name starts with a letter for its language and one for its sex: af_heart. */
static const struct language {
    const char *code, *espeak_voice;
    unsigned dialect;
    char letter;
} languages[] = {
    {"en_US", "en-us", AMERICAN, 'a'}, {"en_GB", "en-gb", BRITISH, 'b'},
    {"es_ES", "es", OTHER, 'e'},       {"fr_FR", "fr-fr", OTHER, 'f'},
    {"hi_IN", "hi", OTHER, 'h'},       {"it_IT", "it", OTHER, 'i'},
    {"pt_BR", "pt-br", OTHER, 'p'},
};

/* It was trained with one letter for each diphthong and affricate, and a smaller set of English
 * sounds than espeak-ng has. The first that matches counts, and none has more letters than the
 * bytes that it replaces. */
static const struct {
    const char *ipa, *own;
    unsigned dialects;
} spellings[] = {
    {"aɪ", "I", ANY},
    {"aʊ", "W", ANY},
    {"eɪ", "A", ANY},
    {"ɔɪ", "Y", ANY},
    {"oʊ", "O", ANY},
    {"əʊ", "Q", BRITISH | OTHER},
    {"dʒ", "ʤ", ANY},
    {"tʃ", "ʧ", ANY},
    {"dz", "ʣ", OTHER},
    {"ts", "ʦ", OTHER},
    {"-", "", ANY},
    {"eə", "ɛː", BRITISH},
    {"iə", "ɪə", BRITISH},
    {"ɜːɹ", "ɜɹ", AMERICAN},
    {"ɜː", "ɜɹ", AMERICAN},
    {"ɪə", "iə", AMERICAN},
    {"ː", "", AMERICAN},
    {"ʔˌn\u0329", "tn", ENGLISH},
    {"ʔn\u0329", "tn", ENGLISH},
    {"n\u0329", "ᵊn", ENGLISH},
    {"l\u0329", "ᵊl", ENGLISH},
    {"\u0329", "", ANY},
    {"\u032a", "", ANY},
    {"\u0303", "", ENGLISH},
    {"ʲ", "", ENGLISH},
    {"ɚ", "əɹ", ENGLISH},
    {"e", "A", ENGLISH},
    {"o", "ɔ", ENGLISH},
    {"ɐ", "ə", ENGLISH},
    {"r", "ɹ", ENGLISH},
    {"x", "k", ENGLISH},
    {"ç", "k", ENGLISH},
    {"ɬ", "l", ENGLISH},
    {"ɾ", "T", ENGLISH},
    {"ʔ", "t", ENGLISH},
};

bool kokoro_is_voice_file(const char *path)
{
    return text_ends(path, ".bin");
}

struct path kokoro_model_of(const char *voice_file)
{
    return path_of("%s../onnx/model.onnx", path_folder(voice_file).text);
}

/* Beside the model, or else above it. */
static struct path near_model(const char *model, const char *name)
{
    struct path folder = path_folder(model), beside = path_of("%s%s", folder.text, name);
    return access(beside.text, F_OK) == 0 ? beside : path_of("%s../%s", folder.text, name);
}

struct path kokoro_default_voice(const char *model)
{
    return near_model(model, "voices/af_heart.bin");
}

static clinfer_status read_styles(struct kokoro *kokoro, const char *path, clinfer_error *error)
{
    struct mapping file;
    clinfer_status status = file_map(path, &file, error);
    if (status != CLINFER_OK)
        return status;
    kokoro->style_count = file.size / STYLE_BYTES;
    bool is_valid = file.size % STYLE_BYTES == 0 && kokoro->style_count - 1 < KOKORO_MAX_IDS;
    if (is_valid && (kokoro->styles = malloc(file.size)))
        memcpy(kokoro->styles, file.data, file.size);
    for (size_t i = 0; kokoro->styles && i < file.size / sizeof(float); i++)
        is_valid &= isfinite(kokoro->styles[i]) != 0;
    if (is_valid) {
        status = kokoro->styles ? watch_check(file.data, error) : FAIL_MEMORY(error, path);
    } else {
        status = CLINFER_ERROR_INPUT;
        if (!file_kind_explain(path, file.data, file.size, "a Kokoro voice", error)) {
            error_set(error, status, path,
                      "not a Kokoro voice, which is up to %d rows of %d float32", KOKORO_MAX_IDS,
                      KOKORO_STYLE_SIZE);
            error_hint(error, "take one of voices/*.bin in onnx-community/Kokoro-82M-v1.0-ONNX");
        }
    }
    file_unmap(&file);
    return status;
}

/* A tokenizer.json, or the config.json of the original model. */
static clinfer_status read_vocabulary(struct kokoro *kokoro, const char *path, clinfer_error *error)
{
    clinfer_status status = json_file_read(path, true, &kokoro->file, error);
    if (status != CLINFER_OK) {
        error_hint(error, "Kokoro needs its tokenizer.json, beside or above the model");
        return status;
    }
    const json_t *model = json_object_get(kokoro->file, "model");
    kokoro->vocabulary = json_object_get(model ? model : kokoro->file, "vocab");
    bool is_valid = json_object_size(kokoro->vocabulary) > 0;
    const char *phoneme;
    const json_t *id;
    json_object_foreach(kokoro->vocabulary, phoneme, id)
    {
        is_valid &= json_is_integer(id) && (uint64_t)json_integer_value(id) <= INT32_MAX;
    }
    return is_valid ? CLINFER_OK
                    : FAIL(error, CLINFER_ERROR_INPUT, path, "it has no vocab of phonemes and ids");
}

static const struct language *language_of(const char *name)
{
    bool is_marked = strlen(name) > 2 && strchr("fm", name[1]) && name[2] == '_';
    for (size_t i = 0; is_marked && i < COUNT_OF(languages); i++) {
        if (languages[i].letter == name[0])
            return &languages[i];
    }
    return is_marked && strchr("jz", name[0]) ? NULL : languages;
}

clinfer_status kokoro_read(const char *model, const char *voice_file, const char *vocabulary,
                           struct kokoro *kokoro, clinfer_voice_info *info, clinfer_error *error)
{
    static const char *const nameless[] = {""};
    const struct language *language = language_of(text_file_name(voice_file));
    if (!language)
        return FAIL(
            error, CLINFER_ERROR_UNSUPPORTED, voice_file,
            "Kokoro's Japanese and Chinese voices need phonemes that espeak-ng does not give");
    kokoro->dialect = language->dialect;
    kokoro->missed = json_object();
    *info = (clinfer_voice_info){.language = language->code,
                                 .espeak_voice = language->espeak_voice,
                                 .sample_rate = SAMPLE_RATE,
                                 .speaker_count = 1,
                                 .speaker_names = nameless,
                                 .length_scale = 1,
                                 .max_phoneme_bytes = KOKORO_MAX_IDS - 2};
    clinfer_status status = read_styles(kokoro, voice_file, error);
    if (status != CLINFER_OK)
        return status;
    return read_vocabulary(
        kokoro, vocabulary ? vocabulary : near_model(model, "tokenizer.json").text, error);
}

void kokoro_free(struct kokoro *kokoro)
{
    json_decref(kokoro->file);
    json_decref(kokoro->missed);
    free(kokoro->styles);
    *kokoro = (struct kokoro){0};
}

/* Takes the first sound off `rest`, and returns it in Kokoro's letters. */
static struct text_view next_sound(const struct kokoro *kokoro, struct text_view *rest)
{
    size_t size = utf8_at(*rest, 0).size;
    struct text_view own = view_slice(*rest, 0, size);
    /* espeak-ng marks where it changes language: (en). */
    const char *end = *rest->data == '(' ? memchr(rest->data, ')', size_min(rest->size, 8)) : NULL;
    if (end) {
        size = (size_t)(end + 1 - rest->data);
        own.size = 0;
    }
    for (size_t i = 0; i < COUNT_OF(spellings); i++) {
        if (spellings[i].dialects & kokoro->dialect &&
            view_starts_with(*rest, view_of(spellings[i].ipa))) {
            size = strlen(spellings[i].ipa);
            own = view_of(spellings[i].own);
            break;
        }
    }
    *rest = view_slice(*rest, size, rest->size);
    return own;
}

size_t kokoro_spell(struct kokoro *kokoro, struct text_view phonemes, const struct logger *logger,
                    int32_t ids[static KOKORO_MAX_IDS])
{
    size_t count = 1;
    ids[0] = END_MARK;
    while (phonemes.size && count < KOKORO_MAX_IDS) {
        struct text_view own = next_sound(kokoro, &phonemes);
        for (size_t at = 0, size; at < own.size && count < KOKORO_MAX_IDS; at += size) {
            size = utf8_at(own, at).size;
            const json_t *id = json_object_getn(kokoro->vocabulary, own.data + at, size);
            if (id) {
                ids[count++] = (int32_t)json_integer_value(id);
            } else if (!json_object_getn(kokoro->missed, own.data + at, size)) {
                json_object_setn_new_nocheck(kokoro->missed, own.data + at, size, json_null());
                log_warning(logger, "the voice has no phoneme '%.*s', which is left out", (int)size,
                            own.data + at);
            }
        }
    }
    if (count < KOKORO_MAX_IDS)
        ids[count] = END_MARK;
    return count + 1;
}

const float *kokoro_style(const struct kokoro *kokoro, size_t id_count)
{
    size_t phonemes = size_max(id_count, 3) - 2;
    return kokoro->styles + (size_min(phonemes, kokoro->style_count) - 1) * KOKORO_STYLE_SIZE;
}
