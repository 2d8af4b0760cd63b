#include "model/encoder/encoder.h"

#include "api/engine.h"
#include "api/required.h"
#include "api/sized.h"

#include <stdlib.h>

struct clinfer_encoder {
    struct encoder encoder;
    struct engine *engine;
};

static clinfer_status load(clinfer_encoder *handle, const char *path,
                           const clinfer_encoder_options *options, clinfer_error *error)
{
    clinfer_encoder_options given;
    clinfer_status status =
        sized_copy(&given, sizeof given, options, "clinfer_encoder_options", error);
    if (given.task != CLINFER_ENCODER_EMBED && given.task != CLINFER_ENCODER_CLASSIFY)
        return FAIL(error, CLINFER_ERROR_INPUT, "encoder", "%d is not a task", (int)given.task);
    if (status == CLINFER_OK)
        status = encoder_load(path, &given, &handle->encoder, error);
    if (status == CLINFER_OK)
        status = engine_create(given.devices, &handle->engine, error);
    return status == CLINFER_OK ? encoder_start(&handle->encoder, handle->engine->scheduler, error)
                                : status;
}

clinfer_status clinfer_encoder_load(const char *path, const clinfer_encoder_options *options,
                                    clinfer_encoder **encoder, clinfer_error *error)
{
    RETURN_IF_NULL(error, encoder);
    *encoder = NULL;
    RETURN_IF_NULL(error, path);
    clinfer_encoder *handle = calloc(1, sizeof *handle);
    clinfer_status status = handle ? load(handle, path, options, error) : FAIL_MEMORY(error, path);
    if (status == CLINFER_OK)
        *encoder = handle;
    else
        clinfer_encoder_free(handle);
    return status;
}

void clinfer_encoder_free(clinfer_encoder *encoder)
{
    if (!encoder)
        return;
    encoder_stop(&encoder->encoder);
    engine_free(encoder->engine);
    encoder_close(&encoder->encoder);
    free(encoder);
}

const clinfer_encoder_info *clinfer_encoder_get_info(const clinfer_encoder *encoder)
{
    return encoder ? &encoder->encoder.description.info : NULL;
}

/* Without `results` it only checks. */
static clinfer_status take_texts(clinfer_encoder *encoder, const clinfer_encoder_text *texts,
                                 size_t count, const clinfer_encoder_text_options *options,
                                 float *results, size_t *token_counts, clinfer_error *error)
{
    RETURN_IF_NULL(error, encoder);
    RETURN_IF_NULL_ARRAY(error, texts, count);
    COPY_OR_RETURN(error, clinfer_encoder_text_options, given, options);
    const clinfer_encoder_text *pairs = given.pairs;
    for (size_t i = 0; i < count; i++) {
        RETURN_IF_NULL_ARRAY(error, texts[i].text, texts[i].size);
        if (pairs)
            RETURN_IF_NULL_ARRAY(error, pairs[i].text, pairs[i].size);
    }
    return encoder_run_texts(&encoder->encoder, texts, count, &given, results, token_counts, error);
}

clinfer_status clinfer_encoder_run_texts(clinfer_encoder *encoder,
                                         const clinfer_encoder_text *texts, size_t count,
                                         float *results, size_t *token_counts, clinfer_error *error)
{
    return clinfer_encoder_run_texts_with(encoder, texts, count, NULL, results, token_counts,
                                          error);
}

clinfer_status clinfer_encoder_run_texts_with(clinfer_encoder *encoder,
                                              const clinfer_encoder_text *texts, size_t count,
                                              const clinfer_encoder_text_options *options,
                                              float *results, size_t *token_counts,
                                              clinfer_error *error)
{
    RETURN_IF_NULL_ARRAY(error, results, count);
    return take_texts(encoder, texts, count, options, results, token_counts, error);
}

clinfer_status clinfer_encoder_check_texts(clinfer_encoder *encoder,
                                           const clinfer_encoder_text *texts, size_t count,
                                           const clinfer_encoder_text_options *options,
                                           size_t *token_counts, clinfer_error *error)
{
    return take_texts(encoder, texts, count, options, NULL, token_counts, error);
}

clinfer_status clinfer_encoder_run_images(clinfer_encoder *encoder,
                                          const clinfer_encoder_image *images, size_t count,
                                          float *results, clinfer_error *error)
{
    RETURN_IF_NULL(error, encoder);
    RETURN_IF_NULL_ARRAY(error, images, count);
    RETURN_IF_NULL_ARRAY(error, results, count);
    for (size_t i = 0; i < count; i++)
        RETURN_IF_NULL(error, images[i].pixels);
    return encoder_run_images(&encoder->encoder, images, count, results, error);
}

const clinfer_report *clinfer_encoder_report(clinfer_encoder *encoder)
{
    return encoder ? engine_report(encoder->engine) : NULL;
}
