/* X [rows, width], BATCH -> written to each row's slot of the state
 * [pages, page size, width], which is f32, f16, q8_0 or q4_0 */
#include "graph/heads.h"

void graph_store(struct graph *graph, struct tensor *x, struct tensor *batch, struct tensor *cache)
{
    APPEND(.op = OP_STORE, .in = {[IN_X] = x, [IN_BATCH] = batch}, .out = {cache});
}

static const char *infer(const struct node *node, struct results *results)
{
    const struct tensor *x = node->in[IN_X];
    if (!is_f32_matrix(x) || !is_cache(node->out[0], tensor_width(x)) ||
        !is_batch_of(node->in[IN_BATCH], tensor_rows(x)))
        return "the cache or the batch does not match the input";
    produce(results, 0, node->out[0]->type, node->out[0]->shape);
    return NULL;
}

static void reference(const struct node *node, const struct operands *operands)
{
    const struct tensor *cache = node->out[0];
    const struct batch_row *batch = operands->in[IN_BATCH];
    size_t width = tensor_width(cache);
    for (size_t row = 0; row < tensor_rows(node->in[IN_X]); row++) {
        size_t slot = (size_t)batch[row].slot;
        type_traits(cache->type)
            ->encode((const float *)operands->in[IN_X] + row * width, width,
                     (char *)operands->out[0] + slot * type_bytes(cache->type, width));
    }
}

static struct tensor *make_example(struct example *example)
{
    example_port(example, IN_X, SHAPE(example->extent.rows, example_heads(example, 0, 1).keys));
    return graph_append(&example->graph, &example->node);
}

const struct op_traits store_op = {
    .name = "store",
    .required = {[IN_X] = true, [IN_BATCH] = true},
    .infer = infer,
    .reference = reference,
    FORMS({.op = OP_STORE, .in = {TYPE_F32, [IN_BATCH] = TYPE_I32}, .out = {TYPE_F16}}),
    .form_of = form_of_ports,
    .example = make_example,
};
