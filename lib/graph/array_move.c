/* The builders that join, pad and index tensors. */
#include "graph/array_op.h"

static struct tensor *join(struct graph *graph, struct tensor *const parts[static ARRAY_INPUTS],
                           size_t axis)
{
    if (!parts[1])
        return parts[0];
    struct array_op array = {.type = parts[0]->type, .shape = parts[0]->shape};
    array.along = along_axis(&array.shape, axis);
    for (size_t index = 1; index < ARRAY_INPUTS && parts[index]; index++)
        array.shape.sizes[axis] += parts[index]->shape.sizes[axis];
    return array_append(graph, OP_CONCAT, &array, parts);
}

/* As a tree, so that no value is copied more than a few times. Empty parts give NULL. */
static struct tensor *join_all(struct graph *graph, struct tensor *const *parts, size_t count,
                               size_t axis)
{
    if (count == 1)
        return parts[0]->shape.sizes[axis] ? parts[0] : NULL;
    struct tensor *joined[ARRAY_INPUTS] = {0};
    size_t each = divide_up(count, ARRAY_INPUTS), ports = 0;
    for (size_t first = 0; first < count; first += each) {
        joined[ports] = join_all(graph, parts + first, size_min(each, count - first), axis);
        ports += joined[ports] != NULL;
    }
    return join(graph, joined, axis);
}

struct tensor *graph_concat(struct graph *graph, struct tensor *const *parts, size_t count,
                            size_t axis)
{
    if (!array_accepts_axis(graph, "concat", count ? parts[0] : NULL, axis))
        return NULL;
    size_t length = 0;
    for (size_t index = 0; index < count; index++) {
        if (!array_accepts_axis(graph, "concat", parts[index], axis))
            return NULL;
        struct shape shape = parts[index]->shape;
        if (!size_add(length, shape.sizes[axis], &length))
            return graph_refuse(graph, "concat", "the result is too large");
        shape.sizes[axis] = parts[0]->shape.sizes[axis];
        if (parts[index]->type != parts[0]->type || !shape_equal(&shape, &parts[0]->shape))
            return graph_refuse(graph, "concat", "the parts differ in type or along another axis");
    }
    struct tensor *joined = length ? join_all(graph, parts, count, axis) : parts[0];
    return latched(&graph->error) ? NULL : joined;
}

static size_t positive_part(ptrdiff_t amount)
{
    return amount > 0 ? (size_t)amount : 0;
}

static size_t negative_part(ptrdiff_t amount)
{
    return amount < 0 ? -(size_t)amount : 0;
}

static struct tensor *pad_axis(struct graph *graph, struct tensor *x, size_t axis, size_t after,
                               struct array_op array)
{
    array.type = x->type;
    array.shape = x->shape;
    array.along = along_axis(&x->shape, axis);
    if (!size_add(array.along.length, array.before + after, &array.shape.sizes[axis]))
        return graph_refuse(graph, "pad", "the result is too large");
    if (shape_count(&x->shape) > 0)
        return array_append(graph, OP_PAD, &array, INPUTS(x));
    if (array.mode != PAD_CONSTANT && array.along.length == 0)
        return graph_refuse(graph, "pad", "an empty axis has no values to repeat");
    return graph_fill(graph, x->type, array.shape, array.value);
}

struct tensor *graph_pad(struct graph *graph, struct tensor *x, const ptrdiff_t *before,
                         const ptrdiff_t *after, enum pad_mode mode, float value)
{
    if (!array_accepts(graph, "pad", x))
        return NULL;
    struct range kept[MAX_RANK] = {0};
    for (size_t axis = 0; axis < x->shape.rank; axis++) {
        size_t size = x->shape.sizes[axis], start = negative_part(before[axis]);
        if (start > size || negative_part(after[axis]) > size - start)
            return graph_refuse(graph, "pad", "more is cropped than exists");
        kept[axis] = (struct range){start, size - start - negative_part(after[axis]), 1};
    }
    size_t axis = x->shape.rank;
    for (x = graph_slice(graph, x, kept); x && axis-- > 0;) {
        struct array_op array = {
            .before = positive_part(before[axis]), .mode = mode, .value = value};
        if (array.before || after[axis] > 0)
            x = pad_axis(graph, x, axis, positive_part(after[axis]), array);
    }
    return x;
}

static bool accepts_indices(struct graph *graph, const char *what, const struct tensor *indices)
{
    return array_accepts(graph, what, indices) &&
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
static struct array_op by_tuples(const struct tensor *x, size_t axis, size_t depth, size_t count,
                                 bool batched)
{
    const struct shape *shape = &x->shape;
    size_t inner = shape_span(shape, axis + depth, shape->rank);
    struct array_op array = {.type = x->type, .indexing = {.depth = depth}};
    array.walk.shape = SHAPE(shape_span(shape, 0, axis), count, inner);
    array.walk.views[0] = (struct view){0, {(ptrdiff_t)shape_span(shape, axis, shape->rank), 0, 1}};
    array.walk.views[1] =
        (struct view){0, {batched ? (ptrdiff_t)(count * depth) : 0, (ptrdiff_t)depth, 0}};
    for (size_t index = 0; index < depth; index++) {
        array.indexing.limits[index] = shape->sizes[axis + index];
        array.indexing.steps[index] = shape_span(shape, axis + index + 1, shape->rank);
    }
    return array;
}

static bool by_elements(struct graph *graph, const char *what, const struct tensor *x,
                        const struct tensor *indices, size_t axis, struct array_op *array)
{
    if (!array_accepts_axis(graph, what, x, axis) || !accepts_indices(graph, what, indices))
        return false;
    bool fits = indices->shape.rank == x->shape.rank;
    for (size_t other = 0; fits && other < x->shape.rank; other++)
        fits = other == axis || indices->shape.sizes[other] <= x->shape.sizes[other];
    if (!fits)
        return graph_refuse(graph, what, "the indices do not fit inside the input");
    *array = by_tuples(x, axis, 1, 1, false);
    array->shape = indices->shape;
    array->walk = (struct walk){
        indices->shape,
        {view_broadcast(&x->shape, &x->shape), view_broadcast(&indices->shape, &indices->shape)}};
    array->walk.views[0].strides[axis] = 0;
    return true;
}

static bool by_rows_of_indices(struct graph *graph, const char *what, const struct tensor *x,
                               const struct tensor *indices, size_t batch_axes,
                               struct array_op *array)
{
    if (!array_accepts_axis(graph, what, x, batch_axes) || !accepts_indices(graph, what, indices))
        return false;
    const struct shape *shape = &indices->shape;
    size_t depth = shape_width(shape);
    bool fits = batch_axes < shape->rank && depth > 0 && depth <= x->shape.rank - batch_axes;
    for (size_t axis = 0; fits && axis < batch_axes; axis++)
        fits = shape->sizes[axis] == x->shape.sizes[axis];
    if (!fits)
        return graph_refuse(graph, what, "the indices do not match the input's axes");
    *array = by_tuples(x, batch_axes, depth, shape_span(shape, batch_axes, shape->rank - 1), true);
    append_sizes(&array->shape, shape, 0, shape->rank - 1);
    append_sizes(&array->shape, &x->shape, batch_axes + depth, x->shape.rank);
    return true;
}

static struct tensor *take(struct graph *graph, struct tensor *x, struct tensor *indices,
                           const struct array_op *array)
{
    if (shape_count(&x->shape) == 0 && shape_count(&array->walk.shape) > 0)
        return graph_refuse(graph, "take", "the input is empty");
    return array_append(graph, OP_TAKE, array, INPUTS(x, indices));
}

struct tensor *graph_take(struct graph *graph, struct tensor *x, struct tensor *indices,
                          size_t axis)
{
    if (!array_accepts_axis(graph, "take", x, axis) || !accepts_indices(graph, "take", indices))
        return NULL;
    struct array_op array = by_tuples(x, axis, 1, shape_count(&indices->shape), false);
    append_sizes(&array.shape, &x->shape, 0, axis);
    append_sizes(&array.shape, &indices->shape, 0, indices->shape.rank);
    append_sizes(&array.shape, &x->shape, axis + 1, x->shape.rank);
    if (!tensor_is_known_scalar(indices) || shape_count(&x->shape) == 0)
        return take(graph, x, indices, &array);
    /* One known index is a slice, which fuses and needs no upload. */
    struct node known = {.in = {x, indices}, .array = &array};
    size_t start =
        indexed_offset(&known, tensor_root(indices)->data, 0, NULL) / array.indexing.steps[0];
    return graph_reshape(graph, graph_narrow(graph, x, axis, start, 1), array.shape);
}

struct tensor *graph_take_elements(struct graph *graph, struct tensor *x, struct tensor *indices,
                                   size_t axis)
{
    struct array_op array = {0};
    return by_elements(graph, "take", x, indices, axis, &array) ? take(graph, x, indices, &array)
                                                                : NULL;
}

struct tensor *graph_take_nd(struct graph *graph, struct tensor *x, struct tensor *indices,
                             size_t batch_axes)
{
    struct array_op array = {0};
    return by_rows_of_indices(graph, "take", x, indices, batch_axes, &array)
               ? take(graph, x, indices, &array)
               : NULL;
}

/* `array` is that of the take which would read the updates back. */
static struct tensor *scatter(struct graph *graph, struct tensor *x, struct tensor *indices,
                              struct tensor *updates, struct array_op *array)
{
    if (!array_accepts(graph, "scatter", updates))
        return NULL;
    if (updates->type != x->type || !shape_equal(&updates->shape, &array->shape))
        return graph_refuse(graph, "scatter", "the updates do not match the input and the indices");
    if (shape_count(&updates->shape) == 0)
        return x;
    array->shape = x->shape;
    array->walk.views[2] = view_broadcast(&array->walk.shape, &array->walk.shape);
    return array_append(graph, OP_SCATTER, array, INPUTS(x, indices, updates));
}

struct tensor *graph_scatter_elements(struct graph *graph, struct tensor *x, struct tensor *indices,
                                      struct tensor *updates, size_t axis)
{
    struct array_op array = {0};
    return by_elements(graph, "scatter", x, indices, axis, &array)
               ? scatter(graph, x, indices, updates, &array)
               : NULL;
}

struct tensor *graph_scatter_nd(struct graph *graph, struct tensor *x, struct tensor *indices,
                                struct tensor *updates)
{
    struct array_op array = {0};
    return by_rows_of_indices(graph, "scatter", x, indices, 0, &array)
               ? scatter(graph, x, indices, updates, &array)
               : NULL;
}
