/* The configuration in config.json, read as transformers does. */
#include "format/packing.h"
#include "model/language/config.h"
#include "model/layers/activations.h"

#include <math.h>
#include <string.h>

/* Other spellings of the keys, from GPT-2, Falcon and the mixtures of experts. */
static const struct {
    const char *key, *alias;
} aliases[] = {
    {"hidden_size", "n_embd"},
    {"num_hidden_layers", "n_layer"},
    {"num_attention_heads", "n_head"},
    {"max_position_embeddings", "n_positions"},
    {"intermediate_size", "n_inner"},
    {"intermediate_size", "ffn_hidden_size"},
    {"hidden_act", "activation_function"},
    {"hidden_act", "activation"},
    {"num_experts", "num_local_experts"},
    {"num_experts", "n_routed_experts"},
    {"num_experts_per_tok", "top_k_experts"},
    {"moe_intermediate_size", "expert_intermediate_size"},
};

const char *config_json_spelling(struct settings *json, const char *key)
{
    for (size_t i = 0; i < COUNT_OF(aliases) && !settings_get(json, key); i++) {
        if (strcmp(aliases[i].key, key) == 0 && settings_get(json, aliases[i].alias))
            return aliases[i].alias;
    }
    return key;
}

size_t config_json_count(struct settings *json, const char *key, size_t fallback)
{
    return settings_count(json, config_json_spelling(json, key), fallback);
}

void config_read_activation(struct settings *json, const char *key, struct config *config)
{
    const char *name = settings_text(json, key, NULL);
    config->activation = name ? activation_named(name) : config->architecture->activation;
    if (name && (config->activation == ACTIVATION_NONE || config->activation == ACTIVATION_RELU))
        SETTINGS_FAIL(json, CLINFER_ERROR_UNSUPPORTED,
                      "the activation \"%.100s\" is not supported; these are: silu, gelu, "
                      "gelu_new, gelu_pytorch_tanh",
                      name);
}

static void read_layer_types(struct settings *json, struct config *config)
{
    const json_t *types = settings_get(json, "layer_types");
    if (!types || config->architecture->recurrent_mixer)
        return;
    if (json_array_size(types) != config->layers)
        SETTINGS_FAIL(json, CLINFER_ERROR_INPUT, "layer_types must list %zu layers",
                      config->layers);
    for (size_t layer = 0; layer < config->layers; layer++) {
        const char *type = json_string_value(json_array_get(types, layer));
        config->sliding[layer] = type && strcmp(type, "sliding_attention") == 0;
        if (!config->sliding[layer] && (!type || strcmp(type, "full_attention") != 0))
            SETTINGS_FAIL(json, CLINFER_ERROR_UNSUPPORTED,
                          "the layer type \"%.100s\" is not supported; these are: full_attention, "
                          "sliding_attention",
                          type ? type : "");
    }
}

static void refuse_variants(struct settings *json)
{
    packing_read(json);
    settings_expect(json, "rope_interleaved", false);
    /* Gemma 4 names the tokens that look both ways. */
    const char *both_ways = json_string_value(settings_get(json, "use_bidirectional_attention"));
    if (!both_ways || strcmp(both_ways, "vision") != 0)
        settings_expect(json, "use_bidirectional_attention", false);
    settings_expect(json, "is_causal", true);
}

static void read_sizes(struct settings *json, struct config *config)
{
    config->layers = config_json_count(json, "num_hidden_layers", 0);
    config->width = config_json_count(json, "hidden_size", 0);
    config->context = config_json_count(json, "max_position_embeddings", 0);
    config->heads = config_json_count(json, "num_attention_heads", 0);
    config->key_heads = config_json_count(json, "num_key_value_heads", config->heads);
    config->head_size = config_json_count(json, "head_dim", config->width / config->heads);
    config->feed_width = config_json_count(
        json, "intermediate_size", config->architecture->plain_feed ? 4 * config->width : 0);
}

void config_read_json(struct settings *json, struct config *config)
{
    const char *type = settings_text(json, "model_type", NULL);
    if (!type) {
        SETTINGS_FAIL(json, CLINFER_ERROR_INPUT, "model_type is missing");
        return;
    }
    const struct architecture *architecture =
        architecture_find(type, true, json->source, json->error);
    if (!architecture)
        return;
    refuse_variants(json);
    /* A model that also takes images keeps its language model's keys one level down. */
    if (json_is_object(settings_get(json, "text_config")))
        json->object = settings_get(json, "text_config");
    architecture =
        architecture_find(settings_text(json, "model_type", type), true, json->source, json->error);
    if (!architecture)
        return;
    config->architecture = architecture;
    settings_add_defaults(json, architecture->json_defaults);
    refuse_variants(json);
    read_sizes(json, config);
    if (!config_check_sizes(json, config))
        return;

    config->epsilon =
        (float)(architecture->norm == NORM_RMS ? settings_number(json, "rms_norm_eps", 1e-6)
                                               : settings_number(json, "layer_norm_epsilon", 1e-5));
    config->attention_scale = (float)(1 / sqrt((double)config->head_size));
    config_follow_architecture(config);
    config->may_tie = settings_flag(json, "tie_word_embeddings", false);
    config->draft_layers = settings_size(json, "num_nextn_predict_layers", 0);
    config_read_activation(json, config_json_spelling(json, "hidden_act"), config);
    config->rope_style = ROPE_HALVES;
    config_read_experts(json, config);
    if (architecture->read_json)
        architecture->read_json(json, config);
    read_layer_types(json, config);
    if (!architecture->learned_positions)
        config_read_json_rope(json, config);
}
