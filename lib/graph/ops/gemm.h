/* X (A), Y (B), BIAS?, RESIDUAL? -> the fp32 or f64 products that `gemm` describes. Any operand may
 * be a weight, a state, an input or a temporary. Weights of other types go through OP_MATMUL. */
#pragma once

#include "graph/ports.h"

/* Matrices within a tensor, whatever its shape. Counted in values, entry (i, j) of matrix (p, q) is
 * at offset + p * batch[0] + q * batch[1] + i * row + j * column. A step of 0 repeats. */
struct matrix_view {
    uint32_t offset, row, column, batch[2];
};

/* For each of batches[0] * batches[1] matrices, with A [m, k], B [k, n] and the rest [m, n]:
 * out = activation(alpha * A B + bias) + beta * residual. With beta 0 no residual is read. */
struct gemm_params {
    uint32_t m, n, k, batches[2];
    float alpha, beta;
    struct matrix_view a, b, residual, out;
};

static inline size_t gemm_matrices(const struct gemm_params *gemm)
{
    return (size_t)gemm->batches[0] * gemm->batches[1];
}

static inline size_t gemm_place(const struct gemm_params *gemm, const struct matrix_view *view,
                                size_t matrix, size_t row, size_t column)
{
    return view->offset + matrix / gemm->batches[1] * view->batch[0] +
           matrix % gemm->batches[1] * view->batch[1] + row * view->row + column * view->column;
}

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
 * to the result. Leading axes broadcast too: with a residual, in at most two runs with distinct
 * steps. `alpha` and `beta` must be set; 1 leaves a term as it is. */
struct product_options {
    bool transpose_a, transpose_b;
    float alpha, beta; /* of the product, and of the residual */
    struct epilogue epilogue;
};

struct tensor *graph_product(struct graph *graph, struct tensor *a, struct tensor *b,
                             const struct product_options *product);

/* For backends: whether it adds beta times what its result held. */
bool gemm_accumulates(const struct node *node);
