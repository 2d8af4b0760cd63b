/* The tower of Qwen3-VL and Qwen3.5. A picture keeps its size, within limits. */
#include "graph/graph.h"
#include "model/vision/family.h"

#include <math.h>
#include <stdio.h>

/* The processor allows 16,384 tokens, whose attention would take an old card minutes. */
#define DEFAULT_TOKENS 1024
#define LEAST_TOKENS 64
#define MAX_PROPORTION 200
#define FRAMES 2

static const struct naming folder_naming = {
    .layers = "visual.blocks.",
    .parts =
        {
            [PART_ATTENTION_NORM] = {"norm1"},
            [PART_JOINED_QKV] = {"attn.qkv"},
            [PART_ATTENTION_OUTPUT] = {"attn.proj"},
            [PART_FEED_NORM] = {"norm2"},
            [PART_UP] = {"mlp.linear_fc1"},
            [PART_DOWN] = {"mlp.linear_fc2"},
            [PART_STEM] = {"visual.patch_embed.proj"},
            [PART_POSITIONS] = {"visual.pos_embed"},
        },
};

static const struct naming merger_naming = {.parts = {[PART_OUTPUT_NORM] = {"norm", "v.post_ln"},
                                                      [PART_POOLER] = {"linear_fc1", "mm.0"},
                                                      [PART_HEAD] = {"linear_fc2", "mm.2"}}};
static const struct naming deepstack_naming = {
    .base = &merger_naming, .parts = {[PART_POOLER] = {"fc1"}, [PART_HEAD] = {"fc2"}}};

static void read_sizes(struct tower *tower)
{
    struct vision *vision = tower->vision;
    struct settings size = settings_section(&tower->processor, "size");
    size_t token = vision->patch * vision->merge * vision->patch * vision->merge;
    size_t most = settings_count(&tower->processor, "max_pixels",
                                 settings_count(&size, "longest_edge", INT32_MAX));
    size_t least = settings_count(&tower->processor, "min_pixels",
                                  settings_count(&size, "shortest_edge", LEAST_TOKENS * token));
    vision->most_pixels =
        tower->most_tokens ? tower->most_tokens * token : size_min(most, DEFAULT_TOKENS * token);
    vision->least_pixels = size_min(least, vision->most_pixels);
}

/* llama.cpp flags the layers, and the others list them. */
static void read_deepstack(struct tower *tower)
{
    struct vision *vision = tower->vision;
    const json_t *flags = settings_get(&tower->keys, "is_deepstack_layers");
    const json_t *list = flags ? flags : settings_get(&tower->keys, "deepstack_visual_indexes");
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        size_t layer = flags ? i : (size_t)json_integer_value(item);
        if (flags && !json_is_true(item))
            continue;
        if (layer >= vision->config.layers || vision->deepstack_count == MAX_DEEPSTACK)
            TOWER_FAIL(tower, "deepstack must name at most %d of the layers", MAX_DEEPSTACK);
        else
            vision->deepstack[vision->deepstack_count++] = layer;
    }
    size_t wanted = tower->text_config->architecture->recurrent_mixer ? 0 : vision->deepstack_count;
    wanted = settings_size(&tower->text, "n_deepstack_layers", wanted);
    if (wanted != vision->deepstack_count)
        TOWER_FAIL(tower, "it belongs to another model: one with %zu deepstack layers, not %zu",
                   vision->deepstack_count, wanted);
}

static void read_sections(struct tower *tower)
{
    static const char *const keys[] = {"rope.dimension_sections", "rope.mrope_section",
                                       "mrope_sections", "rope_scaling", "rope_parameters"};
    const json_t *list = NULL;
    for (size_t i = 0; i < COUNT_OF(keys) && !json_array_size(list); i++) {
        list = settings_get(&tower->text, keys[i]);
        list = json_is_object(list) ? json_object_get(list, "mrope_section") : list;
    }
    bool is_hybrid = tower->text_config->architecture->recurrent_mixer;
    for (size_t axis = 0; axis < 2; axis++)
        tower->vision->rope_sections[axis] =
            json_array_size(list) ? (size_t)json_integer_value(json_array_get(list, 1 + axis))
            : is_hybrid           ? 11 - axis
                                  : 20;
}

/* A picture is a video of two equal frames, so their weights add up. */
static void load_stem(struct tower *tower)
{
    struct loader *loader = &tower->loader;
    size_t area = tower->vision->patch * tower->vision->patch;
    size_t count = tower->vision->config.width * CHANNELS * area;
    const struct stored_tensor *second = loader_find(loader, PART_STEM, "weight.1");
    float *values = tower_load_stem(tower, second ? 1 : FRAMES);
    struct shape shape =
        SHAPE(tower->vision->config.width, CHANNELS, tower->vision->patch, tower->vision->patch);
    const float *more = second ? loader_values(loader, PART_STEM, "weight.1", shape) : NULL;
    for (size_t i = 0; !loader_failed(loader) && i < count; i++) {
        size_t first = i / area * FRAMES * area + i % area;
        values[i] = more ? values[i] + more[i] : values[first] + values[first + area];
    }
}

/* The last one normalises each patch, and those of deepstack a token's patches together. */
static void load_merger(struct tower *tower, const char *name, bool is_last)
{
    struct loader *loader = &tower->loader;
    const struct vision *vision = tower->vision;
    size_t width = vision->config.width * vision->merge * vision->merge;
    loader->half = name;
    loader->naming = &merger_naming;
    if (!is_last && !loader_find(loader, PART_POOLER, "weight"))
        loader->naming = &deepstack_naming;
    loader_begin_block(loader, BLOCK_HEAD);
    load_floats(loader, PART_OUTPUT_NORM, SHAPE(is_last ? vision->config.width : width), true);
    load_matrix(loader, PART_POOLER, width, width, true);
    load_matrix(loader, PART_HEAD, vision->text_width, width, true);
    loader->half = NULL;
}

static void load(struct tower *tower)
{
    struct vision *vision = tower->vision;
    vision->config.layers = tower_count(tower, "depth", "block_count", 27);
    vision->config.width = tower_count(tower, "hidden_size", "embedding_length", 1152);
    vision->config.heads = tower_count(tower, "num_heads", "attention.head_count", 16);
    vision->patch = settings_count(&tower->keys, "patch_size", 16);
    vision->merge = settings_count(&tower->keys, "spatial_merge_size", 2);
    vision->rope_base = 10000;
    if (!tower_check_sizes(tower))
        return;
    tower_read_activation(tower, "hidden_act");
    tower_read_normalisation(tower);
    read_sizes(tower);
    read_deepstack(tower);
    read_sections(tower);

    if (tower->is_folder)
        tower->loader.naming = &folder_naming;
    load_stem(tower);
    vision->side = (size_t)sqrt((double)tower_find_positions(tower));
    tower_load_layers(tower);
    bool is_ollama = checkpoint_find(vision->checkpoint, "v.merger.norm.weight");
    load_merger(tower, tower->is_folder ? "visual.merger." : is_ollama ? "v.merger." : "", true);
    for (size_t i = 0; i < vision->deepstack_count; i++) {
        char name[64];
        snprintf(name, sizeof name, "%s.%zu.",
                 tower->is_folder ? "visual.deepstack_merger_list"
                 : is_ollama      ? "v.deepstack_merger"
                                  : "v.deepstack",
                 tower->is_folder || is_ollama ? i : vision->deepstack[i]);
        load_merger(tower, name, false);
    }
}

static struct area measure(const struct vision *vision, double width, double height)
{
    if (fmax(width, height) / fmin(width, height) > MAX_PROPORTION)
        return (struct area){0};
    double side = (double)(vision->patch * vision->merge);
    double across = nearbyint(width / side), down = nearbyint(height / side);
    if (across * down * side * side > (double)vision->most_pixels) {
        double excess = sqrt(width * height / (double)vision->most_pixels);
        across = fmax(floor(width / excess / side), 1);
        down = fmax(floor(height / excess / side), 1);
    } else if (across * down * side * side < (double)vision->least_pixels) {
        double growth = sqrt((double)vision->least_pixels / (width * height));
        across = ceil(width * growth / side);
        down = ceil(height * growth / side);
    }
    return (struct area){(size_t)across, (size_t)down};
}

static struct tensor *merge(const struct vision *vision, const struct pass *pass, struct tensor *x)
{
    size_t each = vision->merge * vision->merge;
    struct shape merged = SHAPE(pass->span / each, each * vision->config.width);
    if (tensor_width(pass_weight(pass, PART_OUTPUT_NORM)) != vision->config.width)
        x = graph_reshape(pass->graph, x, merged);
    x = graph_reshape(pass->graph, stack_norm(pass, x, PART_OUTPUT_NORM), merged);
    x = MATMUL(pass, x, .linear = {pass_linear(pass, PART_POOLER)}, .activation = ACTIVATION_GELU);
    return MATMUL(pass, x, .linear = {pass_linear(pass, PART_HEAD)});
}

const struct vision_family qwen_vision = {
    .models = "qwen3vl qwen3vlmoe qwen35 qwen35moe",
    .projector_type = "qwen3vl_merger",
    .before = "<|vision_start|>",
    .after = "<|vision_end|>",
    .architecture = {.norm = NORM_LAYER, .mixer = MIXER_BIDIRECTIONAL, .plain_feed = true},
    .load = load,
    .measure = measure,
    .add_position = vision_add_stretched,
    .head = merge,
};
