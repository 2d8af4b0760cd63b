/* The builders of reductions, softmax, cumulative sums and random numbers. */
#include "graph/array_op.h"

#include <math.h>

static bool accepts_reals(struct graph *graph, const char *what, const struct tensor *x)
{
    return array_accepts(graph, what, x) && (x->type == TYPE_F32 || x->type == TYPE_F64 ||
                                             graph_refuse(graph, what, "the input is not fp32"));
}

static struct tensor *reduce_nothing(struct graph *graph, enum reduction reduction, enum type type,
                                     struct shape shape)
{
    static const float identities[] = {[REDUCE_SUM] = 0,
                                       [REDUCE_MEAN] = NAN,
                                       [REDUCE_PRODUCT] = 1,
                                       [REDUCE_MAX] = -INFINITY,
                                       [REDUCE_MIN] = INFINITY};
    if (reduction < REDUCE_ARG_MAX)
        return graph_fill(graph, type, shape, identities[reduction]);
    return shape_count(&shape) ? graph_refuse(graph, "reduce", "the axis is empty")
                               : graph_temporary(graph, TYPE_I64, shape);
}

/* Reduces the axes from `first` up to `end` as one, and keeps them. */
static struct tensor *reduce_run(struct graph *graph, enum reduction reduction, struct tensor *x,
                                 size_t first, size_t end)
{
    struct array_op array = {.type = reduction < REDUCE_ARG_MAX ? x->type : TYPE_I64,
                             .shape = x->shape,
                             .reduction = reduction};
    for (size_t axis = first; axis < end; axis++)
        array.shape.sizes[axis] = 1;
    array.along = along_axis(&array.shape, first);
    array.along.length = shape_span(&x->shape, first, end);
    if (shape_count(&x->shape) == 0)
        return reduce_nothing(graph, reduction, x->type, array.shape);
    return array_append(graph, OP_REDUCE, &array, INPUTS(x));
}

struct tensor *graph_reduce(struct graph *graph, enum reduction reduction, struct tensor *x,
                            uint32_t axes, bool keep_axes)
{
    if (!accepts_reals(graph, "reduce", x))
        return NULL;
    const struct shape whole = x->shape;
    if (axes >> whole.rank)
        return graph_refuse(graph, "reduce", "the input has no such axis");
    if (reduction >= REDUCE_ARG_MAX && __builtin_popcount(axes) != 1)
        return graph_refuse(graph, "reduce", "a position is found along one axis");
    for (size_t end = whole.rank; x && end > 0; end--) {
        size_t first = end;
        while (first > 0 && axes >> (first - 1) & 1)
            first--;
        if (first < end) {
            x = reduce_run(graph, reduction, x, first, end);
            end = first + 1;
        }
    }
    struct shape rest = {0};
    for (size_t axis = 0; axis < whole.rank; axis++) {
        if (!(axes >> axis & 1))
            rest.sizes[rest.rank++] = whole.sizes[axis];
    }
    return keep_axes ? x : graph_reshape(graph, x, rest);
}

static struct tensor *append_along(struct graph *graph, enum op op, struct tensor *x, size_t axis,
                                   struct array_op array)
{
    const char *name = op_traits(op)->name;
    if (!accepts_reals(graph, name, x) || !array_accepts_axis(graph, name, x, axis))
        return NULL;
    array.type = x->type;
    array.shape = x->shape;
    array.along = along_axis(&x->shape, axis);
    return array_append(graph, op, &array, INPUTS(x));
}

struct tensor *graph_softmax(struct graph *graph, struct tensor *x, size_t axis)
{
    return append_along(graph, OP_SOFTMAX, x, axis, (struct array_op){.logarithm = false});
}

struct tensor *graph_log_softmax(struct graph *graph, struct tensor *x, size_t axis)
{
    return append_along(graph, OP_SOFTMAX, x, axis, (struct array_op){.logarithm = true});
}

struct tensor *graph_cumulative_sum(struct graph *graph, struct tensor *x, size_t axis,
                                    bool exclusive, bool reverse)
{
    return append_along(graph, OP_SCAN, x, axis,
                        (struct array_op){.exclusive = exclusive, .reverse = reverse});
}

struct tensor *graph_random(struct graph *graph, enum distribution distribution, struct shape shape,
                            struct tensor *seed, uint32_t stream)
{
    if (!array_accepts(graph, "random", seed))
        return NULL;
    if (seed->type != TYPE_I32 || shape_count(&seed->shape) != 2)
        return graph_refuse(graph, "random", "the seed is not two 32-bit integers");
    struct array_op array = {
        .type = TYPE_F32, .shape = shape, .distribution = distribution, .stream = stream};
    return array_append(graph, OP_RANDOM, &array, INPUTS(seed));
}
