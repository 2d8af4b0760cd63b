/* How a model's makers recommend sampling from it. */
#include "model/language/loaded.h"

enum setting {
    TEMPERATURE,
    TOP_K,
    TOP_P,
    MIN_P,
    REPEAT_PENALTY,
    REPEAT_LAST_N,
    SETTING_COUNT,
};

/* The general defaults are llama.cpp's. */
static const struct {
    const char *gguf_key, *json_key;
    double least, most, general;
} settings[SETTING_COUNT] = {
    [TEMPERATURE] = {"general.sampling.temp", "temperature", 0, 100, 0.8},
    [TOP_K] = {"general.sampling.top_k", "top_k", -1, INT32_MAX, 40},
    [TOP_P] = {"general.sampling.top_p", "top_p", 0, 1, 0.95},
    [MIN_P] = {"general.sampling.min_p", "min_p", 0, 1, 0.05},
    [REPEAT_PENALTY] = {"general.sampling.penalty_repeat", "repetition_penalty", 0.01, 100, 1},
    [REPEAT_LAST_N] = {"general.sampling.penalty_last_n", NULL, -1, INT32_MAX, 64},
};

static clinfer_sampling read_settings(const json_t *object, bool gguf, const char *path,
                                      const struct logger *logger)
{
    double values[SETTING_COUNT];
    for (size_t i = 0; i < SETTING_COUNT; i++) {
        const char *key = gguf ? settings[i].gguf_key : settings[i].json_key;
        const json_t *given = key ? json_object_get(object, key) : NULL;
        double value = json_number_value(given);
        bool good =
            json_is_number(given) && value >= settings[i].least && value <= settings[i].most;
        values[i] = good ? value : settings[i].general;
        if (!good && given && !json_is_null(given))
            log_warning(logger, "%s: %s is not a number from %g to %g, so %g is used", path, key,
                        settings[i].least, settings[i].most, settings[i].general);
    }
    /* transformers penalises over the whole context. */
    if (!gguf && values[REPEAT_PENALTY] != 1)
        values[REPEAT_LAST_N] = -1;
    bool greedy = json_is_false(json_object_get(object, "do_sample")) || values[TOP_P] == 0;
    return (clinfer_sampling){
        .temperature = greedy ? 0 : (float)values[TEMPERATURE],
        .top_k = values[TOP_K] < 0 ? 0 : (size_t)values[TOP_K],
        .top_p = values[TOP_P] == 0 ? 1 : (float)values[TOP_P],
        .min_p = (float)values[MIN_P],
        .repeat_penalty = (float)values[REPEAT_PENALTY],
        .repeat_last_n = values[REPEAT_LAST_N] < 0 ? SIZE_MAX : (size_t)values[REPEAT_LAST_N],
    };
}

clinfer_status sampling_read(struct checkpoint *checkpoint, const struct logger *logger,
                             clinfer_sampling *sampling, clinfer_error *error)
{
    if (checkpoint->format == FORMAT_GGUF) {
        *sampling = read_settings(checkpoint->metadata, true, checkpoint->path, logger);
        return CLINFER_OK;
    }
    json_t *file = NULL;
    const char *path = NULL;
    clinfer_status status =
        checkpoint_read_json(checkpoint, "generation_config.json", &file, &path, error);
    *sampling = read_settings(file, false, path, logger);
    json_decref(file);
    return status;
}
