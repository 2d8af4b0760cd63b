#include "graph/define.h"

static size_t positive_part(ptrdiff_t amount)
{
    return amount > 0 ? (size_t)amount : 0;
}

static size_t negative_part(ptrdiff_t amount)
{
    return amount < 0 ? -(size_t)amount : 0;
}

static struct tensor *pad_axis(struct graph *graph, struct tensor *x, size_t axis, size_t after,
                               struct pad_params pad)
{
    struct shape shape = x->shape;
    struct node node = {
        .op = OP_PAD, .params = {.along = along_axis(&shape, axis), .pad = pad}, .in = {x}};
    if (!size_add(shape.sizes[axis], pad.before + after, &shape.sizes[axis]))
        return graph_refuse(graph, "pad", "the result is too large");
    if (shape_count(&x->shape) > 0)
        return graph_append_unless_empty(graph, x->type, shape, &node);
    if (pad.mode != PAD_CONSTANT && x->shape.sizes[axis] == 0)
        return graph_refuse(graph, "pad", "an empty axis has no values to repeat");
    return graph_fill(graph, x->type, shape, pad.value);
}

struct tensor *graph_pad(struct graph *graph, struct tensor *x, const ptrdiff_t *before,
                         const ptrdiff_t *after, enum pad_mode mode, float value)
{
    if (!graph_accepts(graph, "pad", x))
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
        struct pad_params pad = {
            .before = positive_part(before[axis]), .mode = mode, .value = value};
        if (pad.before || after[axis] > 0)
            x = pad_axis(graph, x, axis, positive_part(after[axis]), pad);
    }
    return x;
}

/* The position that the result's `index` shows, or SIZE_MAX for the constant. */
static size_t pad_source(const struct pad_params *pad, size_t length, size_t index)
{
    size_t before = pad->before;
    if (index >= before && index - before < length)
        return index - before;
    if (pad->mode == PAD_CONSTANT)
        return SIZE_MAX;
    if (pad->mode == PAD_EDGE || length <= 1)
        return index < before ? 0 : length - 1;
    size_t period = pad->mode == PAD_WRAP ? length : 2 * (length - 1);
    size_t phase = (index + period - before % period) % period;
    return phase < length ? phase : period - phase;
}

static void reference(const struct node *node, const struct operands *operands)
{
    const struct pad_params *pad = &node->params.pad;
    const struct along along = node->params.along;
    size_t length = shape_count(&node->out[0]->shape) / along.outer / along.inner, to = 0;
    for (size_t slab = 0; slab < along.outer; slab++) {
        for (size_t position = 0, run; position < length; position += run) {
            size_t source = pad_source(pad, along.length, position);
            run = position == pad->before ? along.length : 1;
            for (size_t index = 0; source == SIZE_MAX && index < along.inner; index++)
                wide_store(node->out[0]->type, operands->out[0], to + index, pad->value);
            if (source != SIZE_MAX)
                copy_values(node, operands, to, 0, (slab * along.length + source) * along.inner,
                            run * along.inner);
            to += run * along.inner;
        }
    }
}

static struct tensor *make_example(struct example *example)
{
    ptrdiff_t before[3] = {0}, after[3] = {0};
    size_t axis = example->extent.variety % 3;
    before[axis] = 7;
    after[axis] = 4;
    return graph_pad(
        &example->graph,
        example_any_type(example, SHAPE(3, example->extent.rows, example->extent.width)), before,
        after, (enum pad_mode)(example->extent.variety / PLAIN_TYPES), 3);
}

const struct op_traits pad_op = {
    .name = "pad",
    .required = {[IN_X] = true},
    .reference = reference,
    FORMS({.op = OP_PAD, .varieties = PLAIN_TYPES * (PAD_WRAP + 1)}),
    .example = make_example,
};
