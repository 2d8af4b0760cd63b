/* X, WEIGHT, BIAS?, RESIDUAL? -> the fp32 convolution that `sliding` describes, plus the bias; then
 * `activation` and the residual */
#pragma once

#include "graph/windows.h"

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
