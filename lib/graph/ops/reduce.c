#include "graph/lines.h"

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
    struct shape shape = x->shape;
    for (size_t axis = first; axis < end; axis++)
        shape.sizes[axis] = 1;
    if (shape_count(&x->shape) == 0)
        return reduce_nothing(graph, reduction, x->type, shape);
    struct node node = {.op = OP_REDUCE,
                        .params = {.along = along_axis(&shape, first), .reduction = reduction},
                        .in = {x}};
    node.params.along.length = shape_span(&x->shape, first, end);
    return graph_append_unless_empty(graph, reduction < REDUCE_ARG_MAX ? x->type : TYPE_I64, shape,
                                     &node);
}

struct tensor *graph_reduce(struct graph *graph, enum reduction reduction, struct tensor *x,
                            uint32_t axes, bool keep_axes)
{
    if (!graph_accepts_reals(graph, "reduce", x))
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

static void reference(const struct node *node, const struct operands *operands)
{
    enum reduction reduction = node->params.reduction;
    for (size_t line = 0; line < count_lines(node); line++) {
        const struct line x = line_of(node, operands, line);
        if (reduction >= REDUCE_ARG_MAX) {
            ((int64_t *)operands->out[0])[line] = (int64_t)line_extreme(reduction, &x);
            continue;
        }
        double total = line_at(&x, reduction >= REDUCE_MAX ? line_extreme(reduction, &x) : 0);
        for (size_t index = 1; reduction < REDUCE_MAX && index < x.length; index++) {
            double value = line_at(&x, index);
            total = reduction == REDUCE_PRODUCT ? total * value : total + value;
        }
        wide_store(x.type, operands->out[0], line,
                   reduction == REDUCE_MEAN ? total / (double)x.length : total);
    }
}

static struct tensor *make_example(struct example *example)
{
    size_t option = example->extent.variety / LINE_VARIETIES, axis;
    struct tensor *x = option == REDUCE_PRODUCT ? example_lines(example, 0.9, 1.1, &axis)
                                                : example_lines(example, -3, 5, &axis);
    return graph_reduce(&example->graph, (enum reduction)option, x, 1U << axis, true);
}

const struct op_traits reduce_op = {
    .name = "reduce",
    .required = {[IN_X] = true},
    .reference = reference,
    FORMS({.op = OP_REDUCE, .varieties = LINE_VARIETIES * (REDUCE_LAST_ARG_MIN + 1)}),
    .example = make_example,
};
