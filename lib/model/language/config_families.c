/* What is particular to a family in its configuration. */
#include "model/language/config.h"

#include <math.h>

void config_read_window(struct settings *json, struct config *config)
{
    config->window = settings_size(json, "sliding_window", 0);
    config_set_sliding(config, 0);
}

void config_read_qwen(struct settings *json, struct config *config)
{
    if (!settings_flag(json, "use_sliding_window", false))
        return;
    config->window = settings_size(json, "sliding_window", 0);
    size_t first = config->experts ? 0 : settings_size(json, "max_window_layers", 28);
    for (size_t layer = first; layer < config->layers; layer++)
        config->sliding[layer] = true;
}

void config_read_qwen_vl_gguf(struct settings *keys, struct config *config)
{
    /* These concern only pictures. All but the first two are Ollama's. */
    static const char *const without_effect[] = {"rope.dimension_sections", "n_deepstack_layers",
                                                 "rope.mrope_interleaved",  "rope.mrope_section",
                                                 "mrope_sections",          "image_token_id",
                                                 "vision_start_token_id",   "vision_end_token_id"};
    for (size_t i = 0; i < COUNT_OF(without_effect); i++)
        settings_get(keys, without_effect[i]);
    config->routing.renormalise =
        settings_flag(keys, "norm_top_k_prob", config->routing.renormalise);
}

void config_read_gemma(struct settings *json, struct config *config)
{
    size_t period = config->architecture->window_period;
    config->window = settings_size(json, "sliding_window", 0);
    config_set_sliding(config, settings_count(json, "sliding_window_pattern", period));
    config->attention_scale =
        (float)(1 / sqrt((double)settings_count(json, "query_pre_attn_scalar", 0)));
    config->attention_cap = (float)settings_number(json, "attn_logit_softcapping", 0);
    config->logit_cap = (float)settings_number(json, "final_logit_softcapping", 0);
    config_read_activation(json, "hidden_activation", config);
}

/* transformers reads the cap but does not apply it, so its meaning is in doubt. */
void config_read_gemma3(struct settings *json, struct config *config)
{
    config_read_gemma(json, config);
    if (config->attention_cap > 0)
        SETTINGS_FAIL(json, CLINFER_ERROR_UNSUPPORTED,
                      "attn_logit_softcapping is not supported in Gemma 3");
}

void config_read_falcon(struct settings *json, struct config *config)
{
    settings_expect(json, "alibi", false);
    settings_expect(json, "parallel_attn", true);
    if (settings_flag(json, "new_decoder_architecture", false))
        config->key_heads = settings_count(json, "num_kv_heads", config->heads);
    else
        config->key_heads = settings_flag(json, "multi_query", true) ? 1 : config->heads;
}

void config_read_gpt2(struct settings *json, struct config *config)
{
    settings_expect(json, "scale_attn_by_inverse_layer_idx", false);
    settings_expect(json, "add_cross_attention", false);
    if (!settings_flag(json, "scale_attn_weights", true))
        config->attention_scale = 1;
}

void config_read_granite(struct settings *json, struct config *config)
{
    config->attention_scale = (float)settings_number(json, "attention_multiplier", 1);
    config->embedding_scale = (float)settings_number(json, "embedding_multiplier", 1);
    config->residual_scale = (float)settings_number(json, "residual_multiplier", 1);
    config->logit_scale = 1 / scale_or_one((float)settings_number(json, "logits_scaling", 1));
}

void config_read_granite_gguf(struct settings *keys, struct config *config)
{
    /* Granite 4's files have these even if no layer is recurrent. */
    static const char *const unused[] = {"ssm.conv_kernel", "ssm.state_size", "ssm.group_count",
                                         "ssm.inner_size", "ssm.time_step_rank"};
    for (size_t i = 0; i < COUNT_OF(unused); i++)
        settings_get(keys, unused[i]);
    config->attention_scale =
        (float)settings_number(keys, "attention.scale", config->attention_scale);
    config->embedding_scale = (float)settings_number(keys, "embedding_scale", 1);
    config->residual_scale = (float)settings_number(keys, "residual_scale", 1);
    config->logit_scale = 1 / scale_or_one((float)settings_number(keys, "logit_scale", 1));
    bool turns = settings_flag(keys, "rope.scaling.finetuned", true); /* llama.cpp's use of it */
    for (size_t layer = 0; layer < config->layers; layer++)
        config->without_rope[layer] = !turns;
}

/* The list marks the layers that do have RoPE. */
static void read_rope_layers(struct settings *settings, const char *key, size_t period,
                             struct config *config)
{
    const json_t *list = settings_get(settings, key);
    if (list && json_array_size(list) < config->layers)
        SETTINGS_FAIL(settings, CLINFER_ERROR_INPUT, "%s must list %zu layers", key,
                      config->layers);
    for (size_t layer = 0; layer < config->layers; layer++)
        config->without_rope[layer] =
            list ? !config_is_marked(list, layer) : (layer + 1) % period == 0;
}

void config_read_smollm3(struct settings *json, struct config *config)
{
    read_rope_layers(json, "no_rope_layers", settings_count(json, "no_rope_layer_interval", 4),
                     config);
    if (settings_flag(json, "use_sliding_window", false))
        config->window = settings_size(json, "sliding_window", 0);
    for (size_t layer = 0; layer < config->layers; layer++)
        config->sliding[layer] = config->without_rope[layer];
}

void config_read_smollm3_gguf(struct settings *keys, struct config *config)
{
    read_rope_layers(keys, "attention.rope_pattern", 4, config);
}

void config_read_ministral3_gguf(struct settings *keys, struct config *config)
{
    config->query_growth = (float)settings_number(keys, "attention.temperature_scale", 0);
    config->query_period =
        settings_count(keys, "rope.scaling.original_context_length", config->context);
}

void config_read_periodic_window(struct settings *json, struct config *config)
{
    config->window = settings_size(json, "sliding_window", 0);
    config_set_sliding(config, config->architecture->window_period);
}

void config_read_gpt_oss_gguf(struct settings *keys, struct config *config)
{
    (void)keys;
    config->gate_limit = 7;
    config->gate_slope = 1.702F;
}

void config_read_gpt_oss(struct settings *json, struct config *config)
{
    config_read_periodic_window(json, config);
    config_read_gpt_oss_gguf(json, config);
    config->gate_limit = (float)settings_number(json, "swiglu_limit", config->gate_limit);
    config->gate_slope = (float)settings_number(json, "swiglu_alpha", config->gate_slope);
    if (config->gate_limit == 0 || config->gate_slope == 0)
        SETTINGS_FAIL(json, CLINFER_ERROR_INPUT, "swiglu_limit and swiglu_alpha must be above 0");
}
