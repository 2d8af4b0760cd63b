/* RoPE, and writing the KV cache: kernels/attention/heads.cl. */
#include "backend/opencl/ops/lower.h"

/* OP_ROPE is the kernel's query part alone, and OP_STORE its value part. */
void lower_heads(struct lowering *lowering)
{
    const struct node *node = lowering->node;
    bool only_store = node->op == OP_STORE;
    size_t width = tensor_width(node->in[IN_X]);
    /* A row that is only stored is cut by the largest power of two that divides it. */
    size_t head_size = only_store ? size_min(width & -width, 256) : node->params.head_size;
    size_t query_heads = only_store ? 0 : width / head_size;
    size_t key_heads = node->in[IN_KEYS] ? tensor_width(node->in[IN_KEYS]) / head_size : 0;
    size_t value_heads = only_store ? width / head_size : key_heads;
    const struct tensor *values = node->out[only_store ? 0 : 2];
    size_t normed_parts = (node->in[IN_QUERY_NORM] ? 1U : 0U) | (node->in[IN_KEY_NORM] ? 2U : 0U);
    struct grid grid = {64, {query_heads + key_heads + value_heads, tensor_rows(node->in[IN_X])}};
    LAUNCH(lowering, &(struct variant){.family = FAMILY_HEADS}, "heads", grid,
           pass_input(lowering, IN_X), pass_input(lowering, IN_KEYS),
           pass_input(lowering, only_store ? IN_X : IN_VALUES), pass_result(lowering, 0),
           pass_result(lowering, 1), pass_result(lowering, only_store ? 0 : 2),
           pass_number(query_heads), pass_number(key_heads), pass_number(value_heads),
           pass_number(cache_code(node->out[1])), pass_number(cache_code(values)),
           pass_input(lowering, IN_QUERY_NORM), pass_input(lowering, IN_KEY_NORM),
           pass_number(normed_parts), pass_real(node->params.epsilon),
           pass_input(lowering, IN_ROPE), pass_number(rotated_pairs(node)),
           pass_number(node->params.rope_style == ROPE_HALVES), pass_input(lowering, IN_BATCH),
           pass_number(head_size), pass_number(context_of(values)));
}
