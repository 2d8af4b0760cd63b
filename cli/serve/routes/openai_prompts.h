/* OpenAI's ways to give a prompt. Problems go to the exchange's refusal. */
#pragma once

#include "cli/serve/routes/completion.h"

/* A text, a list of token ids, or a list of either. */
void openai_add_prompts(struct completion *completion, const json_t *prompts);
