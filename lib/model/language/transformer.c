#include "model/language/transformer.h"

#include "graph/graph.h"
#include "model/layers/stack.h"
#include "model/vision/vision.h"
#include "runtime/executor.h"

#include <stdlib.h>

static struct tensor *weigh(struct graph *graph, struct tensor *logits)
{
    size_t width = tensor_width(logits), runs = weighed_runs(width);
    logits = graph_reshape(graph, logits, SHAPE(tensor_rows(logits) * runs, width / runs));
    return graph_reduce(graph, REDUCE_SUM, graph_unary(graph, FUNCTION_EXP, logits), 1U << 1,
                        false);
}

static void enter_picture(const struct vision *vision, size_t rows, const struct batch_data *data,
                          struct tensor **levels, struct pass *pass)
{
    size_t width = vision->text_width;
    for (size_t level = 0; level <= vision->deepstack_count; level++)
        levels[level] = graph_input(pass->graph, TYPE_F32, SHAPE(rows, width),
                                    data->embedded + level * DECODER_MAX_BATCH * width);
    pass->embedded = levels[0];
    pass->additions = levels + 1;
    for (size_t kind = 0; kind < PAGED_KINDS; kind++)
        pass->paged[kind].parts[0].looks_ahead = vision->looks_ahead[kind];
    if (vision_has_mrope(vision))
        pass->rope =
            graph_input(pass->graph, TYPE_F32,
                        SHAPE(rows, pass->config->ropes[ROPE_USUAL].pairs, 2), data->turns);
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
    struct tensor *levels[MAX_DEEPSTACK + 2] = {0};
    if (shape->picture)
        enter_picture(transformer->vision, shape->rows, data, levels, &pass);
    /* Attention keeps the sequences' positions, which its parts of the batch have. */
    if (shape->lags)
        pass.batch = pass.paged[CACHE_FULL].batch =
            graph_input(graph, TYPE_I32, SHAPE(shape->rows, BATCH_COLUMNS), data->turned);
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
