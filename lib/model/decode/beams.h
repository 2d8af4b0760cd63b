/* The decoder of an encoder-decoder model, for many sources at once. Each source has a slot: a page
 * of the cross caches, and beams that share their past. Any of the slots take a step together. */
#pragma once

#include "model/decode/batch.h"
#include "model/decode/pages.h"
#include "text/search/search.h"

struct pass;

struct beam_size {
    size_t slots, width;  /* sources, and the beams of each */
    size_t source_length; /* the most rows of an encoder's result */
    size_t context;       /* the most positions of a beam */
    size_t answer_length; /* the most of those that follow the prompt */
    size_t vocabulary;
    size_t slot_step;     /* more slots than this are padded to a multiple of it; 0 is 8 */
    enum type cache_type; /* TYPE_NONE is fp16 */
};

struct beam_decoder {
    const struct config *config;
    struct weights *weights;
    size_t first_block; /* the decoder's embedding */
    struct beam_size size;
    size_t *lengths; /* of each slot's source; the owner may lower them */
    float *logits;   /* of the latest prompt or step */

    struct batch_row *rows;
    int32_t *pages, *sources;
    struct page_pool pool;
    struct page_table *beams, *children; /* [slots, width] and [width] */
    int32_t spare_page;                  /* for the rows that pad a step */
};

/* Gives the layers their caches, before they are placed. It may be repeated with other sizes. */
void beam_decoder_init(struct beam_decoder *decoder, const struct config *config,
                       struct weights *weights, size_t first_block, struct beam_size size);
/* Then takes the host's memory, so that no step fails for want of it. False if there is none. */
bool beam_decoder_allocate(struct beam_decoder *decoder);
/* Also of a zeroed one. */
void beam_decoder_release(struct beam_decoder *decoder);

/* Ends an encoder's graph. Row i of `encoded` goes to rows[i].slot, which is its source's slot
 * times `source_length`, plus its position. */
void beam_decoder_store(struct beam_decoder *decoder, struct graph *graph, struct tensor *encoded,
                        const struct batch_row *rows);

/* Starts a slot's beams with these tokens, which are then the input of beam_decoder_enter. */
void beam_decoder_write(struct beam_decoder *decoder, size_t slot, const int32_t *tokens,
                        size_t count);
/* For a graph of the caller's over those `count` tokens. */
struct pass beam_decoder_enter(struct beam_decoder *decoder, size_t count, struct graph *graph);

/* These two run within an attempt. */

/* Starts a slot's beams with these tokens. `logits` gets those that follow tokens[marked] and,
 * unless that is the last token, those that follow the last. */
clinfer_status beam_decoder_prompt(struct beam_decoder *decoder, struct scheduler *scheduler,
                                   size_t slot, const int32_t *tokens, size_t count, size_t marked,
                                   clinfer_error *error);

struct beam_step {
    size_t slot;
    const struct search *search; /* its living hypotheses give their last tokens */
    size_t position;             /* of those tokens; what a slot holds from there on is dropped */
    int32_t first_token;         /* stands in for them while the hypotheses are empty */
};

/* `logits` gets [count, width, vocabulary]. No search has more than `width` hypotheses. */
clinfer_status beam_decoder_step(struct beam_decoder *decoder, struct scheduler *scheduler,
                                 const struct beam_step *steps, size_t count, size_t width,
                                 clinfer_error *error);
/* The same, but only the `most` highest log-probabilities of each row come back, best first. */
clinfer_status beam_decoder_rank(struct beam_decoder *decoder, struct scheduler *scheduler,
                                 const struct beam_step *steps, size_t count, size_t width,
                                 size_t most, clinfer_error *error);

/* [count, width, most]; the last is up to TOP_K_MAX_COUNT. */
static inline const struct scored_token *beam_decoder_ranked(const struct beam_decoder *decoder)
{
    return (const void *)decoder->logits;
}
