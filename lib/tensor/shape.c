#include "tensor/shape.h"

#include <string.h>

bool shape_equal(const struct shape *a, const struct shape *b)
{
    return a->rank == b->rank && memcmp(a->sizes, b->sizes, a->rank * sizeof a->sizes[0]) == 0;
}

bool shape_bytes(const struct shape *shape, enum type type, size_t *bytes)
{
    const struct type_traits *traits = type_traits(type);
    if (shape->rank > MAX_RANK || shape_width(shape) % traits->block_values != 0)
        return false;
    size_t count = 1;
    for (size_t axis = 0; axis < shape->rank; axis++) {
        if (!size_multiply(count, shape->sizes[axis], &count))
            return false;
    }
    return size_multiply(count / traits->block_values, traits->block_bytes, bytes);
}

bool shape_broadcast(const struct shape *a, const struct shape *b, struct shape *out)
{
    *out = (struct shape){.rank = size_max(a->rank, b->rank)};
    for (size_t back = 0; back < out->rank; back++) {
        size_t in_a = shape_from_end(a, back), in_b = shape_from_end(b, back);
        if (in_a != in_b && in_a != 1 && in_b != 1)
            return false;
        out->sizes[out->rank - 1 - back] = in_a == 1 ? in_b : in_a;
    }
    return true;
}

bool shape_broadcasts_to(const struct shape *shape, const struct shape *whole)
{
    struct shape joint;
    return shape_broadcast(shape, whole, &joint) && shape_equal(&joint, whole);
}

void shape_strides(const struct shape *shape, const struct shape *whole, size_t strides[MAX_RANK])
{
    size_t step = 1;
    for (size_t back = 0; back < whole->rank; back++) {
        size_t size = shape_from_end(shape, back);
        strides[whole->rank - 1 - back] = size == 1 ? 0 : step;
        step *= size;
    }
}
