/* Classifying and embedding texts (BERT, DistilBERT) and images (ResNet, ViT). One thread at a time
 * may use an encoder. */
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
    const char *const *labels; /* `width` of them when classifying; else NULL */
    size_t max_tokens;         /* longer texts are cut; 0 for a model of images */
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
    const char *text; /* UTF-8; other bytes are ignored */
    size_t size;
} clinfer_encoder_text;

/* Takes any number of texts, and writes `width` numbers for each to `results`. `token_counts` may
 * be NULL; it gets each text's tokens before cutting, with the two that frame it. */
CLINFER_API clinfer_status clinfer_encoder_run_texts(clinfer_encoder *encoder,
                                                     const clinfer_encoder_text *texts,
                                                     size_t count, float *results,
                                                     size_t *token_counts, clinfer_error *error);

typedef struct clinfer_encoder_image {
    const uint8_t *pixels; /* red, green and blue bytes, row after row from the top, unpadded */
    size_t width, height;
} clinfer_encoder_image;

/* Likewise for images of any size, which are resized and scaled as the model's files say. */
CLINFER_API clinfer_status clinfer_encoder_run_images(clinfer_encoder *encoder,
                                                      const clinfer_encoder_image *images,
                                                      size_t count, float *results,
                                                      clinfer_error *error);

CLINFER_API const clinfer_report *clinfer_encoder_report(clinfer_encoder *encoder);

#ifdef __cplusplus
}
#endif

#endif
