/* A request for text, from its prompts to its reply, whichever API words them. */
#pragma once

#include "cli/serve/http/exchange.h"

#define MAX_ANSWERS 64 /* to one request */
#define MAX_STOPS 16
#define MAX_STOP_BYTES 256

struct completion;

struct reply_format {
    /* A reply that is not streamed, from all the events. */
    json_t *(*whole)(struct completion *completion, const struct job_event *events);
    /* The parts of a stream; the first and the last may be NULL. */
    void (*begin)(struct completion *completion, FILE *out);
    void (*event)(struct completion *completion, const struct job_event *event, FILE *out);
    void (*end)(struct completion *completion, FILE *out);
};

struct completion {
    struct exchange *exchange;
    const struct reply_format *reply_format;
    struct job job;
    clinfer_tokens prompts[MAX_ANSWERS];
    const char *stops[MAX_STOPS];
    char id[48];
    time_t created;
    const char *echo; /* goes before the answer; or NULL */
    bool details;     /* the client wants counts, or tokens, that are optional */
    bool begun;
    size_t answer_tokens, reused_tokens; /* of the answers that have ended */
};

/* NULL after refusing. completion_run frees it. */
struct completion *completion_create(struct exchange *exchange,
                                     const struct reply_format *reply_format);
/* The options that both APIs spell alike. Those of sampling default to the model's. */
void completion_read_sampling(struct completion *completion, struct fields *fields,
                              double highest_temperature);

/* The prompt to fill next, or NULL after refusing. */
clinfer_tokens *completion_add_prompt(struct completion *completion);
void completion_add_text(struct completion *completion, const char *text);
/* Refuses a prompt of more bytes than the exchange's allowance. */
bool completion_check_size(const struct completion *completion, size_t size);

/* Unless something was refused, queues it and sets the exchange's reply or stream. */
void completion_run(struct completion *completion);

/* `echo`, then the event's whole answer. */
json_t *completion_text_json(const struct completion *completion, const struct job_event *last);
