/* In decoding one token, a small op takes as long to launch as a product takes to run. These
 * rewrites put such ops into the product or the attention beside them. */
#include "graph/rewrite/fuse.h"

/* The node of that op which computes `tensor` as its first result, for no other reader. */
static struct node *sole_source(const struct fusion *fusion, const struct tensor *tensor,
                                enum op op)
{
    const struct usage *usage = fusion_usage(fusion, tensor);
    struct node *node = usage && usage->readers == 1 ? usage->producer : NULL;
    return node && node->op == op && node->out[0] == tensor ? node : NULL;
}

static bool is_rms_norm(const struct node *node, size_t span)
{
    return node && node->op == OP_NORM && node->params.norm == NORM_RMS &&
           !node->in[IN_NORM_BIAS] && !node_is_fused(node) &&
           tensor_width(node->in[IN_NORM_WEIGHT]) == span;
}

/* Makes `host` norm each head at `port` itself. */
static void take_head_norm(const struct fusion *fusion, struct node *host, enum port port,
                           enum port weight)
{
    const struct node *norm = sole_source(fusion, host->in[port], OP_NORM);
    if (!is_rms_norm(norm, host->params.head_size) || norm->in[IN_RESIDUAL] ||
        (host->in[IN_NEW_KEYS] && norm->params.epsilon != host->params.epsilon))
        return;
    host->in[port] = norm->in[IN_X];
    host->in[weight] = norm->in[IN_NORM_WEIGHT];
    host->params.epsilon = norm->params.epsilon;
}

bool fuse_heads(struct fusion *fusion, struct node *node)
{
    if (node->op != OP_ATTENTION)
        return false;
    struct node *stores = sole_source(fusion, node->in[IN_X], OP_ROPE_STORE);
    const struct node *heads = stores ? stores : sole_source(fusion, node->in[IN_X], OP_ROPE);
    if (!heads || heads->in[IN_BATCH] != node->in[IN_BATCH] ||
        heads->params.head_size != node->params.head_size || (stores && stores + 1 != node))
        return false;
    struct node host = *node;
    host.op = OP_ROPE_ATTENTION;
    host.params.epsilon = heads->params.epsilon;
    host.params.rope_style = heads->params.rope_style;
    host.in[IN_X] = heads->in[IN_X];
    host.in[IN_ROPE] = heads->in[IN_ROPE];
    host.in[IN_QUERY_NORM] = heads->in[IN_QUERY_NORM];
    host.in[IN_KEY_NORM] = heads->in[IN_KEY_NORM];
    host.in[IN_NEW_KEYS] = heads->in[IN_KEYS];
    host.in[IN_NEW_VALUES] = heads->in[IN_VALUES];
    host.out[1] = heads->out[1];
    host.out[2] = heads->out[2];
    take_head_norm(fusion, &host, stores ? IN_NEW_VALUES : IN_X,
                   stores ? IN_VALUE_NORM : IN_QUERY_NORM);
    if (!fusion_replace(fusion, node, &host))
        return false;
    if (stores)
        fusion_drop(fusion, stores);
    return true;
}

/* The product behind `tensor`, to run in the place of `node`. */
static bool take_product(const struct fusion *fusion, const struct node *node,
                         const struct tensor *tensor, struct node *host)
{
    const struct node *product = sole_source(fusion, tensor, OP_MATMUL);
    if (!product || product != fusion_producer(fusion, node, tensor) || product->in[IN_RESIDUAL])
        return false;
    *host = *product;
    host->op = OP_MATVEC;
    host->params.roles = 0;
    host->out[0] = node->out[0];
    return true;
}

bool fuse_mix(struct fusion *fusion, struct node *node)
{
    struct node host;
    if (node->op != OP_MIX || !take_product(fusion, node, node->in[IN_X], &host) ||
        !host.in[IN_EXPERTS] ||
        (node->in[IN_EXPERTS] && node->in[IN_EXPERTS] != host.in[IN_EXPERTS]))
        return false;
    host.in[IN_FACTORS] = node->in[IN_Y];
    host.in[IN_BIAS] = node->in[IN_BIAS];
    host.in[IN_RESIDUAL] = node->in[IN_RESIDUAL];
    return fusion_replace(fusion, node, &host);
}

bool fuse_norm_scale(struct fusion *fusion, struct node *node)
{
    float scale;
    const struct node *norm =
        map_scales(node, &scale) ? sole_source(fusion, node->in[0], OP_NORM) : NULL;
    if (!norm || norm != fusion_producer(fusion, node, node->in[0]) || node_is_fused(norm) ||
        !shape_equal(&node->in[0]->shape, &node->out[0]->shape))
        return false;
    struct node host = *norm;
    host.out[0] = node->out[0];
    host.params.scale = scale;
    return fusion_replace(fusion, node, &host);
}

bool fuse_factors(struct fusion *fusion, struct node *node)
{
    struct function_call call;
    if (!as_call(node, &call) || call.function != FUNCTION_MULTIPLY || !call.operands[1] ||
        !shape_equal(&call.operands[0]->shape, &node->out[0]->shape))
        return false;
    struct node host;
    bool is_second = take_product(fusion, node, call.operands[1], &host);
    if ((!is_second && !take_product(fusion, node, call.operands[0], &host)) ||
        host.in[IN_EXPERTS] || !shape_equal(&call.operands[0]->shape, &call.operands[1]->shape))
        return false;
    host.in[IN_FACTORS] = call.operands[!is_second];
    const struct node *slice = sole_source(fusion, host.in[IN_FACTORS], OP_MAP);
    const struct map_params *map = slice ? &slice->params.map : NULL;
    if (map && map->program.count == 0 && view_is_dense(map->walk.views, &map->walk.shape) &&
        slice->in[0]->kind == TENSOR_TEMPORARY) {
        host.in[IN_FACTORS] = slice->in[0];
        host.params.first_factor = (uint32_t)map->walk.views[0].offset;
    }
    return fusion_replace(fusion, node, &host);
}

bool fuse_sandwich_norm(struct fusion *fusion, struct node *node)
{
    struct tensor *x = node->in[IN_X];
    if ((node->op != OP_MATMUL && node->op != OP_MATVEC) || node->out[1] || node->in[IN_EXPERTS])
        return false;
    struct node *norm = fusion_producer(fusion, node, x);
    if (!is_rms_norm(norm, tensor_width(x)) || !norm->in[IN_RESIDUAL] || norm->out[0] != x ||
        (node->in[IN_NORM_WEIGHT] && node->params.epsilon != norm->params.epsilon))
        return false;
    /* Nothing else may need the sum before the product has given it. */
    for (const struct node *other = norm + 1; other <= node; other++) {
        for (size_t port = other == node; other->op != DROPPED && port < PORT_COUNT; port++) {
            if (tensor_root(other->in[port]) == tensor_root(x))
                return false;
        }
    }
    struct node host = *node;
    host.op = OP_MATVEC;
    host.params.roles = 0;
    host.params.epsilon = norm->params.epsilon;
    host.in[IN_X] = norm->in[IN_RESIDUAL];
    host.in[IN_Y] = norm->in[IN_X];
    host.in[IN_Y_NORM] = norm->in[IN_NORM_WEIGHT];
    host.out[1] = x;
    if (!fusion_replace(fusion, node, &host))
        return false;
    if (norm->op != DROPPED)
        fusion_drop(fusion, norm);
    fusion_usage(fusion, x)->producer = node;
    return true;
}
