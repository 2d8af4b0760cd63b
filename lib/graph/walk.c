#include "graph/op.h"

#include <string.h>

size_t node_input_count(const struct node *node)
{
    size_t count = 0;
    while (count < ARRAY_INPUTS && node->in[count])
        count++;
    return count;
}

struct along along_axis(const struct shape *shape, size_t axis)
{
    return (struct along){shape_span(shape, 0, axis), shape->sizes[axis],
                          shape_span(shape, axis + 1, shape->rank)};
}

struct view view_broadcast(const struct shape *shape, const struct shape *whole)
{
    size_t strides[MAX_RANK];
    shape_strides(shape, whole, strides);
    struct view view = {0};
    for (size_t axis = 0; axis < whole->rank; axis++)
        view.strides[axis] = (ptrdiff_t)strides[axis];
    return view;
}

ptrdiff_t view_place(const struct view *view, const struct shape *shape, size_t index)
{
    ptrdiff_t place = view->offset;
    for (size_t axis = shape->rank; index && axis-- > 0; index /= shape->sizes[axis])
        place += (ptrdiff_t)(index % shape->sizes[axis]) * view->strides[axis];
    return place;
}

bool views_match(const struct view *a, const struct view *b, size_t rank)
{
    return a->offset == b->offset &&
           memcmp(a->strides, b->strides, rank * sizeof a->strides[0]) == 0;
}

bool view_is_dense(const struct view *view, const struct shape *shape)
{
    size_t step = 1;
    for (size_t axis = shape->rank; axis-- > 0; step *= shape->sizes[axis]) {
        if (shape->sizes[axis] != 1 && view->strides[axis] != (ptrdiff_t)step)
            return false;
    }
    return true;
}

struct walk walk_merged(const struct walk *walk, size_t views)
{
    struct walk merged = {0};
    size_t rank = 0;
    for (size_t axis = 0; axis < walk->shape.rank; axis++) {
        size_t size = walk->shape.sizes[axis];
        if (size == 1)
            continue;
        bool joins = rank > 0;
        for (size_t view = 0; view < views && joins; view++)
            joins = merged.views[view].strides[rank - 1] ==
                    walk->views[view].strides[axis] * (ptrdiff_t)size;
        if (joins)
            merged.shape.sizes[rank - 1] *= size;
        else
            merged.shape.sizes[rank++] = size;
        for (size_t view = 0; view < views; view++)
            merged.views[view].strides[rank - 1] = walk->views[view].strides[axis];
    }
    if (rank == 0)
        merged.shape.sizes[rank++] = 1;
    merged.shape.rank = rank;
    for (size_t view = 0; view < views; view++)
        merged.views[view].offset = walk->views[view].offset;
    return merged;
}

/* The builders have checked their arguments; this guards the backends against their arithmetic. */
const char *walk_check(const struct walk *walk, const struct node *node)
{
    for (size_t port = 0; port < node_input_count(node); port++) {
        const struct view *view = &walk->views[port];
        ptrdiff_t low = view->offset, high = view->offset;
        for (size_t axis = 0; axis < walk->shape.rank; axis++) {
            ptrdiff_t reach = view->strides[axis] * ((ptrdiff_t)walk->shape.sizes[axis] - 1);
            *(reach < 0 ? &low : &high) += reach;
        }
        if (low < 0 || (size_t)high >= shape_count(&node->in[port]->shape))
            return "it would read outside an input";
    }
    return NULL;
}

struct walker walker_start(const struct walk *walk, const struct node *node)
{
    struct walker walker = {.count = node_input_count(node)};
    walker.walk = walk_merged(walk, walker.count);
    for (size_t port = 0; port < walker.count; port++) {
        walker.places[port] = walker.walk.views[port].offset;
        walker.steps[port] = walker.walk.views[port].strides[walker.walk.shape.rank - 1];
    }
    return walker;
}

void walker_advance(struct walker *walker, size_t columns)
{
    const struct walk *walk = &walker->walk;
    walker->index += columns;
    walker->column += columns;
    bool new_row = walker->column == shape_width(&walk->shape);
    walker->column = new_row ? 0 : walker->column;
    for (size_t port = 0; port < walker->count; port++)
        walker->places[port] = new_row ? view_place(&walk->views[port], &walk->shape, walker->index)
                                       : walker->places[port] + walker->steps[port];
}

size_t walker_run(const struct walker *walker)
{
    return walker->steps[0] == 1 && walker->steps[1] == 0 ? shape_width(&walker->walk.shape) : 1;
}
