/* Multi-head latent attention. Keys and values are never made: each head's query is taken into the
 * latent's space, and what it attended to out of it. For those two products a head is an expert. */
#include "graph/graph.h"
#include "model/layers/attention.h"

/* Older GGUF files and all folders have one matrix from the latent to each head's key and value. */
static void load_expansions(struct loader *loader, const struct config *config)
{
    const struct latent *latent = &config->latent;
    size_t heads = config->heads, both = latent->unturned + latent->value_size;
    if (loader_find(loader, PART_KEY_UP, "weight")) {
        loader_find(loader, PART_JOINED_KV_UP, "weight"); /* some files have it too */
        load_experts(loader, PART_KEY_UP, heads, latent->rank, latent->unturned);
        load_experts(loader, PART_VALUE_UP, heads, latent->value_size, latent->rank);
        return;
    }
    if (loader_find(loader, PART_JOINED_KV_UP, "order"))
        LATCH(&loader->error, CLINFER_ERROR_UNSUPPORTED, loader->checkpoint->path,
              "latent attention with act-order is not supported; use a GGUF file");
    struct row_range values = {latent->unturned, heads * latent->value_size, latent->value_size,
                               both};
    load_transposed(
        loader, PART_KEY_UP,
        loader_require(loader, PART_JOINED_KV_UP, "weight", SHAPE(heads * both, latent->rank)),
        heads, latent->unturned, rows_from(0, latent->rank));
    load_rows(loader, PART_VALUE_UP, PART_JOINED_KV_UP, heads * both, latent->rank, values, false);
    if (!loader_failed(loader))
        loader_part(loader, PART_VALUE_UP)->weight.shape =
            SHAPE(heads, latent->value_size, latent->rank);
}

void load_latent_attention(struct loader *loader, const struct config *config)
{
    const struct latent *latent = &config->latent;
    size_t heads = config->heads, width = config->width, size = latent->unturned + latent->turned;
    size_t source = latent->query_rank ? latent->query_rank : width;
    if (latent->query_rank) {
        load_matrix(loader, PART_QUERY_DOWN, latent->query_rank, width, true);
        load_floats(loader, PART_QUERY_NORM, SHAPE(latent->query_rank), false);
    }
    load_rows(loader, PART_QUERY, PART_QUERY, heads * size, source,
              (struct row_range){0, heads * latent->unturned, latent->unturned, size}, false);
    load_rows(loader, PART_TURNED_QUERY, PART_QUERY, heads * size, source,
              (struct row_range){latent->unturned, heads * latent->turned, latent->turned, size},
              false);
    load_rows(loader, PART_KEY, PART_KEY, config->head_size, width, rows_from(0, latent->rank),
              true);
    load_rows(loader, PART_TURNED_KEY, PART_KEY, config->head_size, width,
              rows_from(latent->rank, latent->turned), true);
    load_floats(loader, PART_KEY_NORM, SHAPE(latent->rank), false);
    load_expansions(loader, config);
    load_matrix(loader, PART_ATTENTION_OUTPUT, width, heads * latent->value_size, true);
}

/* [rows, heads, n] -> [rows, heads, m], by each head's own matrix */
static struct tensor *by_heads(struct pass *pass, struct tensor *x, size_t rows, enum part part)
{
    size_t heads = pass->config->heads;
    if (!pass->head_numbers) {
        int32_t *numbers = graph_allocate(pass->graph, rows * heads, sizeof *numbers);
        for (size_t i = 0; numbers && i < rows * heads; i++)
            numbers[i] = (int32_t)(i % heads);
        pass->head_numbers =
            numbers ? graph_constant(pass->graph, TYPE_I32, SHAPE(rows, heads), numbers) : NULL;
    }
    return MATMUL(pass, x, .linear = {pass_linear(pass, part)}, .experts = pass->head_numbers);
}

struct tensor *attend_to_latents(struct pass *pass, struct tensor *x,
                                 struct self_attention attention)
{
    struct graph *graph = pass->graph;
    const struct latent *latent = &pass->config->latent;
    size_t rows = x ? tensor_rows(x) : 0, heads = pass->config->heads, size = attention.head_size;
    struct tensor *k[MAX_RESULTS], *q[MAX_RESULTS];
    MATMUL(
        pass, x, .norm = attention.norm, .results = k,
        .linear = {pass_linear(pass, PART_TURNED_KEY), attention.key,
                   latent->query_rank ? pass_linear(pass, PART_QUERY_DOWN) : (struct linear){0}});
    MATMUL(pass, latent->query_rank ? k[2] : x, .results = q,
           .norm = latent->query_rank ? pass_norm(pass, PART_QUERY_NORM) : attention.norm,
           .linear = {pass_linear(pass, PART_TURNED_QUERY), attention.query});

    struct self_attention turning = attention;
    turning.head_size = (uint32_t)latent->turned;
    k[0] = graph_rope(graph, k[0], &turning);
    k[1] = stack_norm(pass, k[1], PART_KEY_NORM);
    graph_store(graph, graph_concat(graph, k, 2, 1), attention.paged.batch, attention.key_cache);

    q[0] =
        graph_reshape(graph, graph_rope(graph, q[0], &turning), SHAPE(rows, heads, latent->turned));
    q[1] = by_heads(pass, graph_reshape(graph, q[1], SHAPE(rows, heads, latent->unturned)), rows,
                    PART_KEY_UP);
    x = graph_reshape(graph, graph_concat(graph, q, 2, 2), SHAPE(rows, heads * size));
    attention.value_cache = attention.key_cache;
    x = graph_reshape(graph, graph_attend(graph, x, &attention), SHAPE(rows, heads, size));
    x = by_heads(pass, graph_narrow(graph, x, 2, latent->turned, latent->rank), rows,
                 PART_VALUE_UP);
    return graph_reshape(graph, x, SHAPE(rows, heads * latent->value_size));
}
