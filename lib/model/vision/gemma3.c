/* Gemma 3's tower, which is SigLIP. Every picture becomes one square. */
#include "graph/graph.h"
#include "model/decode/batch.h"
#include "model/vision/family.h"

#include <math.h>

#define SIGLIP_LAYER                                                                               \
    [PART_ATTENTION_NORM] = {"layer_norm1", "ln1"}, [PART_FEED_NORM] = {"layer_norm2", "ln2"}

static const struct naming folder_naming = {
    .layers = "encoder.layers.",
    .parts =
        {
            SIGLIP_LAYER,
            [PART_QUERY] = {"self_attn.q_proj"},
            [PART_KEY] = {"self_attn.k_proj"},
            [PART_VALUE] = {"self_attn.v_proj"},
            [PART_ATTENTION_OUTPUT] = {"self_attn.out_proj"},
            [PART_UP] = {"mlp.fc1"},
            [PART_DOWN] = {"mlp.fc2"},
            [PART_STEM] = {"embeddings.patch_embedding"},
            [PART_POSITIONS] = {"embeddings.position_embedding"},
            [PART_OUTPUT_NORM] = {"post_layernorm"},
            [PART_EMBEDDING_NORM] = {"mm_soft_emb_norm"},
            [PART_HEAD] = {"mm_input_projection_weight"},
        },
};

static const struct naming gguf_naming = {
    .base = &projector_naming,
    .layers = "v.blk.",
    .parts =
        {
            SIGLIP_LAYER,
            [PART_UP] = {"ffn_up", "mlp.fc1"},
            [PART_DOWN] = {"ffn_down", "mlp.fc2"},
            [PART_STEM] = {"v.patch_embd", "v.patch_embedding"},
            [PART_POSITIONS] = {"v.position_embd", "v.position_embedding"},
            [PART_EMBEDDING_NORM] = {"mm.soft_emb_norm", "mm.mm_soft_emb_norm"},
        },
};

/* As llama.cpp's first converter had them. */
static const struct naming swapped_naming = {
    .base = &gguf_naming,
    .layers = "v.blk.",
    .parts = {[PART_UP] = {"ffn_down"}, [PART_DOWN] = {"ffn_up"}},
};

static void choose_naming(struct tower *tower)
{
    struct loader *loader = &tower->loader;
    const struct stored_tensor *down = checkpoint_find(loader->checkpoint, "v.blk.0.ffn_down.bias");
    bool swapped = down && down->shape.sizes[0] != tower->vision->config.width;
    loader->naming = tower->is_folder ? &folder_naming : swapped ? &swapped_naming : &gguf_naming;
    loader->half = tower->is_folder ? "vision_tower." : NULL;
    if (tower->is_folder && !loader_find(loader, PART_STEM, "weight"))
        loader->half = "vision_tower.vision_model.";
}

static void load_projector(struct tower *tower)
{
    struct loader *loader = &tower->loader;
    size_t width = tower->vision->config.width, text_width = tower->vision->text_width;
    loader_begin_block(loader, BLOCK_HEAD);
    load_norm(loader, &tower->vision->config, PART_OUTPUT_NORM);
    loader->half = tower->is_folder ? "multi_modal_projector." : NULL;
    float *weights = load_reshaped(loader, PART_EMBEDDING_NORM, SHAPE(width));
    for (size_t i = 0; weights && tower->is_folder && i < width; i++)
        weights[i] += 1;
    load_transposed(loader, PART_HEAD,
                    loader_require(loader, PART_HEAD, "weight", SHAPE(width, text_width)), 1, width,
                    rows_from(0, text_width));
    if (!loader_failed(loader))
        loader_part(loader, PART_HEAD)->weight.shape = SHAPE(text_width, width);
}

static void load(struct tower *tower)
{
    struct vision *vision = tower->vision;
    struct config *config = &vision->config;
    struct settings file = checkpoint_settings(vision->checkpoint, &tower->loader.error);
    config->layers = tower_count(tower, "num_hidden_layers", "block_count", 12);
    config->width = tower_count(tower, "hidden_size", "embedding_length", 768);
    config->heads = tower_count(tower, "num_attention_heads", "attention.head_count", 12);
    vision->patch = settings_count(&tower->keys, "patch_size", 16);
    vision->side = settings_count(&tower->keys, "image_size", 224) / vision->patch;
    size_t across = (size_t)sqrt((double)settings_count(&file, "mm_tokens_per_image", 256));
    vision->merge = tower->is_folder ? size_max(vision->side / across, 1)
                                     : settings_count(&tower->keys, "projector.scale_factor", 4);
    if (!tower_check_sizes(tower))
        return;
    config->epsilon = (float)settings_number(
        &tower->keys, tower->is_folder ? "layer_norm_eps" : "attention.layer_norm_epsilon", 1e-6);
    vision->filter = FILTER_BILINEAR;
    vision->looks_ahead[CACHE_FULL] = vision->looks_ahead[CACHE_WINDOW] = true;
    tower_read_activation(tower, "hidden_act");
    tower_read_normalisation(tower);

    choose_naming(tower);
    tower_load_stem(tower, 1);
    across = vision->side / vision->merge;
    if (tower_find_positions(tower) != vision->side * vision->side || !across ||
        vision->side % vision->merge || across * across > DECODER_MAX_BATCH)
        TOWER_FAIL(tower, "the image size does not fit the positions, or gives over %d tokens",
                   DECODER_MAX_BATCH);
    tower_load_layers(tower);
    load_projector(tower);
}

static struct area measure(const struct vision *vision, double width, double height)
{
    (void)width, (void)height;
    return (struct area){vision->side / vision->merge, vision->side / vision->merge};
}

static struct tensor *project(const struct vision *vision, const struct pass *pass,
                              struct tensor *x)
{
    struct norm norm = pass_norm(pass, PART_EMBEDDING_NORM);
    norm.kind = NORM_RMS;
    x = vision_pool(vision, pass->graph, stack_norm(pass, x, PART_OUTPUT_NORM));
    return MATMUL(pass, x, .norm = norm, .linear = {pass_linear(pass, PART_HEAD)});
}

const struct vision_family gemma3_vision = {
    .models = "gemma3",
    .projector_type = "gemma3",
    .before = "\n\n<start_of_image>",
    .after = "<end_of_image>\n\n",
    .architecture = {.norm = NORM_LAYER, .mixer = MIXER_BIDIRECTIONAL, .plain_feed = true},
    .load = load,
    .measure = measure,
    .add_position = vision_add_stretched,
    .head = project,
};
