/* OpenAI's ways to give a prompt. Problems go to the exchange's refusal. */
#pragma once

#include "cli/serve/routes/completion.h"

/* A text, a list of token ids, or a list of either. */
void openai_add_prompts(struct completion *completion, const json_t *prompts);

void prompt_append_ids(struct completion *completion, clinfer_tokens *prompt, const int32_t *ids,
                       size_t count);
/* `flags` are those of clinfer_model_tokenize. */
void prompt_append_text(struct completion *completion, clinfer_tokens *prompt, const char *text,
                        unsigned flags);
