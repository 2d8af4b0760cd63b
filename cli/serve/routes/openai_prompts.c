#include "cli/serve/routes/openai_prompts.h"

#include <stdlib.h>

static void add_ids(struct completion *completion, const json_t *ids)
{
    struct refusal *refusal = &completion->exchange->refusal;
    size_t vocabulary = completion->exchange->language->runner->info->vocabulary_size;
    clinfer_tokens *prompt = completion_add_prompt(completion);
    if (!prompt)
        return;
    completion->job.options.continues_text = true;
    prompt->ids = calloc(json_array_size(ids) + 1, sizeof *prompt->ids);
    if (!prompt->ids)
        refuse_no_memory(refusal);
    for (size_t i = 0; prompt->ids && i < json_array_size(ids); i++) {
        const json_t *id = json_array_get(ids, i);
        if (!json_is_integer(id) || (uint64_t)json_integer_value(id) >= vocabulary)
            refuse_field(refusal, "prompt", "may have only token ids from 0 to %zu",
                         vocabulary - 1);
        prompt->ids[prompt->count++] = (int32_t)json_integer_value(id);
    }
}

static void add_prompt(struct completion *completion, const json_t *prompt)
{
    if (json_is_string(prompt))
        completion_add_text(completion, json_string_value(prompt));
    else if (json_is_array(prompt))
        add_ids(completion, prompt);
    else
        refuse_field(&completion->exchange->refusal, "prompt",
                     "must be a string, a list of token ids, or a list of either");
}

void openai_add_prompts(struct completion *completion, const json_t *prompts)
{
    const json_t *first = json_array_get(prompts, 0);
    if (!first || json_is_number(first))
        add_prompt(completion, prompts);
    else
        for (size_t i = 0; i < json_array_size(prompts); i++)
            add_prompt(completion, json_array_get(prompts, i));
}
