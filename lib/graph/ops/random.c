#include "graph/define.h"

struct tensor *graph_random(struct graph *graph, enum distribution distribution, struct shape shape,
                            struct tensor *seed, uint32_t stream)
{
    if (!graph_accepts(graph, "random", seed))
        return NULL;
    if (seed->type != TYPE_I32 || shape_count(&seed->shape) != 2)
        return graph_refuse(graph, "random", "the seed is not two 32-bit integers");
    return graph_append_unless_empty(
        graph, TYPE_F32, shape,
        &(struct node){.op = OP_RANDOM, .params.random = {distribution, stream}, .in = {seed}});
}

/* Threefry-2x32 with 20 rounds (Salmon and others, 2011), then Box and Muller's transform. */
float random_value(const struct random_params *params, const uint32_t seed[2], uint32_t index)
{
    static const unsigned turns[8] = {13, 15, 26, 6, 17, 29, 16, 24};
    const uint32_t keys[3] = {seed[0], seed[1], seed[0] ^ seed[1] ^ 0x1bd11bdaU};
    uint32_t first = index + keys[0], second = params->stream + keys[1];
#pragma GCC unroll 20
    for (uint32_t round = 0; round < 20; round++) {
        first += second;
        second = (second << turns[round % 8] | second >> (32 - turns[round % 8])) ^ first;
        if (round % 4 == 3) {
            uint32_t injection = round / 4 + 1;
            first += keys[injection % 3];
            second += keys[(injection + 1) % 3] + injection;
        }
    }
    float unit = (float)(first >> 8) * 0x1p-24F;
    if (params->distribution == RANDOM_UNIFORM)
        return unit;
    return sqrtf(-2 * logf(1 - unit)) * cosf((float)(second >> 8) * (float)(2 * M_PI * 0x1p-24));
}

static void reference(const struct node *node, const struct operands *operands)
{
    for (size_t index = 0; index < shape_count(&node->out[0]->shape); index++)
        ((float *)operands->out[0])[index] =
            random_value(&node->params.random, operands->in[0], (uint32_t)index);
}

static struct tensor *make_example(struct example *example)
{
    const struct extent *extent = &example->extent;
    return graph_random(&example->graph, (enum distribution)extent->variety,
                        SHAPE(extent->rows, extent->width),
                        example_tensor(example, TENSOR_INPUT, TYPE_I32, SHAPE(2)), 7);
}

const struct op_traits random_op = {
    .name = "random",
    .required = {[IN_X] = true},
    .reference = reference,
    FORMS({.op = OP_RANDOM, .varieties = 2}),
    .example = make_example,
};
