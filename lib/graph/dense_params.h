/* The parameters of OP_GEMM, OP_CONV and OP_POOL. Every field is four bytes wide. */
#pragma once

#include <stdint.h>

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

/* Tap t of output i reads input i * stride + t * dilation - before. A transposed convolution swaps
 * the roles: tap t of input i adds to output i * stride + t * dilation - before. */
struct window_axis {
    uint32_t size, stride, dilation;
    uint32_t before, after; /* padding; if transposed, what is cut off */
    uint32_t extra;         /* transposed only: outputs added at the end */
};

enum pool_kind {
    POOL_MAX,
    POOL_AVERAGE,        /* of the values under the window */
    POOL_AVERAGE_PADDED, /* in which padding counts as zeros */
};

struct window_params {
    struct window_axis axes[2]; /* down, then across; in one dimension the first has size 1 */
    uint32_t groups, transposed;
    uint32_t rectify_input;
    float input_slope;
    enum pool_kind pool;
    uint32_t round_up;
};
