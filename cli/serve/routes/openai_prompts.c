#include "cli/serve/routes/openai_prompts.h"

#include <stdlib.h>
#include <string.h>

void prompt_append_ids(struct completion *completion, clinfer_tokens *prompt, const int32_t *ids,
                       size_t count)
{
    if (!count)
        return;
    int32_t *all = reallocarray(prompt->ids, prompt->count + count, sizeof *ids);
    if (!all) {
        refuse_no_memory(&completion->exchange->refusal);
        return;
    }
    memcpy(all + prompt->count, ids, count * sizeof *ids);
    *prompt = (clinfer_tokens){all, prompt->count + count};
}

void prompt_append_text(struct completion *completion, clinfer_tokens *prompt, const char *text,
                        unsigned flags)
{
    if (!completion_check_size(completion, strlen(text)))
        return;
    clinfer_tokens tokens = {0};
    clinfer_error error;
    clinfer_status status = clinfer_model_tokenize(completion->exchange->language->runner->model,
                                                   text, strlen(text), flags, &tokens, &error);
    refuse_unless_ok(&completion->exchange->refusal, status, &error);
    prompt_append_ids(completion, prompt, tokens.ids, tokens.count);
    clinfer_tokens_free(&tokens);
}

/* As in llama.cpp, there may be texts among them. */
static void add_ids(struct completion *completion, const json_t *ids)
{
    struct refusal *refusal = &completion->exchange->refusal;
    size_t vocabulary = completion->exchange->language->runner->info->vocabulary_size, size = 0;
    clinfer_tokens *prompt = completion_add_prompt(completion);
    completion->job.options.continues_text = true;
    for (size_t i = 0; i < json_array_size(ids) && !refusal->status; i++) {
        const json_t *id = json_array_get(ids, i);
        size += json_string_length(id);
        if (json_is_string(id) && completion_check_size(completion, size))
            prompt_append_text(completion, prompt, json_string_value(id),
                               CLINFER_TOKENIZE_PARSE_SPECIAL | (i ? CLINFER_TOKENIZE_NO_BOS : 0U));
        else if (json_is_integer(id) && (uint64_t)json_integer_value(id) < vocabulary)
            prompt_append_ids(completion, prompt, &(int32_t){(int32_t)json_integer_value(id)}, 1);
        else
            refuse_field(refusal, "prompt", "may have only token ids from 0 to %zu",
                         vocabulary - 1);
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
    bool single = !json_array_size(prompts);
    for (size_t i = 0; i < json_array_size(prompts); i++)
        single |= json_is_number(json_array_get(prompts, i));
    if (single)
        add_prompt(completion, prompts);
    else
        for (size_t i = 0; i < json_array_size(prompts); i++)
            add_prompt(completion, json_array_get(prompts, i));
}
