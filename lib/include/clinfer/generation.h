/* Streaming generation. The caller takes each step, so to cancel, stop stepping:
 *
 *     const clinfer_generation_state *state = clinfer_generation_get_state(generation);
 *     while (!state->finish && clinfer_generation_step(generation, &error) == CLINFER_OK)
 *         fwrite(state->piece, 1, state->piece_size, stdout);
 *
 * Generations of one decoder can step together, which reads the weights once for all of them. One
 * thread at a time may use a decoder and all its generations.
 */
#ifndef CLINFER_GENERATION_H
#define CLINFER_GENERATION_H

#include <clinfer/decoder.h>
#include <clinfer/grammar.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct clinfer_generation clinfer_generation;

typedef struct clinfer_token_bias {
    int32_t token;
    float bias; /* is added to its logit; minus infinity forbids it */
} clinfer_token_bias;

#define CLINFER_MAX_LIKELIEST 64

typedef struct clinfer_likely_token {
    int32_t token;
    float log_probability;
} clinfer_likely_token;

/* Zero it and set `size`; a NULL pointer to it means the defaults. Each 0 turns its step off. To
 * sample as the model is meant to, copy the `sampling` of its clinfer_model_info. */
typedef struct clinfer_generation_options {
    size_t size;       /* sizeof(clinfer_generation_options) */
    size_t sequence;   /* of the decoder */
    size_t max_tokens; /* 0: until the model stops or the context is full */
    float temperature; /* 0 is greedy */
    float top_p, min_p, repeat_penalty;
    size_t top_k;
    size_t repeat_last_n; /* how many of the latest tokens are penalised */
    uint64_t seed;
    const char *const *stops; /* texts that end the answer and are left out of it */
    size_t stop_count;
    bool ignore_end;     /* never choose a token that ends the text or the turn */
    bool continues_text; /* the prompt is raw text, so a leading space belongs to the answer */
    /* Instead of `sequence`, take one that no generation has, and reuse the longest start of the
     * prompt that any of the decoder's sequences holds. */
    bool any_sequence;
    bool keep_stop;         /* the answer includes the text that stopped it */
    bool log_probabilities; /* set the state's `log_probability` */
    /* Taken from the logit of a token that the answer has: once, and for each time it has it. */
    float presence_penalty, frequency_penalty;
    /* Only what was computed under the same salt is reused. Reuse shows in the time taken, so give
     * different salts to users who must not learn each other's prompts. */
    uint64_t cache_salt;
    /* Of the same model, and not copied. When nothing more can match, the answer ends as if by an
     * end token. */
    const clinfer_grammar *grammar;
    const clinfer_token_bias *biases;
    size_t bias_count;
    size_t
        likeliest_count; /* how many to list in the state; above 0 it implies log_probabilities */
} clinfer_generation_options;

typedef enum clinfer_finish {
    CLINFER_FINISH_NONE,
    CLINFER_FINISH_END_TOKEN,
    CLINFER_FINISH_STOP_TEXT,
    CLINFER_FINISH_MAX_TOKENS,
    CLINFER_FINISH_CONTEXT_FULL,
} clinfer_finish;

/* The library allocates it, and may add members at its end. Each step updates it in place. */
typedef struct clinfer_generation_state {
    clinfer_finish finish;
    const char *text; /* the answer so far: whole UTF-8 characters, terminated */
    size_t text_size;
    const char *piece; /* the end of `text` that the last step added; often empty */
    size_t piece_size;
    const int32_t *tokens; /* those chosen so far, with the end token if one came */
    size_t token_count;
    size_t prompt_reused;         /* tokens of the prompt that the sequence already held */
    size_t prompt_done;           /* those, and the ones computed since */
    const clinfer_error *failure; /* of the last step; NULL if it went well */
    /* Of the latest token: how likely the model itself found it, before any option applies; */
    float log_probability;
    /* and its spelling, not terminated, if it is one that is never shown; else NULL. */
    const char *control;
    size_t control_size;
    size_t drafted, draft_accepted; /* tokens that were guessed, and those guessed right */
    /* In the latest token's place, best first, and scored as that is. */
    const clinfer_likely_token *likeliest;
    size_t likeliest_count;
    const char *stop; /* the one of the `stops` that ended the answer, or NULL */
} clinfer_generation_state;

/* Copies the prompt and the options. The sequence keeps what it has in common with the start of
 * the prompt, and belongs to the generation until that is freed. */
CLINFER_API clinfer_status clinfer_generation_create(clinfer_decoder *decoder,
                                                     const int32_t *prompt, size_t count,
                                                     const clinfer_generation_options *options,
                                                     clinfer_generation **generation,
                                                     clinfer_error *error);
/* Computes one batch of the prompt; with the last batch and from then on, chooses one token. */
CLINFER_API clinfer_status clinfer_generation_step(clinfer_generation *generation,
                                                   clinfer_error *error);
/* Steps different generations of one decoder as a batch; the set may change from call to call. Each
 * that is past its prompt gains a token. Those in their prompts take turns, in chunks that the
 * device computes in about 90 ms while others are answering. If the cache cannot hold them all, the
 * latest to be created wait. Returns the first `failure` among their states. */
CLINFER_API clinfer_status clinfer_generation_step_together(clinfer_generation *const *generations,
                                                            size_t count, clinfer_error *error);
/* Continues the same answer after another prompt, as when a chat forgets its oldest turns. */
CLINFER_API clinfer_status clinfer_generation_replace_prompt(clinfer_generation *generation,
                                                             const int32_t *prompt, size_t count,
                                                             clinfer_error *error);
/* Lives as long as the generation. */
CLINFER_API const clinfer_generation_state *
clinfer_generation_get_state(const clinfer_generation *generation);
/* Before its decoder. */
CLINFER_API void clinfer_generation_free(clinfer_generation *generation);

#ifdef __cplusplus
}
#endif

#endif
