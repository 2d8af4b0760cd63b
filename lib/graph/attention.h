/* Which keys a row of OP_ATTENTION sees. */
#pragma once

#include "graph/op.h"

static inline size_t attention_page_size(const struct node *node)
{
    return node->params.bidirectional ? node->params.span : node->in[IN_KEYS]->shape.sizes[1];
}

/* 0 without LENGTHS, and 2 if they also name each sequence's page. */
static inline size_t attention_length_columns(const struct node *node)
{
    return !node->in[IN_LENGTHS] ? 0 : node->in[IN_LENGTHS]->shape.rank == 2 ? 2 : 1;
}

static inline size_t attention_sequences(const struct node *node)
{
    if (attention_length_columns(node) == 2)
        return tensor_rows(node->in[IN_LENGTHS]);
    return node->params.bidirectional ? tensor_rows(node->in[IN_KEYS]) / node->params.span
                                      : tensor_rows(node->in[IN_PAGES]);
}

/* In bidirectional attention, the rows of X that belong to each sequence. */
static inline size_t attention_queries(const struct node *node)
{
    return tensor_rows(node->in[IN_X]) / attention_sequences(node);
}

/* How many values apart MASK has its sequences (axis 0), heads (1) or queries (2). */
static inline size_t attention_mask_step(const struct node *node, size_t axis)
{
    const size_t *sizes = node->in[IN_MASK]->shape.sizes;
    size_t step = sizes[axis] > 1;
    while (++axis < 4)
        step *= sizes[axis];
    return step;
}

/* What MASK adds to the scores of one head of a row of X. */
static inline const float *attention_mask(const struct node *node, const struct operands *operands,
                                          size_t row, size_t head)
{
    size_t queries = attention_queries(node);
    return (const float *)operands->in[IN_MASK] + row / queries * attention_mask_step(node, 0) +
           head * attention_mask_step(node, 1) + row % queries * attention_mask_step(node, 2);
}

/* Positions from `start` up to `end` of a sequence. */
struct sight {
    size_t sequence, start, end;
};

static inline struct sight attention_sight(const struct node *node, const struct operands *operands,
                                           size_t row)
{
    const struct op_params *params = &node->params;
    if (params->bidirectional) {
        const int32_t *lengths = operands->in[IN_LENGTHS];
        size_t sequence = row / attention_queries(node), end = params->span;
        if (lengths) {
            int32_t length = lengths[sequence * attention_length_columns(node)];
            end = length < 1 ? 1 : size_min((size_t)length, end);
        }
        return (struct sight){sequence, 0, end};
    }
    struct batch_row at = ((const struct batch_row *)operands->in[IN_BATCH])[row];
    size_t end = (size_t)at.position + 1;
    size_t ahead = params->looks_ahead ? tensor_rows(node->in[IN_X]) - 1 - row : 0;
    return (struct sight){params->one_sequence ? 0 : row,
                          params->window && end > params->window ? end - params->window : 0,
                          end + ahead};
}

/* The row of KEYS and VALUES that holds a position of a sequence. */
static inline size_t attention_slot(const struct node *node, const struct operands *operands,
                                    size_t sequence, size_t position)
{
    const int32_t *pages = operands->in[IN_PAGES];
    size_t size = attention_page_size(node);
    if (attention_length_columns(node) == 2)
        sequence = (size_t)((const int32_t *)operands->in[IN_LENGTHS])[2 * sequence + 1];
    if (node->params.bidirectional)
        return sequence * size + position;
    size_t page = (size_t)pages[sequence * tensor_width(node->in[IN_PAGES]) + position / size];
    return page * size + position % size;
}
