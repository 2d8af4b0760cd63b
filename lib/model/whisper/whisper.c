#include "model/whisper/whisper.h"

#include "base/random.h"
#include "model/fetch.h"
#include "model/whisper/published.h"

#include <math.h>
#include <stdio.h>

#define FEED_FACTOR 4
#define CONVOLUTION_SIZE 3
#define RANDOM_PERIOD 65521 /* a prime, so that no two rows are alike */

struct loader {
    struct whisper *model;
    bool invents;
    uint64_t random;
    struct fetcher fetcher;
};

static struct tensor invent(struct loader *loader, struct shape shape, bool as_floats)
{
    enum type type = as_floats ? TYPE_F32 : TYPE_F16;
    size_t count = shape_count(&shape), size = type_bytes(type, 1);
    unsigned char *data = fetch_memory(&loader->fetcher, count, size);
    if (!data)
        return (struct tensor){0};
    double range = sqrt((double)shape.sizes[0] / (double)count);
    for (size_t index = 0; index < size_min(count, RANDOM_PERIOD); index++)
        type_traits(type)->encode(&(float){(float)((2 * random_unit(&loader->random) - 1) * range)},
                                  1, data + index * size);
    for (size_t done = RANDOM_PERIOD; done < count; done += RANDOM_PERIOD)
        memcpy(data + done * size, data, size_min(RANDOM_PERIOD, count - done) * size);
    return tensor_weight(type, shape, data, false);
}

static struct tensor take(struct loader *loader, const char *stem, const char *suffix,
                          struct shape shape, bool as_floats)
{
    if (loader->invents)
        return invent(loader, shape, as_floats);
    struct fetcher *fetcher = &loader->fetcher;
    const struct stored_tensor *stored = fetch_named(fetcher, stem, suffix, shape);
    return as_floats ? tensor_weight(TYPE_F32, shape, fetch_floats(fetcher, stored), false)
                     : fetch_in_place(fetcher, stored);
}

/* Only matrices keep their type. */
static struct parameter load(struct loader *loader, const char *stem, struct shape shape,
                             bool biased)
{
    struct parameter parameter = {.weight = take(loader, stem, "weight", shape, shape.rank != 2)};
    if (biased)
        parameter.bias = take(loader, stem, "bias", SHAPE(shape.sizes[0]), true);
    return parameter;
}

static size_t feed_width(const struct loader *loader, const char *side)
{
    char stem[64];
    snprintf(stem, sizeof stem, "%s.layers.0.fc1", side);
    const struct stored_tensor *stored = fetch_find(&loader->fetcher, stem, "weight");
    size_t usual = FEED_FACTOR * loader->model->source.config.width;
    return stored && stored->shape.rank == 2 && stored->shape.sizes[0] ? stored->shape.sizes[0]
                                                                       : usual;
}

static void load_layer(struct loader *loader, size_t layer)
{
    static const char *const names[WHISPER_PART_COUNT] = {
        [WHISPER_SELF_NORM] = "self_attn_layer_norm",
        [WHISPER_SELF_QUERY] = "self_attn.q_proj",
        [WHISPER_SELF_KEY] = "self_attn.k_proj",
        [WHISPER_SELF_VALUE] = "self_attn.v_proj",
        [WHISPER_SELF_OUTPUT] = "self_attn.out_proj",
        [WHISPER_FEED_NORM] = "final_layer_norm",
        [WHISPER_FEED_UP] = "fc1",
        [WHISPER_FEED_DOWN] = "fc2",
        [WHISPER_CROSS_NORM] = "encoder_attn_layer_norm",
        [WHISPER_CROSS_QUERY] = "encoder_attn.q_proj",
        [WHISPER_CROSS_KEY] = "encoder_attn.k_proj",
        [WHISPER_CROSS_VALUE] = "encoder_attn.v_proj",
        [WHISPER_CROSS_OUTPUT] = "encoder_attn.out_proj",
    };
    const struct whisper_config *config = &loader->model->source.config;
    bool decodes = layer >= config->encoder_layers;
    const char *side = decodes ? "decoder" : "encoder";
    size_t width = config->width, inner = feed_width(loader, side);
    struct parameter *parts = loader->model->parameters + whisper_layer_start(layer);
    for (size_t part = 0; part < (decodes ? WHISPER_PART_COUNT : WHISPER_CROSS_NORM); part++) {
        char stem[96];
        snprintf(stem, sizeof stem, "%s.layers.%zu.%s", side,
                 decodes ? layer - config->encoder_layers : layer, names[part]);
        struct shape shape = SHAPE(part == WHISPER_FEED_UP ? inner : width,
                                   part == WHISPER_FEED_DOWN ? inner : width);
        if (part == WHISPER_SELF_NORM || part == WHISPER_FEED_NORM || part == WHISPER_CROSS_NORM)
            shape = SHAPE(width);
        parts[part] =
            load(loader, stem, shape, part != WHISPER_SELF_KEY && part != WHISPER_CROSS_KEY);
    }
}

static void load_globals(struct loader *loader)
{
    const struct whisper_config *config = &loader->model->source.config;
    struct parameter *globals = loader->model->parameters;
    size_t width = config->width;
    struct shape table = SHAPE(config->vocabulary_size, width);
    globals[WHISPER_FIRST_CONVOLUTION] =
        load(loader, "encoder.conv1", SHAPE(width, config->mel_bins, CONVOLUTION_SIZE), true);
    globals[WHISPER_SECOND_CONVOLUTION] =
        load(loader, "encoder.conv2", SHAPE(width, width, CONVOLUTION_SIZE), true);
    globals[WHISPER_AUDIO_POSITIONS].weight = take(loader, "encoder.embed_positions", "weight",
                                                   SHAPE(config->audio_context, width), true);
    globals[WHISPER_ENCODER_NORM] = load(loader, "encoder.layer_norm", SHAPE(width), true);
    globals[WHISPER_EMBEDDING] = load(loader, "decoder.embed_tokens", table, false);
    globals[WHISPER_TEXT_POSITIONS].weight =
        take(loader, "decoder.embed_positions", "weight", SHAPE(config->text_context, width), true);
    globals[WHISPER_DECODER_NORM] = load(loader, "decoder.layer_norm", SHAPE(width), true);
    if (fetch_find(&loader->fetcher, "proj_out", "weight"))
        globals[WHISPER_HEAD] = load(loader, "proj_out", table, false);
}

static clinfer_status load_weights(struct whisper *model, bool invents, clinfer_error *error)
{
    const struct whisper_config *config = &model->source.config;
    struct checkpoint *checkpoint = &model->source.checkpoint;
    struct loader loader = {
        .model = model,
        .invents = invents,
        .fetcher = {.checkpoint = checkpoint, .arena = &checkpoint->arena, .prefix = "model"}};
    size_t layers = config->encoder_layers + config->decoder_layers;
    model->parameter_count = whisper_layer_start(layers);
    model->parameters =
        fetch_memory(&loader.fetcher, model->parameter_count, sizeof *model->parameters);
    if (model->parameters)
        load_globals(&loader);
    for (size_t layer = 0; layer < layers && !fetch_failed(&loader.fetcher); layer++)
        load_layer(&loader, layer);
    model->alignment_head_count = whisper_alignment_heads(&model->source, model->alignment_heads);
    return latch_report(&loader.fetcher.error, error);
}

clinfer_status whisper_load(const char *path, struct whisper *model, clinfer_error *error)
{
    clinfer_status status = whisper_source_open(path, &model->source, error);
    if (status == CLINFER_OK)
        status = whisper_tokens_load(&model->source, &model->tokens, error);
    if (status == CLINFER_OK)
        status = load_weights(model, false, error);
    return checkpoint_confirm(&model->source.checkpoint, status, error);
}

clinfer_status whisper_invent(const char *name, struct whisper *model, clinfer_error *error)
{
    if (!whisper_published_config(name, &model->source.config)) {
        error_set(error, CLINFER_ERROR_INPUT, name, "no Whisper model has this name");
        error_hint(error, "name tiny, base, small, medium, large-v2, large-v3 or turbo");
        return CLINFER_ERROR_INPUT;
    }
    model->source.checkpoint.path = whisper_published_name(&model->source.config);
    model->tokens = whisper_tokens_for(&model->source.config);
    return load_weights(model, true, error);
}

void whisper_release(struct whisper *model)
{
    whisper_tokens_free(&model->tokens);
    checkpoint_close(&model->source.checkpoint);
}
