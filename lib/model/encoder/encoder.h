/* Texts and images to scores or embeddings: batching before the network, and pooling after it. */
#pragma once

#include "model/encoder/exported.h"
#include "model/encoder/native.h"

/* Zeroed means empty. It must stay in place once loaded. */
struct encoder {
    struct checkpoint folder;
    struct description description;
    struct native *native; /* or else: */
    struct exported exported;
    struct encoder_batch batch;
    struct arena arena;
};

/* Opens no device. Close it after a failure too. */
clinfer_status encoder_load(const char *path, const clinfer_encoder_options *options,
                            struct encoder *encoder, clinfer_error *error);
clinfer_status encoder_start(struct encoder *encoder, struct scheduler *scheduler,
                             clinfer_error *error);
/* One before the scheduler is freed, and one after. */
void encoder_stop(struct encoder *encoder);
void encoder_close(struct encoder *encoder);

/* As their public namesakes. Without `results`, texts are only checked. */
clinfer_status encoder_run_texts(struct encoder *encoder, const clinfer_encoder_text *texts,
                                 size_t count, const clinfer_encoder_text_options *options,
                                 float *results, size_t *token_counts, clinfer_error *error);
clinfer_status encoder_run_images(struct encoder *encoder, const clinfer_encoder_image *images,
                                  size_t count, float *results, clinfer_error *error);
