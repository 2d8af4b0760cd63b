#include "graph/define.h"

struct tensor *graph_gather(struct graph *graph, struct tensor *table, struct tensor *batch,
                            enum batch_column column, size_t count, float scale)
{
    return APPEND(.op = OP_GATHER,
                  .params = {.column = column, .count = (uint32_t)count, .scale = scale},
                  .in = {[IN_WEIGHT] = table, [IN_BATCH] = batch});
}

static const char *infer(const struct node *node, struct results *results)
{
    const struct tensor *table = node->in[IN_WEIGHT], *batch = node->in[IN_BATCH];
    if (table->shape.rank != 2 || !holds_numbers(table))
        return "the table is not a matrix of numbers";
    if (!is_batch_of(batch, tensor_rows(batch)) || node->params.count > tensor_rows(batch))
        return "the batch has fewer rows than are gathered";
    produce(results, 0, TYPE_F32, SHAPE(node->params.count, tensor_width(table)));
    return NULL;
}

static void reference(const struct node *node, const struct operands *operands)
{
    const struct tensor *table = node->in[IN_WEIGHT];
    const int32_t *batch = operands->in[IN_BATCH];
    size_t width = tensor_width(table);
    for (size_t row = 0; row < node->params.count; row++) {
        size_t index = (size_t)batch[row * BATCH_COLUMNS + node->params.column];
        float *out = (float *)operands->out[0] + row * width;
        type_decode(table->type,
                    (const char *)operands->in[IN_WEIGHT] + index * type_bytes(table->type, width),
                    width, out);
        for (size_t i = 0; i < width; i++)
            out[i] *= node->params.scale;
    }
}

static struct form form(const struct node *node)
{
    struct form form = form_of_ports(node);
    form.params.column = node->params.column;
    return form;
}

static struct tensor *make_example(struct example *example)
{
    const struct extent *extent = &example->extent;
    bool by_position = example->form.params.column == BATCH_POSITION;
    example->node.params.count = extent->rows;
    example_port(example, IN_WEIGHT,
                 SHAPE(by_position ? extent->context : extent->outputs, extent->width));
    example_batch(example);
    return graph_append(&example->graph, &example->node);
}

const struct op_traits gather_op = {
    .name = "gather",
    .required = {[IN_WEIGHT] = true, [IN_BATCH] = true},
    .infer = infer,
    .reference = reference,
    FORMS({.op = OP_GATHER,
           .params.scale = 0.5F,
           .in = {[IN_WEIGHT] = TYPE_Q4_0, [IN_BATCH] = TYPE_I32}}),
    .form_of = form,
    .example = make_example,
};
