/* The configuration in a GGUF file's keys, with llama.cpp's defaults. */
#include "model/language/config.h"

#include "format/gguf.h"

#include <math.h>
#include <string.h>

_Static_assert(MAX_LAYERS <= GGUF_MAX_COPIED_ITEMS, "a key may have an item for each layer");

/* Returns false if the file has no such tensor. */
static bool divide_by_tensor(const struct checkpoint *checkpoint, struct settings *keys,
                             const char *name, struct rope *rope)
{
    const struct stored_tensor *tensor = checkpoint_find(checkpoint, name);
    if (!tensor)
        return false;
    if (tensor->type != TYPE_F32 || !shape_equal(&tensor->shape, &SHAPE(rope->pairs))) {
        SETTINGS_FAIL(keys, CLINFER_ERROR_INPUT, "tensor %s must hold %zu f32 values", name,
                      rope->pairs);
        return true;
    }
    float factors[MAX_HEAD_SIZE / 2];
    type_decode(tensor->type, tensor->data, rope->pairs, factors);
    for (size_t i = 0; i < rope->pairs; i++)
        rope->frequencies[i] /= factors[i];
    return true;
}

static void read_yarn(struct settings *keys, struct yarn yarn, struct config *config)
{
    struct rope *rope = &config->ropes[ROPE_USUAL];
    yarn.beta_fast = settings_number(keys, "rope.scaling.yarn_beta_fast", 32);
    yarn.beta_slow = settings_number(keys, "rope.scaling.yarn_beta_slow", 1);
    yarn.truncate = settings_flag(keys, "rope.scaling.yarn_truncate", true);
    rope_scale_yarn(rope, &yarn);
    /* This is mscale_all_dim, but a tenth of it for DeepSeek, whose mscale is always the same. */
    double all = settings_number(keys, "rope.scaling.yarn_log_multiplier", 0);
    if (all > 0)
        rope->magnitude =
            config->architecture->latent ? 1 : rope->magnitude / yarn_magnitude(yarn.factor, all);
    config_scale_latent_scores(config, yarn.factor, 10 * all);
    /* The converter writes both attention_factor, the magnitude, and attn_factor, which multiplies
     * it, under this name. Published files have the first from 1 up and the second below. */
    double factor = settings_number(keys, "rope.scaling.yarn_attn_factor", rope->magnitude);
    rope->magnitude = factor < 1 ? rope->magnitude * factor : factor;
    if (settings_number(keys, "rope.scaling.yarn_ext_factor", 1) != 1)
        SETTINGS_FAIL(keys, CLINFER_ERROR_UNSUPPORTED,
                      "a rope.scaling.yarn_ext_factor other than 1 is not supported");
}

static void read_rope(const struct checkpoint *checkpoint, struct settings *keys,
                      struct config *config)
{
    struct rope *usual = &config->ropes[ROPE_USUAL], *extended = &config->ropes[ROPE_LONG];
    size_t pairs = config_rope_pairs(
        keys, config, ROPE_USUAL, settings_size(keys, "rope.dimension_count", config->head_size));
    double base = settings_number(keys, "rope.freq_base", 10000);
    double factor =
        settings_number(keys, "rope.scaling.factor", settings_number(keys, "rope.scale_linear", 0));
    size_t original = settings_size(keys, "rope.scaling.original_context_length", 0);
    const char *scaling = settings_text(keys, "rope.scaling.type", "linear");
    factor = factor > 0 ? factor : 1;
    original = original ? original : config->context;

    rope_start(usual, pairs, base);
    if (strcmp(scaling, "yarn") == 0)
        read_yarn(
            keys,
            (struct yarn){.base = base, .factor = factor, .original_context = (double)original},
            config);
    else if (strcmp(scaling, "linear") == 0 || strcmp(scaling, "longrope") == 0)
        rope_scale_linearly(usual, factor);
    else if (strcmp(scaling, "none") != 0)
        SETTINGS_FAIL(keys, CLINFER_ERROR_UNSUPPORTED,
                      "the RoPE scaling \"%.100s\" is not supported; these are: none, linear, "
                      "yarn, longrope",
                      scaling);
    usual->magnitude *= settings_number(keys, "rope.scaling.attn_factor", 1);
    divide_by_tensor(checkpoint, keys, "rope_freqs.weight", usual);

    *extended = *usual;
    bool has_long = divide_by_tensor(checkpoint, keys, "rope_factors_long.weight", extended);
    if (has_long != divide_by_tensor(checkpoint, keys, "rope_factors_short.weight", usual))
        SETTINGS_FAIL(keys, CLINFER_ERROR_INPUT,
                      "rope_factors_long and rope_factors_short must come together");
    extended->pairs = has_long ? pairs : 0;
    config->long_rope_after = original;

    double window_base = config->architecture->unscaled_windows && config->window
                             ? base
                             : config->architecture->window_base;
    size_t rotated =
        settings_size(keys, "rope.dimension_count_swa",
                      config->sliding_head_size ? config->sliding_head_size : 2 * pairs);
    if (window_base > 0)
        rope_start(&config->ropes[ROPE_SLIDING],
                   config_rope_pairs(keys, config, ROPE_SLIDING, rotated),
                   settings_number(keys, "rope.freq_base_swa", window_base));
    config->rope_style = config->architecture->adjacent_rope_in_gguf ? ROPE_ADJACENT : ROPE_HALVES;
}

static void read_window(struct settings *keys, struct config *config)
{
    static const char key[] = "attention.sliding_window_pattern";
    size_t period = config->architecture->window_period;
    config->window = settings_size(keys, "attention.sliding_window", 0);
    const json_t *pattern = settings_get(keys, key);
    if (json_array_size(pattern) != config->layers) {
        config_set_sliding(config, settings_size(keys, key, period));
        return;
    }
    for (size_t layer = 0; layer < config->layers; layer++)
        config->sliding[layer] = config_is_marked(pattern, layer);
}

static void read_attention(struct settings *keys, struct config *config)
{
    if (!config->architecture->latent &&
        settings_size(keys, "attention.value_length", config->head_size) != config->head_size)
        SETTINGS_FAIL(keys, CLINFER_ERROR_UNSUPPORTED,
                      "an attention.value_length unlike the key length is not supported");
    settings_expect(keys, "attention.causal", true);
    size_t scaled_by = config->layers == config->architecture->layers_of_27b
                           ? size_max(config->width / config->heads, 1)
                           : config->head_size;
    config->attention_scale = (float)(1 / sqrt((double)scaled_by));
    config->attention_cap = (float)settings_number(keys, "attn_logit_softcapping", 0);
    read_window(keys, config);
}

size_t config_gguf_count_of(struct settings *keys, const char *key, size_t layer, size_t fallback)
{
    json_int_t item = json_integer_value(json_array_get(settings_get(keys, key), layer));
    return item > 0 && item <= INT32_MAX ? (size_t)item : settings_count(keys, key, fallback);
}

/* Some converters list it for each layer, with 0 for a layer that lacks the part. */
static size_t read_same_count(struct settings *keys, const struct config *config, const char *key,
                              size_t fallback)
{
    if (config->architecture->uneven_layers)
        return config_gguf_count_of(keys, key, 0, fallback);
    const json_t *list = settings_get(keys, key);
    json_int_t common = 0;
    bool same = json_is_array(list) || (json_is_integer(list) && json_integer_value(list) == 0);
    for (size_t i = 0; i < json_array_size(list); i++) {
        json_int_t own = json_integer_value(json_array_get(list, i));
        common = common ? common : own;
        same = same && (own == common || own == 0) && own >= 0 && own <= INT32_MAX;
    }
    if (same && (common || fallback))
        return common ? (size_t)common : fallback;
    return settings_count(keys, key, fallback);
}

static void read_sizes(struct settings *keys, struct config *config)
{
    size_t blocks = settings_count(keys, "block_count", 0);
    config->draft_layers = size_min(settings_size(keys, "nextn_predict_layers", 0), blocks - 1);
    config->layers = blocks - config->draft_layers;
    config->width = settings_count(keys, "embedding_length", 0);
    config->context = settings_count(keys, "context_length", 0);
    config->heads = settings_count(keys, "attention.head_count", 0);
    config->key_heads = read_same_count(keys, config, "attention.head_count_kv", config->heads);
    config->head_size = settings_count(keys, "attention.key_length", config->width / config->heads);
    config->feed_width = read_same_count(keys, config, "feed_forward_length",
                                         settings_size(keys, "expert_feed_forward_length", 0));
}

void config_read_gguf(const struct checkpoint *checkpoint, struct settings *keys,
                      struct config *config)
{
    static const char *const without_effect[] = {"vocab_size", "tensor_data_layout",
                                                 "rope.scaling.finetuned", "use_parallel_residual"};
    const char *name = settings_text(keys, "general.architecture", NULL);
    const char *kind = settings_text(keys, "general.type", "model");
    if (strcmp(kind, "adapter") == 0 || strcmp(kind, "mmproj") == 0 || strcmp(kind, "imatrix") == 0)
        SETTINGS_FAIL(keys, CLINFER_ERROR_INPUT,
                      "this is an %s file, which accompanies a model and cannot be run", kind);
    if (!name)
        SETTINGS_FAIL(keys, CLINFER_ERROR_INPUT, "general.architecture is missing");
    if (!name || latched(keys->error) ||
        !(config->architecture = architecture_find(name, false, keys->source, keys->error)))
        return;
    settings_add_defaults(keys, config->architecture->gguf_defaults);
    keys->scope = name;
    read_sizes(keys, config);
    config_read_experts_gguf(checkpoint, keys, config);
    if (!config_check_sizes(keys, config))
        return;

    const char *epsilon = config->architecture->norm == NORM_RMS
                              ? "attention.layer_norm_rms_epsilon"
                              : "attention.layer_norm_epsilon";
    if (config->architecture->one_sublayer && !settings_get(keys, epsilon))
        epsilon = "attention.layer_norm_epsilon";
    if (!settings_get(keys, epsilon))
        SETTINGS_FAIL(keys, CLINFER_ERROR_INPUT, "%s.%s is missing", name, epsilon);
    config->epsilon = (float)settings_number(keys, epsilon, 0);
    config->logit_cap = (float)settings_number(keys, "final_logit_softcapping", 0);
    config_follow_architecture(config);
    config->may_tie = true;
    read_attention(keys, config);
    if (config->architecture->read_gguf)
        config->architecture->read_gguf(keys, config);
    if (!config->architecture->learned_positions)
        read_rope(checkpoint, keys, config);
    for (size_t i = 0; i < COUNT_OF(without_effect); i++)
        settings_get(keys, without_effect[i]);
    settings_refuse_unread(keys);
}
