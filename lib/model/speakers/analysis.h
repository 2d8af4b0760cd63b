/* A stream of samples through the two models. */
#pragma once

#include "model/onnx/onnx.h"
#include "model/speakers/phrases.h"

struct speaker_network {
    const char *path;
    struct onnx_model *model;
    struct onnx_session *session;
};

struct speaker_models {
    struct speaker_network segmentation, embedding;
    struct fbank fbank;
};

/* Once both are loaded. Refuses models of other kinds. */
clinfer_status speaker_models_prepare(struct speaker_models *models, clinfer_error *error);

/* Zero it and set `models`. */
struct analysis {
    const struct speaker_models *models;
    struct voices voices;
    struct excerpts excerpts;
    size_t total; /* samples added */
    struct window_batch *batch;
};

clinfer_status analysis_add(struct analysis *analysis, const float *samples, size_t count,
                            clinfer_error *error);
/* Completes `voices`. */
clinfer_status analysis_finish(struct analysis *analysis, clinfer_error *error);
void analysis_free(struct analysis *analysis);
