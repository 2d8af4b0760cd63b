/* A request for text, from its prompts to its reply, whichever API words them. */
#pragma once

#include "cli/serve/http/exchange.h"

#include <clinfer/chat.h>
#include <clinfer/picture.h>

#define MAX_ANSWERS 64 /* to one request */
#define MAX_PICTURES 64
#define MAX_STOPS 16
#define MAX_STOP_BYTES 256
#define KEEP_ALIVE_COMMENT ": keep-alive\n\n"
#define TOO_LONG "context_length_exceeded" /* the code of a refusal */

struct completion;

struct reply_format {
    /* A reply that is not streamed, from all the events. */
    json_t *(*whole)(struct completion *completion, const struct job_event *events);
    /* The parts of a stream; the first and the last may be NULL. */
    void (*begin)(struct completion *completion, FILE *out);
    void (*event)(struct completion *completion, const struct job_event *event, FILE *out);
    void (*end)(struct completion *completion, FILE *out);
    /* Takes the error over. NULL sends it as an event. */
    void (*fail)(struct completion *completion, json_t *error, FILE *out);
    /* Shows that a silent stream is alive, and adds nothing to the reply. NULL sends a comment. */
    void (*keep_alive)(struct completion *completion, FILE *out);
};

/* Of a reply, as in blocks.h. */
struct block {
    enum block_kind {
        BLOCK_NONE,
        BLOCK_REASONING,
        BLOCK_CONTENT,
        BLOCK_CALL
    } kind;
    size_t index, start; /* among the blocks, and in the text of its kind */
    const clinfer_tool_call *call;
};

/* As in shaping.h. */
struct shaping {
    const char *field; /* that asked for a format */
    clinfer_grammar_syntax syntax;
    char *text; /* of that format; or NULL */
    clinfer_grammar *grammar;
    clinfer_token_bias *biases;
    size_t bias_capacity;
};

struct completion {
    struct exchange *exchange;
    const struct reply_format *reply_format;
    struct job job;
    clinfer_tokens prompts[MAX_ANSWERS];
    const char *stops[2 * MAX_STOPS]; /* the client's, and those that its route adds */
    struct shaping shaping;
    size_t entry_bytes;             /* that each token's log-probabilities take in a reply */
    size_t characters[MAX_ANSWERS]; /* of each answer, whose log-probabilities have been told */
    char id[48];
    time_t created;
    const char *echo; /* goes before the answer; or NULL */
    bool details;     /* the client wants counts, or tokens, that are optional */
    bool begun;
    size_t answer_tokens, reused_tokens; /* of the answers that have ended */
    double began_at, wrote_at;           /* by clock_seconds */
    size_t event_count;                  /* for an API that numbers them */

    /* Of a chat. Each reply has read its answer's latest event. */
    clinfer_turn *turn;
    clinfer_reply *replies[MAX_ANSWERS];
    struct calls_told {
        size_t count, bytes; /* of the last one's arguments */
    } told[MAX_ANSWERS];
    size_t item_count; /* that chat_append has added */
    clinfer_picture *pictures[MAX_PICTURES];
    size_t picture_count, pixel_count, picture_bytes; /* the last of the memory for uploads */
    size_t reasoning_tokens;
    json_t *tools_by_name;        /* for an API whose tools are not all plain functions; or NULL */
    json_t *blocks;               /* that are closed */
    struct block block;           /* that is open */
    size_t in_blocks[BLOCK_CALL]; /* bytes of each kind of text */
};

/* NULL after refusing. completion_run frees it. */
struct completion *completion_create(struct exchange *exchange,
                                     const struct reply_format *reply_format);
void completion_free(struct completion *completion);
/* The options that the APIs spell alike. Those of sampling default to the server's flags,
 * and then to the model's. */
void completion_read_sampling(struct completion *completion, struct fields *fields);
/* Passes over those that change no result in any API. */
void completion_ignore_harmless(struct fields *fields);
/* For an API that has another name than "stop". */
void completion_read_stops(struct completion *completion, struct fields *fields, const char *name);

/* The prompt to fill next, or NULL after refusing. */
clinfer_tokens *completion_add_prompt(struct completion *completion);
void completion_add_text(struct completion *completion, const char *text);
/* Refuses a prompt of more bytes than the exchange's allowance. */
bool completion_check_size(const struct completion *completion, size_t size);

/* Unless something was refused, queues it and sets the exchange's reply or stream. */
void completion_run(struct completion *completion);

/* `echo`, then the event's whole answer. */
json_t *completion_text_json(const struct completion *completion, const struct job_event *last);
json_t *completion_model_json(const struct completion *completion);
const struct job_event *completion_last_event(const struct job_event *events, size_t answer);
bool completion_is_cut_short(const struct job_event *last);
