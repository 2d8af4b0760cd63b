#include "cli/serve/routes/chat.h"

#include "base/json_cost.h"
#include "base/text.h"
#include "cli/serve/routes/shaping.h"

#include <stdlib.h>

/* A translation takes more memory than the request did. */
#define MAX_ITEMS (3 * MAX_MESSAGES)

struct chat chat_create(void)
{
    return (struct chat){.messages = json_array(), .tools = json_array()};
}

bool chat_append(struct completion *completion, json_t *list, json_t *item)
{
    struct refusal *refusal = &completion->exchange->refusal;
    if (json_array_append_new(list, item) != 0)
        refuse_no_memory(refusal);
    if (++completion->item_count > MAX_ITEMS)
        refuse(refusal, STATUS_BAD_REQUEST, "a chat may have %d messages, calls and tools in all",
               MAX_ITEMS);
    return !refusal->status;
}

void chat_read_tool_choice(struct chat *chat, struct fields *fields)
{
    chat->one_call = !fields_flag(fields, "parallel_tool_calls", true);
    const json_t *choice = fields_take(fields, "tool_choice");
    if (!json_is_object(choice)) {
        int index = fields_choice(fields, "tool_choice", "auto none required any");
        chat->no_call = index == 1;
        chat->required_tool = index > 1 ? "" : NULL;
        return;
    }
    const json_t *function = json_object_get(choice, "function");
    chat->required_tool = json_text_at(function ? function : choice, "name");
    if (!*chat->required_tool)
        refuse_field(fields->refusal, "tool_choice",
                     "must be auto, none or required, or name a function");
}

void chat_read_effort(struct chat *chat, struct fields *fields, const char *name)
{
    static const char *const efforts[] = {"default", "none", "low",   "low",
                                          "medium",  "high", "xhigh", "max"};
    const json_t *given = fields_take(fields, name);
    if (json_is_boolean(given))
        chat->effort = efforts[json_is_false(given)];
    else if (given)
        chat->effort =
            efforts[fields_choice(fields, name, "default none minimal low medium high xhigh max")];
}

/* The server's variables, which were checked at its start, with the request's over them. */
static char *merge_variables(const char *defaults, const struct chat *chat)
{
    json_t *merged = defaults ? json_loads(defaults, 0, NULL) : json_object();
    if (chat->effort) {
        json_object_del(merged, "enable_thinking");
        json_object_del(merged, "thinking");
        json_object_del(merged, "reasoning_effort");
    }
    if (chat->variables)
        merged = json_merge(merged, json_incref(chat->variables));
    char *text = json_dumps(merged, 0);
    json_decref(merged);
    return text;
}

static const char *choose_effort(const struct serve_settings *settings, const struct chat *chat)
{
    const json_t *enabled = json_object_get(chat->variables, "enable_thinking");
    if (chat->effort || json_is_boolean(enabled))
        return chat->effort ? chat->effort : json_is_true(enabled) ? "default" : "none";
    json_t *defaults = settings->variables ? json_loads(settings->variables, 0, NULL) : NULL;
    bool asked = json_is_true(json_object_get(defaults, "enable_thinking")) ||
                 json_is_true(json_object_get(defaults, "thinking")) ||
                 json_is_true(json_object_get(chat->variables, "thinking"));
    json_decref(defaults);
    return !asked && (settings->no_reasoning || chat->seldom_reasons) ? "none" : NULL;
}

/* Of the strings and keys, less the words that any message has. */
static size_t text_size(json_t *value)
{
    size_t size = json_string_length(value);
    for (size_t i = 0; i < json_array_size(value); i++)
        size += text_size(json_array_get(value, i));
    const char *key;
    json_t *member;
    json_object_foreach(value, key, member)
    {
        int word = text_find_word("content text role type", key, strlen(key));
        size += word < 0 ? strlen(key) : 0;
        size += word < 2 || !json_is_string(member) ? text_size(member) : 0;
    }
    return size;
}

/* The library parses all three texts again. */
static bool check_room(struct completion *completion, const struct chat *chat, clinfer_chat *given)
{
    struct exchange *exchange = completion->exchange;
    size_t size = strlen(given->variables), cost = json_cost(given->variables, size);
    if (cost > exchange->allowance.text)
        return refuse_field(&exchange->refusal, "chat_template_kwargs",
                            "has too many values; a larger --max-body allows more");
    cost = json_cost(given->conversation, strlen(given->conversation)) +
           json_cost(given->tools, strlen(given->tools));
    if (cost >= exchange->allowance.template_memory)
        return refuse(&exchange->refusal, STATUS_BAD_REQUEST,
                      "the chat has too many values; a larger --max-body allows more");
    /* The cost is an upper bound, and parts are joined before the rendering. */
    given->max_memory = exchange->allowance.template_memory - cost / 4;
    size = (chat->variables ? size : 0) + text_size(chat->messages) + text_size(chat->tools);
    return completion_check_size(completion, size);
}

static void create_turn(struct completion *completion, const clinfer_chat *given)
{
    struct refusal *refusal = &completion->exchange->refusal;
    clinfer_tokens *prompt = completion_add_prompt(completion);
    if (!prompt)
        return;
    clinfer_error error;
    clinfer_status status = clinfer_turn_create(completion->exchange->language->runner->model,
                                                given, prompt, &completion->turn, &error);
    if (status == CLINFER_OK)
        shaping_compile(completion);
    for (size_t i = 0; i < completion->job.answers_each && status == CLINFER_OK; i++)
        status = clinfer_reply_create(completion->turn, &completion->replies[i], &error);
    if (!refuse_unless_ok(refusal, status, &error) &&
        text_find_word("messages tools tool_choice", error.what, strlen(error.what)) >= 0)
        STORE(refusal->field, error.what);
    completion->job.every_token = true;
    completion->job.options.continues_text = clinfer_turn_continues(completion->turn);
}

static void prepare(struct completion *completion, const struct chat *chat)
{
    struct exchange *exchange = completion->exchange;
    const struct serve_settings *settings = exchange->server->settings;
    char *variables = merge_variables(settings->variables, chat);
    char *messages = json_dumps(chat->messages, JSON_COMPACT);
    char *tools =
        chat->tools && !chat->no_call ? json_dumps(chat->tools, JSON_COMPACT) : strdup("[]");
    clinfer_chat given = {
        .size = sizeof given,
        .chat_template = exchange->language->chat_template,
        .variables = variables,
        .conversation = messages,
        .tools = tools,
        .reasoning_effort = choose_effort(settings, chat),
        .continue_last = chat->continue_last,
        .one_call = chat->one_call,
        .required_tool = chat->required_tool,
    };
    if (!variables || !messages || !tools)
        refuse_no_memory(&exchange->refusal);
    else if (check_room(completion, chat, &given))
        create_turn(completion, &given);
    free(variables);
    free(messages);
    free(tools);
}

void completion_add_chat(struct completion *completion, struct chat *chat)
{
    struct refusal *refusal = &completion->exchange->refusal;
    size_t count = json_array_size(chat->messages);
    if (count == 0 || count > MAX_MESSAGES)
        refuse_field(refusal, "messages", "must be a list of 1 to %d messages", MAX_MESSAGES);
    if (chat->tools && !json_is_array(chat->tools))
        refuse_field(refusal, "tools", "must be a list");
    if (!refusal->status && language_check_variables(chat->variables, refusal))
        prepare(completion, chat);
    json_decref(chat->messages);
    json_decref(chat->tools);
}

const clinfer_reply_state *chat_reply(const struct completion *completion, size_t answer)
{
    return clinfer_reply_get_state(completion->replies[answer]);
}

static json_t *last_bytes(const char *text, size_t size, size_t count)
{
    return count ? json_from_bytes(text + size - count, count) : NULL;
}

json_t *chat_new_reasoning(const clinfer_reply_state *reply)
{
    return last_bytes(reply->reasoning, reply->reasoning_size, reply->reasoning_added);
}

json_t *chat_new_content(const clinfer_reply_state *reply)
{
    return last_bytes(reply->content, reply->content_size, reply->content_added);
}

json_t *chat_arguments_json(const clinfer_tool_call *call)
{
    json_t *arguments = json_loads(call->arguments, JSON_ALLOW_NUL, NULL);
    return arguments ? arguments
                     : json_loads(call->arguments, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
}

json_t *chat_call_id(const struct completion *completion, const char *prefix, size_t answer,
                     size_t index)
{
    return json_sprintf("%s%.20s%02zx%02zx", prefix, completion->id, answer, index);
}
