#include "model/language/transformer.h"

#include "graph/graph.h"
#include "model/layers/stack.h"

void transformer_build(struct transformer *transformer, const struct batch_shape *shape,
                       const struct batch_row *rows, float *logits, struct graph *graph)
{
    struct pass pass = {
        .graph = graph,
        .config = transformer->config,
        .blocks = transformer->weights.blocks,
        .span = shape->span,
        .output_rows = shape->logit_rows,
        .batch = graph_input(graph, TYPE_I32, SHAPE(shape->rows, BATCH_COLUMNS), rows),
        .rope = tensor_if_any(&transformer->ropes[shape->long_rope ? ROPE_LONG : ROPE_USUAL]),
        .sliding_rope = tensor_if_any(&transformer->ropes[ROPE_SLIDING]),
        .one_sequence = shape->one_sequence,
    };
    struct tensor *predicted = stack_decode(&pass);
    if (predicted)
        graph_output(graph, shape->top_k ? graph_top_k(graph, predicted, shape->top_k) : predicted,
                     logits);
}

bool transformer_make_ropes(struct transformer *transformer, size_t context)
{
    const struct config *config = transformer->config;
    for (size_t kind = 0; kind < ROPE_KIND_COUNT; kind++) {
        const struct rope *rope = &config->ropes[kind];
        if (!rope->pairs || (kind == ROPE_LONG && context <= config->long_rope_after))
            continue;
        float *table =
            arena_allocate(&transformer->arena, context, rope->pairs * 2 * sizeof *table);
        if (!table)
            return false;
        rope_fill_table(rope, context, table);
        transformer->ropes[kind] =
            tensor_weight(TYPE_F32, SHAPE(context, rope->pairs, 2), table, false);
    }
    return true;
}

void transformer_free(struct transformer *transformer)
{
    weights_free(&transformer->weights);
    arena_free(&transformer->arena);
}
