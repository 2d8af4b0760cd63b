/* /v1/chat/completions and /v1/completions. */
#include "cli/serve/routes/openai_prompts.h"
#include "cli/serve/routes/routes.h"

#include <string.h>

#define COMPLETION_DEFAULT_TOKENS 16
#define HIGHEST_TEMPERATURE 2

static const char *const harmless[] = {
    "model",
    "user",
    "metadata",
    "store",
    "service_tier",
    "safety_identifier",
    "prediction",
    "parallel_tool_calls",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    NULL,
};

static const struct neutral unimplemented[] = {
    {"logprobs", "[false]"},
    {"top_logprobs", "[0]"},
    {"logit_bias", "[{}, []]"},
    {"tools", "[[]]"},
    {"functions", "[[]]"},
    {"tool_choice", "[\"none\", \"auto\"]"},
    {"function_call", "[\"none\", \"auto\"]"},
    {"response_format", "[{\"type\": \"text\"}]"},
    {"modalities", "[[\"text\"]]"},
    {"best_of", "[1]"},
    {"suffix", "[\"\"]"},
    {"typical_p", "[1]"},
    {0},
};

static const struct reply_format text_format;

static bool is_chat(const struct completion *completion)
{
    return completion->reply_format != &text_format;
}

static const char *finish_reason(clinfer_finish finish)
{
    if (finish == CLINFER_FINISH_NONE)
        return NULL;
    return finish == CLINFER_FINISH_END_TOKEN || finish == CLINFER_FINISH_STOP_TEXT ? "stop"
                                                                                    : "length";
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
    return json_pack(
        "{s:s+, s:s, s:I, s:o, s:s, s:o, s:o*}", "id", chat ? "chatcmpl-" : "cmpl-", completion->id,
        "object", chat ? chat_kind : "text_completion", "created", (json_int_t)completion->created,
        "model", json_from_text(completion->exchange->language->resident.name),
        "system_fingerprint", PACKAGE_NAME "-" PACKAGE_VERSION, "choices", choices, "usage", usage);
}

static json_t *choice_json(size_t index, const char *key, json_t *value, clinfer_finish finish)
{
    return json_pack("{s:I, s:o, s:n, s:s?}", "index", (json_int_t)index, key, value, "logprobs",
                     "finish_reason", finish_reason(finish));
}

static json_t *assistant_json(json_t *content)
{
    return json_pack("{s:s, s:o}", "role", "assistant", "content", content);
}

static json_t *whole(struct completion *completion, const struct job_event *events)
{
    json_t *choices = json_array();
    for (size_t index = 0; index < completion->job.ended; index++) {
        const struct job_event *event = events;
        while (event->answer != index)
            event = event->next;
        json_t *text = completion_text_json(completion, event);
        json_append(&choices,
                    is_chat(completion)
                        ? choice_json(index, "message", assistant_json(text), event->finish)
                        : choice_json(index, "text", text, event->finish));
    }
    return envelope(completion, choices, usage_json(completion));
}

static void write_chunk(const struct completion *completion, size_t index, json_t *value,
                        clinfer_finish finish, FILE *out)
{
    json_t *choice = choice_json(index, is_chat(completion) ? "delta" : "text", value, finish);
    json_t *usage = completion->details ? json_null() : NULL;
    exchange_write_event(out, envelope(completion, json_pack("[o]", choice), usage));
}

static void begin(struct completion *completion, FILE *out)
{
    for (size_t i = 0; i < completion->job.prompt_count * completion->job.answers_each; i++) {
        if (is_chat(completion))
            write_chunk(completion, i, assistant_json(json_string("")), CLINFER_FINISH_NONE, out);
        else if (completion->echo)
            write_chunk(completion, i, json_string(completion->echo), CLINFER_FINISH_NONE, out);
    }
}

static void write_text(struct completion *completion, const struct job_event *event, FILE *out)
{
    write_chunk(completion, event->answer, json_from_bytes(event->piece, event->piece_size),
                event->finish, out);
}

/* The end comes in a chunk of its own, as some clients drop the text of that one. */
static void write_delta(struct completion *completion, const struct job_event *event, FILE *out)
{
    if (event->piece_size)
        write_chunk(completion, event->answer,
                    json_pack("{s:o}", "content", json_from_bytes(event->piece, event->piece_size)),
                    CLINFER_FINISH_NONE, out);
    if (event->finish)
        write_chunk(completion, event->answer, json_object(), event->finish, out);
}

/* Every delta has every member, and there is no [DONE]. */
static void write_tgi_delta(struct completion *completion, const struct job_event *event, FILE *out)
{
    json_t *delta = assistant_json(json_from_bytes(event->piece, event->piece_size));
    json_object_set_new(delta, "tool_calls", json_null());
    write_chunk(completion, event->answer, delta, event->finish, out);
}

static void end(struct completion *completion, FILE *out)
{
    if (completion->details)
        exchange_write_event(out, envelope(completion, json_array(), usage_json(completion)));
    fputs("data: [DONE]\n\n", out);
}

static const struct reply_format chat_format = {whole, begin, write_delta, end};
static const struct reply_format tgi_chat_format = {.whole = whole, .event = write_tgi_delta};
static const struct reply_format text_format = {whole, begin, write_text, end};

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
    completion_read_sampling(completion, fields, HIGHEST_TEMPERATURE);
    job->answers_each = (size_t)fields_whole(fields, "n", 1, MAX_ANSWERS, 1);
    job->streams = fields_flag(fields, "stream", false);

    struct fields streaming = fields_open(fields_object(fields, "stream_options"), fields->refusal);
    completion->details = fields_flag(&streaming, "include_usage", false);
    fields_close_leniently(&streaming);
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

void route_chat(struct exchange *exchange)
{
    struct completion *completion = completion_create(
        exchange, is_from_tgi_client(exchange->object) ? &tgi_chat_format : &chat_format);
    if (!completion)
        return;
    struct fields fields = fields_open(exchange->object, &exchange->refusal);
    read_options(completion, &fields, -1);
    const json_t *messages = fields_take(&fields, "messages");
    json_t *variables = fields_object(&fields, "chat_template_kwargs");
    if (fields_close(&fields) && language_check_variables(variables, &exchange->refusal))
        openai_add_messages(completion, messages, variables);
    completion_run(completion);
}

void route_completions(struct exchange *exchange)
{
    struct completion *completion = completion_create(exchange, &text_format);
    if (!completion)
        return;
    struct fields fields = fields_open(exchange->object, &exchange->refusal);
    read_options(completion, &fields, COMPLETION_DEFAULT_TOKENS);
    const json_t *prompts = fields_take(&fields, "prompt");
    bool echoes = fields_flag(&fields, "echo", false);
    completion->echo = echoes ? json_string_value(prompts) : NULL;
    if (echoes && !completion->echo)
        refuse_field(&exchange->refusal, "echo", "is supported only for a prompt that is a string");
    if (fields_close(&fields))
        openai_add_prompts(completion, prompts);
    completion_run(completion);
}
