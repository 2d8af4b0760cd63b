/* Anthropic's Messages API. */
#include "cli/serve/routes/blocks.h"
#include "cli/serve/routes/routes.h"
#include "cli/serve/routes/shaping.h"

#include "base/text.h"

/* Claude Code starts its system prompt with this and a new number, which would defeat the cache. */
#define BILLING_LINE "x-anthropic-billing-header:"

static const char *const harmless[] = {
    "cache_control",   "inference_geo",      "speed", "workspace_id", "diagnostics",
    "user_profile_id", "context_management", NULL,
};

static bool has_type(const json_t *block, const char *type)
{
    return strcmp(json_text_at(block, "type"), type) == 0;
}

static json_t *block_json(const struct completion *completion, const struct block *block,
                          json_t *text)
{
    if (block->kind == BLOCK_REASONING)
        return json_pack("{s:s, s:o, s:s}", "type", "thinking", "thinking", text, "signature", "");
    if (block->kind == BLOCK_CONTENT)
        return json_pack("{s:s, s:o}", "type", "text", "text", text);
    json_t *input = json_string_length(text) && !block->call->unfinished
                        ? chat_arguments_json(block->call)
                        : json_object();
    json_decref(text);
    return json_pack("{s:s, s:o, s:o, s:o}", "type", "tool_use", "id",
                     chat_call_id(completion, "toolu_", 0, block->index), "name",
                     json_from_text(block->call->name), "input", input);
}

static void write_block_event(const char *type, const struct block *block, const char *key,
                              json_t *value, FILE *out)
{
    exchange_write_event(out, json_pack("{s:s, s:I, s:o*}", "type", type, "index",
                                        (json_int_t)block->index, key, value));
}

static void open_block(struct completion *completion, const struct block *block, json_t *empty,
                       FILE *out)
{
    (void)completion;
    write_block_event("content_block_start", block, "content_block", empty, out);
}

static void grow_block(struct completion *completion, const struct block *block, json_t *piece,
                       FILE *out)
{
    static const char *const names[][2] = {
        [BLOCK_REASONING] = {"thinking_delta", "thinking"},
        [BLOCK_CONTENT] = {"text_delta", "text"},
        [BLOCK_CALL] = {"input_json_delta", "partial_json"},
    };
    (void)completion;
    write_block_event(
        "content_block_delta", block, "delta",
        json_pack("{s:s, s:o}", "type", names[block->kind][0], names[block->kind][1], piece), out);
}

static void close_block(struct completion *completion, const struct block *block, json_t *text,
                        json_t *whole, FILE *out)
{
    (void)completion;
    json_decref(text);
    json_decref(whole);
    write_block_event("content_block_stop", block, "", NULL, out);
}

static const struct block_format block_format = {block_json, open_block, grow_block, close_block};

/* Here the input does not include what came from the cache. */
static json_t *usage_json(const struct completion *completion)
{
    return json_pack("{s:I, s:I, s:I}", "input_tokens",
                     (json_int_t)(completion->prompts[0].count - completion->reused_tokens),
                     "cache_read_input_tokens", (json_int_t)completion->reused_tokens,
                     "output_tokens", (json_int_t)completion->answer_tokens);
}

static json_t *stop_json(const struct completion *completion, const struct job_event *last)
{
    bool stopped = last && last->finish == CLINFER_FINISH_STOP_TEXT;
    const char *reason = !last                                   ? NULL
                         : completion_is_cut_short(last)         ? "max_tokens"
                         : chat_reply(completion, 0)->call_count ? "tool_use"
                         : stopped                               ? "stop_sequence"
                                                                 : "end_turn";
    return json_pack("{s:s?, s:s?}", "stop_reason", reason, "stop_sequence",
                     stopped ? last->stop : NULL);
}

static json_t *message_json(const struct completion *completion, const struct job_event *last)
{
    return json_merge(json_pack("{s:s+, s:s, s:s, s:o, s:O, s:o}", "id", "msg_", completion->id,
                                "type", "message", "role", "assistant", "model",
                                completion_model_json(completion), "content", completion->blocks,
                                "usage", usage_json(completion)),
                      stop_json(completion, last));
}

static json_t *whole(struct completion *completion, const struct job_event *events)
{
    blocks_write(completion, &block_format, true, NULL);
    return message_json(completion, completion_last_event(events, 0));
}

static void begin(struct completion *completion, FILE *out)
{
    exchange_write_event(out, json_pack("{s:s, s:o}", "type", "message_start", "message",
                                        message_json(completion, NULL)));
}

static void write_event(struct completion *completion, const struct job_event *event, FILE *out)
{
    blocks_write(completion, &block_format, event->finish, out);
    if (!event->finish)
        return;
    exchange_write_event(out,
                         json_pack("{s:s, s:o, s:o}", "type", "message_delta", "delta",
                                   stop_json(completion, event), "usage", usage_json(completion)));
    exchange_write_event(out, json_pack("{s:s}", "type", "message_stop"));
}

static void ping(struct completion *completion, FILE *out)
{
    (void)completion;
    exchange_write_event(out, json_pack("{s:s}", "type", "ping"));
}

static const struct reply_format reply_format = {
    .whole = whole, .begin = begin, .event = write_event, .keep_alive = ping};

static void read_system(struct completion *completion, struct chat *chat, json_t *system)
{
    json_t *content = json_is_array(system) ? json_copy(system) : json_incref(system);
    if (text_starts(json_text_at(json_array_get(content, 0), "text"), BILLING_LINE))
        json_array_remove(content, 0);
    if (system && (json_array_size(content) || !json_is_array(content)))
        chat_append(completion, chat->messages,
                    json_pack("{s:s, s:O}", "role", "system", "content", content));
    json_decref(content);
}

/* Results become messages of their own, before the rest. */
static void read_message(struct completion *completion, struct chat *chat, json_t *given)
{
    json_t *blocks = json_object_get(given, "content"), *reasoning = NULL;
    if (!json_array_size(blocks)) {
        chat_append(completion, chat->messages, json_incref(given));
        return;
    }
    json_t *parts = json_array(), *calls = json_array();
    bool has_results = false;
    for (size_t i = 0; i < json_array_size(blocks) && !completion->exchange->refusal.status; i++) {
        json_t *block = json_array_get(blocks, i);
        if (has_type(block, "tool_result"))
            has_results = chat_append(completion, chat->messages,
                                      json_pack("{s:s, s:O*, s:O*}", "role", "tool", "tool_call_id",
                                                json_object_get(block, "tool_use_id"), "content",
                                                json_object_get(block, "content")));
        else if (has_type(block, "tool_use"))
            chat_append(completion, calls,
                        json_pack("{s:O*, s:{s:O*, s:O*}}", "id", json_object_get(block, "id"),
                                  "function", "name", json_object_get(block, "name"), "arguments",
                                  json_object_get(block, "input")));
        else if (has_type(block, "thinking"))
            reasoning = json_object_get(block, "thinking");
        else if (!has_type(block, "redacted_thinking"))
            json_append(&parts, json_incref(block));
    }
    if (!has_results || !parts || json_array_size(parts))
        chat_append(completion, chat->messages,
                    json_pack("{s:O*, s:O, s:O, s:O*}", "role", json_object_get(given, "role"),
                              "content", parts, "tool_calls", calls, "reasoning_content",
                              reasoning));
    json_decref(parts);
    json_decref(calls);
}

/* Those that Anthropic runs or defines itself have no schema, and are never chosen. */
static void read_tools(struct completion *completion, struct chat *chat, struct fields *fields)
{
    const json_t *tools = fields_list(fields, "tools");
    for (size_t i = 0; i < json_array_size(tools) && !fields->refusal->status; i++) {
        const json_t *tool = json_array_get(tools, i);
        if (!*json_text_at(tool, "type") || has_type(tool, "custom"))
            chat_append(completion, chat->tools,
                        json_pack("{s:{s:O*, s:O*, s:O*, s:O*}}", "function", "name",
                                  json_object_get(tool, "name"), "description",
                                  json_object_get(tool, "description"), "parameters",
                                  json_object_get(tool, "input_schema"), "strict",
                                  json_object_get(tool, "strict")));
    }
    struct fields choice = fields_open(fields_object(fields, "tool_choice"), fields->refusal);
    int type = fields_choice(&choice, "type", "auto none any tool");
    chat->no_call = type == 1;
    chat->required_tool = type == 3 ? fields_text(&choice, "name", "") : type == 2 ? "" : NULL;
    chat->one_call = fields_flag(&choice, "disable_parallel_tool_use", false);
    fields_close_within(&choice, "tool_choice");
}

static void read_request(struct completion *completion)
{
    struct refusal *refusal = &completion->exchange->refusal;
    struct fields fields = fields_open(completion->exchange->object, refusal);
    struct chat chat = chat_create();
    chat.continue_last = chat.seldom_reasons = true;
    /* At this code, Anthropic's tool runners go on by sending the whole chat. */
    if (fields_take(&fields, "thread")) {
        refusal->code = "thread_unsupported_request";
        refuse_field(refusal, "thread", "is not supported, as nothing is stored");
    }
    completion_read_sampling(completion, &fields);
    completion_read_stops(completion, &fields, "stop_sequences");
    completion->job.options.max_tokens =
        (size_t)fields_whole(&fields, "max_tokens", 1, INT64_MAX, 0);
    completion->job.streams = fields_flag(&fields, "stream", false);
    chat.variables = fields_object(&fields, "chat_template_kwargs");

    const json_t *thinking = fields_object(&fields, "thinking");
    struct fields output = fields_open(fields_object(&fields, "output_config"), refusal);
    chat_read_effort(&chat, &output, "effort");
    shaping_read_format(completion, &output, "format");
    shaping_read_format(completion, &fields, "output_format");
    fields_close_within(&output, "output_config");
    if (has_type(thinking, "disabled"))
        chat.effort = "none";
    else if (thinking && !chat.effort)
        chat.effort = "default";

    read_system(completion, &chat, fields_take(&fields, "system"));
    const json_t *messages = fields_list(&fields, "messages");
    if (!json_array_size(messages))
        refuse_field(refusal, "messages", "must have a message");
    for (size_t i = 0; i < json_array_size(messages) && !refusal->status; i++)
        read_message(completion, &chat, json_array_get(messages, i));
    read_tools(completion, &chat, &fields);
    completion_ignore_harmless(&fields);
    fields_ignore(&fields, harmless);
    fields_close(&fields);
    completion_add_chat(completion, &chat);
}

void route_messages(struct exchange *exchange)
{
    struct completion *completion = completion_create(exchange, &reply_format);
    if (!completion)
        return;
    read_request(completion);
    completion_run(completion);
}

void route_count_tokens(struct exchange *exchange)
{
    struct completion *completion = completion_create(exchange, &reply_format);
    if (!completion)
        return;
    read_request(completion);
    exchange_reply_json(
        exchange, json_pack("{s:I}", "input_tokens", (json_int_t)completion->prompts[0].count));
    completion_free(completion);
}
