#include "model/language/transformer.h"

#include "graph/graph.h"
#include "model/layers/stack.h"
#include "runtime/executor.h"

#include <stdlib.h>

static struct tensor *weigh(struct graph *graph, struct tensor *logits)
{
    size_t width = tensor_width(logits), runs = weighed_runs(width);
    logits = graph_reshape(graph, logits, SHAPE(tensor_rows(logits) * runs, width / runs));
    return graph_reduce(graph, REDUCE_SUM, graph_unary(graph, FUNCTION_EXP, logits), 1U << 1,
                        false);
}

struct tensor *transformer_build(struct transformer *transformer, const struct batch_shape *shape,
                                 const struct batch_data *data,
                                 const struct transformer_outputs *outputs, struct graph *graph)
{
    struct pass pass = {
        .graph = graph,
        .config = transformer->config,
        .blocks = transformer->weights.blocks,
        .rope = tensor_if_any(&transformer->ropes[shape->long_rope ? ROPE_LONG : ROPE_USUAL]),
        .sliding_rope = tensor_if_any(&transformer->ropes[ROPE_SLIDING]),
    };
    batch_enter(shape, data, PAGE_TOKENS, &pass);
    struct tensor *logits = stack_decode(&pass);
    if (logits && shape->weighs)
        graph_output(graph, weigh(graph, logits), outputs->weights);
    if (logits && shape->top_k)
        graph_output(graph, graph_top_k(graph, logits, shape->top_k), outputs->best);
    else if (logits)
        graph_output(graph, logits, outputs->logits);
    return logits;
}

bool transformer_extend_ropes(struct transformer *transformer, struct scheduler *scheduler,
                              size_t length)
{
    for (size_t kind = 0; kind < ROPE_KIND_COUNT; kind++) {
        const struct rope *rope = &transformer->config->ropes[kind];
        struct tensor *tensor = &transformer->ropes[kind];
        if (!rope->pairs)
            continue;
        executor_forget(scheduler, tensor);
        float *table = reallocarray((void *)tensor->data, length, rope->pairs * 2 * sizeof *table);
        if (!table)
            return false;
        rope_fill_table(rope, tensor->shape.sizes[0], length, table);
        *tensor = tensor_weight(TYPE_F32, SHAPE(length, rope->pairs, 2), table, false);
    }
    return true;
}

void transformer_free(struct transformer *transformer)
{
    weights_free(&transformer->weights);
    for (size_t kind = 0; kind < ROPE_KIND_COUNT; kind++)
        free((void *)transformer->ropes[kind].data);
}
