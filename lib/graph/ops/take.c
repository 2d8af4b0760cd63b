#include "graph/define.h"

#include "base/random.h"

static bool accepts_indices(struct graph *graph, const char *what, const struct tensor *indices)
{
    return graph_accepts(graph, what, indices) &&
           (indices->type == TYPE_I32 || indices->type == TYPE_I64 ||
            graph_refuse(graph, what, "the indices are not integers"));
}

/* Appends sizes `first` to `end` of `from`. The rank may pass MAX_RANK, which is refused later. */
static void append_sizes(struct shape *shape, const struct shape *from, size_t first, size_t end)
{
    for (size_t axis = first; axis < end; axis++, shape->rank++) {
        if (shape->rank < MAX_RANK)
            shape->sizes[shape->rank] = from->sizes[axis];
    }
}

/* Each of `count` tuples of indices chooses along `depth` axes of `x` from `axis` on. With
 * `batched`, the axes before have their own tuples. */
static struct lookup by_tuples(const struct tensor *x, size_t axis, size_t depth, size_t count,
                               bool batched)
{
    const struct shape *shape = &x->shape;
    size_t inner = shape_span(shape, axis + depth, shape->rank);
    struct lookup chosen = {.indexing = {.depth = depth}};
    chosen.indexing.walk.shape = SHAPE(shape_span(shape, 0, axis), count, inner);
    chosen.indexing.walk.views[0] =
        (struct view){0, {(ptrdiff_t)shape_span(shape, axis, shape->rank), 0, 1}};
    chosen.indexing.walk.views[1] =
        (struct view){0, {batched ? (ptrdiff_t)(count * depth) : 0, (ptrdiff_t)depth, 0}};
    for (size_t index = 0; index < depth; index++) {
        chosen.indexing.limits[index] = shape->sizes[axis + index];
        chosen.indexing.steps[index] = shape_span(shape, axis + index + 1, shape->rank);
    }
    return chosen;
}

struct lookup lookup_elements(struct graph *graph, const char *what, const struct tensor *x,
                              const struct tensor *indices, size_t axis)
{
    if (!graph_accepts_axis(graph, what, x, axis) || !accepts_indices(graph, what, indices))
        return (struct lookup){0};
    bool fits = indices->shape.rank == x->shape.rank;
    for (size_t other = 0; fits && other < x->shape.rank; other++)
        fits = other == axis || indices->shape.sizes[other] <= x->shape.sizes[other];
    if (!fits) {
        graph_refuse(graph, what, "the indices do not fit inside the input");
        return (struct lookup){0};
    }
    struct lookup chosen = by_tuples(x, axis, 1, 1, false);
    chosen.shape = indices->shape;
    chosen.indexing.walk = (struct walk){
        indices->shape,
        {view_broadcast(&x->shape, &x->shape), view_broadcast(&indices->shape, &indices->shape)}};
    chosen.indexing.walk.views[0].strides[axis] = 0;
    return chosen;
}

struct lookup lookup_tuples(struct graph *graph, const char *what, const struct tensor *x,
                            const struct tensor *indices, size_t batch_axes)
{
    if (!graph_accepts_axis(graph, what, x, batch_axes) || !accepts_indices(graph, what, indices))
        return (struct lookup){0};
    const struct shape *shape = &indices->shape;
    size_t depth = shape_width(shape);
    bool fits = batch_axes < shape->rank && depth > 0 && depth <= x->shape.rank - batch_axes;
    for (size_t axis = 0; fits && axis < batch_axes; axis++)
        fits = shape->sizes[axis] == x->shape.sizes[axis];
    if (!fits) {
        graph_refuse(graph, what, "the indices do not match the input's axes");
        return (struct lookup){0};
    }
    struct lookup chosen =
        by_tuples(x, batch_axes, depth, shape_span(shape, batch_axes, shape->rank - 1), true);
    append_sizes(&chosen.shape, shape, 0, shape->rank - 1);
    append_sizes(&chosen.shape, &x->shape, batch_axes + depth, x->shape.rank);
    return chosen;
}

static struct tensor *take(struct graph *graph, struct tensor *x, struct tensor *indices,
                           struct lookup chosen)
{
    if (latched(&graph->error))
        return NULL;
    if (shape_count(&x->shape) == 0 && shape_count(&chosen.indexing.walk.shape) > 0)
        return graph_refuse(graph, "take", "the input is empty");
    return graph_append_unless_empty(
        graph, x->type, chosen.shape,
        &(struct node){.op = OP_TAKE, .params.indexing = chosen.indexing, .in = {x, indices}});
}

struct tensor *graph_take(struct graph *graph, struct tensor *x, struct tensor *indices,
                          size_t axis)
{
    if (!graph_accepts_axis(graph, "take", x, axis) || !accepts_indices(graph, "take", indices))
        return NULL;
    struct lookup chosen = by_tuples(x, axis, 1, shape_count(&indices->shape), false);
    append_sizes(&chosen.shape, &x->shape, 0, axis);
    append_sizes(&chosen.shape, &indices->shape, 0, indices->shape.rank);
    append_sizes(&chosen.shape, &x->shape, axis + 1, x->shape.rank);
    if (!tensor_is_known_scalar(indices) || shape_count(&x->shape) == 0)
        return take(graph, x, indices, chosen);
    /* One known index is a slice, which fuses and needs no upload. */
    struct node known = {.params.indexing = chosen.indexing, .in = {x, indices}};
    size_t start =
        indexed_offset(&known, tensor_root(indices)->data, 0, NULL) / chosen.indexing.steps[0];
    return graph_reshape(graph, graph_narrow(graph, x, axis, start, 1), chosen.shape);
}

struct tensor *graph_take_elements(struct graph *graph, struct tensor *x, struct tensor *indices,
                                   size_t axis)
{
    return take(graph, x, indices, lookup_elements(graph, "take", x, indices, axis));
}

struct tensor *graph_take_nd(struct graph *graph, struct tensor *x, struct tensor *indices,
                             size_t batch_axes)
{
    return take(graph, x, indices, lookup_tuples(graph, "take", x, indices, batch_axes));
}

const char *infer_indexed(const struct node *node, struct results *results)
{
    (void)results;
    return walk_check(&node->params.indexing.walk, node);
}

size_t indexed_offset(const struct node *node, const void *indices, size_t place, bool *inside)
{
    const struct indexing *indexing = &node->params.indexing;
    size_t offset = 0;
    for (size_t axis = 0; axis < indexing->depth; axis++) {
        int64_t index = integer_at(node->in[IN_Y]->type, indices, place + axis);
        int64_t limit = (int64_t)indexing->limits[axis];
        index += index < 0 ? limit : 0;
        int64_t nearest = index < 0 ? 0 : index >= limit ? limit - 1 : index;
        if (inside && nearest != index)
            *inside = false;
        offset += (size_t)nearest * indexing->steps[axis];
    }
    return offset;
}

static void reference(const struct node *node, const struct operands *operands)
{
    struct walker at = walker_start(&node->params.indexing.walk, node);
    size_t count = shape_count(&at.walk.shape), run = walker_run(&at);
    for (; at.index < count; walker_advance(&at, run)) {
        size_t offset = indexed_offset(node, operands->in[1], (size_t)at.places[1], NULL);
        copy_values(node, operands, at.index, 0, (size_t)at.places[0] + offset, run);
    }
}

struct tensor *example_indices(struct example *example, struct shape shape, size_t limit)
{
    enum type type = example->extent.variety % 2 ? TYPE_I32 : TYPE_I64;
    struct tensor *indices = example_tensor(example, TENSOR_INPUT, type, shape);
    for (size_t index = 0; indices && index < shape_count(&shape); index++) {
        float place = (float)(limit - 1 - index % limit);
        const float spellings[] = {place, place - (float)limit, place, place, 1e9F, place, -1e9F};
        plain_store(type, (void *)indices->data, index,
                    spellings[random_next(&example->random) % COUNT_OF(spellings)]);
    }
    return indices;
}

static struct tensor *make_example(struct example *example)
{
    size_t rows = example->extent.rows, width = example->extent.width,
           axis = example->extent.variety % 3;
    struct tensor *x = example_any_type(example, SHAPE(3, rows, width));
    size_t limit = SHAPE(3, rows, width).sizes[axis];
    if (example->extent.variety < 4)
        return graph_take(&example->graph, x, example_indices(example, SHAPE(2, 5), limit), axis);
    if (example->extent.variety < 7)
        return graph_take_elements(
            &example->graph, x, example_indices(example, SHAPE(2, rows, width - 1), limit), axis);
    return graph_take_nd(&example->graph, x, example_indices(example, SHAPE(3, 9, 2), rows),
                         example->extent.variety % 2);
}

const struct op_traits take_op = {
    .name = "take",
    .required = {[IN_X] = true, [IN_Y] = true},
    .infer = infer_indexed,
    .reference = reference,
    FORMS({.op = OP_TAKE, .varieties = 9}),
    .example = make_example,
};
