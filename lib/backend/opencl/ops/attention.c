/* Attention: kernels/attention/attention.cl and its tiled form. */
#include "backend/opencl/ops/lower.h"

#include "backend/opencl/tune/defaults.h"
#include "graph/attention.h"

#define MAX_SLOTS 32

static struct variant attention_variant(const struct node *node, enum family family)
{
    struct variant variant = {.family = family};
    variant_define(&variant, "HEAD_SIZE", node->params.head_size);
    variant_define(&variant, "KEY_TYPE", cache_code(node->in[IN_KEYS]));
    variant_define(&variant, "VALUE_TYPE", cache_code(node->in[IN_VALUES]));
    variant_define(&variant, "BIDIRECTIONAL", node->params.bidirectional);
    variant_define(&variant, "LENGTHS", node->in[IN_LENGTHS] != NULL);
    return variant;
}

/* Both kernels take these, and the tiled one does without the last. */
static void add_attention(struct lowering *lowering, const struct variant *variant,
                          struct grid grid, size_t group_work, cl_mem out)
{
    const struct node *node = lowering->node;
    const struct tensor *keys = node->in[IN_KEYS];
    bool bidirectional = node->params.bidirectional;
    struct arguments arguments = {0};
    ADD_ARGUMENTS(
        &arguments, pass_input(lowering, IN_X), pass_input(lowering, IN_KEYS),
        pass_input(lowering, IN_VALUES),
        pass_input(lowering, bidirectional ? IN_LENGTHS : IN_BATCH), pass_memory(out),
        pass_number(tensor_width(node->in[IN_X]) / tensor_width(keys)),
        pass_number(tensor_width(keys)), pass_number(attention_context(node)),
        pass_number(node->params.window), pass_real(node->params.scale),
        pass_real(node->params.soft_cap),
        pass_number(bidirectional ? attention_queries(node) : tensor_rows(node->in[IN_X])));
    bool tiled = variant->family == FAMILY_ATTENTION_TILES;
    if (!tiled)
        ADD_ARGUMENTS(&arguments, pass_input(lowering, IN_ANCESTRY));
    add_long_launch(lowering, variant, tiled ? "attention_tiles" : "attention", grid, group_work,
                    &arguments);
}

/* Of a work-group that takes so many queries through every key that they may see. */
static size_t attention_work(const struct node *node, size_t queries)
{
    const struct op_params *params = &node->params;
    size_t keys = params->window ? size_min(params->window + queries, params->span) : params->span;
    size_t bytes = type_bytes(node->in[IN_KEYS]->type, round_up(params->head_size, 32));
    return 2 * keys * (queries * params->head_size + bytes * WORK_PER_BYTE);
}

void lower_attention_tiles(struct lowering *lowering)
{
    const struct node *node = lowering->node;
    const struct tensor *x = node->in[IN_X];
    struct variant variant = attention_variant(node, FAMILY_ATTENTION_TILES);
    const struct attention_tiles_shape *shape = &lowering->recipe->attention_tiles;
    variant_define(&variant, "QUERIES", shape->queries);
    variant_define(&variant, "VALUE_KEYS", shape->value_keys);
    size_t heads = tensor_width(x) / node->params.head_size, queries = (size_t)16 * shape->queries;
    size_t sequences = node->params.bidirectional ? attention_sequences(node) : 1;
    struct grid grid = {256, {heads, divide_up(tensor_rows(x) / sequences, queries), sequences}};
    add_attention(lowering, &variant, grid, attention_work(node, queries),
                  pass_result(lowering, 0).memory);
}

void lower_attention(struct lowering *lowering)
{
    const struct node *node = lowering->node;
    const struct attention_shape *shape = &lowering->recipe->attention;
    size_t head_size = node->params.head_size, lanes = head_size / 8;
    size_t rows = tensor_rows(node->in[IN_X]), heads = tensor_width(node->in[IN_X]) / head_size;
    size_t slots = size_min(256 / lanes, MAX_SLOTS), parts = 1;
    struct variant variant = attention_variant(node, FAMILY_ATTENTION);
    variant_define(&variant, "HEADS", shape->heads);
    variant_define(&variant, "KEYS", shape->keys);
    variant_define(&variant, "SLOTS", slots);
    variant_define(&variant, "ANCESTRY", node->in[IN_ANCESTRY] != NULL);
    cl_mem out = pass_result(lowering, 0).memory;
    if (shape->split) {
        parts = size_max(attention_parts(lowering->opencl->target.device, node, shape->heads), 2);
        out = add_workspace(lowering, WORKSPACE_ACTIVATIONS,
                            rows * heads * parts * (head_size + 2) * sizeof(float));
    }
    struct grid grid = {lanes * slots, {heads / shape->heads, parts, rows}};
    if (node->params.bidirectional) {
        grid.groups[0] = heads;
        grid.groups[2] =
            attention_sequences(node) * divide_up(attention_queries(node), shape->heads);
    }
    add_attention(lowering, &variant, grid, attention_work(node, shape->heads) / parts, out);
    if (!shape->split)
        return;
    grid = (struct grid){256, {divide_up(head_size, 16), rows * heads}};
    LAUNCH(lowering, &(struct variant){.family = FAMILY_ATTENTION_MERGE}, "attention_merge", grid,
           pass_memory(out), pass_result(lowering, 0), pass_number(head_size), pass_number(parts));
}
