/* The API of Hugging Face's Text Generation Inference. */
#include "cli/serve/routes/completion.h"
#include "cli/serve/routes/routes.h"
#include "cli/serve/routes/shaping.h"

#include <string.h>

#define DEFAULT_NEW_TOKENS 1024
#define TOKENS_AT_A_CUT 64 /* which may differ from those of the whole text */

static const struct neutral unimplemented[] = {
    {"best_of", "[1]"},       {"typical_p", "[1]"},
    {"watermark", "[false]"}, {"decoder_input_details", "[false]"},
    {"top_n_tokens", "[0]"},  {0},
};

static json_t *token_json(const struct job_event *event)
{
    json_t *text = event->spelling ? json_from_bytes(event->spelling, event->spelling_size)
                                   : json_from_bytes(event->piece, event->piece_size);
    return json_pack("{s:i, s:o, s:o?, s:b}", "id", event->token, "text", text, "logprob",
                     json_real(event->log_probability), "special", event->spelling != NULL);
}

static json_t *details_json(const struct completion *completion, const struct job_event *last)
{
    const clinfer_generation_options *options = &completion->job.options;
    const char *reason = last->finish == CLINFER_FINISH_END_TOKEN   ? "eos_token"
                         : last->finish == CLINFER_FINISH_STOP_TEXT ? "stop_sequence"
                                                                    : "length";
    return json_pack("{s:s, s:I, s:I, s:o?}", "finish_reason", reason, "generated_tokens",
                     (json_int_t)last->token_count, "input_length",
                     (json_int_t)completion->prompts[0].count, "seed",
                     options->temperature > 0 ? json_integer((json_int_t)options->seed) : NULL);
}

static json_t *whole(struct completion *completion, const struct job_event *events)
{
    json_t *tokens = json_array(), *details = NULL;
    const struct job_event *last = events;
    for (const struct job_event *event = events; event; event = event->next) {
        json_append(&tokens, token_json(event));
        last = event;
    }
    if (!last || !tokens) {
        json_decref(tokens);
        return NULL;
    }
    if (completion->details) {
        details = details_json(completion, last);
        json_object_set_new(details, "prefill", json_array());
        json_object_set(details, "tokens", tokens);
    }
    json_decref(tokens);
    return json_pack("{s:o, s:o*}", "generated_text", completion_text_json(completion, last),
                     "details", details);
}

static json_t *whole_in_a_list(struct completion *completion, const struct job_event *events)
{
    return json_pack("[o]", whole(completion, events));
}

static void write_token(struct completion *completion, const struct job_event *event, FILE *out)
{
    json_t *text = event->finish ? completion_text_json(completion, event) : NULL;
    json_t *details = event->finish && completion->details ? details_json(completion, event) : NULL;
    exchange_write_event(out, json_pack("{s:I, s:o, s:o?, s:o?}", "index",
                                        (json_int_t)event->token_count, "token", token_json(event),
                                        "generated_text", text, "details", details));
}

static const struct reply_format plain_format = {.whole = whole, .event = write_token};
static const struct reply_format listed_format = {.whole = whole_in_a_list, .event = write_token};

/* As in TGI, answers are greedy unless the request has an option that shapes the distribution. */
static void choose_sampling(clinfer_generation_options *options, struct fields *fields)
{
    bool has_temperature = fields_take(fields, "temperature");
    bool samples = fields_flag(fields, "do_sample", false) ||
                   (has_temperature && options->temperature != 1) ||
                   (fields_take(fields, "top_k") && options->top_k) ||
                   (fields_take(fields, "top_p") && options->top_p < 1) ||
                   (fields_take(fields, "min_p") && options->min_p > 0);
    if (!samples)
        options->temperature = 0;
    else if (!has_temperature && options->temperature == 0)
        options->temperature = 1; /* for a model that is greedy by default */
}

/* Keeps the last tokens, and the one that every text starts with. */
static void truncate_prompt(clinfer_tokens *prompt, size_t count, int32_t first_token)
{
    if (prompt->count <= count)
        return;
    size_t kept = prompt->ids[0] == first_token && count > 1;
    memmove(prompt->ids + kept, prompt->ids + prompt->count - (count - kept),
            (count - kept) * sizeof *prompt->ids);
    prompt->count = count;
}

/* Of a text above the limit only the end is read, which must have more tokens than are kept. */
static void add_truncated(struct completion *completion, const char *inputs, size_t count)
{
    const struct language *language = completion->exchange->language;
    size_t size = strlen(inputs), limit = completion->exchange->allowance.text;
    size_t skipped = size > limit && count < language->context ? size - limit : 0;
    completion_add_text(completion, inputs + skipped);
    if (skipped && completion->prompts[0].count < count + TOKENS_AT_A_CUT)
        completion_check_size(completion, size);
    truncate_prompt(&completion->prompts[0], count, language->runner->info->first_token);
}

static void read_parameters(struct completion *completion, json_t *parameters, const char *inputs)
{
    struct exchange *exchange = completion->exchange;
    struct job *job = &completion->job;
    struct fields fields = fields_open(parameters, &exchange->refusal);
    completion_read_sampling(completion, &fields);
    choose_sampling(&job->options, &fields);
    shaping_read_format(completion, &fields, "grammar");
    job->options.max_tokens =
        (size_t)fields_whole(&fields, "max_new_tokens", 1, UINT32_MAX, DEFAULT_NEW_TOKENS);
    job->options.keep_stop = true;
    completion->details = fields_flag(&fields, "details", false);
    job->every_token = job->options.log_probabilities = completion->details || job->streams;
    completion->echo = fields_flag(&fields, "return_full_text", false) ? inputs : NULL;
    size_t truncate = (size_t)fields_whole(&fields, "truncate", 1, UINT32_MAX, UINT32_MAX);
    fields_expect_neutral(&fields, unimplemented);
    if (fields_close(&fields))
        add_truncated(completion, inputs, truncate);
}

static void generate(struct exchange *exchange, const struct reply_format *reply_format,
                     bool always_streams)
{
    struct completion *completion = completion_create(exchange, reply_format);
    if (!completion)
        return;
    struct fields fields = fields_open(exchange->object, &exchange->refusal);
    const char *inputs = fields_text(&fields, "inputs", "");
    json_t *parameters = fields_object(&fields, "parameters");
    completion->job.streams = fields_flag(&fields, "stream", false) || always_streams;
    fields_ignore(&fields, (const char *const[]){"model", "options", NULL});
    if (!*inputs)
        refuse_field(&exchange->refusal, "inputs", "must be a text that is not empty");
    if (fields_close(&fields))
        read_parameters(completion, parameters, inputs);
    completion_run(completion);
}

void route_generate(struct exchange *exchange)
{
    generate(exchange, &plain_format, false);
}

void route_generate_stream(struct exchange *exchange)
{
    generate(exchange, &plain_format, true);
}

void route_root(struct exchange *exchange)
{
    generate(exchange, &listed_format, false);
}

void route_info(struct exchange *exchange)
{
    const struct language *language = exchange->language;
    json_int_t context = (json_int_t)language->context, slots = (json_int_t)language->slots;
    json_int_t capacity = (json_int_t)generator_capacity(exchange->language->generator);
    /* clang-format off */
    exchange_reply_json(exchange, json_pack(
        "{s:o, s:n, s:s, s:I, s:I, s:i, s:i, s:I, s:I, s:I, s:i, s:s, s:s, s:n, s:n}",
        "model_id", json_from_text(language->resident.name),
        "model_sha",
        "model_pipeline_tag", "text-generation",
        "max_concurrent_requests", capacity,
        "max_batch_size", slots,
        "max_best_of", 1,
        "max_stop_sequences", MAX_STOPS,
        "max_input_tokens", context - 1,
        "max_total_tokens", context,
        "max_client_batch_size", capacity < MAX_ANSWERS ? capacity : MAX_ANSWERS,
        "validation_workers", 1,
        "router", PACKAGE_NAME,
        "version", PACKAGE_VERSION,
        "sha",
        "docker_label"));
    /* clang-format on */
}
