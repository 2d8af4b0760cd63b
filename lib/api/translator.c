#include "api/engine.h"
#include "api/required.h"
#include "api/sized.h"
#include "base/text.h"
#include "model/translate/request.h"

#include <stdlib.h>

struct clinfer_translator {
    struct translation_model model;
    struct engine *engine;
    struct translation_runner runner;
    struct translations results;
    clinfer_translator_info info;
};

static clinfer_status load(clinfer_translator *translator, const char *path,
                           const clinfer_translator_options *options, clinfer_error *error)
{
    COPY_OR_RETURN(error, clinfer_translator_options, given, options);
    const char *name = given.compute_type ? given.compute_type : "exact";
    int compute = text_find_word("exact float16 int8 auto", name, strlen(name));
    if (compute < 0)
        return FAIL(error, CLINFER_ERROR_INPUT, "compute type",
                    "expected auto, exact, float16 or int8, not '%.80s'", name);
    if (given.max_batch > CLINFER_TRANSLATE_MAX_BATCH)
        return FAIL(error, CLINFER_ERROR_INPUT, "batch", "the limit is %d sentences",
                    CLINFER_TRANSLATE_MAX_BATCH);
    struct translation_model *model = &translator->model;
    clinfer_status status = translation_model_open(model, path, given.tokenizer, error);
    if (status == CLINFER_OK)
        status = engine_create(given.devices, &translator->engine, error);
    if (status != CLINFER_OK)
        return status;
    const struct engine *engine = translator->engine;
    const struct backend *device = engine->device_count ? engine->backends[0] : NULL;
    const enum type types[] = {TYPE_NONE, TYPE_F16, TYPE_Q8_0, device ? TYPE_F16 : TYPE_Q8_0};
    status = translation_model_load(model, types[compute], error);
    if (status != CLINFER_OK)
        return status;
    translator->info = (clinfer_translator_info){
        .architecture = model->name,
        .sources = model->sources.items,
        .targets = model->targets.items,
        .source_count = model->sources.count,
        .target_count = model->targets.count,
        .max_tokens = model->network.encoder.config.context,
        .max_length = translation_max_length(model),
        .beam_size = model->rules.width,
    };
    translator->runner = (struct translation_runner){.model = model,
                                                     .scheduler = engine->scheduler,
                                                     .device = device,
                                                     .max_batch = given.max_batch};
    return translation_runner_start(&translator->runner, error);
}

clinfer_status clinfer_translator_load(const char *path, const clinfer_translator_options *options,
                                       clinfer_translator **translator, clinfer_error *error)
{
    RETURN_IF_NULL(error, translator);
    *translator = NULL;
    RETURN_IF_NULL(error, path);
    clinfer_translator *handle = calloc(1, sizeof *handle);
    if (!handle)
        return FAIL_MEMORY(error, path);
    clinfer_status status = load(handle, path, options, error);
    status = checkpoint_confirm(&handle->model.checkpoint, status, error);
    if (status == CLINFER_OK)
        *translator = handle;
    else
        clinfer_translator_free(handle);
    return status;
}

void clinfer_translator_free(clinfer_translator *translator)
{
    if (!translator)
        return;
    translations_free(&translator->results);
    translation_runner_release(&translator->runner);
    engine_free(translator->engine);
    translation_model_close(&translator->model);
    free(translator);
}

const clinfer_translator_info *clinfer_translator_get_info(const clinfer_translator *translator)
{
    return translator ? &translator->info : NULL;
}

/* Only now, since the earlier results may have been the input. */
static clinfer_status keep(clinfer_translator *translator, struct translations *results,
                           clinfer_status status)
{
    translations_free(&translator->results);
    if (status == CLINFER_OK)
        translator->results = *results;
    else
        translations_free(results);
    return status;
}

clinfer_status clinfer_translator_run_texts(clinfer_translator *translator,
                                            const clinfer_translate_text *texts, size_t count,
                                            const clinfer_translate_options *options,
                                            clinfer_error *error)
{
    RETURN_IF_NULL(error, translator);
    RETURN_IF_NULL_ARRAY(error, texts, count);
    COPY_OR_RETURN(error, clinfer_translate_options, given, options);
    for (size_t i = 0; i < count; i++)
        RETURN_IF_NULL_ARRAY(error, texts[i].text, texts[i].size);
    struct translations results = {0};
    return keep(translator, &results,
                translate_texts(&translator->runner, texts, count, &given, &results, error));
}

static clinfer_status check_pieces(const clinfer_translate_pieces *lists, size_t count,
                                   clinfer_error *error)
{
    for (const clinfer_translate_pieces *list = lists; list && list < lists + count; list++) {
        const char *const *pieces = list->pieces;
        RETURN_IF_NULL_ARRAY(error, pieces, list->count);
        for (size_t i = 0; i < list->count; i++)
            RETURN_IF_NULL(error, pieces[i]);
    }
    return CLINFER_OK;
}

clinfer_status clinfer_translator_run_pieces(clinfer_translator *translator,
                                             const clinfer_translate_pieces *sources,
                                             const clinfer_translate_pieces *prefixes, size_t count,
                                             const clinfer_translate_options *options,
                                             clinfer_error *error)
{
    RETURN_IF_NULL(error, translator);
    RETURN_IF_NULL_ARRAY(error, sources, count);
    COPY_OR_RETURN(error, clinfer_translate_options, given, options);
    if (check_pieces(sources, count, error) != CLINFER_OK ||
        check_pieces(prefixes, count, error) != CLINFER_OK)
        return CLINFER_ERROR_INPUT;
    struct translations results = {0};
    return keep(
        translator, &results,
        translate_pieces(&translator->runner, sources, prefixes, count, &given, &results, error));
}

const clinfer_translation *clinfer_translator_result(const clinfer_translator *translator,
                                                     size_t input, size_t rank)
{
    if (!translator || input >= translator->results.count || rank >= translator->results.ranks)
        return NULL;
    const clinfer_translation *result =
        &translator->results.items[input * translator->results.ranks + rank];
    return result->text ? result : NULL;
}

const clinfer_report *clinfer_translator_report(clinfer_translator *translator)
{
    return translator ? engine_report(translator->engine) : NULL;
}
