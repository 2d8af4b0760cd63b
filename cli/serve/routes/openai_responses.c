/* /v1/responses. Nothing is stored, so each request brings the whole chat. */
#include "cli/serve/routes/blocks.h"
#include "cli/serve/routes/responses_tools.h"
#include "cli/serve/routes/routes.h"
#include "cli/serve/routes/shaping.h"

#include "base/text.h"

static const char *const harmless[] = {
    "include", "stream_options", "client_metadata", "max_tool_calls", "truncation", NULL,
};

/* What the API calls each kind of block. */
static const struct names {
    const char *prefix, *part, *events, *key;
} names[] = {
    [BLOCK_REASONING] = {"rs_", "reasoning_text", "reasoning_text", "text"},
    [BLOCK_CONTENT] = {"msg_", "output_text", "output_text", "text"},
    [BLOCK_CALL] = {"fc_", NULL, "function_call_arguments", "arguments"},
};

static const struct names *names_of(const struct completion *completion, const struct block *block)
{
    static const struct names custom = {"ctc_", NULL, "custom_tool_call_input", "input"};
    return responses_is_custom(completion, block->call) ? &custom : &names[block->kind];
}

/* Takes the text of a block over, which for a call is empty or of its arguments. */
static json_t *text_json(const struct completion *completion, const struct block *block,
                         json_t *text)
{
    if (!json_string_length(text) || !responses_is_custom(completion, block->call))
        return text;
    json_decref(text);
    return responses_input_json(block->call);
}

static json_t *item_id(const struct completion *completion, const struct block *block)
{
    return chat_call_id(completion, names_of(completion, block)->prefix, 0, block->index);
}

static json_t *part_json(const struct block *block, json_t *text)
{
    return json_pack("{s:s, s:o, s:o*}", "type", names[block->kind].part, "text", text,
                     "annotations", block->kind == BLOCK_CONTENT ? json_array() : NULL);
}

static json_t *item_json(const struct completion *completion, const struct block *block,
                         json_t *text)
{
    bool whole = json_string_length(text);
    const char *ended = block->call && block->call->unfinished ? "incomplete" : "completed";
    json_t *item = json_pack("{s:o, s:s}", "id", item_id(completion, block), "status",
                             whole ? ended : "in_progress");
    if (block->call) {
        bool custom = responses_is_custom(completion, block->call);
        return json_merge(
            json_merge(item, responses_name_json(completion, block->call)),
            json_pack("{s:s, s:o, s:o}", "type", custom ? "custom_tool_call" : "function_call",
                      "call_id", chat_call_id(completion, "call_", 0, block->index),
                      names_of(completion, block)->key, text_json(completion, block, text)));
    }
    json_t *parts = json_pack("[o]", part_json(block, text));
    if (!whole)
        json_array_clear(parts);
    return json_merge(
        item, block->kind == BLOCK_REASONING
                  ? json_pack("{s:s, s:[], s:o}", "type", "reasoning", "summary", "content", parts)
                  : json_pack("{s:s, s:s, s:o}", "type", "message", "role", "assistant", "content",
                              parts));
}

static void write_typed(struct completion *completion, const char *subject, const char *verb,
                        json_t *members, FILE *out)
{
    exchange_write_event(
        out, json_merge(json_pack("{s:s++, s:I}", "type", "response.", subject, verb,
                                  "sequence_number", (json_int_t)completion->event_count++),
                        members));
}

static void write_item(struct completion *completion, const struct block *block, const char *verb,
                       json_t *item, FILE *out)
{
    write_typed(completion, "output_item", verb,
                json_pack("{s:I, s:o}", "output_index", (json_int_t)block->index, "item", item),
                out);
}

/* An event about what is within an item. */
static void write_inner(struct completion *completion, const struct block *block,
                        const char *subject, const char *verb, const char *key, json_t *value,
                        FILE *out)
{
    bool scored = strcmp(subject, "output_text") == 0;
    write_typed(completion, subject, verb,
                json_pack("{s:o, s:I, s:o*, s:o, s:o*}", "item_id", item_id(completion, block),
                          "output_index", (json_int_t)block->index, "content_index",
                          block->call ? NULL : json_integer(0), key, value, "logprobs",
                          scored ? json_array() : NULL),
                out);
}

static void open_item(struct completion *completion, const struct block *block, json_t *empty,
                      FILE *out)
{
    write_item(completion, block, ".added", empty, out);
    if (!block->call)
        write_inner(completion, block, "content_part", ".added", "part",
                    part_json(block, json_string("")), out);
}

static void grow_item(struct completion *completion, const struct block *block, json_t *piece,
                      FILE *out)
{
    /* A custom tool's text is taken from whole arguments. */
    if (responses_is_custom(completion, block->call) && block->call->unfinished)
        json_decref(piece);
    else
        write_inner(completion, block, names_of(completion, block)->events, ".delta", "delta",
                    text_json(completion, block, piece), out);
}

static void close_item(struct completion *completion, const struct block *block, json_t *text,
                       json_t *whole, FILE *out)
{
    write_inner(completion, block, names_of(completion, block)->events, ".done",
                names_of(completion, block)->key, text_json(completion, block, json_incref(text)),
                out);
    if (!block->call)
        write_inner(completion, block, "content_part", ".done", "part",
                    part_json(block, json_incref(text)), out);
    json_decref(text);
    write_item(completion, block, ".done", whole, out);
}

static const struct block_format block_format = {item_json, open_item, grow_item, close_item};

static json_t *usage_json(const struct completion *completion)
{
    json_int_t input = (json_int_t)completion->prompts[0].count;
    json_int_t output = (json_int_t)completion->answer_tokens;
    return json_pack("{s:I, s:I, s:I, s:{s:I, s:i}, s:{s:I}}", "input_tokens", input,
                     "output_tokens", output, "total_tokens", input + output,
                     "input_tokens_details", "cached_tokens", (json_int_t)completion->reused_tokens,
                     "cache_write_tokens", 0, "output_tokens_details", "reasoning_tokens",
                     (json_int_t)completion->reasoning_tokens);
}

static const char *status_after(const struct job_event *last)
{
    return !last ? "in_progress" : completion_is_cut_short(last) ? "incomplete" : "completed";
}

/* Takes `absent` over. */
static json_t *echo(const struct completion *completion, const char *name, json_t *absent)
{
    json_t *given = json_object_get(completion->exchange->object, name);
    if (!given || json_is_null(given))
        return absent;
    json_decref(absent);
    return json_incref(given);
}

static json_t *response_json(const struct completion *completion, const struct job_event *last)
{
    bool cut = last && completion_is_cut_short(last);
    /* clang-format off */
    return json_pack(
        "{s:s+, s:s, s:I, s:o, s:s, s:n, s:o?, s:O, s:o?, s:o, s:o, s:o}",
        "id", "resp_", completion->id,
        "object", "response",
        "created_at", (json_int_t)completion->created,
        "model", completion_model_json(completion),
        "status", status_after(last),
        "error",
        "incomplete_details", cut ? json_pack("{s:s}", "reason", "max_output_tokens") : NULL,
        "output", completion->blocks,
        "usage", last ? usage_json(completion) : NULL,
        "tools", echo(completion, "tools", json_array()),
        "tool_choice", echo(completion, "tool_choice", json_string("auto")),
        "parallel_tool_calls", echo(completion, "parallel_tool_calls", json_true()));
    /* clang-format on */
}

static json_t *whole(struct completion *completion, const struct job_event *events)
{
    blocks_write(completion, &block_format, true, NULL);
    return response_json(completion, completion_last_event(events, 0));
}

static void write_response(struct completion *completion, const char *subject,
                           const struct job_event *last, FILE *out)
{
    write_typed(completion, subject, "",
                json_pack("{s:o}", "response", response_json(completion, last)), out);
}

static void write_progress(struct completion *completion, FILE *out)
{
    write_response(completion, "in_progress", NULL, out);
}

static void begin(struct completion *completion, FILE *out)
{
    write_response(completion, "created", NULL, out);
    write_progress(completion, out);
}

static void write_event(struct completion *completion, const struct job_event *event, FILE *out)
{
    blocks_write(completion, &block_format, event->finish, out);
    if (event->finish)
        write_response(completion, status_after(event), event, out);
}

static void fail(struct completion *completion, json_t *error, FILE *out)
{
    json_t *failed =
        json_pack("{s:s, s:{s:s, s:o}}", "status", "failed", "error", "code", "server_error",
                  "message", json_from_text(completion->exchange->refusal.message));
    write_typed(completion, "failed", "",
                json_merge(error, json_pack("{s:o}", "response",
                                            json_merge(response_json(completion, NULL), failed))),
                out);
}

static const struct reply_format reply_format = {.whole = whole,
                                                 .begin = begin,
                                                 .event = write_event,
                                                 .fail = fail,
                                                 .keep_alive = write_progress};

/* Adds a string, or a list of parts, to the list `parts`. */
static void add_parts(struct completion *completion, json_t *parts, json_t *content)
{
    size_t count =
        json_is_array(content) ? json_array_size(content) : content && !json_is_null(content);
    for (size_t i = 0; i < count && !completion->exchange->refusal.status; i++) {
        json_t *part = json_array_get(content, i),
               *text = part ? json_object_get(part, "text") : content;
        chat_append(completion, parts,
                    text ? json_pack("{s:s, s:O}", "type", "text", "text", text)
                         : json_incref(part));
    }
}

/* The items of one answer become one message, and so do the instructions and those that follow. */
static json_t *message_for(struct completion *completion, struct chat *chat, const char *role)
{
    json_t *last = json_array_get(chat->messages, json_array_size(chat->messages) - 1);
    if (text_find_word("assistant system", role, strlen(role)) >= 0 &&
        strcmp(json_text_at(last, "role"), role) == 0)
        return last;
    json_t *message = json_pack("{s:s, s:[], s:[]}", "role", role, "content", "tool_calls");
    return chat_append(completion, chat->messages, message) ? message : NULL;
}

static void add_text(struct completion *completion, struct chat *chat, const char *role,
                     json_t *content)
{
    json_t *message =
        message_for(completion, chat, strcmp(role, "developer") == 0 ? "system" : role);
    add_parts(completion, json_object_get(message, "content"), content);
}

static void read_item(struct completion *completion, struct chat *chat, const json_t *item)
{
    const char *type = json_text_at(item, "type");
    json_t *id = json_object_get(item, "call_id"), *content = json_object_get(item, "content");
    if (!*type || strcmp(type, "message") == 0) {
        add_text(completion, chat, json_text_at(item, "role"), content);
    } else if (strcmp(type, "function_call") == 0 || strcmp(type, "custom_tool_call") == 0) {
        chat_append(completion,
                    json_object_get(message_for(completion, chat, "assistant"), "tool_calls"),
                    json_pack("{s:O*, s:o}", "id", id, "function", responses_function_json(item)));
    } else if (strcmp(type, "function_call_output") == 0 ||
               strcmp(type, "custom_tool_call_output") == 0) {
        json_t *message = message_for(completion, chat, "tool");
        json_object_set(message, "tool_call_id", id);
        add_parts(completion, json_object_get(message, "content"), json_object_get(item, "output"));
    } else if (strcmp(type, "reasoning") == 0) {
        json_t *text = json_object_get(json_array_get(content, 0), "text");
        if (text)
            json_object_set(message_for(completion, chat, "assistant"), "reasoning_content", text);
    } else {
        refuse_field(&completion->exchange->refusal, "input",
                     "has an item of type '%.40s'; only messages, reasoning, and tools' calls "
                     "and outputs are supported",
                     type);
    }
}

static void read_input(struct completion *completion, struct chat *chat, struct fields *fields)
{
    json_t *input = fields_take(fields, "input");
    if (*fields_text(fields, "instructions", ""))
        add_text(completion, chat, "system", fields_take(fields, "instructions"));
    if (json_is_string(input))
        add_text(completion, chat, "user", input);
    else if (!json_array_size(input))
        refuse_field(fields->refusal, "input", "must be a string or a list of items");
    for (size_t i = 0; i < json_array_size(input) && !fields->refusal->status; i++)
        read_item(completion, chat, json_array_get(input, i));
    responses_read_tools(completion, chat, fields_list(fields, "tools"));
}

void route_responses(struct exchange *exchange)
{
    struct completion *completion = completion_create(exchange, &reply_format);
    if (!completion)
        return;
    struct refusal *refusal = &exchange->refusal;
    struct fields fields = fields_open(exchange->object, refusal);
    struct chat chat = chat_create();
    completion_read_sampling(completion, &fields);
    completion->job.options.max_tokens =
        (size_t)fields_whole(&fields, "max_output_tokens", 1, INT64_MAX, 0);
    completion->job.streams = fields_flag(&fields, "stream", false);
    chat.variables = fields_object(&fields, "chat_template_kwargs");
    if (*fields_text(&fields, "previous_response_id", ""))
        refuse_field(refusal, "previous_response_id",
                     "is not supported, as nothing is stored; send the earlier items in 'input'");

    struct fields reasoning = fields_open(fields_object(&fields, "reasoning"), refusal);
    chat_read_effort(&chat, &reasoning, "effort");
    fields_close_leniently(&reasoning);
    struct fields text = fields_open(fields_object(&fields, "text"), refusal);
    shaping_read_format(completion, &text, "format");
    fields_close_leniently(&text);

    read_input(completion, &chat, &fields);
    chat_read_tool_choice(&chat, &fields);
    completion_ignore_harmless(&fields);
    fields_ignore(&fields, harmless);
    fields_close(&fields);
    completion_add_chat(completion, &chat);
    completion_run(completion);
}
