/* /v1/chat/completions, /v1/completions and /apply-template. */
#include "cli/serve/routes/chat.h"
#include "cli/serve/routes/infill.h"
#include "cli/serve/routes/logprobs.h"
#include "cli/serve/routes/openai_prompts.h"
#include "cli/serve/routes/pictures.h"
#include "cli/serve/routes/routes.h"
#include "cli/serve/routes/shaping.h"

#include <string.h>

#define COMPLETION_DEFAULT_TOKENS 16

static const char *const harmless[] = {
    "prediction",        "verbosity",    "keep_alive",
    "timings_per_token", "mirostat_tau", /* since mirostat itself is refused */
    "mirostat_eta",      NULL,
};

static const struct neutral unimplemented[] = {
    {"functions", "[[]]"},
    {"function_call", "[\"none\", \"auto\"]"},
    {"modalities", "[[\"text\"]]"},
    {"best_of", "[1]"},
    {"typical_p", "[1]"},
    {"tfs_z", "[1]"},
    {"length_penalty", "[1]"},
    {"top_n_sigma", "[-1, 0]"},
    {"id_slot", "[-1]"},
    {"skip_special_tokens", "[true]"},
    {"add_special_tokens", "[true]"},
    {"include_reasoning", "[true]"},
    {"reasoning_format", "[\"auto\", \"deepseek\"]"},
    {0},
};

static const struct reply_format text_format;

static bool is_chat(const struct completion *completion)
{
    return completion->reply_format != &text_format;
}

static const char *finish_reason(const struct completion *completion, const struct job_event *event)
{
    if (!event || !event->finish)
        return NULL;
    if (completion_is_cut_short(event))
        return "length";
    return is_chat(completion) && chat_reply(completion, event->answer)->call_count ? "tool_calls"
                                                                                    : "stop";
}

static json_t *usage_json(const struct completion *completion)
{
    size_t prompt = 0, answers = completion->answer_tokens;
    for (size_t i = 0; i < completion->job.prompt_count; i++)
        prompt += completion->prompts[i].count;
    return json_pack("{s:I, s:I, s:I, s:{s:I}}", "prompt_tokens", (json_int_t)prompt,
                     "completion_tokens", (json_int_t)answers, "total_tokens",
                     (json_int_t)prompt + (json_int_t)answers, "prompt_tokens_details",
                     "cached_tokens", (json_int_t)completion->reused_tokens);
}

/* Takes `choices` and `usage` over; the latter may be NULL. */
static json_t *envelope(const struct completion *completion, json_t *choices, json_t *usage)
{
    bool chat = is_chat(completion);
    const char *chat_kind = completion->job.streams ? "chat.completion.chunk" : "chat.completion";
    return json_pack("{s:s+, s:s, s:I, s:o, s:s, s:o, s:o*}", "id", chat ? "chatcmpl-" : "cmpl-",
                     completion->id, "object", chat ? chat_kind : "text_completion", "created",
                     (json_int_t)completion->created, "model", completion_model_json(completion),
                     "system_fingerprint", PACKAGE_NAME "-" PACKAGE_VERSION, "choices", choices,
                     "usage", usage);
}

/* `last` is the event that ends the answer, if this choice is to say so. */
static json_t *choice_json(const struct completion *completion, size_t index, const char *key,
                           json_t *value, json_t *logprobs, const struct job_event *last)
{
    return json_pack("{s:I, s:o, s:o?, s:s?}", "index", (json_int_t)index, key, value, "logprobs",
                     logprobs, "finish_reason", finish_reason(completion, last));
}

/* NULL unless they were asked for. */
static json_t *odds_json(struct completion *completion, const struct job_event *events,
                         size_t answer)
{
    if (!is_chat(completion))
        return logprobs_columns_json(completion, events, answer);
    json_t *content = logprobs_json(completion, events, answer);
    return content ? json_pack("{s:o, s:n}", "content", content, "refusal") : NULL;
}

static json_t *call_json(const struct completion *completion, size_t answer,
                         struct call_piece piece)
{
    json_t *index = completion->job.streams ? json_integer((json_int_t)piece.index) : NULL;
    if (!piece.is_first)
        return json_pack("{s:o, s:{s:o}}", "index", index, "function", "arguments",
                         json_from_text(piece.text));
    return json_pack("{s:o*, s:o, s:s, s:{s:o, s:o}}", "index", index, "id",
                     chat_call_id(completion, "call_", answer, piece.index), "type", "function",
                     "function", "name", json_from_text(piece.call->name), "arguments",
                     json_from_text(piece.text));
}

/* The whole ones; NULL without any. */
static json_t *calls_json(const struct completion *completion, size_t answer)
{
    const clinfer_reply_state *reply = chat_reply(completion, answer);
    json_t *calls = reply->call_count ? json_array() : NULL;
    for (size_t i = 0; i < reply->call_count; i++) {
        struct call_piece all = {reply->calls[i], i, true, reply->calls[i]->arguments};
        json_append(&calls, call_json(completion, answer, all));
    }
    return calls;
}

static json_t *assistant_json(json_t *content)
{
    return json_pack("{s:s, s:o}", "role", "assistant", "content", content);
}

static json_t *message_json(const struct completion *completion, size_t answer)
{
    const clinfer_reply_state *reply = chat_reply(completion, answer);
    json_t *content = reply->call_count && !reply->content_size
                          ? json_null()
                          : json_from_bytes(reply->content, reply->content_size);
    json_t *reasoning =
        reply->reasoning_size ? json_from_bytes(reply->reasoning, reply->reasoning_size) : NULL;
    return json_merge(assistant_json(content),
                      json_pack("{s:o*, s:o*}", "reasoning_content", reasoning, "tool_calls",
                                calls_json(completion, answer)));
}

static json_t *whole(struct completion *completion, const struct job_event *events)
{
    json_t *choices = json_array();
    for (size_t index = 0; index < completion->job.ended; index++) {
        const struct job_event *last = completion_last_event(events, index);
        json_t *odds = odds_json(completion, events, index);
        json_append(&choices,
                    is_chat(completion)
                        ? choice_json(completion, index, "message", message_json(completion, index),
                                      odds, last)
                        : choice_json(completion, index, "text",
                                      completion_text_json(completion, last), odds, last));
    }
    return envelope(completion, choices, usage_json(completion));
}

static void write_chunk(const struct completion *completion, size_t index, json_t *value,
                        json_t *logprobs, const struct job_event *last, FILE *out)
{
    json_t *choice = choice_json(completion, index, is_chat(completion) ? "delta" : "text", value,
                                 logprobs, last);
    json_t *usage = completion->details ? json_null() : NULL;
    exchange_write_event(out, envelope(completion, json_pack("[o]", choice), usage));
}

static void begin(struct completion *completion, FILE *out)
{
    for (size_t i = 0; i < completion->job.prompt_count * completion->job.answers_each; i++) {
        if (is_chat(completion))
            write_chunk(completion, i, assistant_json(json_string("")), NULL, NULL, out);
        else if (completion->echo)
            write_chunk(completion, i, json_string(completion->echo), NULL, NULL, out);
    }
}

static void write_text(struct completion *completion, const struct job_event *event, FILE *out)
{
    write_chunk(completion, event->answer, json_from_bytes(event->piece, event->piece_size),
                odds_json(completion, event, event->answer), event, out);
}

/* Each call and the end come in chunks of their own, as some clients read one thing from each. */
static void write_delta(struct completion *completion, const struct job_event *event, FILE *out)
{
    const clinfer_reply_state *reply = chat_reply(completion, event->answer);
    json_t *odds = odds_json(completion, event, event->answer);
    if (reply->reasoning_added || reply->content_added || odds)
        write_chunk(completion, event->answer,
                    json_pack("{s:o*, s:o*}", "reasoning_content", chat_new_reasoning(reply),
                              "content", chat_new_content(reply)),
                    odds, NULL, out);
    for (struct call_piece piece; chat_next_call_piece(completion, event->answer, &piece);)
        write_chunk(completion, event->answer,
                    json_pack("{s:[o]}", "tool_calls", call_json(completion, event->answer, piece)),
                    NULL, NULL, out);
    if (event->finish)
        write_chunk(completion, event->answer, json_object(), NULL, event, out);
}

/* Every delta has every member, and there is no [DONE]. That client knows no reasoning, and takes
 * one call from each delta. */
static void write_tgi_delta(struct completion *completion, const struct job_event *event, FILE *out)
{
    json_t *content = chat_new_content(chat_reply(completion, event->answer));
    json_t *odds = odds_json(completion, event, event->answer);
    if (!content && !odds && !event->finish)
        return;
    json_t *calls = calls_json(completion, event->answer);
    json_t *delta = json_merge(assistant_json(content ? content : json_string("")),
                               json_pack("{s:O?}", "tool_calls", json_array_get(calls, 0)));
    json_decref(calls);
    write_chunk(completion, event->answer, delta, odds, event, out);
}

static void end(struct completion *completion, FILE *out)
{
    if (completion->details)
        exchange_write_event(out, envelope(completion, json_array(), usage_json(completion)));
    fputs("data: [DONE]\n\n", out);
}

static void write_empty_delta(struct completion *completion, FILE *out)
{
    /* Of an answer that has ended, no more may be said. */
    if (completion->job.answers_each == 1)
        write_chunk(completion, 0, json_object(), NULL, NULL, out);
    else
        fputs(KEEP_ALIVE_COMMENT, out);
}

static const struct reply_format chat_format = {whole, begin, write_delta,
                                                end,   NULL,  write_empty_delta};
static const struct reply_format tgi_chat_format = {.whole = whole, .event = write_tgi_delta};
static const struct reply_format text_format = {whole, begin, write_text, end, NULL, NULL};

/* -1 is llama.cpp's "no limit". */
static int64_t read_token_limit(struct fields *fields, const char *name, int64_t absent)
{
    int64_t limit = fields_whole(fields, name, -1, INT64_MAX, absent);
    if (limit == 0)
        refuse_field(fields->refusal, name, "must be at least 1");
    return limit;
}

static void read_options(struct completion *completion, struct fields *fields, int64_t max_tokens)
{
    struct job *job = &completion->job;
    max_tokens = read_token_limit(fields, "max_tokens", max_tokens);
    max_tokens = read_token_limit(fields, "max_completion_tokens", max_tokens);
    job->options.max_tokens = max_tokens < 0 ? 0 : (size_t)max_tokens;
    completion_read_sampling(completion, fields);
    shaping_read(completion, fields);
    job->answers_each = (size_t)fields_whole(fields, "n", 1, MAX_ANSWERS, 1);
    job->streams = fields_flag(fields, "stream", false);

    struct fields streaming = fields_open(fields_object(fields, "stream_options"), fields->refusal);
    completion->details = fields_flag(&streaming, "include_usage", false);
    fields_close_leniently(&streaming);
    completion_ignore_harmless(fields);
    fields_ignore(fields, harmless);
    fields_expect_neutral(fields, unimplemented);
}

/* The text-generation package cannot read OpenAI's stream, nor OpenAI's clients the one that it
 * wants. They too may call the model "tgi", but do not spell out this option of TGI's own. */
static bool is_from_tgi_client(const json_t *request)
{
    const char *model = json_string_value(json_object_get(request, "model"));
    return model && strcmp(model, "tgi") == 0 && json_object_get(request, "repetition_penalty") &&
           !json_object_get(request, "stream_options");
}

/* As OpenAI, Ollama, Qwen's and DeepSeek's APIs, OpenRouter and llama.cpp spell it. */
static void read_effort(struct chat *chat, struct fields *fields)
{
    chat_read_effort(chat, fields, "think");
    chat_read_effort(chat, fields, "enable_thinking");
    chat_read_effort(chat, fields, "reasoning_effort");
    struct fields reasoning = fields_open(fields_object(fields, "reasoning"), fields->refusal);
    chat_read_effort(chat, &reasoning, "enabled");
    chat_read_effort(chat, &reasoning, "effort");
    fields_close_within(&reasoning, "reasoning");
    const json_t *thinking = fields_object(fields, "thinking");
    if (fields_whole(fields, "reasoning_budget", -1, 0, -1) == 0 ||
        strcmp(json_text_at(thinking, "type"), "disabled") == 0)
        chat->effort = "none";
    else if (thinking && !chat->effort)
        chat->effort = "default";
}

/* As in vLLM, either field decides whether a last message of the assistant's is continued. */
static bool read_continuation(const struct chat *chat, struct fields *fields)
{
    const json_t *last = json_array_get(chat->messages, json_array_size(chat->messages) - 1);
    bool answers = strcmp(json_text_at(last, "role"), "assistant") != 0;
    bool opens = fields_flag(fields, "add_generation_prompt", answers);
    if (answers && !opens)
        refuse_field(fields->refusal, "add_generation_prompt",
                     "may be false only after a message of the assistant's");
    return fields_flag(fields, "continue_final_message", !opens);
}

/* NULL after refusing. */
static struct completion *read_chat(struct exchange *exchange)
{
    struct completion *completion = completion_create(
        exchange, is_from_tgi_client(exchange->object) ? &tgi_chat_format : &chat_format);
    if (!completion)
        return NULL;
    struct fields fields = fields_open(exchange->object, &exchange->refusal);
    read_options(completion, &fields, -1);
    logprobs_read(completion, &fields);
    struct chat chat = {
        .messages = json_incref(fields_take(&fields, "messages")),
        .tools = json_incref(fields_take(&fields, "tools")),
        .variables = fields_object(&fields, "chat_template_kwargs"),
    };
    chat.continue_last = read_continuation(&chat, &fields);
    chat_read_tool_choice(&chat, &fields);
    read_effort(&chat, &fields);
    fields_close(&fields);
    completion_add_chat(completion, &chat);
    return completion;
}

void route_chat(struct exchange *exchange)
{
    struct completion *completion = read_chat(exchange);
    if (completion)
        completion_run(completion);
}

void route_apply_template(struct exchange *exchange)
{
    struct completion *completion = read_chat(exchange);
    if (!completion)
        return;
    if (!exchange->refusal.status) {
        size_t size;
        const char *text = clinfer_turn_text(completion->turn, &size);
        exchange_reply_json(
            exchange, json_pack("{s:o}", "prompt",
                                pictures_hide_marks(completion, (struct text_view){text, size})));
    }
    completion_free(completion);
}

void route_completions(struct exchange *exchange)
{
    struct completion *completion = completion_create(exchange, &text_format);
    if (!completion)
        return;
    struct fields fields = fields_open(exchange->object, &exchange->refusal);
    read_options(completion, &fields, COMPLETION_DEFAULT_TOKENS);
    const json_t *prompts = fields_take(&fields, "prompt");
    fields_ignore(&fields, (const char *const[]){"parallel_tool_calls", NULL});
    fields_expect_neutral(&fields,
                          (const struct neutral[]){{"tool_choice", "[\"none\", \"auto\"]"}, {0}});
    bool echoes = fields_flag(&fields, "echo", false);
    completion->echo = echoes ? json_string_value(prompts) : NULL;
    if (echoes && !completion->echo)
        refuse_field(&exchange->refusal, "echo", "is supported only for a prompt that is a string");
    int64_t likeliest = json_is_false(fields_take(&fields, "logprobs"))
                            ? -1
                            : fields_whole(&fields, "logprobs", 0, CLINFER_MAX_LIKELIEST, -1);
    logprobs_request(completion, likeliest);
    if (echoes && likeliest >= 0)
        refuse_field(&exchange->refusal, "logprobs",
                     "cannot be given for the prompt; leave out 'echo'");
    struct infill infill = {.field = "suffix",
                            .prefix = json_string_value(prompts),
                            .suffix = fields_text(&fields, "suffix", "")};
    if (*infill.suffix && !infill.prefix)
        refuse_field(&exchange->refusal, "suffix",
                     "is supported only for a prompt that is a string");
    if (fields_close(&fields) && *infill.suffix)
        infill_add_prompt(completion, &infill);
    else if (!exchange->refusal.status)
        openai_add_prompts(completion, prompts);
    completion_run(completion);
}
