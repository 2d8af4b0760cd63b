#include "cli/serve/routes/logprobs.h"

#include "base/utf8.h"

#include <math.h>

#define IMPOSSIBLE (-9999.0) /* as OpenAI writes minus infinity */
#define ENTRY_BYTES 1024     /* of one token as Jansson's values, and then as text */

void logprobs_request(struct completion *completion, int64_t likeliest)
{
    struct job *job = &completion->job;
    if (likeliest < 0)
        return;
    job->every_token = job->options.log_probabilities = true;
    job->options.likeliest_count = (size_t)likeliest;
    completion->entry_bytes = ((size_t)likeliest + 1) * ENTRY_BYTES;
}

void logprobs_read(struct completion *completion, struct fields *fields)
{
    int64_t count = fields_whole(fields, "top_logprobs", 0, CLINFER_MAX_LIKELIEST, 0);
    logprobs_request(completion, fields_flag(fields, "logprobs", false) || count ? count : -1);
}

static json_t *token_text_json(const clinfer_model *model, int32_t token)
{
    size_t size;
    const char *piece = clinfer_model_spell(model, token, &size);
    return json_from_bytes(piece, size);
}

json_t *token_bytes_json(const clinfer_model *model, int32_t token)
{
    size_t size;
    const char *piece = clinfer_model_spell(model, token, &size);
    json_t *bytes = json_array();
    for (size_t i = 0; i < size; i++)
        json_append(&bytes, json_integer((unsigned char)piece[i]));
    return bytes;
}

static json_t *number_json(float log_probability)
{
    return json_real(fmin(fmax((double)log_probability, IMPOSSIBLE), 0));
}

/* The first from `event` on that has an entry, or NULL. */
static const struct job_event *next_entry(const struct job_event *event, size_t answer)
{
    while (event && event->answer != answer)
        event = event->next;
    bool ends = event && event->finish == CLINFER_FINISH_END_TOKEN && event->spelling;
    return ends ? NULL : event;
}

static json_t *entry_json(const clinfer_model *model, clinfer_likely_token likely, json_t *others)
{
    return json_pack("{s:i, s:o, s:o, s:o, s:o*}", "id", likely.token, "token",
                     token_text_json(model, likely.token), "logprob",
                     number_json(likely.log_probability), "bytes",
                     token_bytes_json(model, likely.token), "top_logprobs", others);
}

json_t *logprobs_json(const struct completion *completion, const struct job_event *event,
                      size_t answer)
{
    const clinfer_model *model = completion->exchange->language->runner->model;
    json_t *entries = completion->job.options.log_probabilities ? json_array() : NULL;
    while (entries && (event = next_entry(event, answer))) {
        json_t *others = json_array();
        for (size_t i = 0; i < event->likeliest_count; i++)
            json_append(&others, entry_json(model, event->likeliest[i], NULL));
        json_append(&entries,
                    entry_json(model, (clinfer_likely_token){event->token, event->log_probability},
                               others));
        event = completion->job.streams ? NULL : event->next;
    }
    return entries;
}

json_t *logprobs_columns_json(struct completion *completion, const struct job_event *event,
                              size_t answer)
{
    if (!completion->job.options.log_probabilities)
        return NULL;
    const clinfer_model *model = completion->exchange->language->runner->model;
    json_t *tokens = json_array(), *numbers = json_array();
    json_t *tops = json_array(), *offsets = json_array();
    while ((event = next_entry(event, answer))) {
        json_t *top = json_object();
        /* From the least likely, since tokens may be spelled alike. */
        for (size_t i = event->likeliest_count; i--;) {
            json_t *text = token_text_json(model, event->likeliest[i].token);
            json_object_set_new(top, json_string_value(text),
                                number_json(event->likeliest[i].log_probability));
            json_decref(text);
        }
        json_append(&tokens, token_text_json(model, event->token));
        json_append(&numbers, number_json(event->log_probability));
        json_append(&tops, top);
        json_append(&offsets, json_integer((json_int_t)completion->characters[answer]));
        completion->characters[answer] +=
            utf8_count((struct text_view){event->piece, event->piece_size});
        event = completion->job.streams ? NULL : event->next;
    }
    return json_pack("{s:o, s:o, s:o, s:o}", "tokens", tokens, "token_logprobs", numbers,
                     "top_logprobs", tops, "text_offset", offsets);
}
