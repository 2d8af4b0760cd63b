/* A transformer's sizes and options, the same whichever format they came from. */
#pragma once

#include "format/checkpoint.h"
#include "format/settings.h"
#include "model/layers/architecture.h"
#include "model/layers/rope.h"

#define MAX_LAYERS 1024
#define MAX_EXPERTS 1024
#define MAX_WIDTH ((size_t)1 << 24) /* of any matrix, either way */

enum rope_kind {
    ROPE_USUAL,
    ROPE_SLIDING, /* of the sliding layers, if they have their own */
    ROPE_LONG,    /* replaces the usual one past `long_rope_after` */
    ROPE_KIND_COUNT,
};

struct config {
    const struct architecture *architecture;
    size_t layers, width, feed_width, context;
    size_t heads, key_heads, head_size;
    size_t experts, experts_used, expert_width;
    bool renormalise_experts;
    bool may_tie; /* the embedding serves as the head if there is none */
    enum activation activation;
    float epsilon, attention_scale;
    float attention_cap, logit_cap; /* 0 for none */

    size_t window;
    bool sliding[MAX_LAYERS];

    enum rope_style rope_style;
    struct rope ropes[ROPE_KIND_COUNT];
    size_t long_rope_after;
    /* transformers goes by the length of the text, llama.cpp by the size of the context. */
    bool long_rope_by_length;
};

/* Refuses, by name, any option that would change the result and that we do not implement. */
clinfer_status config_read(const struct checkpoint *checkpoint, struct config *config,
                           clinfer_error *error);

/* The rest is for the readers of each format, which latch their errors in the settings. */

void config_read_gguf(const struct checkpoint *checkpoint, struct settings *keys,
                      struct config *config);
void config_read_json(struct settings *json, struct config *config);
void config_read_json_rope(struct settings *json, struct config *config);

void config_read_window(struct settings *json, struct config *config);
void config_read_qwen(struct settings *json, struct config *config);
void config_read_qwen_experts(struct settings *json, struct config *config);
void config_read_gemma(struct settings *json, struct config *config);
void config_read_gemma3(struct settings *json, struct config *config);
void config_read_falcon(struct settings *json, struct config *config);
void config_read_gpt2(struct settings *json, struct config *config);

/* Whether all is well so far, and the layers and heads fit the arrays above. */
bool config_check_sizes(struct settings *settings, const struct config *config);
/* Every layer slides but each `period`-th; with 0, every layer. */
void config_set_sliding(struct config *config, size_t period);
/* The pairs in `rotated` values of a head, or 0 after an error. */
size_t config_rope_pairs(struct settings *settings, const struct config *config, size_t rotated);
