/* Dense row-major shapes: the outermost size first, the row length last. */
#pragma once

#include "base/sizes.h"
#include "tensor/type.h"

#define MAX_RANK 8

struct shape {
    size_t rank;
    size_t sizes[MAX_RANK];
};

#define SHAPE(...) ((struct shape){COUNT_OF(((size_t[]){__VA_ARGS__})), {__VA_ARGS__}})

/* The size `back` axes before the last, which is 1 beyond the first. */
static inline size_t shape_from_end(const struct shape *shape, size_t back)
{
    return back < shape->rank ? shape->sizes[shape->rank - 1 - back] : 1;
}

/* The values under the axes from `first` up to `end`. */
static inline size_t shape_span(const struct shape *shape, size_t first, size_t end)
{
    size_t product = 1;
    for (size_t axis = first; axis < end; axis++)
        product *= shape->sizes[axis];
    return product;
}

static inline size_t shape_width(const struct shape *shape)
{
    return shape_from_end(shape, 0);
}

/* The product of all sizes but the last. */
static inline size_t shape_rows(const struct shape *shape)
{
    return shape->rank ? shape_span(shape, 0, shape->rank - 1) : 1;
}

static inline size_t shape_count(const struct shape *shape)
{
    return shape_rows(shape) * shape_width(shape);
}

bool shape_equal(const struct shape *a, const struct shape *b);
/* False if the size overflows or a row is not a whole number of blocks. */
bool shape_bytes(const struct shape *shape, enum type type, size_t *bytes);
/* NumPy's rule. False if the shapes do not broadcast. */
bool shape_broadcast(const struct shape *a, const struct shape *b, struct shape *out);
bool shape_broadcasts_to(const struct shape *shape, const struct shape *whole);
/* The step in `shape` for each axis of `whole`, which it broadcasts to: 0 where it repeats. */
void shape_strides(const struct shape *shape, const struct shape *whole, size_t strides[MAX_RANK]);
