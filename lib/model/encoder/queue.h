/* Tokenized texts on their way to the network, which takes those of similar length together. */
#pragma once

#include "model/encoder/encoder.h"

#define SORTED_TOGETHER 256

/* One input of the network. It ends in `count` tokens of a text, and one of the frame. */
struct queued {
    size_t index;          /* the caller's */
    size_t offset, length; /* in the queue's ids */
    size_t first_length;   /* the tokens of type 0 */
    size_t from, count;    /* in the text */
    struct text_span own;  /* the text's tokens that no other window has nearer to its middle */
};

/* The caller sets the first three members and zeroes the rest. */
struct text_queue {
    struct encoder *encoder;
    /* Gets each input's features, in no certain order. */
    void (*take)(void *user, const struct queued *input, struct features features);
    void *user;
    struct token_list ids;
    struct queued waiting[SORTED_TOGETHER];
    size_t count;
};

/* One text or two, which fit the model with their frame. */
clinfer_status queue_add(struct text_queue *queue, const struct token_run texts[2], bool is_pair,
                         size_t index, clinfer_error *error);
/* A text of any length, after `question` unless that is NULL, in as many overlapping windows as it
 * needs. They have up to `room` tokens, or more if the question is long. */
clinfer_status queue_add_windows(struct text_queue *queue, const struct token_run *question,
                                 struct token_run text, size_t room, size_t index,
                                 clinfer_error *error);
/* Runs the rest unless `status` is a failure, and frees the queue. */
clinfer_status queue_finish(struct text_queue *queue, clinfer_status status, clinfer_error *error);
