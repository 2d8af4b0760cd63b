#include "api/engine.h"
#include "api/required.h"
#include "api/sized.h"
#include "base/text.h"
#include "model/kokoro/kokoro.h"
#include "model/onnx/onnx.h"
#include "model/piper/piper.h"

#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

#define EXTENSION ".onnx"
#define MAX_LENGTH_SCALE 10
#define MAX_NOISE_SCALE 3

struct clinfer_voice {
    struct piper_config config; /* of Kokoro, only the info and the arena */
    struct kokoro kokoro;
    const char *kokoro_ids; /* the name of that input; NULL for Piper */
    const char *path;
    struct onnx_model *model;
    struct engine *engine;
    struct onnx_session *session;
    bool takes_speaker;
    struct piper_ids spelled;
};

static int is_model(const struct dirent *entry)
{
    return text_ends(entry->d_name, EXTENSION);
}

static clinfer_status find_model(clinfer_voice *voice, const char *path, clinfer_error *error)
{
    struct path standard =
        kokoro_is_voice_file(path) ? kokoro_model_of(path) : path_of("%s/onnx/model.onnx", path);
    if (kokoro_is_voice_file(path) && access(standard.text, F_OK) != 0) {
        error_set(error, CLINFER_ERROR_INPUT, path, "it has no model at ../onnx/model.onnx");
        error_hint(error, "name Kokoro's model, and give this as its voice file");
        return CLINFER_ERROR_INPUT;
    }
    path = access(standard.text, F_OK) == 0 ? standard.text : path;
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_model, NULL);
    voice->path = arena_printf(&voice->config.arena, "%s%s%s", path, count == 1 ? "/" : "",
                               count == 1 ? entries[0]->d_name : "");
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    if (count == 0 || count > 1)
        return FAIL(error, CLINFER_ERROR_INPUT, path,
                    "this folder holds %d " EXTENSION " files; name the voice's own", count);
    return voice->path ? CLINFER_OK : FAIL_MEMORY(error, path);
}

static clinfer_status read_config(clinfer_voice *voice, const char *path, clinfer_error *error)
{
    struct arena *arena = &voice->config.arena;
    const char *name = text_file_name(voice->path);
    size_t cut = text_ends(name, EXTENSION) ? strlen(EXTENSION) : 0;
    voice->config.info.name = arena_copy_text(arena, name, strlen(name) - cut);
    const char *config = path ? path : arena_printf(arena, "%s.json", voice->path);
    if (!config || !voice->config.info.name)
        return FAIL_MEMORY(error, voice->path);
    if (!path && access(config, F_OK) != 0) {
        error_set(error, CLINFER_ERROR_INPUT, config, "the voice's configuration is missing");
        error_hint(error, "a Piper voice is two files; put this one beside the model");
        return CLINFER_ERROR_INPUT;
    }
    return piper_config_read(config, &voice->config, error);
}

static clinfer_status check_inputs(clinfer_voice *voice, clinfer_error *error)
{
    const clinfer_network_info *info = onnx_model_info(voice->model);
    size_t known = 0;
    for (const clinfer_array *input = info->inputs; input < info->inputs + info->input_count;
         input++) {
        voice->takes_speaker |= strcmp(input->name, "sid") == 0;
        known += strcmp(input->name, "input") == 0 || strcmp(input->name, "input_lengths") == 0 ||
                 strcmp(input->name, "scales") == 0;
    }
    if (known != 3 || info->input_count != known + voice->takes_speaker || !info->output_count ||
        info->outputs[0].element != CLINFER_FLOAT32)
        return FAIL(error, CLINFER_ERROR_INPUT, voice->path,
                    "not a Piper voice, which takes input, input_lengths, scales and perhaps sid, "
                    "and gives float32 samples");
    if (!voice->takes_speaker && voice->config.info.speaker_count > 1)
        return FAIL(error, CLINFER_ERROR_INPUT, voice->path,
                    "it has one speaker, but its configuration lists %zu",
                    voice->config.info.speaker_count);
    return CLINFER_OK;
}

/* Exports differ in what they call the ids. */
static const char *find_kokoro_ids(const clinfer_network_info *info)
{
    const char *ids = NULL;
    size_t others = 0;
    for (size_t i = 0; i < info->input_count; i++) {
        const char *name = info->inputs[i].name;
        others += strcmp(name, "style") == 0 || strcmp(name, "speed") == 0;
        ids = strcmp(name, "input_ids") == 0 || strcmp(name, "tokens") == 0 ? name : ids;
    }
    return others == 2 && info->input_count == 3 && info->outputs[0].element == CLINFER_FLOAT32
               ? ids
               : NULL;
}

static clinfer_status read_kokoro(clinfer_voice *voice, const char *file, const char *vocabulary,
                                  clinfer_error *error)
{
    struct path usual = kokoro_default_voice(voice->path);
    if (!file && access(usual.text, F_OK) != 0) {
        error_set(error, CLINFER_ERROR_INPUT, voice->path, "Kokoro needs a voice file");
        error_hint(error, "give --voice FILE, such as voices/af_heart.bin of "
                          "onnx-community/Kokoro-82M-v1.0-ONNX");
        return CLINFER_ERROR_INPUT;
    }
    file = file ? file : usual.text;
    clinfer_voice_info *info = &voice->config.info;
    clinfer_status status = kokoro_read(voice->path, file, vocabulary, &voice->kokoro, info, error);
    const char *name = text_file_name(file);
    info->name = arena_copy_text(&voice->config.arena, name,
                                 strlen(name) - (kokoro_is_voice_file(name) ? strlen(".bin") : 0));
    return status != CLINFER_OK || info->name ? status : FAIL_MEMORY(error, file);
}

static clinfer_status read_beside_model(clinfer_voice *voice, const char *path,
                                        const clinfer_voice_options *options, clinfer_error *error)
{
    const char *file =
        !options->voice_file && kokoro_is_voice_file(path) ? path : options->voice_file;
    voice->kokoro_ids = find_kokoro_ids(onnx_model_info(voice->model));
    if (voice->kokoro_ids)
        return read_kokoro(voice, file, options->config, error);
    if (file)
        return FAIL(error, CLINFER_ERROR_INPUT, voice->path,
                    "only Kokoro takes a voice file, and this is not it: it does not take "
                    "input_ids, style and speed");
    clinfer_status status = read_config(voice, options->config, error);
    return status == CLINFER_OK ? check_inputs(voice, error) : status;
}

static clinfer_status load(clinfer_voice *voice, const char *path,
                           const clinfer_voice_options *options, clinfer_error *error)
{
    clinfer_status status = find_model(voice, path, error);
    if (status == CLINFER_OK)
        status = onnx_model_load(voice->path, &voice->model, error);
    if (status == CLINFER_OK)
        status = read_beside_model(voice, path, options, error);
    if (status == CLINFER_OK)
        status = engine_create(options->devices, &voice->engine, error);
    if (status == CLINFER_OK)
        status =
            onnx_session_create(voice->model, voice->engine->scheduler, &voice->session, error);
    if (status == CLINFER_OK)
        onnx_session_seed(voice->session, options->seed);
    return status;
}

clinfer_status clinfer_voice_load(const char *path, const clinfer_voice_options *options,
                                  clinfer_voice **voice, clinfer_error *error)
{
    RETURN_IF_NULL(error, voice);
    *voice = NULL;
    RETURN_IF_NULL(error, path);
    COPY_OR_RETURN(error, clinfer_voice_options, given, options);
    clinfer_voice *loaded = calloc(1, sizeof *loaded);
    clinfer_status status = loaded ? load(loaded, path, &given, error) : FAIL_MEMORY(error, path);
    if (status == CLINFER_OK)
        *voice = loaded;
    else
        clinfer_voice_free(loaded);
    return status;
}

void clinfer_voice_free(clinfer_voice *voice)
{
    if (!voice)
        return;
    onnx_session_free(voice->session);
    engine_free(voice->engine);
    onnx_model_free(voice->model);
    kokoro_free(&voice->kokoro);
    piper_config_free(&voice->config);
    free(voice);
}

const clinfer_voice_info *clinfer_voice_get_info(const clinfer_voice *voice)
{
    return voice ? &voice->config.info : NULL;
}

static clinfer_status refuse_speaker(const clinfer_voice_info *info, clinfer_error *error)
{
    enum {
        SHOWN = 12
    };
    struct bytes names = {0};
    for (size_t i = 0; i < size_min(info->speaker_count, SHOWN) && *info->speaker_names[i]; i++)
        bytes_printf(&names, "%s%.30s", i ? ", " : "; names: ", info->speaker_names[i]);
    error_hint(error, "the speakers are numbered from 0 to %zu%s%s", info->speaker_count - 1,
               view_of_bytes(&names).data, names.size && info->speaker_count > SHOWN ? "..." : "");
    bytes_free(&names);
    return CLINFER_ERROR_INPUT;
}

clinfer_status clinfer_voice_find_speaker(const clinfer_voice *voice, const char *name,
                                          size_t *speaker, clinfer_error *error)
{
    RETURN_IF_NULL(error, voice);
    RETURN_IF_NULL(error, name);
    RETURN_IF_NULL(error, speaker);
    const clinfer_voice_info *info = &voice->config.info;
    size_t found = 0;
    while (found < info->speaker_count && strcmp(info->speaker_names[found], name) != 0)
        found++;
    if (found == info->speaker_count && !name[strspn(name, "0123456789")])
        found = strtoul(name, NULL, 10);
    if (found < info->speaker_count && *name) {
        *speaker = found;
        return CLINFER_OK;
    }
    error_set(error, CLINFER_ERROR_INPUT, info->name, "it has no speaker '%.80s'", name);
    return refuse_speaker(info, error);
}

/* In the order of the model's input. */
static clinfer_status choose_scales(const clinfer_voice_info *info,
                                    const clinfer_voice_style *style, float scales[3],
                                    clinfer_error *error)
{
    scales[0] = style->set_noise_scale ? style->noise_scale : info->noise_scale;
    scales[1] = style->length_scale != 0 ? style->length_scale : info->length_scale;
    scales[2] = style->set_noise_w_scale ? style->noise_w_scale : info->noise_w_scale;
    if (!(scales[1] > 0 && scales[1] <= MAX_LENGTH_SCALE))
        return FAIL(error, CLINFER_ERROR_INPUT, "length scale", "it must be above 0 and at most %d",
                    MAX_LENGTH_SCALE);
    if (!(scales[0] >= 0 && scales[0] <= MAX_NOISE_SCALE && scales[2] >= 0 &&
          scales[2] <= MAX_NOISE_SCALE))
        return FAIL(error, CLINFER_ERROR_INPUT, "noise scale", "it must be from 0 to %d",
                    MAX_NOISE_SCALE);
    if (style->speaker < info->speaker_count)
        return CLINFER_OK;
    error_set(error, CLINFER_ERROR_INPUT, info->name, "it has no speaker %zu", style->speaker);
    return refuse_speaker(info, error);
}

static clinfer_status run_kokoro(clinfer_voice *voice, const int32_t *ids, size_t count,
                                 float speed, const clinfer_array **outputs, clinfer_error *error)
{
    const clinfer_array inputs[] = {
        {voice->kokoro_ids, ids, CLINFER_INT32, 2, {1, (int64_t)count}},
        {"style", kokoro_style(&voice->kokoro, count), CLINFER_FLOAT32, 2, {1, KOKORO_STYLE_SIZE}},
        {"speed", &speed, CLINFER_FLOAT32, 1, {1}},
    };
    return onnx_session_run(voice->session, inputs, COUNT_OF(inputs), outputs, error);
}

clinfer_status clinfer_voice_speak_ids(clinfer_voice *voice, const int32_t *ids, size_t count,
                                       const clinfer_voice_style *style, const float **samples,
                                       size_t *sample_count, clinfer_error *error)
{
    RETURN_IF_NULL(error, samples);
    *samples = NULL;
    RETURN_IF_NULL(error, sample_count);
    *sample_count = 0;
    RETURN_IF_NULL(error, voice);
    RETURN_IF_NULL_ARRAY(error, ids, count);
    clinfer_voice_style given;
    float scales[3];
    clinfer_status status = sized_copy(&given, sizeof given, style, "clinfer_voice_style", error);
    if (!style)
        given.speaker = voice->config.info.default_speaker;
    if (status == CLINFER_OK)
        status = choose_scales(&voice->config.info, &given, scales, error);
    if (status != CLINFER_OK)
        return status;
    size_t most = voice->kokoro_ids ? KOKORO_MAX_IDS : CLINFER_VOICE_MAX_IDS;
    if (count == 0 || count > most)
        return FAIL(error, CLINFER_ERROR_INPUT, "sentence",
                    "it must have from 1 to %zu phoneme ids", most);
    int64_t length = (int64_t)count, speaker = (int64_t)given.speaker;
    const clinfer_array inputs[] = {
        {"input", ids, CLINFER_INT32, 2, {1, length}},
        {"input_lengths", &length, CLINFER_INT64, 1, {1}},
        {"scales", scales, CLINFER_FLOAT32, 1, {3}},
        {"sid", &speaker, CLINFER_INT64, 1, {1}},
    };
    const clinfer_array *outputs;
    status = voice->kokoro_ids ? run_kokoro(voice, ids, count, 1 / scales[1], &outputs, error)
                               : onnx_session_run(voice->session, inputs, 3U + voice->takes_speaker,
                                                  &outputs, error);
    if (status != CLINFER_OK)
        return status;
    *samples = outputs[0].data;
    *sample_count = 1;
    for (int32_t axis = 0; axis < outputs[0].rank; axis++)
        *sample_count *= (size_t)outputs[0].sizes[axis];
    return CLINFER_OK;
}

clinfer_status clinfer_voice_speak(clinfer_voice *voice, const char *phonemes, size_t size,
                                   const clinfer_voice_style *style, const float **samples,
                                   size_t *sample_count, clinfer_error *error)
{
    RETURN_IF_NULL(error, samples);
    *samples = NULL;
    RETURN_IF_NULL(error, sample_count);
    *sample_count = 0;
    RETURN_IF_NULL(error, voice);
    RETURN_IF_NULL_ARRAY(error, phonemes, size);
    struct text_view text = {phonemes, size};
    clinfer_status status = CLINFER_OK;
    if (voice->kokoro_ids)
        voice->spelled.count =
            kokoro_spell(&voice->kokoro, text, &voice->engine->logger, voice->spelled.ids);
    else
        status = piper_spell(&voice->config, text, &voice->engine->logger, &voice->spelled, error);
    if (status != CLINFER_OK)
        return status;
    return clinfer_voice_speak_ids(voice, voice->spelled.ids, voice->spelled.count, style, samples,
                                   sample_count, error);
}

const clinfer_report *clinfer_voice_report(clinfer_voice *voice)
{
    return voice ? engine_report(voice->engine) : NULL;
}
