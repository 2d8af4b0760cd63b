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
void config_read_qwen_experts(struct settings *json, struct config *config);
void config_read_gemma(struct settings *json, struct config *config);
void config_read_gemma3(struct settings *json, struct config *config);
void config_read_falcon(struct settings *json, struct config *config);
void config_read_gpt2(struct settings *json, struct config *config);

/* Whether all is well so far, and the layers and heads fit the arrays of a config. */
bool config_check_sizes(struct settings *settings, const struct config *config);
/* Every layer slides but each `period`-th; with 0, every layer. */
void config_set_sliding(struct config *config, size_t period);
/* The pairs in `rotated` values of a head, or 0 after an error. */
size_t config_rope_pairs(struct settings *settings, const struct config *config, size_t rotated);
