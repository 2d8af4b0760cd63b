/* Classifying and embedding texts and images, ranking documents, and finding entities and answers.
 * One thread at a time may use an encoder. */
#ifndef CLINFER_ENCODER_H
#define CLINFER_ENCODER_H

#include <clinfer/device.h>
#include <clinfer/report.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct clinfer_encoder clinfer_encoder;

typedef enum clinfer_encoder_task {
    CLINFER_ENCODER_EMBED,    /* a vector, pooled and normalised as the model's files say */
    CLINFER_ENCODER_CLASSIFY, /* a probability for each label */
    /* These two are for clinfer_encoder_find_spans. */
    CLINFER_ENCODER_FIND_ENTITIES,
    CLINFER_ENCODER_ANSWER,
} clinfer_encoder_task;

/* Zero it and set `size`; a NULL pointer to it means the defaults. */
typedef struct clinfer_encoder_options {
    size_t size; /* sizeof(clinfer_encoder_options) */
    clinfer_encoder_task task;
    const char *pooling; /* of a text's tokens: "mean", "cls", "max" or "last"; NULL: the model's */
    int normalize; /* to length 1: always if positive, never if negative; 0: the model's way */
    const clinfer_device_options *devices; /* NULL: the defaults */
} clinfer_encoder_options;

/* The library allocates it, and may add members at its end. */
typedef struct clinfer_encoder_info {
    const char *name, *architecture;
    size_t width;              /* numbers in the result for one input */
    const char *const *labels; /* `width` of them unless embedding; then NULL */
    size_t max_tokens;         /* of a text or a pair; 0 for a model of images */
    bool takes_images;
} clinfer_encoder_info;

/* `path` is a Hugging Face folder, or an ONNX export that has the folder's JSON files and
 * vocabulary beside it or one level up. */
CLINFER_API clinfer_status clinfer_encoder_load(const char *path,
                                                const clinfer_encoder_options *options,
                                                clinfer_encoder **encoder, clinfer_error *error);
CLINFER_API void clinfer_encoder_free(clinfer_encoder *encoder);
/* Lives as long as the encoder. Any thread may call it at any time. */
CLINFER_API const clinfer_encoder_info *clinfer_encoder_get_info(const clinfer_encoder *encoder);

typedef struct clinfer_encoder_text {
    const char *text; /* UTF-8 */
    size_t size;
} clinfer_encoder_text;

/* Takes any number of texts, and writes `width` numbers for each to `results`. A text of more than
 * `max_tokens` is refused. `token_counts` may be NULL; it gets each text's tokens, with those that
 * frame it. */
CLINFER_API clinfer_status clinfer_encoder_run_texts(clinfer_encoder *encoder,
                                                     const clinfer_encoder_text *texts,
                                                     size_t count, float *results,
                                                     size_t *token_counts, clinfer_error *error);

/* Zero it and set `size`; a NULL pointer to it means the defaults. */
typedef struct clinfer_encoder_text_options {
    size_t size; /* sizeof(clinfer_encoder_text_options) */
    /* NULL, or a second text for each text, such as a cross-encoder's passage for its question. */
    const clinfer_encoder_text *pairs;
    /* If not 0, an input is cut to this many tokens or to `max_tokens`, whichever is less, instead
     * of being refused. Of a pair, the longer text is cut first. */
    size_t truncate;
    /* Zero-shot labels, for a classifier that was trained on entailment (NLI). With them each text
     * gets `label_count` probabilities instead of `width` numbers. */
    const char *const *labels;
    size_t label_count;
    const char *hypothesis; /* with {} where a label goes; NULL: "This example is {}." */
    bool multi_label;       /* each label is judged alone, so they need not sum to 1 */
} clinfer_encoder_text_options;

/* As clinfer_encoder_run_texts. `token_counts` are those before any cut. */
CLINFER_API clinfer_status
clinfer_encoder_run_texts_with(clinfer_encoder *encoder, const clinfer_encoder_text *texts,
                               size_t count, const clinfer_encoder_text_options *options,
                               float *results, size_t *token_counts, clinfer_error *error);
/* Refuses and counts as that does, without running the model. */
CLINFER_API clinfer_status clinfer_encoder_check_texts(clinfer_encoder *encoder,
                                                       const clinfer_encoder_text *texts,
                                                       size_t count,
                                                       const clinfer_encoder_text_options *options,
                                                       size_t *token_counts, clinfer_error *error);

/* Zero it and set `size`; a NULL pointer to it means the defaults. */
typedef struct clinfer_encoder_rank_options {
    size_t size;                /* sizeof(clinfer_encoder_rank_options) */
    size_t max_document_tokens; /* if not 0, the rest of a document is not read */
} clinfer_encoder_rank_options;

/* Gives each document a score from 0 to 1 for its relevance to `query`. The encoder is a
 * cross-encoder with one label, loaded to classify. A document that is too long for it is read in
 * overlapping windows, and gets the score of its best. `token_counts` may be NULL; it gets the
 * tokens of each pair. */
CLINFER_API clinfer_status clinfer_encoder_rank(clinfer_encoder *encoder,
                                                const clinfer_encoder_text *query,
                                                const clinfer_encoder_text *documents, size_t count,
                                                const clinfer_encoder_rank_options *options,
                                                float *scores, size_t *token_counts,
                                                clinfer_error *error);

typedef struct clinfer_encoder_span {
    size_t text;       /* its index among the texts */
    size_t start, end; /* in the bytes of that text */
    const char *label; /* of an entity, such as "PER"; NULL for an answer */
    float score;       /* from 0 to 1 */
} clinfer_encoder_span;

/* Zero it and set `size`; a NULL pointer to it means the defaults. */
typedef struct clinfer_encoder_span_options {
    size_t size;                           /* sizeof(clinfer_encoder_span_options) */
    const clinfer_encoder_text *questions; /* one for each text, to answer; NULL to find entities */
    size_t max_answers;                    /* for each text, up to 100; 0: one */
    size_t max_answer_tokens;              /* 0: 30 */
} clinfer_encoder_span_options;

/* Finds the entities of texts of any length, or the answers in them. The spans come text by text:
 * entities in their order, and answers best first. They last until the encoder's next call. */
CLINFER_API clinfer_status clinfer_encoder_find_spans(clinfer_encoder *encoder,
                                                      const clinfer_encoder_text *texts,
                                                      size_t count,
                                                      const clinfer_encoder_span_options *options,
                                                      const clinfer_encoder_span **spans,
                                                      size_t *span_count, clinfer_error *error);

typedef struct clinfer_encoder_image {
    const uint8_t *pixels; /* red, green and blue bytes, row after row from the top, unpadded */
    size_t width, height;
} clinfer_encoder_image;

/* As clinfer_encoder_run_texts, for images of any size, which are resized and scaled as the model's
 * files say. */
CLINFER_API clinfer_status clinfer_encoder_run_images(clinfer_encoder *encoder,
                                                      const clinfer_encoder_image *images,
                                                      size_t count, float *results,
                                                      clinfer_error *error);

CLINFER_API const clinfer_report *clinfer_encoder_report(clinfer_encoder *encoder);

#ifdef __cplusplus
}
#endif

#endif
