#include "model/layers/attention.h"

#include "graph/graph.h"

/* [rows, 1], or NULL while every row is in the first period. */
static struct tensor *query_scales(struct pass *pass, const struct paged_batch *paged)
{
    struct graph *graph = pass->graph;
    const struct config *config = pass->config;
    if (pass->query_scales || config->query_growth == 0 ||
        size_max(paged->parts[0].span, paged->parts[1].span) <= config->query_period)
        return pass->query_scales;
    /* The half keeps a device's inexact division away from the edges. */
    float period = (float)config->query_period;
    struct tensor *x = graph_narrow(graph, paged->batch, 1, BATCH_POSITION, 1);
    x = graph_add(graph, x, graph_scalar(graph, period + 0.5F));
    x = graph_binary(graph, FUNCTION_DIVIDE, x, graph_scalar(graph, period));
    x = graph_unary(graph, FUNCTION_LOG, graph_unary(graph, FUNCTION_FLOOR, x));
    x = graph_multiply(graph, x, graph_scalar(graph, config->query_growth));
    return pass->query_scales = graph_add(graph, x, graph_scalar(graph, 1));
}

/* For the norms that OP_QKV lacks. */
static struct tensor *attend_after_norms(const struct pass *pass, struct tensor *x,
                                         struct self_attention attention)
{
    struct tensor *qkv[MAX_RESULTS];
    bool has_values = tensor_exists(attention.value.weight);
    MATMUL(pass, x, .norm = attention.norm, .results = qkv,
           .linear = {attention.query, attention.key,
                      has_values ? attention.value : (struct linear){0}});
    qkv[2] = stack_norm(pass, qkv[has_values ? 2 : 1], PART_VALUE_NORM);
    if (pass->config->architecture->row_norms) {
        qkv[0] = stack_norm(pass, qkv[0], PART_QUERY_NORM);
        qkv[1] = stack_norm(pass, qkv[1], PART_KEY_NORM);
        attention.query_norm = attention.key_norm = NULL;
    }
    return graph_attend(pass->graph, graph_rope_store(pass->graph, qkv, &attention), &attention);
}

/* The attention itself joins the block that owns the cache, which may be on another device. */
static struct tensor *attend_to_earlier_cache(const struct pass *pass, struct tensor *x,
                                              struct self_attention attention)
{
    struct graph *graph = pass->graph;
    x = MATMUL(pass, x, .norm = attention.norm, .linear = {attention.query});
    x = graph_rope(graph, stack_norm(pass, x, PART_QUERY_NORM), &attention);
    size_t own = graph->block;
    struct kv_cache *cache;
    do
        cache = &pass->blocks[--graph->block].cache;
    while (!tensor_exists(&cache->keys) || cache->kind != pass->blocks[own].cache.kind);
    attention.key_cache = &cache->keys;
    attention.value_cache = &cache->values;
    x = graph_attend(graph, x, &attention);
    graph->block = own;
    return x;
}

struct tensor *attend_causally(struct pass *pass, size_t layer, struct tensor *x)
{
    const struct config *config = pass->config;
    const struct architecture *architecture = config->architecture;
    struct kv_cache *cache = &pass->blocks[pass->graph->block].cache;
    bool slides = cache->kind == CACHE_WINDOW;
    struct tensor *rope = slides && pass->sliding_rope ? pass->sliding_rope : pass->rope;
    const struct self_attention attention = {
        .norm = pass_norm(pass, PART_ATTENTION_NORM),
        .query = pass_linear(pass, PART_QUERY),
        .key = pass_linear(pass, PART_KEY),
        .value = pass_linear(pass, PART_VALUE),
        .query_norm = pass_weight(pass, PART_QUERY_NORM),
        .key_norm = pass_weight(pass, PART_KEY_NORM),
        .rope = config->without_rope[layer] ? NULL : rope,
        .rope_style = config->rope_style,
        .query_scales = query_scales(pass, &pass->paged[cache->kind]),
        .sinks = pass_weight(pass, PART_SINKS),
        .mask = pass->position_bias,
        .key_cache = &cache->keys,
        .value_cache = &cache->values,
        .paged = pass->paged[cache->kind],
        .head_size = (uint32_t)layer_head_size(config, layer),
        .window = slides ? (uint32_t)size_min(config->window, UINT32_MAX) : 0,
        .scale = config->attention_scale,
        .soft_cap = config->attention_cap,
    };
    if (architecture->latent)
        return attend_to_latents(pass, x, attention);
    if (layer_reuses_cache(config, layer))
        return attend_to_earlier_cache(pass, x, attention);
    if (architecture->row_norms || architecture->value_norms)
        return attend_after_norms(pass, x, attention);
    return graph_self_attention(pass->graph, x, &attention);
}
