#include "graph/define.h"

static struct tensor *join(struct graph *graph, struct tensor *const parts[static ARRAY_INPUTS],
                           size_t axis)
{
    if (!parts[1])
        return parts[0];
    struct shape shape = parts[0]->shape;
    struct node node = {.op = OP_CONCAT,
                        .params.along = along_axis(&shape, axis),
                        .in = {parts[0], parts[1], parts[2], parts[3]}};
    for (size_t index = 1; index < ARRAY_INPUTS && parts[index]; index++)
        shape.sizes[axis] += parts[index]->shape.sizes[axis];
    return graph_append_unless_empty(graph, parts[0]->type, shape, &node);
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
    if (!graph_accepts_axis(graph, "concat", count ? parts[0] : NULL, axis))
        return NULL;
    size_t length = 0;
    for (size_t index = 0; index < count; index++) {
        if (!graph_accepts_axis(graph, "concat", parts[index], axis))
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

static void reference(const struct node *node, const struct operands *operands)
{
    size_t rows = node->params.along.outer, to = 0;
    for (size_t row = 0; row < rows; row++) {
        for (size_t port = 0; port < node_input_count(node); port++) {
            size_t width = shape_count(&node->in[port]->shape) / rows;
            copy_values(node, operands, to, port, row * width, width);
            to += width;
        }
    }
}

static struct tensor *make_example(struct example *example)
{
    size_t axis = example->extent.variety % 3, count = 2 + (example->extent.variety + 1) % 3;
    struct tensor *parts[ARRAY_INPUTS];
    for (size_t index = 0; index < count; index++) {
        struct shape shape = SHAPE(2, example->extent.rows, example->extent.width);
        shape.sizes[axis] = 1 + 2 * index;
        parts[index] = example_any_type(example, shape);
    }
    return graph_concat(&example->graph, parts, count, axis);
}

const struct op_traits concat_op = {
    .name = "concat",
    .required = {[IN_X] = true, [IN_Y] = true},
    .reference = reference,
    FORMS({.op = OP_CONCAT, .varieties = PLAIN_TYPES}),
    .example = make_example,
};
