/* What is particular to a family of vision towers, and what their loading shares. */
#pragma once

#include "model/layers/stack.h"
#include "model/vision/vision.h"

/* Errors are latched in the loader. */
struct tower {
    struct vision *vision;
    struct loader loader;
    bool is_folder;
    struct settings keys;      /* vision_config, or clip.vision */
    struct settings processor; /* a folder's image processor; in GGUF, as `keys` */
    struct settings text;      /* the language model's */
    const struct config *text_config;
    size_t most_tokens; /* as asked for, or 0 */
};

struct point {
    size_t x, y;
};

struct vision_family {
    const char *models;     /* the architectures of its language models */
    const char *model_type; /* of vision_config, where those have two families; else NULL */
    const char *projector_type;
    const char *before, *after;
    struct architecture architecture;
    void (*load)(struct tower *tower);
    /* The tokens across and down; none if the image's proportions will not do. */
    struct area (*measure)(const struct vision *vision, double width, double height);
    /* Adds the embedding of a patch's position to `row`. */
    void (*add_position)(const struct vision *vision, struct area patches, struct point at,
                         float *row);
    /* Optional, instead of one product plus the positions: [patches, values] -> [patches, width] */
    struct tensor *(*stem)(const struct pass *pass, struct tensor *x, struct tensor *positions);
    /* [patches, width], with each token's patches together -> [tokens, text_width] */
    struct tensor *(*head)(const struct vision *vision, const struct pass *pass, struct tensor *x);
};

extern const struct vision_family qwen_vision, gemma3_vision, gemma4_vision, gemma4_unified_vision;
/* llama.cpp's names, and as second spellings Ollama's. */
extern const struct naming projector_naming;

#define TOWER_FAIL(tower, ...) SETTINGS_FAIL(&(tower)->keys, CLINFER_ERROR_INPUT, __VA_ARGS__)

/* Under the key of whichever format it is. */
size_t tower_count(struct tower *tower, const char *json_key, const char *gguf_key,
                   size_t fallback);
/* Once the layers, width, heads, patch and merge are set. False after an error. */
bool tower_check_sizes(struct tower *tower);
void tower_read_activation(struct tower *tower, const char *key);
void tower_read_normalisation(struct tower *tower);
/* All of the stem's values in their stored order: `frames` times those of a matrix over a patch. */
float *tower_load_stem(struct tower *tower, size_t frames);
/* A table of whole rows, whose number it returns. */
size_t tower_find_positions(struct tower *tower);
void tower_load_layers(struct tower *tower);

/* row += weight * the table's row `index` */
void vision_add_row(const struct vision *vision, size_t index, float weight, float *row);
/* For a square table, which is stretched bilinearly from corner to corner. */
void vision_add_stretched(const struct vision *vision, struct area patches, struct point at,
                          float *row);
/* The mean of each token's patches. */
struct tensor *vision_pool(const struct vision *vision, struct graph *graph, struct tensor *x);
