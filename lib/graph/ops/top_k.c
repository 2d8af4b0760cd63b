#include "graph/define.h"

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

#define RUN 32

static bool run_exceeds(const float *x, float floor)
{
    typedef float four __attribute__((vector_size(16), aligned(4)));
    typedef int32_t tests __attribute__((vector_size(16)));
    tests above = {0};
#pragma GCC unroll 8
    for (size_t at = 0; at < RUN; at += 4)
        above |= *(const four *)(x + at) > floor;
    return above[0] | above[1] | above[2] | above[3];
}

void top_k_of_row(const float *x, size_t width, size_t count, float *values, int32_t *indices,
                  size_t step)
{
    for (size_t index = 0; index < width; index++) {
        while (index >= count && index % RUN == 0 && index + RUN < width &&
               !run_exceeds(x + index, values[(count - 1) * step]))
            index += RUN;
        float value = isnan(x[index]) ? -INFINITY : x[index] + 0.0F;
        if (index >= count && value <= values[(count - 1) * step])
            continue;
        size_t place = size_min(index, count - 1) * step;
        for (; place > 0 && value > values[place - step]; place -= step) {
            values[place] = values[place - step];
            indices[place] = indices[place - step];
        }
        values[place] = value;
        indices[place] = (int32_t)index;
    }
}

static void reference(const struct node *node, const struct operands *operands)
{
    size_t width = tensor_width(node->in[IN_X]), count = node->params.count;
    for (size_t row = 0; row < tensor_rows(node->in[IN_X]); row++)
        top_k_of_row((const float *)operands->in[IN_X] + row * width, width, count,
                     (float *)operands->out[0] + row * count * 2,
                     (int32_t *)operands->out[0] + row * count * 2 + 1, 2);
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
