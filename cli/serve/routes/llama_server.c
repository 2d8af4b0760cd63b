/* /completion, /infill and /props of llama.cpp's server. */
#include "cli/serve/routes/infill.h"
#include "cli/serve/routes/logprobs.h"
#include "cli/serve/routes/openai_prompts.h"
#include "cli/serve/routes/routes.h"
#include "cli/serve/routes/shaping.h"

#include "base/text.h"

#include <stdlib.h>

static const struct neutral unimplemented[] = {
    {"typical_p", "[1]"},
    {"tfs_z", "[1]"},
    {"top_n_sigma", "[-1, 0]"},
    {"mirostat", "[0]"},
    {"dynatemp_range", "[0]"},
    {"dry_multiplier", "[0]"},
    {"xtc_probability", "[0]"},
    {"min_keep", "[0, 1]"},
    {"post_sampling_probs", "[false]"},
    {"grammar_lazy", "[false]"},
    {"lora", "[[]]"},
    {"image_data", "[[]]"},
    {0},
};

static json_t *settings_json(const clinfer_generation_options *options)
{
    json_t *stops = json_array();
    for (size_t i = 0; i < options->stop_count; i++)
        json_append(&stops, json_from_text(options->stops[i]));
    /* clang-format off */
    return json_pack("{s:I, s:I, s:f, s:I, s:f, s:f, s:I, s:f, s:f, s:f, s:b, s:o}",
        "n_predict", options->max_tokens ? (json_int_t)options->max_tokens : -1,
        "seed", (json_int_t)options->seed,
        "temperature", options->temperature,
        "top_k", (json_int_t)options->top_k,
        "top_p", options->top_p,
        "min_p", options->min_p,
        "repeat_last_n", (json_int_t)options->repeat_last_n,
        "repeat_penalty", options->repeat_penalty,
        "presence_penalty", options->presence_penalty,
        "frequency_penalty", options->frequency_penalty,
        "ignore_eos", options->ignore_end,
        "stop", stops);
    /* clang-format on */
}

static void add_timing(json_t *timings, const char *name, size_t tokens, double seconds)
{
    const char *const endings[] = {"n", "ms", "per_token_ms", "per_second"};
    json_t *values[] = {
        json_integer((json_int_t)tokens),
        json_real(seconds * 1e3),
        json_real(tokens ? seconds * 1e3 / (double)tokens : 0),
        json_real(seconds > 0 ? (double)tokens / seconds : 0),
    };
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        char key[32];
        snprintf(key, sizeof key, "%s_%s", name, endings[i]);
        json_object_set_new(timings, key, values[i]);
    }
}

/* An n_predict of 0 only fills the cache, which takes one token here. */
static bool is_wanted(const struct completion *completion)
{
    const json_t *limit = json_object_get(completion->exchange->object, "n_predict");
    return !json_is_number(limit) || json_number_value(limit) != 0;
}

static size_t prompt_count(const struct completion *completion, const struct job_event *event)
{
    return completion->prompts[event->answer / completion->job.answers_each].count;
}

static json_t *part_json(const struct completion *completion, const struct job_event *event,
                         json_t *content, json_t *tokens, json_t *probabilities, bool last)
{
    return json_pack(
        "{s:I, s:o, s:o, s:b, s:i, s:I, s:I, s:o*}", "index", (json_int_t)event->answer, "content",
        content, "tokens", tokens, "stop", last, "id_slot", -1, "tokens_predicted",
        (json_int_t)(is_wanted(completion) ? event->token_count : 0), "tokens_evaluated",
        (json_int_t)prompt_count(completion, event), "completion_probabilities", probabilities);
}

/* The members that response_fields names, where "a/b" lies inside "a". */
static json_t *choose_fields(const struct completion *completion, json_t *reply)
{
    const json_t *names = json_object_get(completion->exchange->object, "response_fields");
    if (!json_array_size(names) || !reply)
        return reply;
    json_t *chosen = json_object();
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        json_t *value = name ? reply : NULL;
        for (const char *at = name; value && *at; at += *at == '/') {
            value = json_object_getn(value, at, strcspn(at, "/"));
            at += strcspn(at, "/");
        }
        if (value && *name)
            json_object_set(chosen, name, value);
    }
    json_decref(reply);
    return chosen;
}

static json_t *with_summary(const struct completion *completion, const struct job_event *last,
                            json_t *part)
{
    json_t *timings = json_pack("{s:I}", "cache_n", (json_int_t)last->prompt_reused);
    add_timing(timings, "prompt", prompt_count(completion, last) - last->prompt_reused,
               last->prompt_seconds);
    add_timing(timings, "predicted", last->token_count, last->answer_seconds);
    const char *stop = completion_is_cut_short(last) ? "limit" : last->stop ? "word" : "eos";
    /* clang-format off */
    return choose_fields(completion, json_merge(part, json_pack(
        "{s:o, s:o, s:b, s:s, s:o, s:I, s:o}",
        "model", completion_model_json(completion),
        "generation_settings", settings_json(&completion->job.options),
        "truncated", last->finish == CLINFER_FINISH_CONTEXT_FULL,
        "stop_type", stop,
        "stopping_word", json_from_text(last->stop ? last->stop : ""),
        "tokens_cached", (json_int_t)last->prompt_reused,
        "timings", timings)));
    /* clang-format on */
}

static json_t *whole(struct completion *completion, const struct job_event *events)
{
    json_t *replies = json_array();
    bool wanted = is_wanted(completion);
    for (size_t answer = 0; answer < completion->job.ended; answer++) {
        json_t *tokens = json_array();
        for (const struct job_event *event = events; event; event = event->next)
            if (event->answer == answer && completion->details && wanted)
                json_append(&tokens, json_integer(event->token));
        const struct job_event *last = completion_last_event(events, answer);
        json_t *content = wanted ? completion_text_json(completion, last) : json_string("");
        json_append(&replies,
                    with_summary(completion, last,
                                 part_json(completion, last, content, tokens,
                                           logprobs_json(completion, events, answer), true)));
    }
    if (completion->job.ended > 1)
        return replies;
    json_t *only = json_incref(json_array_get(replies, 0));
    json_decref(replies);
    return only;
}

static void write_token(struct completion *completion, const struct job_event *event, FILE *out)
{
    if (is_wanted(completion))
        exchange_write_event(
            out, part_json(completion, event, json_from_bytes(event->piece, event->piece_size),
                           json_pack("[i]", event->token),
                           logprobs_json(completion, event, event->answer), false));
    if (event->finish)
        exchange_write_event(out, with_summary(completion, event,
                                               part_json(completion, event, json_string(""),
                                                         json_array(), NULL, true)));
}

static const struct reply_format reply_format = {.whole = whole, .event = write_token};

/* Those that are not listed are off. The names of samplers that we lack change nothing, since
 * their options can only be off. */
static void read_samplers(clinfer_generation_options *options, struct fields *fields)
{
    const json_t *names = fields_list(fields, "samplers");
    bool listed[5] = {false};
    int reached = 0;
    for (size_t i = 0; i < json_array_size(names); i++) {
        const json_t *name = json_array_get(names, i);
        int index = text_find_word("penalties top_k top_p min_p temperature",
                                   json_is_string(name) ? json_string_value(name) : "",
                                   json_string_length(name));
        if (index < 0)
            continue;
        if (index < reached)
            refuse_field(fields->refusal, "samplers",
                         "must keep the order penalties, top_k, top_p, min_p, temperature");
        listed[reached = index] = true;
    }
    if (!json_array_size(names))
        return;
    if (!listed[0]) {
        options->repeat_penalty = 1;
        options->presence_penalty = options->frequency_penalty = 0;
    }
    options->top_k = listed[1] ? options->top_k : 0;
    options->top_p = listed[2] ? options->top_p : 1;
    options->min_p = listed[3] ? options->min_p : 0;
    options->temperature = listed[4] ? options->temperature : 1;
}

/* Its clients send the options of several servers at once, so unknown ones are passed over. */
static void read_options(struct completion *completion, struct fields *fields)
{
    struct job *job = &completion->job;
    int64_t limit = fields_whole(fields, "max_tokens", -2, INT64_MAX, -1);
    limit = fields_whole(fields, "n_predict", -2, INT64_MAX, limit);
    job->options.max_tokens = limit < 0 ? 0 : size_max((size_t)limit, 1);
    completion_read_sampling(completion, fields);
    read_samplers(&job->options, fields);
    shaping_read(completion, fields);
    job->answers_each = (size_t)fields_whole(fields, "n_cmpl", 1, MAX_ANSWERS, 1);
    job->streams = fields_flag(fields, "stream", false);
    completion->details = fields_flag(fields, "return_tokens", false);
    job->every_token = completion->details || job->streams;
    int64_t likeliest = fields_whole(fields, "n_probs", 0, CLINFER_MAX_LIKELIEST, 0);
    logprobs_request(completion, likeliest ? likeliest : -1);
    fields_expect_neutral(fields, unimplemented);
}

void route_llama_completion(struct exchange *exchange)
{
    struct completion *completion = completion_create(exchange, &reply_format);
    if (!completion)
        return;
    struct fields fields = fields_open(exchange->object, &exchange->refusal);
    read_options(completion, &fields);
    const json_t *prompts = fields_take(&fields, "prompt");
    if (fields_close_leniently(&fields))
        openai_add_prompts(completion, prompts);
    completion_run(completion);
}

void route_llama_infill(struct exchange *exchange)
{
    struct completion *completion = completion_create(exchange, &reply_format);
    if (!completion)
        return;
    struct fields fields = fields_open(exchange->object, &exchange->refusal);
    read_options(completion, &fields);
    struct infill infill = {
        .field = "input_suffix",
        .prefix = fields_text(&fields, "input_prefix", ""),
        .suffix = fields_text(&fields, "input_suffix", ""),
        .middle = fields_text(&fields, "prompt", NULL),
        .files = fields_list(&fields, "input_extra"),
    };
    if (fields_close_leniently(&fields))
        infill_add_prompt(completion, &infill);
    completion_run(completion);
}

/* The model's path is not told. */
void route_llama_props(struct exchange *exchange)
{
    const struct language *language = exchange->language;
    const clinfer_model_info *info = language->runner->info;
    const char *template = language->chat_template ? language->chat_template : info->chat_template;
    clinfer_generation_options defaults =
        sampling_complete(exchange->server->settings->sampling, info->sampling);
    defaults.max_tokens = exchange->server->settings->max_tokens;
    /* clang-format off */
    exchange_reply_json(exchange, json_pack(
        "{s:{s:I, s:o}, s:I, s:o, s:o, s:o, s:{s:b, s:b}, s:s}",
        "default_generation_settings",
            "n_ctx", (json_int_t)language->context,
            "params", settings_json(&defaults),
        "total_slots", (json_int_t)language->slots,
        "model_alias", json_from_text(language->resident.name),
        "model_path", json_from_text(language->resident.name),
        "chat_template", json_from_text(template ? template : ""),
        "modalities", "vision", info->takes_pictures, "audio", false,
        "build_info", PACKAGE_NAME "-" PACKAGE_VERSION));
    /* clang-format on */
}
