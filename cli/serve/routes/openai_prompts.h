/* OpenAI's ways to give a prompt. Problems go to the exchange's refusal. */
#pragma once

#include "cli/serve/routes/completion.h"

/* `variables` is for the chat template, or NULL. */
void openai_add_messages(struct completion *completion, const json_t *messages,
                         const json_t *variables);
/* A text, a list of token ids, or a list of either. */
void openai_add_prompts(struct completion *completion, const json_t *prompts);
