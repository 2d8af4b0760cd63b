#include "graph/define.h"

static struct tensor *scatter(struct graph *graph, struct tensor *x, struct tensor *indices,
                              struct tensor *updates, struct lookup chosen)
{
    if (!graph_accepts(graph, "scatter", updates))
        return NULL;
    if (updates->type != x->type || !shape_equal(&updates->shape, &chosen.shape))
        return graph_refuse(graph, "scatter", "the updates do not match the input and the indices");
    if (shape_count(&updates->shape) == 0)
        return x;
    struct walk *walk = &chosen.indexing.walk;
    walk->views[2] = view_broadcast(&walk->shape, &walk->shape);
    return graph_append_unless_empty(graph, x->type, x->shape,
                                     &(struct node){.op = OP_SCATTER,
                                                    .params.indexing = chosen.indexing,
                                                    .in = {x, indices, updates}});
}

struct tensor *graph_scatter_elements(struct graph *graph, struct tensor *x, struct tensor *indices,
                                      struct tensor *updates, size_t axis)
{
    return scatter(graph, x, indices, updates, lookup_elements(graph, "scatter", x, indices, axis));
}

struct tensor *graph_scatter_nd(struct graph *graph, struct tensor *x, struct tensor *indices,
                                struct tensor *updates)
{
    return scatter(graph, x, indices, updates, lookup_tuples(graph, "scatter", x, indices, 0));
}

static void reference(const struct node *node, const struct operands *operands)
{
    copy_values(node, operands, 0, 0, 0, shape_count(&node->out[0]->shape));
    struct walker at = walker_start(&node->params.indexing.walk, node);
    size_t count = shape_count(&at.walk.shape), run = walker_run(&at);
    for (; at.index < count; walker_advance(&at, run)) {
        bool inside = true;
        size_t offset = indexed_offset(node, operands->in[1], (size_t)at.places[1], &inside);
        if (inside)
            copy_values(node, operands, (size_t)at.places[0] + offset, 2, at.index, run);
    }
}

static struct tensor *make_example(struct example *example)
{
    size_t rows = example->extent.rows, width = example->extent.width;
    struct tensor *x = example_any_type(example, SHAPE(rows, width));
    if (example->extent.variety < 3)
        return graph_scatter_elements(&example->graph, x,
                                      example_indices(example, SHAPE(rows, width - 2), width),
                                      example_any_type(example, SHAPE(rows, width - 2)), 1);
    return graph_scatter_nd(&example->graph, x, example_indices(example, SHAPE(rows - 1, 1), rows),
                            example_any_type(example, SHAPE(rows - 1, width)));
}

const struct op_traits scatter_op = {
    .name = "scatter",
    .required = {[IN_X] = true, [IN_Y] = true},
    .infer = infer_indexed,
    .reference = reference,
    FORMS({.op = OP_SCATTER, .varieties = 5}),
    .example = make_example,
};
