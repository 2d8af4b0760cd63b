/* What the ops along one axis of an f32 or f64 tensor share. */
#pragma once

#include "graph/define.h"

/* One run of values along the axis. */
struct line {
    enum type type;
    const void *values;
    size_t start, step, length;
};

static inline struct line line_of(const struct node *node, const struct operands *operands,
                                  size_t number)
{
    const struct along *along = &node->params.along;
    size_t start = number / along->inner * along->length * along->inner + number % along->inner;
    return (struct line){node->in[0]->type, operands->in[0], start, along->inner, along->length};
}

static inline double line_at(const struct line *line, size_t index)
{
    return wide_load(line->type, line->values, line->start + index * line->step);
}

static inline void line_store(const struct line *line, void *out, size_t index, double value)
{
    wide_store(line->type, out, line->start + index * line->step, value);
}

static inline size_t count_lines(const struct node *node)
{
    return node->params.along.outer * node->params.along.inner;
}

static inline size_t line_extreme(enum reduction reduction, const struct line *x)
{
    bool last = reduction >= REDUCE_LAST_ARG_MAX;
    bool largest =
        reduction == REDUCE_MAX || reduction == REDUCE_ARG_MAX || reduction == REDUCE_LAST_ARG_MAX;
    size_t best = 0;
    for (size_t index = 1; index < x->length; index++) {
        double value = line_at(x, index), held = line_at(x, best);
        bool ties = value == held || (isnan(value) && isnan(held));
        if (ties ? last : isnan(value) || (largest ? value > held : value < held))
            best = index;
    }
    return best;
}

/* Gives the node its input and axis, and a result of the same shape. */
static inline struct tensor *append_along(struct graph *graph, struct tensor *x, size_t axis,
                                          struct node *node)
{
    const char *name = op_traits(node->op)->name;
    if (!graph_accepts_reals(graph, name, x) || !graph_accepts_axis(graph, name, x, axis))
        return NULL;
    node->in[IN_X] = x;
    node->params.along = along_axis(&x->shape, axis);
    return graph_append_unless_empty(graph, x->type, x->shape, node);
}

/* Each option has examples whose lines are long or short, and rows or columns. */
#define LINE_VARIETIES 4

static inline struct tensor *example_lines(struct example *example, double low, double high,
                                           size_t *axis)
{
    const struct extent *extent = &example->extent;
    *axis = 1 + extent->variety % 2;
    return example_reals(example,
                         extent->variety / 2 % 2 ? SHAPE(2, extent->width, extent->rows)
                                                 : SHAPE(2, extent->rows, extent->width),
                         low, high);
}
