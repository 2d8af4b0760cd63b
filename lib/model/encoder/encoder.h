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
    clinfer_encoder_span *spans; /* the latest */
    size_t span_count, span_capacity;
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
clinfer_status encoder_rank(struct encoder *encoder, clinfer_encoder_text query,
                            const clinfer_encoder_text *documents, size_t count,
                            const clinfer_encoder_rank_options *options, float *scores,
                            size_t *token_counts, clinfer_error *error);
clinfer_status encoder_find_spans(struct encoder *encoder, const clinfer_encoder_text *texts,
                                  size_t count, const clinfer_encoder_span_options *options,
                                  clinfer_error *error);

/* What those share. */

static inline struct text_view view_of_input(clinfer_encoder_text text)
{
    return (struct text_view){text.text, text.size};
}

/* Whether it takes single texts, or pairs, of up to `room` tokens. */
clinfer_status encoder_check_pairs(const struct encoder *encoder, bool has_pairs, size_t room,
                                   clinfer_error *error);
/* Runs what is in the batch. The features of `each` input are finite, and have no padding. */
clinfer_status encoder_run_batch(struct encoder *encoder, struct features *each,
                                 clinfer_error *error);
/* From an input's features to its `width` results. */
void encoder_conclude(const struct encoder *encoder, struct features features, float *result);
void features_finish(enum finish kind, float *values, size_t count);
