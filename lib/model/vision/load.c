/* Finds a model's vision tower, and loads what all families have. */
#include "base/json.h"
#include "base/path.h"
#include "base/projector.h"
#include "format/ollama.h"
#include "model/layers/activations.h"
#include "model/vision/family.h"

#include <dirent.h>
#include <math.h>
#include <stdlib.h>

#define MAX_TOWER_WIDTH 65536
#define MAX_TOKEN_SIDE 128 /* pixels */
#define MAX_MERGE 8

static const struct vision_family *const families[] = {&qwen_vision, &gemma3_vision,
                                                       &gemma4_unified_vision, &gemma4_vision};

const struct naming projector_naming = {
    .layers = "v.blk.",
    .parts =
        {
            [PART_ATTENTION_NORM] = {"ln1", "norm1"},
            [PART_QUERY] = {"attn_q"},
            [PART_KEY] = {"attn_k"},
            [PART_VALUE] = {"attn_v"},
            [PART_JOINED_QKV] = {"attn_qkv"},
            [PART_QUERY_NORM] = {"attn_q_norm"},
            [PART_KEY_NORM] = {"attn_k_norm"},
            [PART_ATTENTION_OUTPUT] = {"attn_out", "attn_output"},
            [PART_AFTER_ATTENTION_NORM] = {"attn_post_norm"},
            [PART_FEED_NORM] = {"ln2", "norm2"},
            [PART_GATE] = {"ffn_gate"},
            [PART_UP] = {"ffn_up", "mlp.linear_fc1"},
            [PART_DOWN] = {"ffn_down", "mlp.linear_fc2"},
            [PART_AFTER_FEED_NORM] = {"ffn_post_norm"},
            [PART_STEM] = {"v.patch_embd", "v.patch_embed"},
            [PART_POSITIONS] = {"v.position_embd", "v.pos_embed"},
            [PART_OUTPUT_NORM] = {"v.post_ln", "v.post_layernorm"},
            [PART_HEAD] = {"mm.input_projection", "mm.mm_input_projection"},
        },
};

size_t tower_count(struct tower *tower, const char *json_key, const char *gguf_key, size_t fallback)
{
    return settings_count(&tower->keys, tower->is_folder ? json_key : gguf_key, fallback);
}

bool tower_check_sizes(struct tower *tower)
{
    const struct vision *vision = tower->vision;
    struct config *config = &tower->vision->config;
    config->key_heads = config->heads;
    config->head_size = config->head_size ? config->head_size : config->width / config->heads;
    config->attention_scale = 1 / sqrtf((float)config->head_size);
    config->epsilon = 1e-6F;
    if (config->layers > MAX_LAYERS || size_max(config->width, config->heads) > MAX_TOWER_WIDTH ||
        vision->merge > MAX_MERGE || vision->patch > MAX_TOKEN_SIDE / vision->merge ||
        (config->layers &&
         (!config->head_size || config->head_size % 4 || config->head_size > MAX_HEAD_SIZE)))
        TOWER_FAIL(tower, "the vision tower's sizes are out of range");
    return !loader_failed(&tower->loader);
}

void tower_read_activation(struct tower *tower, const char *key)
{
    const char *name = settings_text(&tower->keys, key, "gelu_pytorch_tanh");
    if (!(tower->vision->config.activation = activation_named(name)))
        TOWER_FAIL(tower, "the vision tower's activation \"%.40s\" is not supported", name);
}

void tower_read_normalisation(struct tower *tower)
{
    struct vision *vision = tower->vision;
    bool normalises = settings_flag(&tower->processor, "do_normalize", true);
    const json_t *mean = settings_get(&tower->processor, "image_mean");
    const json_t *spread = settings_get(&tower->processor, "image_std");
    for (size_t i = 0; i < CHANNELS; i++) {
        const json_t *own[] = {json_array_get(mean, i), json_array_get(spread, i)};
        vision->mean[i] = !normalises ? 0 : own[0] ? (float)json_number_value(own[0]) : 0.5F;
        vision->spread[i] = !normalises ? 1 : own[1] ? (float)json_number_value(own[1]) : 0.5F;
        if (!(vision->spread[i] > 0))
            TOWER_FAIL(tower, "image_std must be three numbers above 0");
    }
}

float *tower_load_stem(struct tower *tower, size_t frames)
{
    struct loader *loader = &tower->loader;
    size_t width = tower->vision->config.width, patch = tower->vision->patch;
    loader_begin_block(loader, BLOCK_EMBEDDING);
    float *values =
        load_reshaped(loader, PART_STEM, SHAPE(width, frames * CHANNELS * patch * patch));
    const float *bias = loader_find(loader, PART_STEM, "bias")
                            ? loader_values(loader, PART_STEM, "bias", SHAPE(width))
                            : NULL;
    if (loader_failed(loader))
        return NULL;
    loader_part(loader, PART_STEM)->weight.shape = SHAPE(width, CHANNELS * patch * patch);
    if (bias)
        loader_part(loader, PART_STEM)->bias = tensor_weight(TYPE_F32, SHAPE(width), bias, false);
    return values;
}

size_t tower_find_positions(struct tower *tower)
{
    struct vision *vision = tower->vision;
    const struct stored_tensor *table = loader_find(&tower->loader, PART_POSITIONS, "weight");
    size_t width = vision->config.width;
    bool fits = table && shape_width(&table->shape) == width && shape_count(&table->shape);
    vision->positions = loader_require(&tower->loader, PART_POSITIONS, "weight",
                                       fits ? table->shape : SHAPE(1, width));
    return vision->positions ? shape_rows(&vision->positions->shape) : 0;
}

/* Not every format has a key for the feed-forward width. */
void tower_load_layers(struct tower *tower)
{
    struct loader *loader = &tower->loader;
    struct config *config = &tower->vision->config;
    snprintf(loader->scope, sizeof loader->scope, "%s0.", loader->naming->layers);
    const struct stored_tensor *up = loader_find(loader, PART_UP, "weight");
    config->feed_width = size_max(up ? up->shape.sizes[0] : 0, 1);
    load_layers(loader, config);
}

static const struct vision_family *find_family(const char *model, const char *type, bool is_folder)
{
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        const struct vision_family *family = families[i];
        if (text_find_word(family->models, model, strlen(model)) < 0)
            continue;
        if (is_folder || !*type ? !family->model_type || strcmp(family->model_type, type) == 0
                                : strcmp(family->projector_type, type) == 0)
            return family;
    }
    return NULL;
}

/* The best match for the model's file among those in `folder`, or empty. */
static struct path find_in_folder(const char *folder, const char *model)
{
    struct path best = {""};
    size_t best_rank = 0;
    DIR *listing = opendir(*folder ? folder : ".");
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        size_t rank = projector_rank(model, entry->d_name);
        if (rank > best_rank ||
            (rank && rank == best_rank && strcmp(entry->d_name, text_file_name(best.text)) < 0)) {
            best = path_of("%s%s", folder, entry->d_name);
            best_rank = rank;
        }
    }
    if (listing)
        closedir(listing);
    return best;
}

/* A repository may have a folder for each quantisation, and its projector at the top. */
static struct path find_projector(const struct checkpoint *checkpoint)
{
    const char *layer = json_text_at(checkpoint->metadata, OLLAMA_PROJECTOR);
    const char *model = text_file_name(checkpoint->path);
    struct path folder = path_folder(checkpoint->path);
    struct path found = *layer ? path_of("%s", layer) : find_in_folder(folder.text, model);
    struct path own = path_of("%.*s", (int)size_less(strlen(folder.text), 1), folder.text);
    const char *quantisation = text_file_name(own.text);
    if (!*found.text && strpbrk(quantisation, "0123456789") && strstr(model, quantisation))
        return find_in_folder(path_folder(own.text).text, model);
    return found;
}

static clinfer_status open_files(struct vision *vision, const struct checkpoint *checkpoint,
                                 const struct vision_options *options, clinfer_error *error)
{
    bool is_folder = checkpoint->format == FORMAT_FOLDER;
    const json_t *own = json_object_get(checkpoint->metadata,
                                        is_folder ? "vision_config" : "clip.vision.block_count");
    vision->checkpoint = checkpoint;
    if (own && !json_is_null(own) && !options->projector)
        return CLINFER_OK;
    struct path found =
        is_folder || options->projector ? (struct path){""} : find_projector(checkpoint);
    const char *path = options->projector ? options->projector : found.text;
    if (!*path) {
        error_set(error, CLINFER_ERROR_INPUT, checkpoint->path,
                  "it takes no pictures without a vision tower, and none was found");
        error_hint(error, "if the model has an mmproj file, name that with --mmproj");
        return CLINFER_ERROR_INPUT;
    }
    vision->checkpoint = &vision->projector;
    clinfer_status status = checkpoint_open(path, false, &vision->projector, error);
    if (status == CLINFER_OK &&
        !json_object_get(vision->projector.metadata, "clip.vision.embedding_length"))
        return FAIL(error, CLINFER_ERROR_INPUT, path, "it is no mmproj file with a vision tower");
    return status;
}

static json_t *read_processor(struct checkpoint *folder, clinfer_error *latch)
{
    json_t *whole = NULL, *processor = NULL;
    checkpoint_read_json(folder, "processor_config.json", &whole, NULL, latch);
    processor = json_incref(json_object_get(whole, "image_processor"));
    json_decref(whole);
    if (!processor && !latched(latch))
        checkpoint_read_json(folder, "preprocessor_config.json", &processor, NULL, latch);
    return processor;
}

static void load_tower(struct tower *tower, struct checkpoint *checkpoint)
{
    struct vision *vision = tower->vision;
    clinfer_error *latch = &tower->loader.error;
    const char *model = tower->text_config->architecture->name;
    struct settings file = checkpoint_settings(vision->checkpoint, latch);
    tower->text = checkpoint_settings(checkpoint, latch);
    if (checkpoint->format == FORMAT_GGUF)
        tower->text.scope = model;
    else if (settings_get(&tower->text, "text_config"))
        tower->text = settings_section(&tower->text, "text_config");
    json_t *processor = tower->is_folder ? read_processor(checkpoint, latch) : NULL;
    tower->keys = tower->is_folder ? settings_section(&file, "vision_config") : file;
    tower->keys.scope = tower->is_folder ? NULL : "clip.vision";
    tower->processor = tower->is_folder ? settings_within(&file, processor) : tower->keys;
    const char *type = tower->is_folder
                           ? settings_text(&tower->keys, "model_type", "")
                           : settings_text(&tower->keys, "projector_type",
                                           settings_text(&file, "clip.projector_type", ""));
    size_t width = settings_size(&tower->keys, "projection_dim", 0);
    const struct vision_family *family = vision->family =
        find_family(model, type, tower->is_folder);
    if (!family) {
        TOWER_FAIL(tower, "a projector of type \"%.40s\" does not fit a %s model", type, model);
    } else if (!tower->is_folder && width && width != vision->text_width) {
        TOWER_FAIL(tower, "it belongs to another model: one of width %zu, not %zu", width,
                   vision->text_width);
    } else {
        vision->config.architecture = &family->architecture;
        vision->before = family->before;
        vision->after = family->after;
        family->load(tower);
    }
    json_decref(processor);
}

clinfer_status vision_load(struct checkpoint *checkpoint, const struct config *config,
                           const struct vision_options *options, struct vision **vision,
                           clinfer_error *error)
{
    *vision = NULL;
    if (!find_family(config->architecture->name, "", true)) {
        error_set(error, CLINFER_ERROR_UNSUPPORTED, checkpoint->path,
                  "pictures are not supported in the architecture %s", config->architecture->name);
        error_hint(error, "take Qwen3-VL, Qwen3.5, Gemma 3 or Gemma 4");
        return CLINFER_ERROR_UNSUPPORTED;
    }
    struct vision *loaded = calloc(1, sizeof *loaded);
    if (!loaded)
        return FAIL_MEMORY(error, checkpoint->path);
    loaded->text_width = config->width;
    loaded->filter = FILTER_BICUBIC;
    clinfer_status status = open_files(loaded, checkpoint, options, error);
    if (status == CLINFER_OK) {
        struct tower tower = {.vision = loaded,
                              .loader = {.checkpoint = loaded->checkpoint,
                                         .arena = &loaded->arena,
                                         .weights = &loaded->weights,
                                         .naming = &projector_naming},
                              .is_folder = loaded->checkpoint->format == FORMAT_FOLDER,
                              .text_config = config,
                              .most_tokens = options->most_tokens};
        load_tower(&tower, checkpoint);
        status = checkpoint_confirm(loaded->checkpoint, loader_finish(&tower.loader, error), error);
        if (status != CLINFER_OK && !options->projector)
            log_warning(options->logger, "the vision tower is left out: %s: %s", error->what,
                        error->why);
    }
    if (status != CLINFER_OK) {
        vision_free(loaded);
        return status;
    }
    if (loaded->checkpoint != checkpoint && !options->projector)
        log_info(options->logger, "pictures are read by %s", loaded->checkpoint->path);
    *vision = loaded;
    return CLINFER_OK;
}

void vision_free(struct vision *vision)
{
    if (!vision)
        return;
    weights_free(&vision->weights);
    arena_free(&vision->arena);
    checkpoint_close(&vision->projector);
    free(vision);
}
