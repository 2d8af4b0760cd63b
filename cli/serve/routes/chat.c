#include "cli/serve/routes/chat.h"

#include "base/json_cost.h"
#include "base/text.h"
#include "cli/serve/routes/pictures.h"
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

static void keep_allowed_tools(struct chat *chat, json_t *choice, struct refusal *refusal)
{
    struct fields fields = fields_open(choice, refusal);
    chat->required_tool = fields_choice(&fields, "mode", "auto required") ? "" : NULL;
    const json_t *allowed = fields_list(&fields, "tools");
    if (!fields_close_leniently(&fields) || !json_is_array(chat->tools))
        return;
    json_t *names = json_object(), *kept = json_array();
    for (size_t i = 0; i < json_array_size(allowed); i++) {
        const json_t *tool = json_array_get(allowed, i),
                     *function = json_object_get(tool, "function");
        const char *name = json_text_at(function ? function : tool, "name");
        if (*name)
            names = json_merge(names, json_pack("{s:n}", name));
    }
    for (size_t i = 0; i < json_array_size(chat->tools); i++) {
        json_t *tool = json_array_get(chat->tools, i);
        if (json_object_get(names, json_text_at(json_object_get(tool, "function"), "name")) ||
            json_object_get(names, json_text_at(tool, "name")) ||
            json_object_get(names, json_text_at(tool, "namespace")))
            json_append(&kept, json_incref(tool));
    }
    if (!names || !kept)
        refuse_no_memory(refusal);
    json_decref(names);
    json_decref(chat->tools);
    chat->tools = kept;
}

void chat_read_tool_choice(struct chat *chat, struct fields *fields)
{
    chat->one_call = !fields_flag(fields, "parallel_tool_calls", true);
    json_t *choice = fields_take(fields, "tool_choice");
    if (!json_is_object(choice)) {
        int index = fields_choice(fields, "tool_choice", "auto none required any");
        chat->no_call = index == 1;
        chat->required_tool = index > 1 ? "" : NULL;
        return;
    }
    if (strcmp(json_text_at(choice, "type"), "allowed_tools") == 0) {
        json_t *inner = json_object_get(choice, "allowed_tools");
        keep_allowed_tools(chat, json_is_object(inner) ? inner : choice, fields->refusal);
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

static void count_tokens(struct completion *completion, const clinfer_chat *given, size_t *count)
{
    clinfer_tokens prompt = {0};
    clinfer_error error;
    clinfer_status status = clinfer_model_tokenize_chat(
        completion->exchange->language->runner->model, given, &prompt, &error);
    if (refuse_unless_ok(&completion->exchange->refusal, status, &error))
        *count = prompt.count;
    clinfer_tokens_free(&prompt);
}

/* With `count`, it only counts the tokens of the prompt. */
static void prepare(struct completion *completion, const struct chat *chat, size_t *count)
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
    else if (check_room(completion, chat, &given) && count)
        count_tokens(completion, &given, count);
    else if (!exchange->refusal.status)
        create_turn(completion, &given);
    free(variables);
    free(messages);
    free(tools);
}

static bool has_role(const json_t *messages, size_t index, const char *role)
{
    return strcmp(json_text_at(json_array_get(messages, index), "role"), role) == 0;
}

/* Without the turns before the last one that starts at or before `cut`. The system's messages and
 * the user's last stay. After that one, each answer with its results counts as a turn. */
static json_t *messages_from(const json_t *messages, size_t cut)
{
    size_t asked = json_array_size(messages) - 1;
    while (asked && !has_role(messages, asked, "user"))
        asked--;
    while (cut && !has_role(messages, cut, cut > asked ? "assistant" : "user"))
        cut--;
    json_t *kept = json_array();
    for (size_t i = 0; i < json_array_size(messages); i++)
        if (i >= cut || i == asked || has_role(messages, i, "system"))
            json_append(&kept, json_incref(json_array_get(messages, i)));
    return kept;
}

/* Whether it leaves room for an answer: as in the chat command, an eighth of the context. */
static bool fits_from(struct completion *completion, struct chat chat, size_t cut)
{
    struct refusal *refusal = &completion->exchange->refusal;
    size_t context = completion->exchange->language->context, count = context;
    size_t wanted = completion->job.options.max_tokens;
    chat.messages = messages_from(chat.messages, cut);
    prepare(completion, &chat, &count);
    json_decref(chat.messages);
    if (refusal->code && strcmp(refusal->code, TOO_LONG) == 0)
        *refusal = (struct refusal){0};
    return count + size_min(context / 8, wanted ? wanted : context) < context;
}

/* As few as will do, or all that can go. */
static void drop_turns(struct completion *completion, struct chat *chat)
{
    size_t low = 0, high = json_array_size(chat->messages) - 1;
    for (size_t cut = 0; low < high && !completion->exchange->refusal.status;
         cut = (low + high) / 2) {
        if (fits_from(completion, *chat, cut))
            high = cut;
        else
            low = cut + 1;
    }
    json_t *kept = messages_from(chat->messages, low);
    json_decref(chat->messages);
    chat->messages = kept;
}

void completion_add_chat(struct completion *completion, struct chat *chat)
{
    struct refusal *refusal = &completion->exchange->refusal;
    size_t count = json_array_size(chat->messages);
    if (count == 0 || count > MAX_MESSAGES)
        refuse_field(refusal, "messages", "must be a list of 1 to %d messages", MAX_MESSAGES);
    if (chat->tools && !json_is_array(chat->tools))
        refuse_field(refusal, "tools", "must be a list");
    pictures_read(completion, chat->messages);
    if (!refusal->status && language_check_variables(chat->variables, refusal) && chat->drops_turns)
        drop_turns(completion, chat);
    if (!refusal->status)
        prepare(completion, chat, NULL);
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

bool chat_next_call_piece(struct completion *completion, size_t answer, struct call_piece *piece)
{
    const clinfer_reply_state *reply = chat_reply(completion, answer);
    struct calls_told *told = &completion->told[answer];
    bool is_first = !told->count || !reply->begun[told->count - 1]->arguments[told->bytes];
    if (is_first && told->count == reply->begun_count)
        return false;
    if (is_first)
        *told = (struct calls_told){told->count + 1, 0};
    const clinfer_tool_call *call = reply->begun[told->count - 1];
    *piece = (struct call_piece){call, told->count - 1, is_first, call->arguments + told->bytes};
    told->bytes += strlen(piece->text);
    return true;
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
