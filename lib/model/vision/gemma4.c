/* Gemma 4's tower, and the "unified" models' embedding of patches, which has no layers. A picture
 * is scaled to fill a number of tokens. */
#include "graph/graph.h"
#include "model/decode/batch.h"
#include "model/vision/family.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#define DEFAULT_TOKENS 280
#define UNIFIED_EPSILON 1e-5F

/* A matrix is in a module of its own, beside its limits. */
#define CLIPPED(name)                                                                              \
    {                                                                                              \
        name ".linear", name                                                                       \
    }

static const struct naming folder_naming = {
    .layers = "vision_tower.encoder.layers.",
    .parts =
        {
            [PART_ATTENTION_NORM] = {"input_layernorm"},
            [PART_QUERY] = CLIPPED("self_attn.q_proj"),
            [PART_KEY] = CLIPPED("self_attn.k_proj"),
            [PART_VALUE] = CLIPPED("self_attn.v_proj"),
            [PART_QUERY_NORM] = {"self_attn.q_norm"},
            [PART_KEY_NORM] = {"self_attn.k_norm"},
            [PART_ATTENTION_OUTPUT] = CLIPPED("self_attn.o_proj"),
            [PART_AFTER_ATTENTION_NORM] = {"post_attention_layernorm"},
            [PART_FEED_NORM] = {"pre_feedforward_layernorm"},
            [PART_GATE] = CLIPPED("mlp.gate_proj"),
            [PART_UP] = CLIPPED("mlp.up_proj"),
            [PART_DOWN] = CLIPPED("mlp.down_proj"),
            [PART_AFTER_FEED_NORM] = {"post_feedforward_layernorm"},
            [PART_STEM] = {"vision_tower.patch_embedder.input_proj"},
            [PART_POSITIONS] = {"vision_tower.patch_embedder.position_embedding_table"},
            [PART_POOLER] = {"vision_tower.std"},
            [PART_HEAD] = {"embed_vision.embedding_projection"},
        },
};

static const struct naming gguf_naming = {
    .base = &projector_naming, .layers = "v.blk.", .parts = {[PART_POOLER] = {"v.std"}}};

static const struct naming unified_folder_naming = {
    .parts =
        {
            [PART_ATTENTION_NORM] = {"vision_embedder.patch_ln1", "embed_vision.patch_ln1"},
            [PART_STEM] = {"vision_embedder.patch_dense", "embed_vision.patch_dense"},
            [PART_EMBEDDING_NORM] = {"vision_embedder.patch_ln2", "embed_vision.patch_ln2"},
            [PART_POSITIONS] = {"vision_embedder.pos_embedding", "embed_vision.pos_embedding"},
            [PART_OUTPUT_NORM] = {"vision_embedder.pos_norm", "embed_vision.pos_norm"},
            [PART_HEAD] = {"embed_vision.embedding_projection",
                           "embed_vision.multimodal_embedder.embedding_projection"},
        },
};

static const struct naming unified_gguf_naming = {
    .base = &projector_naming,
    .parts = {[PART_ATTENTION_NORM] = {"v.patch_norm.1"},
              [PART_EMBEDDING_NORM] = {"v.patch_norm.2"},
              [PART_OUTPUT_NORM] = {"v.patch_norm.3"}},
};

/* GGUF has no key for attention both ways, which all but the models with per-layer inputs have. */
static void read_pictures(struct tower *tower)
{
    struct vision *vision = tower->vision;
    const char *both_ways =
        json_string_value(settings_get(&tower->text, "use_bidirectional_attention"));
    vision->looks_ahead[CACHE_WINDOW] =
        tower->text.scope ? !tower->text_config->input_width : both_ways || !vision->config.layers;
    size_t tokens = tower->most_tokens
                        ? tower->most_tokens
                        : settings_count(&tower->processor, "max_soft_tokens", DEFAULT_TOKENS);
    size_t limit = vision_looks_ahead(vision) ? DECODER_MAX_BATCH : MAX_PICTURE_TOKENS;
    if (tower->most_tokens > limit)
        TOWER_FAIL(tower, "in this model a picture is one batch, so it may have up to %zu tokens",
                   limit);
    size_t side = vision->patch * vision->merge;
    vision->most_pixels = size_min(tokens, limit) * side * side;
    vision->channels_last = tower->is_folder;
    vision->side = vision->longest_side = tower_find_positions(tower) / 2;
    if (!vision->side)
        TOWER_FAIL(tower, "the table of positions must have two axes");
}

static void load_limits(struct loader *loader, struct block_weights *block)
{
    static const char *const names[] = {"input_min", "input_max", "output_min", "output_max"};
    for (enum part part = 0; part < PART_EMBEDDING; part++) {
        if (!tensor_exists(&block->parts[part].weight) || !loader_find(loader, part, names[0]))
            continue;
        float *limits = loader_allocate(loader, COUNT_OF(names), sizeof *limits);
        for (size_t i = 0; limits && i < COUNT_OF(names); i++) {
            const struct stored_tensor *stored = loader_find(loader, part, names[i]);
            bool is_scalar = stored && shape_count(&stored->shape) == 1;
            const float *value =
                loader_values(loader, part, names[i], is_scalar ? stored->shape : SHAPE(1));
            limits[i] = value ? fminf(fmaxf(*value, -FLT_MAX), FLT_MAX) : 0;
        }
        block->parts[part].limits = limits;
    }
}

/* The norm before the projection has no weight. */
static void load_projector(struct tower *tower)
{
    struct loader *loader = &tower->loader;
    size_t width = tower->vision->config.width;
    loader_begin_block(loader, BLOCK_HEAD);
    float *ones = loader_allocate(loader, width, sizeof *ones);
    for (size_t i = 0; ones && i < width; i++)
        ones[i] = 1;
    loader_keep_floats(loader, PART_OUTPUT_NORM, SHAPE(width), ones);
    load_matrix(loader, PART_HEAD, tower->vision->text_width, width, false);
}

/* (mean * sqrt(width) - bias) * scale, as one product and one sum. */
static void load_standardisation(struct loader *loader, size_t width)
{
    bool is_there = loader_find(loader, PART_POOLER, "scale");
    float *scale = is_there ? loader_values(loader, PART_POOLER, "scale", SHAPE(width))
                            : loader_allocate(loader, width, sizeof *scale);
    float *bias = is_there ? loader_values(loader, PART_POOLER, "bias", SHAPE(width))
                           : loader_allocate(loader, width, sizeof *bias);
    for (size_t i = 0; scale && bias && i < width; i++) {
        bias[i] *= -scale[i];
        scale[i] = (is_there ? scale[i] : 1) * sqrtf((float)width);
    }
    loader_keep(loader, PART_POOLER,
                (struct parameter){.weight = tensor_weight(TYPE_F32, SHAPE(width), scale, false),
                                   .bias = tensor_weight(TYPE_F32, SHAPE(width), bias, false)});
}

static void load(struct tower *tower)
{
    struct vision *vision = tower->vision;
    struct config *config = &vision->config;
    struct loader *loader = &tower->loader;
    config->layers = tower_count(tower, "num_hidden_layers", "block_count", 16);
    config->width = tower_count(tower, "hidden_size", "embedding_length", 768);
    config->heads = tower_count(tower, "num_attention_heads", "attention.head_count", 12);
    config->head_size = tower->is_folder ? settings_count(&tower->keys, "head_dim", 64) : 0;
    vision->patch = settings_count(&tower->keys, "patch_size", 16);
    vision->merge = tower_count(tower, "pooling_kernel_size", "projector.scale_factor", 3);
    if (!tower_check_sizes(tower))
        return;
    struct settings rope = settings_section(&tower->keys, "rope_parameters");
    vision->rope_base = settings_number(&rope, "rope_theta", 100);
    vision->x_turns_first = true;
    config->epsilon = (float)settings_number(&tower->keys, "rms_norm_eps", 1e-6);
    config->attention_scale = 1;
    tower_read_activation(tower, "hidden_activation");
    for (size_t i = 0; i < CHANNELS; i++)
        vision->mean[i] = vision->spread[i] = 0.5F;

    loader->naming = tower->is_folder ? &folder_naming : &gguf_naming;
    read_pictures(tower);
    tower_load_stem(tower, 1);
    tower_load_layers(tower);
    for (size_t layer = 0; layer < config->layers && !loader_failed(loader); layer++) {
        snprintf(loader->scope, sizeof loader->scope, "%s%zu.", loader->naming->layers, layer);
        load_limits(loader, &vision->weights.blocks[1 + layer]);
    }
    if (checkpoint_find(loader->checkpoint, "v.clamp_data") &&
        !checkpoint_find(loader->checkpoint, "v.blk.0.attn_q.input_min"))
        TOWER_FAIL(tower, "this is Ollama's first form of the vision tower; pull the model again");
    load_projector(tower);
    load_standardisation(loader, config->width);
}

static void load_unified(struct tower *tower)
{
    struct vision *vision = tower->vision;
    struct loader *loader = &tower->loader;
    vision->config.width = tower_count(tower, "mm_embed_dim", "embedding_length", 3840);
    vision->config.heads = vision->merge = 1;
    vision->patch = settings_count(&tower->keys, "patch_size", 16) *
                    tower_count(tower, "pooling_kernel_size", "projector.scale_factor", 3);
    if (!tower_check_sizes(tower))
        return;
    for (size_t i = 0; i < CHANNELS; i++)
        vision->spread[i] = 1;
    loader->naming = tower->is_folder ? &unified_folder_naming : &unified_gguf_naming;
    read_pictures(tower);
    tower_load_stem(tower, 1);
    load_floats(loader, PART_ATTENTION_NORM, SHAPE(CHANNELS * vision->patch * vision->patch), true);
    load_norm(loader, &vision->config, PART_EMBEDDING_NORM);
    load_norm(loader, &vision->config, PART_OUTPUT_NORM);
    load_projector(tower);
}

static struct area measure(const struct vision *vision, double width, double height)
{
    double side = (double)(vision->patch * vision->merge), most = (double)vision->most_pixels;
    double growth = sqrt(most / (width * height));
    double across = floor(growth * width / side), down = floor(growth * height / side);
    if (across == 0 || down == 0) {
        double longer =
            fmin(floor(fmax(width, height) / fmin(width, height)), most / (side * side));
        across = width > height ? longer : 1;
        down = width > height ? 1 : longer;
    }
    return (struct area){(size_t)across, (size_t)down};
}

/* The table is [2, side, width], but in a unified model's folder [side, 2, width]. */
static void add_position(const struct vision *vision, struct area patches, struct point at,
                         float *row)
{
    (void)patches;
    bool alternates = vision->positions->shape.sizes[0] != 2;
    vision_add_row(vision, alternates ? 2 * at.x : at.x, 1, row);
    vision_add_row(vision, alternates ? 2 * at.y + 1 : vision->side + at.y, 1, row);
}

static struct tensor *unified_norm(const struct pass *pass, struct tensor *x, enum part part,
                                   struct tensor *residual)
{
    struct norm norm = pass_norm(pass, part);
    norm.epsilon = UNIFIED_EPSILON;
    return graph_norm(pass->graph, x, &norm, residual);
}

static struct tensor *unified_stem(const struct pass *pass, struct tensor *x,
                                   struct tensor *positions)
{
    x = unified_norm(pass, x, PART_ATTENTION_NORM, NULL);
    x = MATMUL(pass, x, .linear = {pass_linear(pass, PART_STEM)});
    x = unified_norm(pass, x, PART_EMBEDDING_NORM, positions);
    return unified_norm(pass, x, PART_OUTPUT_NORM, NULL);
}

static struct tensor *project(const struct vision *vision, const struct pass *pass,
                              struct tensor *x)
{
    struct linear standard = pass_linear(pass, PART_POOLER);
    struct norm norm = pass_norm(pass, PART_OUTPUT_NORM);
    norm.kind = NORM_RMS;
    if (standard.bias) {
        x = graph_multiply(pass->graph, vision_pool(vision, pass->graph, x), standard.weight);
        x = graph_add(pass->graph, x, standard.bias);
    }
    return MATMUL(pass, x, .norm = norm, .linear = {pass_linear(pass, PART_HEAD)});
}

#define GEMMA4_LIKE                                                                                \
    .models = "gemma4", .before = "<|image>", .after = "<image|>", .measure = measure,             \
    .add_position = add_position, .head = project

const struct vision_family gemma4_vision = {
    GEMMA4_LIKE,
    .projector_type = "gemma4v",
    .architecture = {.norm_place = SANDWICH_NORM,
                     .mixer = MIXER_BIDIRECTIONAL,
                     .head_norms = true,
                     .value_norms = true,
                     .split_rope = true},
    .load = load,
};

const struct vision_family gemma4_unified_vision = {
    GEMMA4_LIKE,
    .model_type = "gemma4_unified_vision",
    .projector_type = "gemma4uv",
    .architecture = {.norm = NORM_LAYER},
    .load = load_unified,
    .stem = unified_stem,
};
