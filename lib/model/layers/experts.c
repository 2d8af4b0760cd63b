#include "model/layers/experts.h"

#include "graph/graph.h"

void load_mixture(struct loader *loader, const struct config *config)
{
    size_t experts = config->experts, inner = config->expert_width, width = config->width;
    /* The router is small, and its rounding would change which experts run. */
    enum type quantize = loader->quantize;
    loader->quantize = TYPE_NONE;
    load_matrix(loader, PART_ROUTER, experts, width, false);
    loader->quantize = quantize;
    if (config->routing.sigmoid && loader_find(loader, PART_CHOICE_BIAS, "weight"))
        load_floats(loader, PART_CHOICE_BIAS, SHAPE(experts), false);
    if (loader_find(loader, PART_SHARED_GATE, "weight"))
        load_reshaped(loader, PART_SHARED_GATE, SHAPE(1, width));
    loader_begin_block(loader, BLOCK_EXPERTS);
    if (loader_find(loader, PART_EXPERT_GATE_UP, "weight")) {
        load_experts(loader, PART_EXPERT_GATE_UP, experts, 2 * inner, width);
    } else {
        if (!config->architecture->plain_feed)
            load_experts(loader, PART_EXPERT_GATE, experts, inner, width);
        load_experts(loader, PART_EXPERT_UP, experts, inner, width);
    }
    load_experts(loader, PART_EXPERT_DOWN, experts, width, inner);
}

/* [rows, used, expert_width] */
static struct tensor *gate_experts(const struct pass *pass, struct tensor *x, struct norm norm,
                                   struct tensor *chosen)
{
    const struct config *config = pass->config;
    struct linear joined = pass_linear(pass, PART_EXPERT_GATE_UP);
    if (config->architecture->plain_feed)
        return square_if_due(pass, MATMUL(pass, x, .norm = norm,
                                          .linear = {pass_linear(pass, PART_EXPERT_UP)},
                                          .activation = config->activation, .experts = chosen));
    if (!tensor_exists(joined.weight))
        return MATMUL(
            pass, x, .norm = norm,
            .linear = {pass_linear(pass, PART_EXPERT_GATE), pass_linear(pass, PART_EXPERT_UP)},
            .gated = true, .activation = config->activation, .experts = chosen);
    struct tensor *inputs[MAX_RESULTS], *biases[2] = {0};
    MATMUL(pass, x, .norm = norm, .linear = {joined}, .experts = chosen, .results = inputs);
    return graph_gate(pass->graph, inputs, biases, chosen,
                      &(struct gating){.activation = config->activation});
}

struct tensor *mix_experts(const struct pass *pass, struct tensor *x, struct tensor *residual)
{
    struct norm norm = pass_norm(pass, PART_FEED_NORM);
    struct tensor *scores = /* [rows, experts] */
        MATMUL(pass, x, .norm = norm, .linear = {pass_linear(pass, PART_ROUTER)});
    struct route route =
        graph_route(pass->graph, scores, &pass->config->routing,
                    tensor_if_any(&pass_part(pass, PART_CHOICE_BIAS)->weight), NULL);

    pass->graph->block++;
    struct tensor *each = /* [rows, used, width] */
        MATMUL(pass, gate_experts(pass, x, norm, route.experts),
               .linear = {pass_linear(pass, PART_EXPERT_DOWN)}, .experts = route.experts);
    return graph_mix(pass->graph, each, route, NULL, residual);
}
