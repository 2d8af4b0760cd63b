/* X [rows, heads * head_size], ROPE [positions, rotated / 2, 2] (cosine, sine), BATCH -> X with
 * the first `rotated` values of each head turned by the row's position */
#include "graph/heads.h"

struct tensor *graph_rope(struct graph *graph, struct tensor *x,
                          const struct self_attention *attention)
{
    if (!attention->rope)
        return x;
    return APPEND(
            .op = OP_ROPE,
            .params = {.rope_style = attention->rope_style, .head_size = attention->head_size},
            .in = {[IN_X] = x, [IN_ROPE] = attention->rope, [IN_BATCH] = attention->paged.batch});
}

static const char *infer(const struct node *node, struct results *results)
{
    const struct tensor *x = node->in[IN_X];
    if (!is_f32_matrix(x))
        return "the input is not an fp32 matrix";
    produce(results, 0, TYPE_F32, x->shape);
    return check_heads(node, tensor_rows(x), tensor_width(x));
}

static void reference(const struct node *node, const struct operands *operands)
{
    const struct batch_row *batch = operands->in[IN_BATCH];
    size_t width = tensor_width(node->in[IN_X]), pairs = node->in[IN_ROPE]->shape.sizes[1];
    bool halves = node->params.rope_style == ROPE_HALVES;
    memcpy(operands->out[0], operands->in[IN_X], tensor_bytes(node->out[0]));
    for (size_t start = 0; start < shape_count(&node->out[0]->shape);
         start += node->params.head_size) {
        size_t position = (size_t)batch[start / width].position;
        const float *turn = (const float *)operands->in[IN_ROPE] + position * pairs * 2;
        float *head = (float *)operands->out[0] + start;
        for (size_t pair = 0; pair < pairs; pair++, turn += 2) {
            size_t first = halves ? pair : 2 * pair, second = first + (halves ? pairs : 1);
            double a = head[first], b = head[second];
            head[first] = (float)(a * turn[0] - b * turn[1]);
            head[second] = (float)(a * turn[1] + b * turn[0]);
        }
    }
}

static struct tensor *make_example(struct example *example)
{
    example_port(example, IN_X, SHAPE(example->extent.rows, example_heads(example, 0, 0).queries));
    return graph_append(&example->graph, &example->node);
}

const struct op_traits rope_op = {
    .name = "rope",
    .required = {[IN_X] = true, [IN_ROPE] = true, [IN_BATCH] = true},
    .infer = infer,
    .reference = reference,
    FORMS({.op = OP_ROPE,
           .params.head_size = 32,
           .in = {TYPE_F32, [IN_BATCH] = TYPE_I32, [IN_ROPE] = TYPE_F32},
           .rotated = 12}),
    .form_of = form_of_ports,
    .example = make_example,
};
