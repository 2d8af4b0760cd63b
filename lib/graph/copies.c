/* The builders of the OP_MAP nodes that have no program: strided copies. */
#include "graph/define.h"

static struct tensor *append_copy(struct graph *graph, struct tensor *x, struct shape shape,
                                  const struct walk *walk)
{
    return graph_append_unless_empty(
        graph, x->type, shape, &(struct node){.op = OP_MAP, .params.map.walk = *walk, .in = {x}});
}

/* A copy of `x` as the walk sees it, or an alias if that is all of it in order. */
static struct tensor *copy_view(struct graph *graph, struct tensor *x, struct shape shape,
                                const struct walk *walk)
{
    if (shape_count(&shape) == shape_count(&x->shape) && walk->views[0].offset == 0 &&
        view_is_dense(&walk->views[0], &walk->shape))
        return graph_reshape(graph, x, shape);
    return append_copy(graph, x, shape, walk);
}

static struct walk walk_over(const struct tensor *x)
{
    return (struct walk){x->shape, {view_broadcast(&x->shape, &x->shape)}};
}

struct tensor *graph_fresh(struct graph *graph, struct tensor *x)
{
    if (!graph_accepts(graph, "copy", x))
        return NULL;
    if (tensor_is_unclaimed(x))
        return x;
    struct walk walk = walk_over(x);
    return append_copy(graph, x, x->shape, &walk);
}

struct tensor *graph_transpose(struct graph *graph, struct tensor *x, const size_t *order)
{
    if (!graph_accepts(graph, "transpose", x))
        return NULL;
    const struct walk whole = walk_over(x);
    struct walk walk = whole;
    uint32_t seen = 0;
    for (size_t axis = 0; axis < x->shape.rank; axis++) {
        if (order[axis] >= x->shape.rank || seen >> order[axis] & 1)
            return graph_refuse(graph, "transpose", "the order does not name each axis once");
        seen |= 1U << order[axis];
        walk.shape.sizes[axis] = x->shape.sizes[order[axis]];
        walk.views[0].strides[axis] = whole.views[0].strides[order[axis]];
    }
    return copy_view(graph, x, walk.shape, &walk);
}

static bool range_fits(const struct range *range, size_t size)
{
    size_t distance = range->step < 0 ? -(size_t)range->step : (size_t)range->step, reach;
    return range->count == 0 ||
           (range->start < size && size_multiply(range->count - 1, distance, &reach) &&
            reach <= (range->step < 0 ? range->start : size - 1 - range->start));
}

struct tensor *graph_slice(struct graph *graph, struct tensor *x, const struct range *ranges)
{
    if (!graph_accepts(graph, "slice", x))
        return NULL;
    struct walk walk = walk_over(x);
    struct view *view = &walk.views[0];
    for (size_t axis = 0; axis < x->shape.rank; axis++) {
        const struct range *range = &ranges[axis];
        if (!range_fits(range, x->shape.sizes[axis]))
            return graph_refuse(graph, "slice", "a range leaves the input");
        walk.shape.sizes[axis] = range->count;
        view->offset += range->count ? (ptrdiff_t)range->start * view->strides[axis] : 0;
        view->strides[axis] *= range->count > 1 ? range->step : 0;
    }
    return copy_view(graph, x, walk.shape, &walk);
}

struct tensor *graph_narrow(struct graph *graph, struct tensor *x, size_t axis, size_t start,
                            size_t count)
{
    if (!graph_accepts_axis(graph, "slice", x, axis))
        return NULL;
    struct range ranges[MAX_RANK] = {0};
    for (size_t other = 0; other < x->shape.rank; other++)
        ranges[other] = (struct range){0, x->shape.sizes[other], 1};
    ranges[axis] = (struct range){start, count, 1};
    return graph_slice(graph, x, ranges);
}

struct tensor *graph_expand(struct graph *graph, struct tensor *x, struct shape shape)
{
    if (!graph_accepts(graph, "expand", x))
        return NULL;
    struct walk walk = {0};
    if (shape.rank > MAX_RANK || !shape_broadcast(&x->shape, &shape, &walk.shape))
        return graph_refuse(graph, "expand", "the input does not broadcast to the shape");
    walk.views[0] = view_broadcast(&x->shape, &walk.shape);
    return copy_view(graph, x, walk.shape, &walk);
}

struct tensor *graph_tile(struct graph *graph, struct tensor *x, const size_t *repeats)
{
    if (!graph_accepts(graph, "tile", x))
        return NULL;
    for (size_t axis = x->shape.rank; x && axis-- > 0;) {
        struct along along = along_axis(&x->shape, axis);
        size_t run = along.length * along.inner;
        struct shape shape = x->shape;
        if (!size_multiply(along.length, repeats[axis], &shape.sizes[axis]))
            return graph_refuse(graph, "tile", "the result is too large");
        struct walk walk = {SHAPE(along.outer, repeats[axis], run), {{0, {(ptrdiff_t)run, 0, 1}}}};
        x = copy_view(graph, x, shape, &walk);
    }
    return x;
}
