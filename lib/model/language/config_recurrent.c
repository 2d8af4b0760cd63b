/* The configuration of the families with recurrent layers, in either format. */
#include "model/language/config.h"

#include "base/text.h"

#include <math.h>
#include <string.h>

#define MAX_STATE_VALUES ((size_t)1 << 26) /* of one layer */

static void set_recurrent(struct config *config, size_t layer, bool recurrent)
{
    config->mixers[layer] = recurrent ? config->architecture->recurrent_mixer : MIXER_CAUSAL;
}

static void set_interval(struct config *config, size_t interval)
{
    for (size_t layer = 0; layer < config->layers; layer++)
        set_recurrent(config, layer, (layer + 1) % interval != 0);
}

static bool is_among(const char *words, const char *name)
{
    return name && text_find_word(words, name, strlen(name)) >= 0;
}

static void set_type(struct settings *json, struct config *config, size_t layer, const char *type)
{
    bool convolves = config->architecture->recurrent_mixer == MIXER_CONVOLUTION;
    bool recurrent = is_among(convolves ? "conv " : "linear_attention mamba ", type);
    set_recurrent(config, layer, recurrent);
    if (config->architecture->one_sublayer && is_among("mlp moe ", type))
        config->mixers[layer] = MIXER_NONE;
    else if (!recurrent && !is_among("full_attention attention ", type))
        SETTINGS_FAIL(json, CLINFER_ERROR_UNSUPPORTED,
                      "the layer type \"%.100s\" is not supported; these are: full_attention, %s",
                      type ? type : "", convolves ? "conv" : "linear_attention");
}

static void read_types(struct settings *json, const char *key, struct config *config)
{
    const json_t *types = settings_get(json, key);
    if (types && json_array_size(types) != config->layers)
        SETTINGS_FAIL(json, CLINFER_ERROR_INPUT, "%s must list %zu layers", key, config->layers);
    for (size_t layer = 0; types && layer < config->layers; layer++)
        set_type(json, config, layer, json_string_value(json_array_get(types, layer)));
}

static uint32_t read_count(struct settings *settings, const char *key, size_t fallback)
{
    return (uint32_t)settings_count(settings, key, fallback);
}

static void expect_text(struct settings *json, const char *key, const char *supported)
{
    const char *text = settings_text(json, key, supported);
    if (strcmp(text, supported) != 0)
        SETTINGS_FAIL(json, CLINFER_ERROR_UNSUPPORTED,
                      "the %s \"%.100s\" is not supported; only %s is", key, text, supported);
}

/* transformers writes its usual upper limit as Infinity, or as an object that says so. */
static void expect_unlimited_steps(struct settings *json, const char *key)
{
    const json_t *limits = settings_get(json, key), *upper = json_array_get(limits, 1);
    if (json_number_value(json_array_get(limits, 0)) > 0 ||
        (json_is_number(upper) && json_number_value(upper) < 1e30))
        SETTINGS_FAIL(json, CLINFER_ERROR_UNSUPPORTED,
                      "a %s other than 0 to infinity is not supported", key);
}

static void turn_no_layer(struct config *config)
{
    for (size_t layer = 0; layer < config->layers; layer++)
        config->without_rope[layer] = true;
}

void config_read_qwen35(struct settings *json, struct config *config)
{
    set_interval(config, settings_count(json, "full_attention_interval", 4));
    read_types(json, "layer_types", config);
    config->taps = settings_count(json, "linear_conv_kernel_dim", 4);
    config->recurrence =
        (struct recurrence_params){.heads = read_count(json, "linear_num_value_heads", 32),
                                   .groups = read_count(json, "linear_num_key_heads", 16),
                                   .key_size = read_count(json, "linear_key_head_dim", 128),
                                   .value_size = read_count(json, "linear_value_head_dim", 128)};
    config->shared_width = settings_size(json, "shared_expert_intermediate_size", 0);
    expect_text(json, "hidden_act", "silu");
    settings_expect(json, "attn_output_gate", true);
}

void config_read_lfm2(struct settings *json, struct config *config)
{
    const json_t *attending = settings_get(json, "full_attn_idxs");
    set_interval(config, attending ? SIZE_MAX : 1);
    for (size_t i = 0; i < json_array_size(attending); i++) {
        size_t layer = (size_t)json_integer_value(json_array_get(attending, i));
        if (layer < config->layers)
            set_recurrent(config, layer, false);
    }
    read_types(json, "layer_types", config);
    config->taps = settings_count(json, "conv_L_cache", 3);
    config->epsilon = (float)settings_number(json, "norm_eps", 1e-5);
    config->may_tie = settings_flag(json, "tie_embedding", config->may_tie);
    config->feed_width = settings_count(json, "block_ff_dim", config->feed_width);
    if (config->experts || !settings_flag(json, "block_auto_adjust_ff_dim", true))
        return;
    config->feed_width = 2 * config->feed_width / 3;
    if (json_is_null(json_object_get(json->object, "block_ffn_dim_multiplier")))
        return;
    double scaled =
        (double)config->feed_width * settings_number(json, "block_ffn_dim_multiplier", 1);
    config->feed_width =
        round_up((size_t)fmin(scaled, INT32_MAX), settings_count(json, "block_multiple_of", 256));
}

void config_read_granite_hybrid(struct settings *json, struct config *config)
{
    config_read_granite(json, config);
    set_interval(config, SIZE_MAX);
    read_types(json, "layer_types", config);
    config->taps = settings_count(json, "mamba_d_conv", 4);
    uint32_t heads = read_count(json, "mamba_n_heads", 128);
    size_t inner = settings_count(json, "mamba_expand", 2) * config->width;
    config->recurrence =
        (struct recurrence_params){.heads = heads,
                                   .groups = read_count(json, "mamba_n_groups", 1),
                                   .key_size = read_count(json, "mamba_d_state", 256),
                                   .value_size = (uint32_t)size_min(inner / heads, INT32_MAX)};
    config->feed_width = settings_count(json, "shared_intermediate_size", 0);
    if (strcmp(settings_text(json, "position_embedding_type", "nope"), "rope") != 0)
        turn_no_layer(config);
    expect_text(json, "hidden_act", "silu");
    expect_unlimited_steps(json, "time_step_limit");
}

static const char *type_of_letter(const char *letter)
{
    static const char known[] = "M*-E", *const types[] = {"mamba", "attention", "mlp", "moe"};
    const char *found = strchr(known, *letter);
    return found ? types[found - known] : letter;
}

/* Older files spell the layers as letters, and newer ones as a list. */
static void read_nemotron_layers(struct settings *json, struct config *config)
{
    const json_t *list = settings_get(json, "layers_block_type");
    const char *letters = list ? "" : settings_text(json, "hybrid_override_pattern", "");
    config->layers = list ? json_array_size(list) : strlen(letters);
    if (!config->layers)
        SETTINGS_FAIL(json, CLINFER_ERROR_INPUT, "layers_block_type is missing");
    if (!config_check_sizes(json, config))
        config->layers = 0;
    bool routed = false;
    for (size_t layer = 0; layer < config->layers; layer++) {
        const char *type =
            list ? json_string_value(json_array_get(list, layer)) : type_of_letter(letters + layer);
        set_type(json, config, layer, type);
        routed |= is_among("moe ", type);
    }
    if (routed)
        return;
    config->experts = 0;
    config->routing = (struct routing){0};
}

static size_t read_either(struct settings *json, const char *key, const char *older,
                          size_t fallback)
{
    return settings_count(json, older, settings_count(json, key, fallback));
}

void config_read_nemotron(struct settings *json, struct config *config)
{
    config->head_size =
        settings_count(json, "head_dim", settings_count(json, "attention_head_dim", 128));
    config->attention_scale = (float)(1 / sqrt((double)config->head_size));
    read_nemotron_layers(json, config);
    turn_no_layer(config);
    config->taps = read_either(json, "conv_kernel", "mamba_d_conv", 4);
    config->recurrence = (struct recurrence_params){
        .heads = read_count(json, "mamba_num_heads", 128),
        .groups = (uint32_t)read_either(json, "n_groups", "mamba_n_groups", 8),
        .key_size = read_count(json, "ssm_state_size", 128),
        .value_size = read_count(json, "mamba_head_dim", 64)};
    config->epsilon = (float)settings_number(json, "layer_norm_epsilon", 1e-5);
    config->shared_width = settings_size(json, "moe_shared_expert_intermediate_size", 0);
    if (config->experts && settings_get(json, "moe_latent_size"))
        SETTINGS_FAIL(json, CLINFER_ERROR_UNSUPPORTED, "moe_latent_size is not supported");
    expect_text(json, "mlp_hidden_act", "relu2");
    expect_text(json, "mamba_hidden_act", "silu");
    expect_unlimited_steps(json, "time_step_limit");
    expect_unlimited_steps(json, "mamba_dt_limit");
}

/* Where a key lists a number for each layer, 0 means that the layer lacks that part. */
static bool is_zero_at(struct settings *keys, const char *key, size_t layer)
{
    const json_t *list = settings_get(keys, key);
    return layer < json_array_size(list) && !config_is_marked(list, layer);
}

static void read_layers_without_keys(struct settings *keys, struct config *config)
{
    for (size_t layer = 0; layer < config->layers; layer++)
        set_recurrent(config, layer, is_zero_at(keys, "attention.head_count_kv", layer));
}

static void read_state_space(struct settings *keys, struct config *config)
{
    uint32_t heads = read_count(keys, "ssm.time_step_rank", 0);
    config->taps = settings_count(keys, "ssm.conv_kernel", 0);
    config->recurrence =
        (struct recurrence_params){.heads = heads,
                                   .groups = read_count(keys, "ssm.group_count", 0),
                                   .key_size = read_count(keys, "ssm.state_size", 0),
                                   .value_size = read_count(keys, "ssm.inner_size", 0) / heads};
}

void config_read_qwen35_gguf(struct settings *keys, struct config *config)
{
    config_read_qwen_vl_gguf(keys, config);
    set_interval(config, settings_count(keys, "full_attention_interval", 4));
    if (json_is_array(settings_get(keys, "attention.head_count_kv")))
        read_layers_without_keys(keys, config);
    const json_t *listed = settings_get(keys, "attention.recurrent_layers");
    for (size_t layer = 0; listed && layer < config->layers; layer++)
        set_recurrent(config, layer, config_is_marked(listed, layer));
    read_state_space(keys, config);
    config->recurrence.tiled = settings_flag(keys, "ssm.v_head_reordered", true);
}

void config_read_lfm2_gguf(struct settings *keys, struct config *config)
{
    read_layers_without_keys(keys, config);
    config->taps = settings_count(keys, "shortconv.l_cache", 0);
}

void config_read_granite_hybrid_gguf(struct settings *keys, struct config *config)
{
    config_read_granite_gguf(keys, config);
    read_layers_without_keys(keys, config);
    read_state_space(keys, config);
}

void config_read_nemotron_gguf(struct settings *keys, struct config *config)
{
    read_layers_without_keys(keys, config);
    read_state_space(keys, config);
    turn_no_layer(config);
    for (size_t layer = 0; layer < config->layers; layer++)
        if (!is_zero_at(keys, "feed_forward_length", layer))
            config->mixers[layer] = MIXER_NONE;
    settings_get(keys, "attention.layer_norm_epsilon");
}

void config_check_recurrent(struct settings *settings, struct config *config)
{
    const struct recurrence_params *sizes = &config->recurrence;
    bool recurs = false, turns = false;
    for (size_t layer = 0; layer < config->layers; layer++) {
        recurs |= mixer_is_recurrent(config->mixers[layer]);
        turns |= config->mixers[layer] == MIXER_CAUSAL && !config->without_rope[layer];
    }
    /* A table for a context of a million tokens would be large. */
    if (!turns)
        memset(config->ropes, 0, sizeof config->ropes);
    config->taps *= recurs;
    if (recurs && (config->taps < 2 || config->taps > MAX_TAPS))
        SETTINGS_FAIL(settings, CLINFER_ERROR_UNSUPPORTED,
                      "a convolution over %zu tokens is not supported; 2 to %d are", config->taps,
                      MAX_TAPS);
    if (!recurs || !sizes->heads)
        return;
    if (sizes->key_size % 4 || sizes->key_size > MAX_KEY_SIZE)
        SETTINGS_FAIL(settings, CLINFER_ERROR_UNSUPPORTED,
                      "a state size of %u is not supported; multiples of 4 up to %d are",
                      sizes->key_size, MAX_KEY_SIZE);
    if (sizes->heads % sizes->groups || !sizes->value_size)
        SETTINGS_FAIL(settings, CLINFER_ERROR_INPUT,
                      "%u recurrent heads of %u values cannot form %u even groups", sizes->heads,
                      sizes->value_size, sizes->groups);
    size_t inner = (size_t)sizes->heads * sizes->value_size;
    config_check_limit(settings, "width of a recurrent layer", inner, MAX_WIDTH);
    config_check_limit(settings, "size of a layer's state", inner * sizes->key_size,
                       MAX_STATE_VALUES);
}
