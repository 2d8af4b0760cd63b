#include "tests/graph/toy.h"

#include <math.h>

#define HEAD_SIZE 8
#define SEQUENCES 2

struct toy *toy_create(struct rig *rig)
{
    struct toy *toy = arena_allocate(&rig->arena, 1, sizeof *toy);
    require(toy);
    toy->rig = rig;
    toy->embedding = rig_weight(rig, 1, SHAPE(TOY_VOCABULARY, TOY_WIDTH));
    toy->head = rig_weight(rig, 2, SHAPE(TOY_VOCABULARY, TOY_WIDTH));
    toy->norm = rig_weight(rig, 3, SHAPE(TOY_WIDTH));
    toy->rope = rig_weight(rig, 4, SHAPE(TOY_CONTEXT, HEAD_SIZE / 2, 2));
    struct block blocks[TOY_HEAD + 1] = {
        [0] = {.kind = BLOCK_EMBEDDING, .weight_bytes = tensor_bytes(toy->embedding)},
        [TOY_HEAD] = {.kind = BLOCK_HEAD, .weight_bytes = tensor_bytes(toy->head)},
    };
    for (size_t layer = 0; layer < TOY_LAYERS; layer++) {
        struct tensor **matrices = toy->layers[layer].matrices;
        size_t count = COUNT_OF(toy->layers[layer].matrices);
        for (size_t index = 0; index < count; index++)
            matrices[index] =
                rig_weight(rig, 5 + layer * count + index, SHAPE(TOY_WIDTH, TOY_WIDTH));
        toy->layers[layer].keys = rig_state(rig, SHAPE(SEQUENCES, TOY_CONTEXT, TOY_WIDTH));
        toy->layers[layer].values = rig_state(rig, SHAPE(SEQUENCES, TOY_CONTEXT, TOY_WIDTH));
        blocks[1 + layer] =
            (struct block){.kind = BLOCK_LAYER,
                           .weight_bytes = count * tensor_bytes(matrices[0]),
                           .state_bytes = 2 * tensor_bytes(toy->layers[layer].keys)};
    }
    rig_start(rig);
    require_ok(scheduler_place(rig->scheduler, blocks, COUNT_OF(blocks), 0, &rig->error),
               &rig->error);
    return toy;
}

static struct tensor *project(struct graph *graph, struct tensor *x, struct tensor *weight,
                              struct tensor *residual)
{
    return graph_matmul(graph, x, &(struct matmul){.linear = {{weight}}, .residual = residual});
}

void toy_build(struct toy *toy, size_t rows)
{
    struct graph *graph = &toy->rig->graph;
    struct norm norm = {NORM_RMS, 1e-5F, toy->norm, NULL};
    struct tensor *batch = graph_input(graph, TYPE_I32, SHAPE(rows, BATCH_COLUMNS), toy->batch);
    struct tensor *pages = graph_input(graph, TYPE_I32, SHAPE(rows, 1), toy->pages);
    struct tensor *x = graph_gather(graph, toy->embedding, batch, BATCH_TOKEN, rows, 1);
    for (size_t layer = 0; layer < TOY_LAYERS; layer++) {
        graph->block = 1 + layer;
        struct tensor **matrices = toy->layers[layer].matrices;
        struct self_attention attention = {.norm = norm,
                                           .query = {matrices[0]},
                                           .key = {matrices[1]},
                                           .value = {matrices[2]},
                                           .rope = toy->rope,
                                           .key_cache = toy->layers[layer].keys,
                                           .value_cache = toy->layers[layer].values,
                                           .paged = {batch, {{batch, pages, TOY_CONTEXT, false}}},
                                           .head_size = HEAD_SIZE,
                                           .scale = 0.25F};
        x = project(graph, graph_self_attention(graph, x, &attention), matrices[3], x);
        struct matmul gated = {.norm = norm,
                               .linear = {{matrices[4]}, {matrices[5]}},
                               .gated = true,
                               .activation = ACTIVATION_SILU};
        x = project(graph, graph_matmul(graph, x, &gated), matrices[6], x);
    }
    graph->block = TOY_HEAD;
    graph_output(graph, project(graph, x, toy->head, NULL), toy->logits);
}

struct plan *toy_plan(struct toy *toy, size_t rows)
{
    toy_build(toy, rows);
    return rig_plan(toy->rig);
}

static void run(struct toy *toy, struct plan *plan, int32_t sequence, size_t first, size_t rows)
{
    for (size_t row = 0; row < rows; row++) {
        int32_t position = (int32_t)(first + row);
        toy->batch[row] = (struct batch_row){(3 * position + 1) % TOY_VOCABULARY,
                                             sequence * TOY_CONTEXT + position, position, 0};
        toy->pages[row] = sequence;
    }
    rig_run(toy->rig, plan);
}

void toy_check(struct toy *toy, struct plan *plan, int32_t sequence, size_t first, size_t rows)
{
    run(toy, plan, sequence, first, rows);
    struct toy *alone = toy_create(rig_create(0));
    run(alone, toy_plan(alone, first + rows), 0, 0, first + rows);
    assert_true(isnormal(alone->logits[first][0]));
    assert_memory_equal(toy->logits, alone->logits[first], rows * sizeof toy->logits[0]);
    rig_free(alone->rig);
}
