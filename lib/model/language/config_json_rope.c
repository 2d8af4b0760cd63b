/* RoPE in config.json: rope_theta and rope_scaling, or transformers 5's rope_parameters. */
#include "model/language/config.h"

#include <math.h>
#include <string.h>

static double required_number(struct settings *scaling, const char *key)
{
    if (!settings_get(scaling, key))
        SETTINGS_FAIL(scaling, CLINFER_ERROR_INPUT, "the RoPE scaling lacks %s", key);
    return settings_number(scaling, key, 1);
}

static void read_llama3(struct settings *scaling, double original, struct rope *rope)
{
    struct llama3_scaling llama3 = {.original_context = original};
    llama3.factor = required_number(scaling, "factor");
    llama3.low_factor = required_number(scaling, "low_freq_factor");
    llama3.high_factor = required_number(scaling, "high_freq_factor");
    rope_scale_llama3(rope, &llama3);
}

static void read_yarn(struct settings *scaling, struct yarn yarn, struct rope *rope,
                      struct config *config)
{
    yarn.beta_fast = settings_number(scaling, "beta_fast", 32);
    yarn.beta_slow = settings_number(scaling, "beta_slow", 1);
    yarn.truncate = settings_flag(scaling, "truncate", true);
    rope_scale_yarn(rope, &yarn);
    double turned = settings_number(scaling, "mscale", 0),
           all = settings_number(scaling, "mscale_all_dim", 0);
    if (turned > 0 && all > 0)
        rope->magnitude = yarn_magnitude(yarn.factor, turned) / yarn_magnitude(yarn.factor, all);
    /* transformers ignores attn_factor, which is meant for vLLM's YaRN. */
    rope->magnitude *= settings_number(scaling, "attn_factor", 1);
    rope->magnitude = settings_number(scaling, "attention_factor", rope->magnitude);
    config_scale_latent_scores(config, yarn.factor, all);
    config->query_growth = (float)settings_number(scaling, "llama_4_scaling_beta", 0);
    config->query_period = (size_t)yarn.original_context;
    settings_get(scaling, "finetuned");
    settings_get(scaling, "max_position_embeddings");
}

/* Pairs are spaced as for the whole head, but only a share of them turns. */
static void read_proportional(struct settings *scaling, double share, struct rope *rope)
{
    rope_scale_linearly(rope, settings_number(scaling, "factor", 1));
    for (size_t i = (size_t)(fmin(share, 1) * (double)rope->pairs); i < rope->pairs; i++)
        rope->frequencies[i] = 0;
}

static void divide_by_list(struct settings *scaling, const char *key, struct rope *rope)
{
    const json_t *factors = settings_get(scaling, key);
    if (json_array_size(factors) != rope->pairs) {
        SETTINGS_FAIL(scaling, CLINFER_ERROR_INPUT, "%s must list %zu numbers", key, rope->pairs);
        return;
    }
    for (size_t i = 0; i < rope->pairs; i++)
        rope->frequencies[i] /= json_number_value(json_array_get(factors, i));
}

static void read_long(struct settings *scaling, size_t original, double factor,
                      struct config *config)
{
    struct rope *usual = &config->ropes[ROPE_USUAL], *extended = &config->ropes[ROPE_LONG];
    double magnitude = factor > 1 ? sqrt(1 + log(factor) / log((double)original)) : 1;
    usual->magnitude = settings_number(scaling, "attention_factor", magnitude);
    *extended = *usual;
    divide_by_list(scaling, "short_factor", usual);
    divide_by_list(scaling, "long_factor", extended);
    config->long_rope_after = original;
    config->long_rope_by_length = true;
}

static void read_one(struct settings *json, json_t *parameters, double default_base,
                     enum rope_kind kind, struct config *config)
{
    static const char original_key[] = "original_max_position_embeddings";
    struct settings scaling = settings_within(json, parameters);
    double share = settings_number(&scaling, "partial_rotary_factor",
                                   settings_number(json, "partial_rotary_factor", 1));
    const char *type =
        settings_text(&scaling, "rope_type", settings_text(&scaling, "type", "default"));
    bool proportional = strcmp(type, "proportional") == 0;
    if (share != 1 && !proportional && !config->architecture->partial_rope)
        SETTINGS_FAIL(json, CLINFER_ERROR_UNSUPPORTED,
                      "partial_rotary_factor is not supported in this architecture");
    size_t rotated =
        (size_t)((double)config_rope_size(config, kind) * (proportional ? 1 : fmin(share, 2)));
    double base = settings_number(&scaling, "rope_theta", default_base);
    struct rope *rope = &config->ropes[kind];
    rope_start(rope, config_rope_pairs(json, config, kind, rotated), base);

    size_t original =
        settings_count(json, original_key, settings_count(&scaling, original_key, config->context));
    double factor = settings_number(&scaling, "factor", (double)config->context / (double)original);
    /* The first Phi-3 files called it "su" or "yarn". */
    bool is_long = strcmp(type, "longrope") == 0 || strcmp(type, "su") == 0 ||
                   (strcmp(type, "yarn") == 0 && settings_get(&scaling, "long_factor"));
    if (is_long && kind == ROPE_USUAL)
        read_long(&scaling, original, factor, config);
    else if (strcmp(type, "yarn") == 0)
        read_yarn(
            &scaling,
            (struct yarn){.base = base, .factor = factor, .original_context = (double)original},
            rope, config);
    else if (strcmp(type, "llama3") == 0)
        read_llama3(&scaling, (double)original, rope);
    else if (proportional)
        read_proportional(&scaling, share, rope);
    else if (strcmp(type, "linear") == 0)
        rope_scale_linearly(rope, required_number(&scaling, "factor"));
    else if (strcmp(type, "default") != 0)
        SETTINGS_FAIL(json, CLINFER_ERROR_UNSUPPORTED,
                      "the RoPE scaling \"%.100s\" is not supported; these are: default, linear, "
                      "llama3, yarn, longrope, proportional",
                      type);
    /* For text, the sections all turn by the same position. */
    settings_get(&scaling, "mrope_section");
    settings_get(&scaling, "mrope_interleaved");
    settings_refuse_unread(&scaling);
}

void config_read_json_rope(struct settings *json, struct config *config)
{
    struct settings saved = settings_section(json, "rope_parameters");
    json_t *parameters = settings_get(json, "rope_scaling");
    if (!parameters)
        parameters = saved.object;
    if (parameters && !json_is_object(parameters))
        SETTINGS_FAIL(json, CLINFER_ERROR_INPUT, "the RoPE scaling must be an object");
    json_t *full = json_object_get(parameters, "full_attention");
    json_t *sliding = json_object_get(parameters, "sliding_attention");
    /* Model cards have users add rope_scaling, also to files whose base is in rope_parameters. */
    double base = config->architecture->rope_base > 0 ? config->architecture->rope_base : 10000;
    base = settings_number(json, "rope_theta", settings_number(&saved, "rope_theta", base));
    double window_base = config->architecture->window_base;

    read_one(json, full || sliding ? full : parameters, base, ROPE_USUAL, config);
    if (window_base > 0)
        base = settings_number(json, "rope_local_base_freq", window_base);
    if (window_base > 0 || sliding || (config->architecture->unscaled_windows && config->window))
        read_one(json, sliding, base, ROPE_SLIDING, config);
}
