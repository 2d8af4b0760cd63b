/* A convolution as matrix products, one for each image and group: a row for each filter, a column
 * for each pixel of the result, and a term for each tap of each channel. */
#pragma once

#include "backend/cpu/strips.h"
#include "graph/graph.h"

struct conv_axis {
    size_t taps, stride, dilation, inputs, outputs;
    ptrdiff_t origin; /* the input under the first tap of output 0 */
};

struct conv_job {
    struct strip_job job;
    struct conv_axis down, across;
    size_t groups, channels; /* in a group */
    const float *packed;     /* or NULL: the same as [groups, runs of depth_step, a packed A] */
    const float *filters;    /* [groups, rows, depth] */
};

/* The node's convolution, as if it were not transposed and had no result to write. */
struct conv_job conv_describe(const struct call *call);
/* Call after setting the rows, `filters` and `finish`. Returns false when out of memory. */
bool conv_run(struct conv_job *conv);
/* By the scalar definition, for the rare shapes that strips do not serve. */
bool conv_run_plainly(const struct call *call);
/* The bias and residual for the result's values from `pixel` of `plane` on. */
struct finish conv_finish(const struct call *call, size_t plane, size_t pixel);
/* Where entry (row, column) of a packed A lies. */
static inline size_t packed_place(size_t row, size_t column, size_t depth)
{
    return (row / HELD_ROWS * depth + column) * HELD_ROWS + row % HELD_ROWS;
}

bool cpu_conv_transposed(struct call *call);
/* Once they are rearranged, the pages of their file are no longer needed. */
void conv_release_filters(const struct call *call);
bool winograd_suits(const struct node *node);
bool cpu_conv_winograd(struct call *call);
