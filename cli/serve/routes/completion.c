#include "cli/serve/routes/completion.h"

#include "base/bytes.h"
#include "base/clock.h"
#include "cli/serve/routes/pictures.h"
#include "cli/serve/routes/shaping.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

#define MAX_SILENT_SECONDS 10
#define HIGHEST_TEMPERATURE 100

struct completion *completion_create(struct exchange *exchange,
                                     const struct reply_format *reply_format)
{
    uint64_t random[3];
    struct completion *completion = calloc(1, sizeof *completion);
    if (!completion || getrandom(random, sizeof random, 0) != sizeof random ||
        !(completion->blocks = json_array())) {
        free(completion);
        refuse_no_memory(&exchange->refusal);
        return NULL;
    }
    completion->exchange = exchange;
    completion->reply_format = reply_format;
    completion->created = time(NULL);
    completion->began_at = completion->wrote_at = clock_seconds();
    snprintf(completion->id, sizeof completion->id, "%016" PRIx64 "%016" PRIx64, random[0],
             random[1]);
    completion->job = (struct job){
        .prompts = completion->prompts,
        .answers_each = 1,
        .options = {.size = sizeof(clinfer_generation_options),
                    .stops = completion->stops,
                    .cache_salt = exchange->key,
                    .seed = (uint32_t)random[2]}, /* which any JSON reader can hand back exactly */
    };
    return completion;
}

void completion_free(struct completion *completion)
{
    generator_withdraw(&completion->job);
    for (size_t i = 0; i < completion->job.prompt_count; i++)
        clinfer_tokens_free(&completion->prompts[i]);
    for (size_t i = 0; i < completion->job.answers_each; i++)
        clinfer_reply_free(completion->replies[i]);
    clinfer_turn_free(completion->turn);
    pictures_release(completion);
    shaping_release(&completion->shaping);
    json_decref(completion->blocks);
    json_decref(completion->tools_by_name);
    free(completion);
}

void completion_read_stops(struct completion *completion, struct fields *fields, const char *name)
{
    const json_t *given = fields_take(fields, name);
    size_t count = json_is_array(given) ? json_array_size(given) : given != NULL;
    for (size_t i = 0; i < count; i++) {
        const json_t *stop = json_is_array(given) ? json_array_get(given, i) : given;
        if (completion->job.options.stop_count == MAX_STOPS || !json_is_string(stop) ||
            json_string_length(stop) > MAX_STOP_BYTES) {
            refuse_field(fields->refusal, name, "must be up to %d strings of up to %d bytes",
                         MAX_STOPS, MAX_STOP_BYTES);
            return;
        }
        completion->stops[completion->job.options.stop_count++] = json_string_value(stop);
    }
}

void completion_read_sampling(struct completion *completion, struct fields *fields)
{
    const struct exchange *exchange = completion->exchange;
    const clinfer_generation_options usual = sampling_complete(
        exchange->server->settings->sampling, exchange->language->runner->info->sampling);
    clinfer_generation_options *options = &completion->job.options;
    options->temperature =
        fields_number(fields, "temperature", 0, HIGHEST_TEMPERATURE, usual.temperature);
    int64_t top_k = fields_whole(fields, "top_k", -1, INT32_MAX, (int64_t)usual.top_k);
    options->top_p = fields_number(fields, "top_p", 0, 1, usual.top_p);
    /* To the library a top-p of 0 means off; to clients, the likeliest token alone. */
    options->top_k = options->top_p == 0 ? 1 : (size_t)(top_k > 0 ? top_k : 0);
    options->min_p = fields_number(fields, "min_p", 0, 1, usual.min_p);
    options->presence_penalty =
        fields_number(fields, "presence_penalty", -2, 2, usual.presence_penalty);
    options->frequency_penalty =
        fields_number(fields, "frequency_penalty", -2, 2, usual.frequency_penalty);
    options->ignore_end = fields_flag(fields, "ignore_eos", false);

    /* TGI's and vLLM's penalty looks at the whole context, and llama.cpp's at its end. */
    float over_all = fields_number(fields, "repetition_penalty", 0.01, 100, 0);
    options->repeat_penalty = fields_number(fields, "repeat_penalty", 0.01, 100,
                                            over_all != 0 ? over_all : usual.repeat_penalty);
    bool all = over_all != 0 || usual.repeat_last_n == SIZE_MAX;
    int64_t last_n = fields_whole(fields, "repeat_last_n", -1, INT32_MAX,
                                  all ? -1 : (int64_t)usual.repeat_last_n);
    options->repeat_last_n = last_n < 0 ? SIZE_MAX : (size_t)last_n;

    int64_t seed = fields_whole(fields, "seed", INT64_MIN, INT64_MAX, (int64_t)usual.seed);
    if (seed != -1)
        options->seed = (uint64_t)seed;
    completion_read_stops(completion, fields, "stop");
    completion->job.uncached = !fields_flag(fields, "cache_prompt", true);
}

void completion_ignore_harmless(struct fields *fields)
{
    static const char *const harmless[] = {
        "model",
        "user",
        "metadata",
        "store",
        "service_tier",
        "safety_identifier",
        "prompt_cache_key",
        "prompt_cache_options",
        "prompt_cache_retention",
        NULL,
    };
    fields_ignore(fields, harmless);
}

clinfer_tokens *completion_add_prompt(struct completion *completion)
{
    struct refusal *refusal = &completion->exchange->refusal;
    struct job *job = &completion->job;
    if ((job->prompt_count + 1) * job->answers_each > MAX_ANSWERS)
        refuse(refusal, STATUS_BAD_REQUEST, "a request may ask for %d answers at most",
               MAX_ANSWERS);
    return refusal->status ? NULL : &completion->prompts[job->prompt_count++];
}

/* In the words by which Anthropic's clients know to shorten a chat. */
static void refuse_as_anthropic(const struct completion *completion, size_t count, const char *unit,
                                size_t most)
{
    if (completion->exchange->dialect == DIALECT_ANTHROPIC)
        refuse(&completion->exchange->refusal, STATUS_BAD_REQUEST,
               "prompt is too long: %zu %s > %zu maximum", count, unit, most);
}

bool completion_check_size(const struct completion *completion, size_t size)
{
    struct refusal *refusal = &completion->exchange->refusal;
    size_t limit = completion->exchange->allowance.text;
    if (refusal->status || size <= limit)
        return !refusal->status;
    refusal->code = TOO_LONG;
    refuse_as_anthropic(completion, size, "bytes", limit);
    return refuse(
        refusal, STATUS_BAD_REQUEST,
        "the prompt has %zu bytes: the maximum context length is %zu tokens (-c), and this "
        "request has room for %zu bytes (a larger -c or --max-body allows more)",
        size, completion->exchange->language->context, limit);
}

void completion_add_text(struct completion *completion, const char *text)
{
    clinfer_tokens *prompt = completion_add_prompt(completion);
    if (!prompt || !completion_check_size(completion, strlen(text)))
        return;
    completion->job.options.continues_text = true;
    clinfer_error error;
    clinfer_status status =
        clinfer_model_tokenize(completion->exchange->language->runner->model, text, strlen(text),
                               CLINFER_TOKENIZE_PARSE_SPECIAL, prompt, &error);
    refuse_unless_ok(&completion->exchange->refusal, status, &error);
}

json_t *completion_text_json(const struct completion *completion, const struct job_event *last)
{
    const char *echo = completion->echo ? completion->echo : "";
    struct bytes text = {0};
    bool joined =
        bytes_append(&text, echo, strlen(echo)) && bytes_append(&text, last->text, last->text_size);
    json_t *value = joined ? json_from_bytes(text.data, text.size) : NULL;
    bytes_free(&text);
    return value;
}

json_t *completion_model_json(const struct completion *completion)
{
    return json_from_text(completion->exchange->language->resident.name);
}

const struct job_event *completion_last_event(const struct job_event *events, size_t answer)
{
    while (events->answer != answer || !events->finish)
        events = events->next;
    return events;
}

bool completion_is_cut_short(const struct job_event *last)
{
    return last->finish == CLINFER_FINISH_MAX_TOKENS || last->finish == CLINFER_FINISH_CONTEXT_FULL;
}

/* Before it is queued, so that the refusal is quick and has a status of its own. */
static bool check_prompts(const struct completion *completion)
{
    struct refusal *refusal = &completion->exchange->refusal;
    size_t context = completion->exchange->language->context;
    for (size_t i = 0; i < completion->job.prompt_count && !refusal->status; i++) {
        size_t count = completion->prompts[i].count;
        if (count == 0)
            refuse(refusal, STATUS_BAD_REQUEST, "the prompt is empty");
        if (count < context)
            continue;
        refusal->code = TOO_LONG;
        refuse_as_anthropic(completion, count, "tokens", context - 1);
        refuse(refusal, STATUS_BAD_REQUEST,
               "the prompt's %zu tokens leave no room for an answer: the maximum context length "
               "is %zu tokens (-c)",
               count, context);
    }
    return !refusal->status;
}

static bool add_to_reply(struct completion *completion, const struct job_event *event)
{
    clinfer_reply *reply = completion->replies[event->answer];
    clinfer_error error;
    clinfer_status status = (event->finish ? clinfer_reply_end : clinfer_reply_add)(
        reply, event->piece, event->piece_size, event->token, &error);
    const clinfer_reply_state *state = clinfer_reply_get_state(reply);
    if (state->reasoning_added)
        completion->reasoning_tokens = event->token_count;
    return refuse_unless_ok(&completion->exchange->refusal, status, &error);
}

/* Until a stream must write something, or its client may give up: while it is queued, its prompt is
 * read or a call is held back. */
static int milliseconds_left(const struct completion *completion)
{
    size_t most = size_min(MAX_SILENT_SECONDS, completion->exchange->server->settings->timeout);
    double left = completion->wrote_at + (double)most - clock_seconds();
    return left > 0 ? (int)(left * 1000) + 1 : 0;
}

static void keep_alive(struct completion *completion, FILE *out)
{
    bool overdue = ftell(out) == 0 && !milliseconds_left(completion);
    if (overdue && completion->reply_format->keep_alive)
        completion->reply_format->keep_alive(completion, out);
    else if (overdue)
        fputs(KEEP_ALIVE_COMMENT, out);
    if (ftell(out) > 0)
        completion->wrote_at = clock_seconds();
}

/* Waits for events and reads them. Those of a stream are also written. */
static bool take_events(struct completion *completion, struct job_event **events, bool *done,
                        FILE *out)
{
    struct exchange *exchange = completion->exchange;
    if (!generator_wait(&completion->job, exchange->socket,
                        out ? milliseconds_left(completion) : -1, events, done, &exchange->refusal))
        return false;
    for (const struct job_event *event = *events; event; event = event->next) {
        if (event->finish)
            completion->answer_tokens += event->token_count;
        if (event->finish && event->answer % completion->job.answers_each == 0)
            completion->reused_tokens += event->prompt_reused;
        if (completion->turn && !add_to_reply(completion, event))
            return false;
        if (out)
            completion->reply_format->event(completion, event, out);
    }
    return true;
}

static bool stream_more(void *state, FILE *out)
{
    struct completion *completion = state;
    const struct reply_format *reply_format = completion->reply_format;
    if (!completion->begun && reply_format->begin) {
        completion->begun = true;
        reply_format->begin(completion, out);
        return true;
    }
    struct job_event *events = NULL;
    bool done, went_well = take_events(completion, &events, &done, out);
    job_events_free(events);
    if (!went_well && reply_format->fail)
        reply_format->fail(completion, exchange_error_json(completion->exchange), out);
    else if (!went_well)
        exchange_write_event(out, exchange_error_json(completion->exchange));
    else if (done && reply_format->end)
        reply_format->end(completion, out);
    else if (!done)
        keep_alive(completion, out);
    return went_well && !done;
}

static void stream_free(void *state)
{
    completion_free(state);
}

/* A reply that is not streamed is built at once, so its log-probabilities must fit in memory. */
static void limit_tokens(struct completion *completion)
{
    const struct exchange *exchange = completion->exchange;
    struct job *job = &completion->job;
    size_t *limit = &job->options.max_tokens;
    *limit = *limit ? *limit : exchange->server->settings->max_tokens;
    size_t bytes = completion->entry_bytes * job->prompt_count * job->answers_each;
    if (bytes && !job->streams)
        *limit =
            size_min(*limit ? *limit : SIZE_MAX, exchange->allowance.template_memory / bytes + 1);
}

void completion_run(struct completion *completion)
{
    struct exchange *exchange = completion->exchange;
    limit_tokens(completion);
    bool queued =
        check_prompts(completion) && (completion->turn || shaping_compile(completion)) &&
        generator_submit(exchange->language->generator, &completion->job, &exchange->refusal);
    if (queued && completion->job.streams) {
        exchange->stream = (struct reply_stream){stream_more, stream_free, completion};
        return;
    }
    struct job_event *events = NULL;
    bool done;
    if (queued && take_events(completion, &events, &done, NULL))
        exchange_reply_json(exchange, completion->reply_format->whole(completion, events));
    job_events_free(events);
    completion_free(completion);
}
