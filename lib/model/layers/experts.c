#include "model/layers/experts.h"

#include "graph/graph.h"

#include <math.h>

static void load_router(struct loader *loader, const struct config *config)
{
    /* It is small, and its rounding would change which experts run. */
    enum type quantize = loader->quantize;
    loader->quantize = TYPE_NONE;
    load_matrix(loader, PART_ROUTER, config->experts, config->width, true);
    loader->quantize = quantize;
    if (config->routing.sigmoid && loader_find(loader, PART_CHOICE_BIAS, "weight"))
        load_floats(loader, PART_CHOICE_BIAS, SHAPE(config->experts), false);
    if (loader_find(loader, PART_SHARED_GATE, "weight"))
        load_reshaped(loader, PART_SHARED_GATE, SHAPE(1, config->width));
    if (config->architecture->norm_place != SANDWICH_NORM)
        return;
    load_norm(loader, config, PART_ROUTER_NORM);
    loader_scale(loader, PART_ROUTER_NORM, 1 / sqrtf((float)config->width));
    load_floats(loader, PART_EXPERT_SCALES, SHAPE(config->experts), false);
    for (enum part part = PART_EXPERTS_NORM; part <= PART_AFTER_SHARED_NORM; part++)
        load_norm(loader, config, part);
}

/* Only clamped experts have biases. */
static void load_stack(struct loader *loader, const struct config *config, enum part part,
                       size_t rows, size_t width)
{
    if (loader->naming->interleaved_experts) {
        load_interleaved(loader, part, config->experts, rows, width);
        return;
    }
    /* Qwen3-VL's folders have each matrix as [inputs, outputs]. */
    const struct stored_tensor *stored = loader_find(loader, part, "weight");
    struct shape turned = SHAPE(config->experts, width, rows);
    if (stored && loader->naming->experts && rows != width && shape_equal(&stored->shape, &turned))
        load_transposed(loader, part, loader_check(loader, stored, turned), config->experts, width,
                        rows_from(0, rows));
    else
        load_experts(loader, part, config->experts, rows, width);
    struct shape shape = SHAPE(config->experts, rows);
    const float *biases =
        config->gate_limit > 0 ? loader_values(loader, part, "bias", shape) : NULL;
    if (biases)
        loader_part(loader, part)->bias = tensor_weight(TYPE_F32, shape, biases, false);
}

void load_mixture(struct loader *loader, const struct config *config)
{
    size_t inner = config->expert_width, width = config->width;
    load_router(loader, config);
    loader_begin_block(loader, BLOCK_EXPERTS);
    if (config->gate_limit == 0 && loader_find(loader, PART_EXPERT_GATE_UP, "weight")) {
        load_stack(loader, config, PART_EXPERT_GATE_UP, 2 * inner, width);
    } else {
        if (!config->architecture->plain_feed)
            load_stack(loader, config, PART_EXPERT_GATE, inner, width);
        load_stack(loader, config, PART_EXPERT_UP, inner, width);
    }
    load_stack(loader, config, PART_EXPERT_DOWN, width, inner);
}

/* The bias is left for the op that follows. */
static struct tensor *expert_product(const struct pass *pass, struct tensor *x, struct norm norm,
                                     enum part part, struct tensor *chosen)
{
    struct linear linear = pass_linear(pass, part);
    linear.bias = NULL;
    return MATMUL(pass, x, .norm = norm, .linear = {linear}, .experts = chosen);
}

/* [rows, used, expert_width] */
static struct tensor *gate_experts(const struct pass *pass, struct tensor *x, struct norm norm,
                                   struct tensor *chosen)
{
    const struct config *config = pass->config;
    struct linear gate = pass_linear(pass, PART_EXPERT_GATE),
                  up = pass_linear(pass, PART_EXPERT_UP);
    bool joined = pass_weight(pass, PART_EXPERT_GATE_UP) != NULL;
    if (config->architecture->plain_feed)
        return square_if_due(pass, MATMUL(pass, x, .norm = norm, .linear = {up},
                                          .activation = config->activation, .experts = chosen));
    if (!joined && config->gate_limit == 0)
        return MATMUL(pass, x, .norm = norm, .linear = {gate, up}, .gated = true,
                      .activation = config->activation, .experts = chosen);
    struct tensor *inputs[2], *biases[] = {gate.bias, up.bias};
    inputs[0] =
        expert_product(pass, x, norm, joined ? PART_EXPERT_GATE_UP : PART_EXPERT_GATE, chosen);
    inputs[1] = joined ? NULL : expert_product(pass, x, norm, PART_EXPERT_UP, chosen);
    return graph_gate(pass->graph, inputs, biases, chosen,
                      &(struct gating){config->activation, config->gate_limit, config->gate_slope});
}

struct tensor *mix_experts(const struct pass *pass, struct tensor *x, struct tensor *residual)
{
    bool own_norms = pass_weight(pass, PART_ROUTER_NORM) != NULL;
    struct norm norm = pass_norm(pass, own_norms ? PART_EXPERTS_NORM : PART_FEED_NORM);
    struct tensor *scores = /* [rows, experts] */
        MATMUL(pass, x, .norm = own_norms ? pass_norm(pass, PART_ROUTER_NORM) : norm,
               .linear = {pass_linear(pass, PART_ROUTER)});
    struct route route =
        graph_route(pass->graph, scores, &pass->config->routing,
                    pass_weight(pass, PART_CHOICE_BIAS), pass_weight(pass, PART_EXPERT_SCALES));

    pass->graph->block++;
    struct tensor *inner = gate_experts(pass, x, norm, route.experts);
    struct tensor *each = /* [rows, used, width] */
        expert_product(pass, inner, (struct norm){0}, PART_EXPERT_DOWN, route.experts);
    x = graph_mix(pass->graph, each, route, pass_linear(pass, PART_EXPERT_DOWN).bias, residual);
    pass->graph->block--;
    return x;
}
