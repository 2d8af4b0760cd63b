/* Reading a language model's architecture, sizes and options. */
#pragma once

#include "format/checkpoint.h"
#include "format/settings.h"
#include "model/layers/architecture.h"

#define MAX_EXPERTS 1024
#define MAX_WIDTH ((size_t)1 << 24) /* of any matrix, either way */

/* By config.json's model_type, or else GGUF's general.architecture. NULL, with an error that names
 * `source` and lists what is supported, for an unknown one. */
const struct architecture *architecture_find(const char *name, bool by_model_type,
                                             const char *source, clinfer_error *error);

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
void config_read_qwen_vl_gguf(struct settings *keys, struct config *config);
void config_read_gemma(struct settings *json, struct config *config);
void config_read_gemma3(struct settings *json, struct config *config);
void config_read_falcon(struct settings *json, struct config *config);
void config_read_gpt2(struct settings *json, struct config *config);
void config_read_granite(struct settings *json, struct config *config);
void config_read_granite_gguf(struct settings *keys, struct config *config);
void config_read_ministral3_gguf(struct settings *keys, struct config *config);
void config_read_periodic_window(struct settings *json, struct config *config);
void config_read_gpt_oss(struct settings *json, struct config *config);
void config_read_gpt_oss_gguf(struct settings *keys, struct config *config);
void config_read_gemma4(struct settings *json, struct config *config);
void config_read_gemma4_gguf(struct settings *keys, struct config *config);
void config_read_latent(struct settings *json, struct config *config);
void config_read_latent_gguf(struct settings *keys, struct config *config);
void config_read_smollm3(struct settings *json, struct config *config);
void config_read_smollm3_gguf(struct settings *keys, struct config *config);

void config_read_qwen35(struct settings *json, struct config *config);
void config_read_qwen35_gguf(struct settings *keys, struct config *config);
void config_read_lfm2(struct settings *json, struct config *config);
void config_read_lfm2_gguf(struct settings *keys, struct config *config);
void config_read_granite_hybrid(struct settings *json, struct config *config);
void config_read_granite_hybrid_gguf(struct settings *keys, struct config *config);
void config_read_nemotron(struct settings *json, struct config *config);
void config_read_nemotron_gguf(struct settings *keys, struct config *config);
/* Also drops what no layer uses. */
void config_check_recurrent(struct settings *settings, struct config *config);

/* These leave a model that names no experts without any. */
void config_read_experts(struct settings *json, struct config *config);
void config_read_experts_gguf(const struct checkpoint *checkpoint, struct settings *keys,
                              struct config *config);
void config_check_experts(struct settings *settings, const struct config *config);

/* Under this key or another spelling of it. */
size_t config_json_count(struct settings *json, const char *key, size_t fallback);
const char *config_json_spelling(struct settings *json, const char *key);
void config_read_activation(struct settings *json, const char *key, struct config *config);
void config_check_limit(struct settings *settings, const char *what, size_t value, size_t limit);

/* For a key that may be one count or a list with one for each layer. */
size_t config_gguf_count_of(struct settings *keys, const char *key, size_t layer, size_t fallback);

/* Whether all is well so far, and the layers and heads fit the arrays of a config. */
bool config_check_sizes(struct settings *settings, const struct config *config);
/* What both formats leave to the architecture, once the sizes are known. */
void config_follow_architecture(struct config *config);
/* Every layer slides but each `period`-th; with 0, every layer. */
void config_set_sliding(struct config *config, size_t period);
/* The values of a head that this kind of RoPE may turn. */
size_t config_rope_size(const struct config *config, enum rope_kind kind);
/* The pairs in `rotated` of them, or 0 after an error. */
size_t config_rope_pairs(struct settings *settings, const struct config *config,
                         enum rope_kind kind, size_t rotated);
/* What YaRN's mscale_all_dim does to latent attention's scores. */
void config_scale_latent_scores(struct config *config, double factor, double weight);

/* In a list of flags or of zeros and ones. */
static inline bool config_is_marked(const json_t *list, size_t layer)
{
    const json_t *item = json_array_get(list, layer);
    return json_is_true(item) || json_integer_value(item) != 0;
}
