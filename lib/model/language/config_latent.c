/* The configuration of multi-head latent attention, in either format. */
#include "model/language/config.h"

#include <math.h>

static void follow_latent(struct settings *settings, struct config *config)
{
    const struct latent *latent = &config->latent;
    config_check_limit(settings, "rank of the queries", latent->query_rank, MAX_WIDTH);
    config_check_limit(settings, "head size", size_max(latent->unturned, latent->value_size),
                       MAX_HEAD_SIZE);
    config->key_heads = 1;
    config->head_size = latent->turned + latent->rank;
    config->attention_scale = (float)(1 / sqrt((double)(latent->unturned + latent->turned)));
}

void config_read_latent(struct settings *json, struct config *config)
{
    config->latent = (struct latent){.rank = settings_count(json, "kv_lora_rank", 0),
                                     .query_rank = settings_size(json, "q_lora_rank", 0),
                                     .turned = settings_count(json, "qk_rope_head_dim", 0),
                                     .unturned = settings_count(json, "qk_nope_head_dim", 0),
                                     .value_size = settings_count(json, "v_head_dim", 0)};
    config->rope_style = settings_flag(json, "rope_interleave", true) ? ROPE_ADJACENT : ROPE_HALVES;
    follow_latent(json, config);
}

/* Files from before llama.cpp cached the latent give a head's sizes under the usual keys. */
void config_read_latent_gguf(struct settings *keys, struct config *config)
{
    size_t turned = settings_count(keys, "rope.dimension_count", 0);
    size_t key_size = settings_count(keys, "attention.key_length_mla", config->head_size);
    size_t value_size = settings_count(keys, "attention.value_length", 0);
    if (key_size <= turned)
        SETTINGS_FAIL(keys, CLINFER_ERROR_INPUT, "RoPE cannot turn %zu of the %zu values in a head",
                      turned, key_size);
    config->latent = (struct latent){
        .rank = settings_count(keys, "attention.kv_lora_rank", 0),
        .query_rank = settings_size(keys, "attention.q_lora_rank", 0),
        .turned = turned,
        .unturned = key_size - turned,
        .value_size = settings_count(keys, "attention.value_length_mla", value_size)};
    follow_latent(keys, config);
}

void config_scale_latent_scores(struct config *config, double factor, double weight)
{
    if (config->architecture->latent)
        config->attention_scale *= (float)pow(yarn_magnitude(factor, weight), 2);
}
