#include "model/language/transformer.h"

#include "graph/arrays.h"

#include <math.h>
#include <string.h>

/* One graph being built. */
struct pass {
    struct graph *graph;
    struct transformer *transformer;
    const struct config *config;
    const struct batch_shape *shape;
    struct tensor *batch;
};

static struct norm norm_of(const struct pass *pass, struct parameter *parameter)
{
    return (struct norm){.kind = pass->config->architecture->norm,
                         .epsilon = pass->config->epsilon,
                         .weight = &parameter->weight,
                         .bias = tensor_if_any(&parameter->bias)};
}

/* -> [rows, width] */
static struct tensor *embed(const struct pass *pass)
{
    struct weights *weights = &pass->transformer->weights;
    const struct architecture *architecture = pass->config->architecture;
    size_t rows = pass->shape->rows;
    float scale = architecture->scaled_embedding ? sqrtf((float)pass->config->width) : 1;
    struct tensor *x = graph_gather(pass->graph, &weights->embedding.weight, pass->batch,
                                    BATCH_TOKEN, rows, scale);
    if (!architecture->learned_positions)
        return x;
    return graph_add(pass->graph, x,
                     graph_gather(pass->graph, &weights->positions.weight, pass->batch,
                                  BATCH_POSITION, rows, 1));
}

static struct tensor *rope_of(const struct pass *pass, bool sliding)
{
    struct tensor *ropes = pass->transformer->ropes;
    if (sliding && tensor_exists(&ropes[ROPE_SLIDING]))
        return &ropes[ROPE_SLIDING];
    return tensor_if_any(&ropes[pass->shape->long_rope ? ROPE_LONG : ROPE_USUAL]);
}

/* [rows, width] -> [rows, heads * head_size] */
static struct tensor *attend(const struct pass *pass, size_t layer, struct tensor *x)
{
    const struct config *config = pass->config;
    struct parameter *parts = pass->transformer->weights.layers[layer].parts;
    struct layer_cache *cache = &pass->transformer->caches[layer];
    bool windowed = config->sliding[layer] && config->window < pass->shape->span;
    const struct self_attention attention = {
        .norm = norm_of(pass, &parts[PART_ATTENTION_NORM]),
        .query = linear_of(&parts[PART_QUERY]),
        .key = linear_of(&parts[PART_KEY]),
        .value = linear_of(&parts[PART_VALUE]),
        .query_norm = tensor_if_any(&parts[PART_QUERY_NORM].weight),
        .key_norm = tensor_if_any(&parts[PART_KEY_NORM].weight),
        .rope = rope_of(pass, config->sliding[layer] && config->window),
        .rope_style = config->rope_style,
        .key_cache = &cache->keys,
        .value_cache = &cache->values,
        .batch = pass->batch,
        .head_size = (uint32_t)config->head_size,
        .window = windowed ? (uint32_t)config->window : 0,
        .span = (uint32_t)pass->shape->span,
        .one_sequence = pass->shape->one_sequence,
        .scale = config->attention_scale,
        .soft_cap = config->attention_cap,
    };
    return graph_self_attention(pass->graph, x, &attention);
}

/* residual + after_norm(output(x)) */
static struct tensor *join_residual(const struct pass *pass, struct tensor *x,
                                    struct parameter *output, struct parameter *after_norm,
                                    struct tensor *residual)
{
    if (!pass->config->architecture->after_norms)
        return graph_matmul(pass->graph, x,
                            &(struct matmul){.linear = {linear_of(output)}, .residual = residual});
    struct norm norm = norm_of(pass, after_norm);
    x = graph_matmul(pass->graph, x, &(struct matmul){.linear = {linear_of(output)}});
    return graph_norm(pass->graph, x, &norm, residual);
}

static struct tensor *mix_experts(const struct pass *pass, struct parameter *parts,
                                  struct tensor *x)
{
    const struct config *config = pass->config;
    struct graph *graph = pass->graph;
    struct norm norm = norm_of(pass, &parts[PART_FEED_NORM]);
    struct tensor *scores = graph_matmul(
        graph, x, &(struct matmul){.norm = norm, .linear = {linear_of(&parts[PART_ROUTER])}});
    struct route route =
        graph_route(graph, scores, config->experts_used, config->renormalise_experts);

    graph->block++;
    struct tensor *inner =
        graph_matmul(graph, x, /* [rows, used, expert_width] */
                     &(struct matmul){.norm = norm,
                                      .linear = {{&parts[PART_EXPERT_GATE].weight},
                                                 {&parts[PART_EXPERT_UP].weight}},
                                      .gated = true,
                                      .activation = config->activation,
                                      .experts = route.experts});
    struct tensor *each = graph_matmul(
        graph, inner,
        &(struct matmul){.linear = {{&parts[PART_EXPERT_DOWN].weight}}, .experts = route.experts});
    return graph_mix(graph, each, route.weights, x);
}

static struct tensor *feed_forward(const struct pass *pass, struct parameter *parts,
                                   struct tensor *x, struct tensor *residual)
{
    if (tensor_exists(&parts[PART_ROUTER].weight))
        return mix_experts(pass, parts, x);
    struct norm norm = norm_of(pass, &parts[PART_FEED_NORM]);
    enum activation activation = pass->config->activation;
    struct tensor *inner; /* [rows, feed_width] */
    if (pass->config->architecture->plain_feed)
        inner = graph_matmul(pass->graph, x,
                             &(struct matmul){.norm = norm,
                                              .linear = {linear_of(&parts[PART_UP])},
                                              .activation = activation});
    else
        inner = graph_matmul(
            pass->graph, x,
            &(struct matmul){.norm = norm,
                             .linear = {{&parts[PART_GATE].weight}, {&parts[PART_UP].weight}},
                             .gated = true,
                             .activation = activation});
    return join_residual(pass, inner, &parts[PART_DOWN], &parts[PART_AFTER_FEED_NORM], residual);
}

/* The rest of a layer, in which rows no longer look at each other. */
static struct tensor *finish_layer(const struct pass *pass, size_t layer, struct tensor *x,
                                   struct tensor *attended)
{
    struct parameter *parts = pass->transformer->weights.layers[layer].parts;
    struct tensor *sum = join_residual(pass, attended, &parts[PART_ATTENTION_OUTPUT],
                                       &parts[PART_AFTER_ATTENTION_NORM], x);
    return feed_forward(pass, parts, pass->config->architecture->parallel_feed ? x : sum, sum);
}

static struct tensor *wanted_rows(const struct pass *pass, struct tensor *x)
{
    if (pass->shape->logit_rows == pass->shape->rows)
        return x;
    return graph_gather(pass->graph, x, pass->batch, BATCH_OUTPUT, pass->shape->logit_rows, 1);
}

/* [rows, width] -> [rows, vocabulary] */
static struct tensor *predict(const struct pass *pass, struct tensor *x)
{
    struct weights *weights = &pass->transformer->weights;
    float cap = pass->config->logit_cap;
    const struct matmul head = {
        .norm = norm_of(pass, &weights->output_norm),
        .linear = {linear_of(tensor_exists(&weights->head.weight) ? &weights->head
                                                                  : &weights->embedding)},
        .activation = cap > 0 ? ACTIVATION_SOFT_CAP : ACTIVATION_NONE,
        .soft_cap = cap,
    };
    return graph_matmul(pass->graph, x, &head);
}

static void output_peaks(const struct pass *pass, struct tensor *logits, float *output)
{
    if (!logits)
        return;
    size_t span = pass->shape->peak_span, count = shape_count(&logits->shape) / span;
    struct graph *graph = pass->graph;
    const uint32_t last_axis = 1 << 1;
    logits = graph_reshape(graph, logits, SHAPE(count, span));
    struct tensor *values = graph_reduce(graph, REDUCE_MAX, logits, last_axis, false);
    struct tensor *places = graph_reduce(graph, REDUCE_ARG_MAX, logits, last_axis, false);
    graph_output(graph, values, output);
    graph_output(graph, places, output + count);
}

void transformer_build(struct transformer *transformer, const struct batch_shape *shape,
                       const struct batch_row *rows, float *logits, struct graph *graph)
{
    const struct config *config = transformer->config;
    const struct pass pass = {
        .graph = graph,
        .transformer = transformer,
        .config = config,
        .shape = shape,
        .batch = graph_input(graph, TYPE_I32, SHAPE(shape->rows, BATCH_COLUMNS), rows),
    };
    struct tensor *x = embed(&pass);
    for (size_t layer = 0; layer < config->layers; layer++) {
        graph->block = block_of_layer(config, layer);
        struct tensor *attended = attend(&pass, layer, x);
        /* Once the last layer's keys and values are stored, only rows with logits matter. */
        if (layer + 1 == config->layers) {
            if (shape->logit_rows == 0)
                return;
            attended = wanted_rows(&pass, attended);
            x = wanted_rows(&pass, x);
        }
        x = finish_layer(&pass, layer, x, attended);
    }
    graph->block = block_of_head(config);
    if (shape->peak_span)
        output_peaks(&pass, predict(&pass, x), logits);
    else
        graph_output(graph, predict(&pass, x), logits);
}

static bool make_ropes(struct transformer *transformer, size_t context)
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

bool transformer_create(struct transformer *transformer, const struct config *config,
                        const struct weights *weights, const struct cache_size *size)
{
    *transformer = (struct transformer){0};
    struct layer *layers = arena_allocate(&transformer->arena, config->layers, sizeof *layers);
    struct layer_cache *caches =
        arena_allocate(&transformer->arena, config->layers, sizeof *caches);
    if (!layers || !caches)
        return false;
    transformer->config = config;
    transformer->weights = *weights;
    transformer->weights.layers = memcpy(layers, weights->layers, config->layers * sizeof *layers);
    transformer->caches = caches;
    struct shape shape =
        SHAPE(size->sequences, size->context, config->key_heads * config->head_size);
    for (size_t layer = 0; layer < config->layers; layer++)
        caches[layer] = (struct layer_cache){.keys = tensor_state(size->key_type, shape),
                                             .values = tensor_state(size->value_type, shape)};
    return make_ropes(transformer, size->context);
}

void transformer_free(struct transformer *transformer, struct scheduler *scheduler)
{
    struct weights *weights = &transformer->weights;
    for (size_t layer = 0; transformer->config && layer < transformer->config->layers; layer++) {
        for (size_t part = 0; part < LAYER_PART_COUNT; part++)
            parameter_forget(scheduler, &weights->layers[layer].parts[part]);
        layer_cache_forget(scheduler, &transformer->caches[layer]);
    }
    parameter_forget(scheduler, &weights->embedding);
    parameter_forget(scheduler, &weights->positions);
    parameter_forget(scheduler, &weights->output_norm);
    parameter_forget(scheduler, &weights->head);
    for (size_t kind = 0; kind < ROPE_KIND_COUNT; kind++)
        scheduler_forget(scheduler, &transformer->ropes[kind]);
    arena_free(&transformer->arena);
}
