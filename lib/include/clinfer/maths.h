/* Matrix products, softmax, norms and activations, on 32-bit floats.
 *
 * Threads and ownership are as in compute.h. All the buffers of a call come from one compute
 * handle, and may be larger than it needs. A result may go to a buffer that is also read. */
#ifndef CLINFER_MATHS_H
#define CLINFER_MATHS_H

#include <clinfer/compute.h>

#ifdef __cplusplus
extern "C" {
#endif

/* These two have CBLAS's numbers. */
typedef enum clinfer_layout {
    CLINFER_ROW_MAJOR = 101,
    CLINFER_COLUMN_MAJOR = 102
} clinfer_layout;

typedef enum clinfer_transpose {
    CLINFER_NO_TRANSPOSE = 111,
    CLINFER_TRANSPOSE = 112,
    CLINFER_CONJUGATE_TRANSPOSE = 113
} clinfer_transpose;

/* C = alpha op(A) op(B) + beta C in host memory, as cblas_sgemm: op(A) is m by k, op(B) is k by n.
 * With a beta of 0, C is not read; with an alpha of 0, A and B are not. A matrix that is neither
 * read nor written may be NULL. What lies between the rows of C is not touched. After a failure,
 * the same call may be made again. */
CLINFER_API clinfer_status clinfer_sgemm(clinfer_compute *compute, clinfer_layout layout,
                                         clinfer_transpose transpose_a,
                                         clinfer_transpose transpose_b, size_t m, size_t n,
                                         size_t k, float alpha, const float *a, size_t lda,
                                         const float *b, size_t ldb, float beta, float *c,
                                         size_t ldc, clinfer_error *error);
/* `count` products, whose matrices lie a stride of floats apart. A stride of 0 shares A or B. */
CLINFER_API clinfer_status clinfer_sgemm_batched(
    clinfer_compute *compute, clinfer_layout layout, clinfer_transpose transpose_a,
    clinfer_transpose transpose_b, size_t m, size_t n, size_t k, float alpha, const float *a,
    size_t lda, size_t stride_a, const float *b, size_t ldb, size_t stride_b, float beta, float *c,
    size_t ldc, size_t stride_c, size_t count, clinfer_error *error);

/* The same two on buffers. Offsets count floats. */
CLINFER_API clinfer_status clinfer_buffer_sgemm(
    clinfer_layout layout, clinfer_transpose transpose_a, clinfer_transpose transpose_b, size_t m,
    size_t n, size_t k, float alpha, clinfer_buffer *a, size_t offset_a, size_t lda,
    clinfer_buffer *b, size_t offset_b, size_t ldb, float beta, clinfer_buffer *c, size_t offset_c,
    size_t ldc, clinfer_error *error);
CLINFER_API clinfer_status clinfer_buffer_sgemm_batched(
    clinfer_layout layout, clinfer_transpose transpose_a, clinfer_transpose transpose_b, size_t m,
    size_t n, size_t k, float alpha, clinfer_buffer *a, size_t offset_a, size_t lda,
    size_t stride_a, clinfer_buffer *b, size_t offset_b, size_t ldb, size_t stride_b, float beta,
    clinfer_buffer *c, size_t offset_c, size_t ldc, size_t stride_c, size_t count,
    clinfer_error *error);

/* A constant matrix of `outputs` rows of `width` values, which stays quantised on the device. */
typedef struct clinfer_weights clinfer_weights;

/* Copies `size` bytes in the layout of a GGUF file. `type` is named as there, in any letter case:
 * "f32", "f16", "q8_0", "q4_k" and so on. */
CLINFER_API clinfer_status clinfer_weights_create(clinfer_compute *compute, const char *type,
                                                  size_t outputs, size_t width, const void *data,
                                                  size_t size, clinfer_weights **weights,
                                                  clinfer_error *error);
/* Rounds outputs * width floats to "f32", "f16", "q8_0" or "q4_0". */
CLINFER_API clinfer_status clinfer_weights_quantize(clinfer_compute *compute, const char *type,
                                                    size_t outputs, size_t width,
                                                    const float *values, clinfer_weights **weights,
                                                    clinfer_error *error);
CLINFER_API void clinfer_weights_free(clinfer_weights *weights);
/* Y = X W^T, row-major: X is `rows` by width, and Y is `rows` by outputs. With quantised weights X
 * may be rounded to 8 or 16 bits, unless the device option `kernels` is "portable". */
CLINFER_API clinfer_status clinfer_weights_multiply(clinfer_weights *weights, clinfer_buffer *x,
                                                    size_t rows, clinfer_buffer *y,
                                                    clinfer_error *error);

/* The next three work on each of `rows` rows of `width` floats. */
CLINFER_API clinfer_status clinfer_buffer_softmax(clinfer_buffer *x, size_t rows, size_t width,
                                                  clinfer_buffer *y, clinfer_error *error);
/* y = x / sqrt(mean(x^2) + epsilon) * weight */
CLINFER_API clinfer_status clinfer_buffer_rms_norm(clinfer_buffer *x, size_t rows, size_t width,
                                                   clinfer_buffer *weight, float epsilon,
                                                   clinfer_buffer *y, clinfer_error *error);
/* y = (x - mean(x)) / sqrt(variance(x) + epsilon) * weight + bias, where `bias` may be NULL */
CLINFER_API clinfer_status clinfer_buffer_layer_norm(clinfer_buffer *x, size_t rows, size_t width,
                                                     clinfer_buffer *weight, clinfer_buffer *bias,
                                                     float epsilon, clinfer_buffer *y,
                                                     clinfer_error *error);

typedef enum clinfer_activation {
    CLINFER_RELU,
    CLINFER_SIGMOID,
    CLINFER_TANH,
    CLINFER_SILU,
    CLINFER_GELU,
    CLINFER_GELU_TANH
} clinfer_activation;

CLINFER_API clinfer_status clinfer_buffer_activate(clinfer_activation activation, clinfer_buffer *x,
                                                   size_t count, clinfer_buffer *y,
                                                   clinfer_error *error);

#ifdef __cplusplus
}
#endif

#endif
