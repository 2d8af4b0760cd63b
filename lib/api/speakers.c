#include "api/engine.h"
#include "api/required.h"
#include "api/sized.h"
#include "base/path.h"
#include "base/reports.h"
#include "base/text.h"
#include "model/speakers/analysis.h"
#include "model/speakers/clustering.h"
#include "model/speakers/turns.h"

#include <dirent.h>
#include <stdlib.h>
#include <unistd.h>

#define WHAT "diarisation"

struct clinfer_diarizer {
    struct speaker_models models;
    struct engine *engines[2]; /* a scheduler serves one model */
    struct path paths[2];
    struct report_sum report;
};

struct clinfer_diarization {
    struct analysis analysis;
    clinfer_diarization_options options;
    struct turns turns;
    clinfer_speakers result;
    bool takes_audio, is_finished;
};

static int is_model(const struct dirent *entry)
{
    return text_ends(entry->d_name, ".onnx");
}

static clinfer_status find_model(const char *given, struct path *found, clinfer_error *error)
{
    static const char *const usual[] = {"model.onnx", "onnx/model.onnx"};
    for (size_t i = 0; i < COUNT_OF(usual); i++) {
        *found = path_of("%s/%s", given, usual[i]);
        if (access(found->text, F_OK) == 0)
            return CLINFER_OK;
    }
    struct dirent **entries = NULL;
    int count = scandir(given, &entries, is_model, NULL);
    *found = count == 1 ? path_of("%s/%s", given, entries[0]->d_name) : path_of("%s", given);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    if (count == 0 || count > 1)
        return FAIL(error, CLINFER_ERROR_INPUT, given,
                    "this folder holds %d .onnx files; name the model's own", count);
    return CLINFER_OK;
}

static clinfer_status load(clinfer_diarizer *diarizer, const char *const paths[2],
                           const clinfer_device_options *devices, clinfer_error *error)
{
    struct speaker_network *networks[] = {&diarizer->models.segmentation,
                                          &diarizer->models.embedding};
    clinfer_status status = CLINFER_OK;
    for (size_t i = 0; i < 2 && status == CLINFER_OK; i++) {
        networks[i]->path = diarizer->paths[i].text;
        status = find_model(paths[i], &diarizer->paths[i], error);
        if (status == CLINFER_OK)
            status = onnx_model_load(networks[i]->path, &networks[i]->model, error);
    }
    if (status == CLINFER_OK)
        status = speaker_models_prepare(&diarizer->models, error);
    for (size_t i = 0; i < 2 && status == CLINFER_OK; i++) {
        status = engine_create(devices, &diarizer->engines[i], error);
        if (status == CLINFER_OK)
            status = onnx_session_create(networks[i]->model, diarizer->engines[i]->scheduler,
                                         &networks[i]->session, error);
    }
    return status;
}

clinfer_status clinfer_diarizer_load(const char *segmentation, const char *embedding,
                                     const clinfer_diarizer_options *options,
                                     clinfer_diarizer **diarizer, clinfer_error *error)
{
    RETURN_IF_NULL(error, diarizer);
    *diarizer = NULL;
    RETURN_IF_NULL(error, segmentation);
    RETURN_IF_NULL(error, embedding);
    COPY_OR_RETURN(error, clinfer_diarizer_options, given, options);
    clinfer_diarizer *loaded = calloc(1, sizeof *loaded);
    clinfer_status status =
        loaded ? load(loaded, (const char *const[]){segmentation, embedding}, given.devices, error)
               : FAIL_MEMORY(error, segmentation);
    if (status == CLINFER_OK)
        *diarizer = loaded;
    else
        clinfer_diarizer_free(loaded);
    return status;
}

static void release(struct speaker_network *network, struct engine *engine)
{
    onnx_session_free(network->session);
    engine_free(engine);
    onnx_model_free(network->model);
}

void clinfer_diarizer_free(clinfer_diarizer *diarizer)
{
    if (!diarizer)
        return;
    release(&diarizer->models.segmentation, diarizer->engines[0]);
    release(&diarizer->models.embedding, diarizer->engines[1]);
    bytes_free(&diarizer->report.fallbacks);
    free(diarizer);
}

const clinfer_report *clinfer_diarizer_report(clinfer_diarizer *diarizer)
{
    return diarizer ? report_sum(&diarizer->report, engine_report(diarizer->engines[0]),
                                 engine_report(diarizer->engines[1]))
                    : NULL;
}

clinfer_status clinfer_diarization_create(clinfer_diarizer *diarizer,
                                          const clinfer_diarization_options *options,
                                          clinfer_diarization **diarization, clinfer_error *error)
{
    RETURN_IF_NULL(error, diarization);
    *diarization = NULL;
    RETURN_IF_NULL(error, diarizer);
    COPY_OR_RETURN(error, clinfer_diarization_options, given, options);
    if (size_max(given.min_speakers, given.max_speakers) > CLINFER_MAX_SPEAKERS)
        return FAIL(error, CLINFER_ERROR_INPUT, "speakers", "the limit is %d",
                    CLINFER_MAX_SPEAKERS);
    if (given.max_speakers && given.min_speakers > given.max_speakers)
        return FAIL(error, CLINFER_ERROR_INPUT, "min_speakers", "it is above max_speakers");
    if (!(given.threshold >= 0 && given.threshold <= 2))
        return FAIL(error, CLINFER_ERROR_INPUT, "threshold", "it must be from 0 to 2");
    if (!(*diarization = malloc(sizeof **diarization)))
        return FAIL_MEMORY(error, WHAT);
    **diarization = (clinfer_diarization){
        .analysis.models = &diarizer->models, .options = given, .takes_audio = true};
    return CLINFER_OK;
}

void clinfer_diarization_free(clinfer_diarization *diarization)
{
    if (!diarization)
        return;
    analysis_free(&diarization->analysis);
    turns_free(&diarization->turns);
    free(diarization);
}

static clinfer_status refuse_ended(clinfer_error *error)
{
    return FAIL(error, CLINFER_ERROR_INPUT, "diarization", "it has failed or is finished");
}

clinfer_status clinfer_diarization_add(clinfer_diarization *diarization, const float *samples,
                                       size_t count, clinfer_error *error)
{
    RETURN_IF_NULL(error, diarization);
    RETURN_IF_NULL_ARRAY(error, samples, count);
    if (!diarization->takes_audio)
        return refuse_ended(error);
    clinfer_status status = analysis_add(&diarization->analysis, samples, count, error);
    diarization->takes_audio = status == CLINFER_OK;
    return status;
}

static clinfer_status finish(clinfer_diarization *diarization, clinfer_error *error)
{
    struct analysis *analysis = &diarization->analysis;
    struct turns *turns = &diarization->turns;
    clinfer_status status = analysis_finish(analysis, error);
    if (status == CLINFER_OK && !(cluster_voices(&analysis->voices, &diarization->options) &&
                                  turns_find(&analysis->voices, analysis->total, turns)))
        status = FAIL_MEMORY(error, WHAT);
    analysis_free(analysis);
    diarization->takes_audio = false;
    diarization->is_finished = status == CLINFER_OK;
    diarization->result = (clinfer_speakers){turns->items, turns->count, turns->speakers};
    return status;
}

clinfer_status clinfer_diarization_finish(clinfer_diarization *diarization,
                                          const clinfer_speakers **speakers, clinfer_error *error)
{
    RETURN_IF_NULL(error, speakers);
    *speakers = NULL;
    RETURN_IF_NULL(error, diarization);
    clinfer_status status = diarization->takes_audio   ? finish(diarization, error)
                            : diarization->is_finished ? CLINFER_OK
                                                       : refuse_ended(error);
    if (status == CLINFER_OK)
        *speakers = &diarization->result;
    return status;
}

clinfer_status clinfer_diarization_label(const clinfer_diarization *diarization,
                                         const clinfer_word *words, size_t count, size_t *speakers,
                                         clinfer_error *error)
{
    RETURN_IF_NULL(error, diarization);
    RETURN_IF_NULL_ARRAY(error, words, count);
    RETURN_IF_NULL_ARRAY(error, speakers, count);
    if (!diarization->is_finished)
        return FAIL(error, CLINFER_ERROR_INPUT, "diarization", "it is not finished");
    return turns_label(&diarization->turns, words, count, speakers) ? CLINFER_OK
                                                                    : FAIL_MEMORY(error, WHAT);
}
