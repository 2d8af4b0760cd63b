/* Ollama's /api/chat and /api/generate. */
#include "cli/serve/routes/chat.h"
#include "cli/serve/routes/infill.h"
#include "cli/serve/routes/logprobs.h"
#include "cli/serve/routes/pictures.h"
#include "cli/serve/routes/routes.h"
#include "cli/serve/routes/shaping.h"

#include "base/clock.h"

#include <string.h>

static const struct neutral unimplemented[] = {
    {"mirostat", "[0]"}, {"typical_p", "[1]"}, {"tfs_z", "[1]"}, {0}};

static const struct reply_format chat_format;

/* Takes both texts over, either of which may be NULL. */
static json_t *part_json(const struct completion *completion, json_t *content, json_t *reasoning,
                         json_t *calls, bool done)
{
    char now[32];
    strftime(now, sizeof now, "%FT%TZ", gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    json_t *part = json_pack("{s:o, s:s, s:b}", "model", completion_model_json(completion),
                             "created_at", now, "done", done);
    content = content ? content : json_string("");
    if (completion->reply_format != &chat_format)
        return json_merge(part,
                          json_pack("{s:o, s:o*}", "response", content, "thinking", reasoning));
    return json_merge(part,
                      json_pack("{s:{s:s, s:o, s:o*, s:o*}}", "message", "role", "assistant",
                                "content", content, "thinking", reasoning, "tool_calls", calls));
}

static json_t *calls_json(const struct completion *completion, const clinfer_reply_state *reply)
{
    json_t *calls = reply && reply->call_count ? json_array() : NULL;
    for (size_t i = 0; calls && i < reply->call_count; i++)
        json_append(&calls, json_pack("{s:o, s:{s:I, s:o, s:o}}", "id",
                                      chat_call_id(completion, "call_", 0, i), "function", "index",
                                      (json_int_t)i, "name", json_from_text(reply->calls[i]->name),
                                      "arguments", chat_arguments_json(reply->calls[i])));
    return calls;
}

static json_int_t nanoseconds(double seconds)
{
    return (json_int_t)(seconds * 1e9);
}

static json_t *summary_json(const struct completion *completion, const struct job_event *last)
{
    return json_pack("{s:s, s:I, s:I, s:I, s:I, s:I}", "done_reason",
                     completion_is_cut_short(last) ? "length" : "stop", "total_duration",
                     nanoseconds(clock_seconds() - completion->began_at), "prompt_eval_count",
                     (json_int_t)completion->prompts[0].count, "eval_count",
                     (json_int_t)last->token_count, "prompt_eval_duration",
                     nanoseconds(last->prompt_seconds), "eval_duration",
                     nanoseconds(last->answer_seconds));
}

static json_t *with_logprobs(json_t *part, json_t *logprobs)
{
    return json_merge(part, json_pack("{s:o*}", "logprobs", logprobs));
}

static json_t *whole(struct completion *completion, const struct job_event *events)
{
    const struct job_event *last = completion_last_event(events, 0);
    const clinfer_reply_state *reply = chat_reply(completion, 0);
    json_t *content = reply ? json_from_bytes(reply->content, reply->content_size)
                            : completion_text_json(completion, last);
    json_t *reasoning = reply && reply->reasoning_size
                            ? json_from_bytes(reply->reasoning, reply->reasoning_size)
                            : NULL;
    return json_merge(
        part_json(completion, content, reasoning, calls_json(completion, reply), true),
        with_logprobs(summary_json(completion, last), logprobs_json(completion, events, 0)));
}

/* The last line has no text, since some clients pass over it. */
static void write_event(struct completion *completion, const struct job_event *event, FILE *out)
{
    const clinfer_reply_state *reply = chat_reply(completion, 0);
    json_t *content = reply               ? chat_new_content(reply)
                      : event->piece_size ? json_from_bytes(event->piece, event->piece_size)
                                          : NULL;
    json_t *reasoning = reply ? chat_new_reasoning(reply) : NULL,
           *calls = calls_json(completion, reply);
    json_t *logprobs = logprobs_json(completion, event, 0);
    if (content || reasoning || calls || logprobs)
        exchange_write_line(
            out, with_logprobs(part_json(completion, content, reasoning, calls, false), logprobs));
    if (event->finish)
        exchange_write_line(out, json_merge(part_json(completion, NULL, NULL, NULL, true),
                                            summary_json(completion, event)));
}

static void fail(struct completion *completion, json_t *error, FILE *out)
{
    (void)completion;
    exchange_write_line(out, error);
}

static void write_empty_part(struct completion *completion, FILE *out)
{
    exchange_write_line(out, part_json(completion, NULL, NULL, NULL, false));
}

static const struct reply_format chat_format = {
    .whole = whole, .event = write_event, .fail = fail, .keep_alive = write_empty_part};
static const struct reply_format generate_format = {
    .whole = whole, .event = write_event, .fail = fail, .keep_alive = write_empty_part};

/* Most other `options` say how to load the model, which is for the server's flags to say. */
static void read_options(struct completion *completion, struct chat *chat, struct fields *fields)
{
    struct fields options = fields_open(fields_object(fields, "options"), fields->refusal);
    completion_read_sampling(completion, &options);
    int64_t limit = fields_whole(&options, "num_predict", INT64_MIN, INT64_MAX, 0);
    completion->job.options.max_tokens = limit > 0 ? (size_t)limit : 0;
    fields_expect_neutral(&options, unimplemented);
    fields_close_leniently(&options);

    completion->job.streams = fields_flag(fields, "stream", true);
    shaping_read_schema(completion, fields, "format");
    logprobs_read(completion, fields);
    chat_read_effort(chat, fields, "think");
    fields_ignore(fields, (const char *const[]){"model", "keep_alive", "truncate", "shift", NULL});
}

/* A request without a prompt asks that the model be loaded, which choosing it has seen to. */
static void reply_loaded(struct completion *completion, struct chat *chat)
{
    exchange_reply_json(completion->exchange,
                        json_merge(part_json(completion, NULL, NULL, NULL, true),
                                   json_pack("{s:s}", "done_reason", "load")));
    json_decref(chat->messages);
    json_decref(chat->tools);
    completion_free(completion);
}

static void read_message(struct completion *completion, struct chat *chat, const json_t *given)
{
    json_t *content = json_object_get(given, "content");
    content = content && !json_is_null(content) ? json_incref(content) : json_string("");
    content = pictures_before_text(json_object_get(given, "images"), content,
                                   &completion->exchange->refusal);
    /* A result's images follow its text. */
    size_t last = json_array_size(content) - 1;
    if (json_array_size(json_object_get(given, "images")) &&
        strcmp(json_text_at(given, "role"), "tool") == 0 &&
        json_array_insert(content, 0, json_array_get(content, last)) == 0)
        json_array_remove(content, last + 1);
    chat_append(completion, chat->messages,
                json_pack("{s:O*, s:o, s:O*, s:O*, s:O*, s:O*}", "role",
                          json_object_get(given, "role"), "content", content, "reasoning_content",
                          json_object_get(given, "thinking"), "tool_calls",
                          json_object_get(given, "tool_calls"), "tool_call_id",
                          json_object_get(given, "tool_call_id"), "name",
                          json_object_get(given, "tool_name")));
}

void route_ollama_chat(struct exchange *exchange)
{
    struct completion *completion = completion_create(exchange, &chat_format);
    if (!completion)
        return;
    struct fields fields = fields_open(exchange->object, &exchange->refusal);
    struct chat chat = {json_array(), json_incref(fields_take(&fields, "tools")),
                        .continue_last = true};
    read_options(completion, &chat, &fields);
    chat.drops_turns = fields_flag(&fields, "truncate", true);
    const json_t *messages = fields_list(&fields, "messages");
    for (size_t i = 0; i < json_array_size(messages) && !exchange->refusal.status; i++)
        read_message(completion, &chat, json_array_get(messages, i));
    if (fields_close(&fields) && !json_array_size(messages)) {
        reply_loaded(completion, &chat);
        return;
    }
    completion_add_chat(completion, &chat);
    completion_run(completion);
}

void route_ollama_generate(struct exchange *exchange)
{
    struct completion *completion = completion_create(exchange, &generate_format);
    if (!completion)
        return;
    struct fields fields = fields_open(exchange->object, &exchange->refusal);
    struct chat chat = {0};
    read_options(completion, &chat, &fields);
    const char *prompt = fields_text(&fields, "prompt", ""),
               *system = fields_text(&fields, "system", "");
    bool raw = fields_flag(&fields, "raw", false);
    const char *suffix = fields_text(&fields, "suffix", "");
    const json_t *images = fields_list(&fields, "images");
    if (json_array_size(images) && (raw || *suffix))
        refuse_field(&exchange->refusal, "images", "cannot go with raw or a suffix");
    if (fields_close(&fields) && !*prompt && !*suffix && !json_array_size(images)) {
        reply_loaded(completion, &chat);
        return;
    }
    if (*suffix) {
        infill_add_prompt(completion,
                          &(struct infill){.field = "suffix", .prefix = prompt, .suffix = suffix});
    } else if (raw) {
        completion_add_text(completion, prompt);
    } else {
        chat.messages = json_pack(
            "[{s:s, s:s}, {s:s, s:o}]", "role", "system", "content", system, "role", "user",
            "content", pictures_before_text(images, json_string(prompt), &exchange->refusal));
        if (!*system)
            json_array_remove(chat.messages, 0);
        completion_add_chat(completion, &chat);
    }
    completion_run(completion);
}
