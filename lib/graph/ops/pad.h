/* X -> X padded along one axis */
#pragma once

#include "graph/ports.h"

enum pad_mode {
    PAD_CONSTANT,
    PAD_REFLECT,
    PAD_EDGE,
    PAD_WRAP,
};

struct pad_params {
    size_t before;
    enum pad_mode mode;
    float value;
};

/* With an amount for each axis; a negative one crops. */
struct tensor *graph_pad(struct graph *graph, struct tensor *x, const ptrdiff_t *before,
                         const ptrdiff_t *after, enum pad_mode mode, float value);
