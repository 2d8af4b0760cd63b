#include "graph/define.h"

struct ranked {
    float value;
    int32_t index;
};

struct tensor *graph_top_k(struct graph *graph, struct tensor *x, size_t count)
{
    return graph_append(
        graph, &(struct node){.op = OP_TOP_K, .params.count = (uint32_t)count, .in = {[IN_X] = x}});
}

static const char *infer(const struct node *node, struct results *results)
{
    const struct tensor *x = node->in[IN_X];
    if (!is_f32_matrix(x) || node->params.count == 0 || node->params.count > tensor_width(x))
        return "X is not an fp32 matrix with so many values in a row";
    produce(results, 0, TYPE_I32, SHAPE(tensor_rows(x), node->params.count, 2));
    return NULL;
}

static void reference(const struct node *node, const struct operands *operands)
{
    size_t width = tensor_width(node->in[IN_X]), count = node->params.count;
    for (size_t at = 0; at < shape_count(&node->in[IN_X]->shape); at++) {
        struct ranked *best = (struct ranked *)operands->out[0] + at / width * count;
        float x = float_at(operands->in[IN_X], at), value = isnan(x) ? -INFINITY : x + 0.0F;
        size_t place = size_min(at % width, count);
        for (; place > 0 && value > best[place - 1].value; place--)
            if (place < count)
                best[place] = best[place - 1];
        if (place < count)
            best[place] = (struct ranked){value, (int32_t)(at % width)};
    }
}

/* The last variety is too wide for one work-group. */
static struct tensor *make_example(struct example *example)
{
    const struct extent *extent = &example->extent;
    static const size_t counts[] = {1, TOP_K_MAX_COUNT, 9};
    struct shape shape =
        extent->variety < 2 ? SHAPE(extent->rows, extent->width) : SHAPE(2, extent->width + 6144);
    return graph_top_k(&example->graph, example_reals(example, shape, -90, 10),
                       size_min(counts[extent->variety], shape.sizes[1]));
}

const struct op_traits top_k_op = {
    .name = "top_k",
    .required = {[IN_X] = true},
    .infer = infer,
    .reference = reference,
    FORMS({.op = OP_TOP_K, .varieties = 3}),
    .example = make_example,
};
