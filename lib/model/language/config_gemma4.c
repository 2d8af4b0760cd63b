/* Gemma 4's configuration, in either format. Its layers are not all of one shape. */
#include "model/language/config.h"

static void finish(struct config *config)
{
    config->attention_scale = 1;
    config->shared_width = config->feed_width;
}

void config_read_gemma4(struct settings *json, struct config *config)
{
    config->window = settings_count(json, "sliding_window", 512);
    config_set_sliding(config, config->architecture->window_period);
    config->sliding[config->layers - 1] = false;
    config->logit_cap = (float)settings_number(json, "final_logit_softcapping", 0);
    config_read_activation(json, "hidden_activation", config);

    config->sliding_head_size = config->head_size;
    config->sliding_key_heads = config->key_heads;
    /* transformers now saves the sizes of each full layer, which are all alike. */
    json_t *each = settings_get(json, "per_layer_config");
    struct settings full = settings_within(json, json_object_iter_value(json_object_iter(each)));
    if (!each && settings_flag(json, "attention_k_eq_v", false))
        config->key_heads = settings_count(json, "num_global_key_value_heads", config->key_heads);
    config->key_heads = settings_count(&full, "num_key_value_heads", config->key_heads);
    config->head_size = each ? settings_count(&full, "head_dim", config->head_size)
                             : settings_count(json, "global_head_dim", 512);
    settings_refuse_unread(&full);

    config->reusing_layers = settings_size(json, "num_kv_shared_layers", 0);
    config->reusing_feed_width =
        config->feed_width * (settings_flag(json, "use_double_wide_mlp", false) ? 2 : 1);
    config->input_width = settings_size(json, "hidden_size_per_layer_input", 0);
    finish(config);
}

void config_read_gemma4_gguf(struct settings *keys, struct config *config)
{
    config->window = settings_count(keys, "attention.sliding_window", 0);
    config->sliding_head_size = settings_count(keys, "attention.key_length_swa", 0);
    settings_get(keys, "attention.value_length_swa");
    for (size_t layer = 0; layer < config->layers; layer++)
        *(config->sliding[layer] ? &config->sliding_key_heads : &config->key_heads) =
            config_gguf_count_of(keys, "attention.head_count_kv", layer, config->heads);
    config->reusing_layers = settings_size(keys, "attention.shared_kv_layers", 0);
    config->reusing_feed_width =
        config_gguf_count_of(keys, "feed_forward_length", config->layers - 1, 0);
    config->input_width = settings_size(keys, "embedding_length_per_layer_input", 0);
    finish(config);
}
