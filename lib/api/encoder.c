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
    if ((unsigned)given.task > CLINFER_ENCODER_ANSWER)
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
    const char *const *labels = given.labels;
    RETURN_IF_NULL_ARRAY(error, labels, given.label_count);
    for (size_t i = 0; i < given.label_count; i++)
        RETURN_IF_NULL(error, labels[i]);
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

clinfer_status clinfer_encoder_rank(clinfer_encoder *encoder, const clinfer_encoder_text *query,
                                    const clinfer_encoder_text *documents, size_t count,
                                    const clinfer_encoder_rank_options *options, float *scores,
                                    size_t *token_counts, clinfer_error *error)
{
    RETURN_IF_NULL(error, encoder);
    RETURN_IF_NULL(error, query);
    RETURN_IF_NULL_ARRAY(error, documents, count);
    RETURN_IF_NULL_ARRAY(error, scores, count);
    COPY_OR_RETURN(error, clinfer_encoder_rank_options, given, options);
    RETURN_IF_NULL_ARRAY(error, query->text, query->size);
    for (size_t i = 0; i < count; i++)
        RETURN_IF_NULL_ARRAY(error, documents[i].text, documents[i].size);
    return encoder_rank(&encoder->encoder, *query, documents, count, &given, scores, token_counts,
                        error);
}

clinfer_status clinfer_encoder_find_spans(clinfer_encoder *encoder,
                                          const clinfer_encoder_text *texts, size_t count,
                                          const clinfer_encoder_span_options *options,
                                          const clinfer_encoder_span **spans, size_t *span_count,
                                          clinfer_error *error)
{
    RETURN_IF_NULL(error, spans);
    *spans = NULL;
    RETURN_IF_NULL(error, span_count);
    *span_count = 0;
    RETURN_IF_NULL(error, encoder);
    RETURN_IF_NULL_ARRAY(error, texts, count);
    COPY_OR_RETURN(error, clinfer_encoder_span_options, given, options);
    const clinfer_encoder_text *questions = given.questions;
    for (size_t i = 0; i < count; i++) {
        RETURN_IF_NULL_ARRAY(error, texts[i].text, texts[i].size);
        if (questions)
            RETURN_IF_NULL_ARRAY(error, questions[i].text, questions[i].size);
    }
    clinfer_status status = encoder_find_spans(&encoder->encoder, texts, count, &given, error);
    if (status == CLINFER_OK) {
        *spans = encoder->encoder.spans;
        *span_count = encoder->encoder.span_count;
    }
    return status;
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
