/* An encoder that was exported to ONNX, with the names that transformers gives its inputs. */
#pragma once

#include "model/encoder/batch.h"
#include "model/onnx/onnx.h"

/* Zeroed means empty. */
struct exported {
    const char *path; /* borrowed */
    struct onnx_model *model;
    struct onnx_session *session;
    size_t output;       /* the one in use */
    size_t end_output;   /* of an answer, whose start is in that one */
    float *joined;       /* those two, side by side */
    size_t fixed_length; /* of every text, or 0 */
    bool takes_one;      /* no batches */
    bool takes_types;
    int32_t mask[MAX_TEXT_TOKENS];
};

/* The caller frees `model` and `joined`, after a failure too. */
clinfer_status exported_load(const char *path, struct exported *exported, bool *takes_images,
                             clinfer_error *error);
/* Chooses the output and completes the description. */
clinfer_status exported_match(struct exported *exported, const struct checkpoint *folder,
                              struct description *description, clinfer_error *error);
/* The features last until the next run. */
clinfer_status exported_run(struct exported *exported, const struct description *description,
                            const struct encoder_batch *batch, struct features *features,
                            clinfer_error *error);
