#include "model/language/config.h"

#include <math.h>

void config_check_limit(struct settings *settings, const char *what, size_t value, size_t limit)
{
    if (value > limit)
        SETTINGS_FAIL(settings, CLINFER_ERROR_UNSUPPORTED, "the %s is %zu; the limit is %zu", what,
                      value, limit);
}

bool config_check_sizes(struct settings *settings, const struct config *config)
{
    config_check_limit(settings, "number of layers", config->layers, MAX_LAYERS);
    config_check_limit(settings, "head size",
                       size_max(config->head_size, config->sliding_head_size), MAX_HEAD_SIZE);
    config_check_limit(settings, "number of heads", config->heads, MAX_WIDTH / 1024);
    config_check_limit(settings, "width", config->width, MAX_WIDTH);
    return !latched(settings->error);
}

void config_follow_architecture(struct config *config)
{
    config->activation = config->architecture->activation;
    config->embedding_scale =
        config->architecture->scaled_embedding ? sqrtf((float)config->width) : 1;
}

void config_set_sliding(struct config *config, size_t period)
{
    for (size_t layer = 0; layer < config->layers; layer++)
        config->sliding[layer] = period == 0 || (layer + 1) % period != 0;
}

size_t config_rope_size(const struct config *config, enum rope_kind kind)
{
    if (config->latent.turned)
        return config->latent.turned;
    return kind == ROPE_SLIDING && config->sliding_head_size ? config->sliding_head_size
                                                             : config->head_size;
}

size_t config_rope_pairs(struct settings *settings, const struct config *config,
                         enum rope_kind kind, size_t rotated)
{
    size_t size = config_rope_size(config, kind);
    /* A family's own reader may have changed the sizes. */
    if (config_check_sizes(settings, config) && rotated && rotated % 2 == 0 && rotated <= size)
        return rotated / 2;
    SETTINGS_FAIL(settings, CLINFER_ERROR_INPUT, "RoPE cannot turn %zu of the %zu values in a head",
                  rotated, size);
    return 0;
}

static void check_layers(struct settings *settings, const struct config *config)
{
    bool cached[2] = {false, false};
    for (size_t layer = 0; layer < config->layers; layer++) {
        bool slides = config->sliding[layer] && config->window;
        if (config->heads % layer_key_heads(config, layer) != 0)
            SETTINGS_FAIL(settings, CLINFER_ERROR_INPUT,
                          "%zu heads cannot share %zu key heads evenly", config->heads,
                          layer_key_heads(config, layer));
        cached[slides] |= !layer_reuses_cache(config, layer);
        if (!cached[slides])
            SETTINGS_FAIL(settings, CLINFER_ERROR_INPUT,
                          "layer %zu shares a KV cache, but no earlier layer of its kind has one",
                          layer);
    }
}

static void check_whole(struct settings *settings, const struct config *config)
{
    config_check_limit(settings, "feed-forward width",
                       size_max(config->feed_width, config->reusing_feed_width), MAX_WIDTH);
    config_check_limit(settings, "width of the layers' embeddings",
                       config->layers * config->input_width, MAX_WIDTH);
    config_check_limit(settings, "number of draft layers", config->draft_layers, MAX_LAYERS);
    config_check_experts(settings, config);
    check_layers(settings, config);
    for (size_t kind = 0; kind < ROPE_KIND_COUNT; kind++) {
        if (!rope_is_valid(&config->ropes[kind]))
            SETTINGS_FAIL(settings, CLINFER_ERROR_INPUT,
                          "the RoPE base or a factor is out of range");
    }
}

clinfer_status config_read(const struct checkpoint *checkpoint, struct config *config,
                           clinfer_error *error)
{
    *config = (struct config){0};
    clinfer_error problem = {0};
    struct settings settings = checkpoint_settings(checkpoint, &problem);
    if (checkpoint->format == FORMAT_GGUF)
        config_read_gguf(checkpoint, &settings, config);
    else
        config_read_json(&settings, config);
    if (!latched(&problem))
        check_whole(&settings, config);
    if (!latched(&problem) && config->architecture->recurrent_mixer)
        config_check_recurrent(&settings, config);
    return latch_report(&problem, error);
}
