/* The configuration of a mixture of experts, in either format. */
#include "model/language/config.h"

#include <stdio.h>
#include <string.h>

enum gguf_gating {
    GATING_SOFTMAX = 1,
    GATING_SIGMOID = 2
};

/* Which layers have experts is plain from their tensors. */
void config_read_experts(struct settings *json, struct config *config)
{
    config->experts = settings_size(json, config_json_spelling(json, "num_experts"), 0);
    if (!config->experts)
        return;
    const char *scoring = settings_text(json, "scoring_func", "softmax");
    bool grouped = strcmp(settings_text(json, "topk_method", ""), "greedy") != 0;
    config->routing =
        (struct routing){.used = (uint32_t)config_json_count(json, "num_experts_per_tok", 0),
                         .sigmoid = strcmp(scoring, "sigmoid") == 0,
                         .renormalise = settings_flag(json, "norm_topk_prob", true),
                         .groups = grouped ? (uint32_t)settings_size(json, "n_group", 0) : 0,
                         .groups_used = (uint32_t)settings_size(json, "topk_group", 0),
                         .scale = (float)settings_number(json, "routed_scaling_factor", 1)};
    if (!config->routing.sigmoid && strcmp(scoring, "softmax") != 0)
        SETTINGS_FAIL(json, CLINFER_ERROR_UNSUPPORTED,
                      "the scoring_func \"%.100s\" is not supported; these are: softmax, sigmoid",
                      scoring);
    config->expert_width = config_json_count(json, "moe_intermediate_size", config->feed_width);
    config->shared_width =
        settings_size(json, "shared_intermediate_size",
                      settings_size(json, "n_shared_experts", 0) * config->expert_width);
}

void config_read_experts_gguf(const struct checkpoint *checkpoint, struct settings *keys,
                              struct config *config)
{
    config->experts = settings_size(keys, "expert_count", 0);
    config->expert_width = settings_size(keys, "expert_feed_forward_length", config->feed_width);
    size_t shared = settings_size(keys, "expert_shared_count", 0) * config->expert_width;
    config->shared_width = settings_size(keys, "expert_shared_feed_forward_length", shared);
    if (!config->experts)
        return;
    /* GLM-4.7-Flash's files do not say, but only sigmoids come with this bias. */
    char bias[64];
    snprintf(bias, sizeof bias, "blk.%zu.exp_probs_b.bias", config->layers - 1);
    size_t gating =
        settings_size(keys, "expert_gating_func",
                      checkpoint_find(checkpoint, bias) ? GATING_SIGMOID : GATING_SOFTMAX);
    config->routing = (struct routing){
        .used = (uint32_t)settings_count(keys, "expert_used_count", 0),
        .sigmoid = gating == GATING_SIGMOID,
        .renormalise = settings_flag(keys, "expert_weights_norm", true),
        .groups = (uint32_t)settings_size(keys, "expert_group_count", 0),
        .groups_used = (uint32_t)settings_size(keys, "expert_group_used_count", 0),
        .scale = scale_or_one((float)settings_number(keys, "expert_weights_scale", 1))};
    if (gating > GATING_SIGMOID)
        SETTINGS_FAIL(
            keys, CLINFER_ERROR_UNSUPPORTED,
            "expert_gating_func %zu is not supported; these are: 1 (softmax), 2 (sigmoid)", gating);
    settings_get(keys, "leading_dense_block_count");
}

void config_check_experts(struct settings *settings, const struct config *config)
{
    const struct routing *routing = &config->routing;
    config_check_limit(settings, "number of experts", config->experts, MAX_EXPERTS);
    config_check_limit(settings, "width of an expert",
                       size_max(config->expert_width, config->shared_width), MAX_WIDTH);
    if (routing->used > config->experts)
        SETTINGS_FAIL(settings, CLINFER_ERROR_INPUT, "a token cannot use %u of %zu experts",
                      routing->used, config->experts);
    if (routing->groups_used < routing->groups &&
        (config->experts % routing->groups ||
         config->experts / routing->groups * routing->groups_used < routing->used))
        SETTINGS_FAIL(settings, CLINFER_ERROR_INPUT,
                      "a token cannot find %u of %zu experts in %u of %u equal groups",
                      routing->used, config->experts, routing->groups_used, routing->groups);
}
