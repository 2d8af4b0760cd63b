/* Builders for the dense fp32 ops: general products, convolutions and pooling. Any operand may be
 * a weight, a state, an input or a temporary. Weights of other types go through graph_matmul. */
#pragma once

#include "graph/graph.h"

/* What follows a product or a convolution. A zeroed one does nothing. */
struct epilogue {
    struct tensor *bias; /* a value for each column of a product, or each output channel */
    enum activation activation;
    float slope;             /* of ACTIVATION_LEAKY_RELU */
    struct tensor *residual; /* added after the activation, as in a transformer... */
    bool residual_first;     /* ...or before it, as in ResNet */
};

/* Matrices that lie one after another, each `rows` by `columns` in row-major order. */
struct matrix_view view_of_rows(size_t rows, size_t columns);
struct matrix_view view_transposed(struct matrix_view view);

/* The matrices of a product. A and B have the numbers of their ports. */
enum gemm_term {
    TERM_A = IN_X,
    TERM_B = IN_Y,
    TERM_RESIDUAL,
    TERM_OUT,
    TERMS,
};

static inline struct matrix_view *view_of_term(struct gemm_params *gemm, size_t term)
{
    return (struct matrix_view *[TERMS]){&gemm->a, &gemm->b, &gemm->residual, &gemm->out}[term];
}

/* Any product: see struct gemm_params, in which a batch size of 0 counts as 1. The result is a new
 * tensor of `shape`, which `params.out` must cover exactly. Or it is the caller's state `into`,
 * whose other values are left alone, and which takes the residual's place if there is none and
 * beta is not 0 (BLAS's C; `params.residual` is then ignored). */
struct gemm {
    struct tensor *a, *b;
    struct gemm_params params;
    struct epilogue epilogue;
    struct shape shape;
    struct tensor *into;
};

struct tensor *graph_gemm(struct graph *graph, const struct gemm *gemm);

/* NumPy's matmul, with transposes of the last two axes as in ONNX's Gemm. The residual broadcasts
 * to the result. Leading axes broadcast too, if that leaves at most two runs of them with distinct
 * steps. `alpha` and `beta` must be set; 1 leaves a term as it is. */
struct product {
    bool transpose_a, transpose_b;
    float alpha, beta; /* of the product, and of the residual */
    struct epilogue epilogue;
};

struct tensor *graph_product(struct graph *graph, struct tensor *a, struct tensor *b,
                             const struct product *product);

/* In the next two, X is [images, channels, length] or [images, channels, height, width], and
 * `axes` has an entry for each axis after the channels. A stride or dilation of 0 counts as 1. */

/* WEIGHT is [outputs, channels / groups, size...], or if transposed
 * [channels, outputs / groups, size...]. The axes' sizes are taken from it. */
struct convolution {
    struct tensor *weight;
    struct window_axis axes[2];
    uint32_t groups; /* 0 counts as 1 */
    bool transposed;
    bool rectify_input; /* X first goes through a leaky ReLU of `input_slope` */
    float input_slope;
    struct epilogue epilogue; /* its residual has the result's shape */
};

struct tensor *graph_conv(struct graph *graph, struct tensor *x,
                          const struct convolution *convolution);

struct pooling {
    enum pool_kind kind;
    struct window_axis axes[2];
    bool round_up; /* ceil mode: a last window may hang over the end if it starts before the pad */
};

struct tensor *graph_pool(struct graph *graph, struct tensor *x, const struct pooling *pooling);

/* For backends: the sizes of an OP_CONV or OP_POOL node, with a height of 1 in one dimension. */
struct image_sizes {
    size_t images, channels, height, width;
};

struct image_sizes image_sizes_of(const struct tensor *tensor);

/* For backends: whether an OP_GEMM adds beta times what its result held. */
static inline bool gemm_accumulates(const struct node *node)
{
    return !node->in[IN_RESIDUAL] && node->params.gemm.beta != 0;
}
