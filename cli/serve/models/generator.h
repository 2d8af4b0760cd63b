/* The thread that decodes every answer as one batch. It never waits for a client: it leaves events
 * with each job, and the client's own thread formats and sends them. */
#pragma once

#include "cli/serve/models/language.h"

#include <clinfer/generation.h>

/* One token of one answer. */
struct job_event {
    struct job_event *next;
    size_t answer;
    int32_t token;
    float log_probability;
    clinfer_finish finish;
    size_t token_count, prompt_reused;
    double prompt_seconds, answer_seconds; /* until the first token, and since */
    const char *piece;
    const char *spelling; /* of a token that is never shown; else NULL */
    const char *stop;     /* the text that ended the answer, terminated; or NULL */
    const char *text;     /* the whole answer, in its last event */
    size_t piece_size, spelling_size, text_size, likeliest_count;
    clinfer_likely_token likeliest[]; /* the texts follow them */
};

/* The caller fills the first part, zeroes the rest, and keeps it all until generator_withdraw. */
struct job {
    const clinfer_tokens *prompts;
    size_t prompt_count, answers_each; /* answer i is to prompt i / answers_each */
    clinfer_generation_options options;
    bool streams;     /* events come as they happen, instead of all at the end */
    bool uncached;    /* its answers share cached tokens with no other */
    bool every_token; /* there is one for each token, not only those that add text or end it */

    struct generator *generator;
    struct job *next; /* in the queue */
    size_t started, ended;
    struct job_event *events, **last_event;
    struct refusal failure;
    int wakeup; /* an eventfd */
};

struct generator_counts {
    size_t running, waiting; /* answers */
    uint64_t steps, prompt_tokens, reused_tokens, generated_tokens;
    double prompt_rate, generation_rate; /* tokens a second, over the latest work */
};

struct generator;

int generator_start(struct language *language, struct generator **generator);
/* After every job was withdrawn. */
void generator_free(struct generator *generator);
struct generator_counts generator_count(struct generator *generator);

/* The answers that may run or wait at once. */
size_t generator_capacity(const struct generator *generator);
/* Refuses a job unless all its answers fit. */
bool generator_submit(struct generator *generator, struct job *job, struct refusal *refusal);
/* Waits for events, which the caller then owns; unless `milliseconds` is -1, there may be none.
 * `*done` says that none will follow. False if the job failed, or the peer of `socket` left. */
bool generator_wait(struct job *job, int socket, int milliseconds, struct job_event **events,
                    bool *done, struct refusal *refusal);
/* Cancels what is left of it. Does nothing to a job that was not accepted. */
void generator_withdraw(struct job *job);

void job_events_free(struct job_event *events);
