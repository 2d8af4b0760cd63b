/* The log-probabilities of an answer's tokens, and of the likeliest in their places. */
#pragma once

#include "cli/serve/routes/completion.h"

/* A negative count is off. */
void logprobs_request(struct completion *completion, int64_t likeliest);
/* OpenAI's logprobs and top_logprobs. */
void logprobs_read(struct completion *completion, struct fields *fields);

/* Of a stream's one event, or else of all from there on that belong to the answer. NULL if none
 * were asked for. An end token has none. */
json_t *logprobs_json(const struct completion *completion, const struct job_event *event,
                      size_t answer);
/* The same in the columns of /v1/completions. */
json_t *logprobs_columns_json(struct completion *completion, const struct job_event *event,
                              size_t answer);

/* As a list of numbers. */
json_t *token_bytes_json(const clinfer_model *model, int32_t token);
