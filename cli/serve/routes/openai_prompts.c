#include "cli/serve/routes/openai_prompts.h"

#include "base/bytes.h"
#include "base/json.h"
#include "cli/support/json_input.h"

#include <stdlib.h>
#include <string.h>

#define MAX_MESSAGES 4096

static const char *read_role(const json_t *message, struct refusal *refusal)
{
    const char *role = json_text_at(message, "role");
    const json_t *calls = json_object_get(message, "tool_calls");
    if (strcmp(role, "tool") == 0 || strcmp(role, "function") == 0 || json_array_size(calls) ||
        json_is_object(calls) || json_is_object(json_object_get(message, "function_call")))
        refuse_field(refusal, "messages", "has a tool's call or result; tools are not supported");
    if (strcmp(role, "developer") == 0)
        return "system";
    if (strcmp(role, "system") != 0 && strcmp(role, "user") != 0 && strcmp(role, "assistant") != 0)
        refuse_field(refusal, "messages",
                     "must be objects whose role is system, developer, user or assistant");
    return role;
}

/* Parts are joined by newlines, in `joined`. */
static const char *read_content(const json_t *message, struct bytes *joined,
                                struct refusal *refusal)
{
    const json_t *content = json_object_get(message, "content");
    if (json_is_string(content))
        return json_string_value(content);
    if (!json_is_array(content))
        refuse_field(refusal, "messages", "must each have a content: a string or a list of parts");

    for (size_t i = 0; i < json_array_size(content); i++) {
        const json_t *part = json_array_get(content, i), *text = json_object_get(part, "text");
        if (strcmp(json_text_at(part, "type"), "text") != 0 || !json_is_string(text))
            refuse_field(refusal, "messages", "has a part of type '%.40s'; only text is supported",
                         json_text_at(part, "type"));
        bytes_append(joined, "\n", i > 0);
        bytes_append(joined, json_string_value(text), json_string_length(text));
    }
    if (!bytes_append_text(joined, ""))
        refuse_no_memory(refusal);
    return joined->data;
}

/* The server's variables, which were checked at its start, with the request's over them. */
static char *merge_variables(const char *defaults, const json_t *variables)
{
    json_t *merged = defaults ? json_loads(defaults, 0, NULL) : json_object();
    merged = json_merge(merged, json_incref((json_t *)variables));
    char *text = json_dumps(merged, 0);
    json_decref(merged);
    return text;
}

static void tokenize_messages(struct completion *completion, const clinfer_message *messages,
                              size_t count, const json_t *variables)
{
    struct exchange *exchange = completion->exchange;
    const char *defaults = exchange->server->settings->variables;
    char *text = variables ? merge_variables(defaults, variables) : NULL;
    if (variables && !text)
        refuse_no_memory(&exchange->refusal);
    size_t size = text ? strlen(text) : 0;
    /* The library parses them again. */
    if (json_input_prepare(text, size) > exchange->allowance.text)
        refuse_field(&exchange->refusal, "chat_template_kwargs",
                     "has too many values; a larger --max-body allows more");
    for (size_t i = 0; i < count && !exchange->refusal.status; i++)
        size += strlen(messages[i].content);
    size_t max_memory = exchange->allowance.template_memory;
    clinfer_tokens *prompt = completion_add_prompt(completion);
    clinfer_error error;
    if (prompt && completion_check_size(completion, size))
        refuse_unless_ok(&exchange->refusal,
                         language_tokenize_chat(exchange->language, messages, count, text,
                                                max_memory, prompt, &error),
                         &error);
    free(text);
}

void openai_add_messages(struct completion *completion, const json_t *messages,
                         const json_t *variables)
{
    struct refusal *refusal = &completion->exchange->refusal;
    size_t count = json_array_size(messages);
    if (count == 0 || count > MAX_MESSAGES) {
        refuse_field(refusal, "messages", "must be a list of 1 to %d messages", MAX_MESSAGES);
        return;
    }
    clinfer_message *read = calloc(count, sizeof *read);
    struct bytes *joined = calloc(count, sizeof *joined);
    for (size_t i = 0; read && joined && i < count; i++) {
        read[i].role = read_role(json_array_get(messages, i), refusal);
        read[i].content = read_content(json_array_get(messages, i), &joined[i], refusal);
    }
    if (read && joined)
        tokenize_messages(completion, read, count, variables);
    else
        refuse_no_memory(refusal);
    for (size_t i = 0; joined && i < count; i++)
        bytes_free(&joined[i]);
    free(joined);
    free(read);
}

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
