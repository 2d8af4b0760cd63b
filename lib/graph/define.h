/* What the file of an op is written with. */
#pragma once

#include "graph/example.h"
#include "tensor/plain.h"

#include <math.h>

/* Appends a node with these members to `graph`, and gives its first result. */
#define APPEND(...) graph_append(graph, &(struct node){__VA_ARGS__})

static inline void produce(struct results *results, size_t index, enum type type,
                           struct shape shape)
{
    results->types[index] = type;
    results->shapes[index] = shape;
}

static inline double optional_at(const void *data, size_t index)
{
    return data ? float_at(data, index) : 0;
}

static inline bool is_f32(const struct tensor *tensor, struct shape shape)
{
    return tensor->type == TYPE_F32 && shape_equal(&tensor->shape, &shape);
}

static inline bool is_absent_or_f32(const struct tensor *tensor, struct shape shape)
{
    return !tensor || is_f32(tensor, shape);
}

static inline bool is_absent_or_i32(const struct tensor *tensor, struct shape shape)
{
    return !tensor || (tensor->type == TYPE_I32 && shape_equal(&tensor->shape, &shape));
}

static inline bool is_f32_matrix(const struct tensor *tensor)
{
    return tensor->type == TYPE_F32 && tensor->shape.rank == 2;
}

static inline bool is_batch_of(const struct tensor *batch, size_t rows)
{
    return batch->type == TYPE_I32 && shape_equal(&batch->shape, &SHAPE(rows, BATCH_COLUMNS));
}

/* Only weights are converted to a backend's own layout, so nothing else may be packed. */
static inline bool holds_numbers(const struct tensor *table)
{
    return table->type == TYPE_F32 || (table->kind == TENSOR_WEIGHT && !type_is_plain(table->type));
}

bool all_are(const struct node *node, enum type type);
bool bias_has(const struct node *node, size_t count);

/* For builders that take empty tensors: whether the graph is sound so far, and `x` exists and is
 * plain or f64. Otherwise an error is latched. */
bool graph_accepts(struct graph *graph, const char *what, const struct tensor *x);
/* Likewise, and `x` has this axis. */
bool graph_accepts_axis(struct graph *graph, const char *what, const struct tensor *x, size_t axis);
/* Likewise, and `x` is f32 or f64. */
bool graph_accepts_reals(struct graph *graph, const char *what, const struct tensor *x);

/* In a decomposition: makes the node just appended write the fused node's own result. */
void deliver(struct graph *graph, struct tensor *result);

void connect_epilogue(struct node *node, const struct epilogue *epilogue);
/* A biased sum after the activation and the residual. */
double apply_epilogue(const struct op_params *params, double value, double residual);

/* Between an input and result 0, which have one type. */
void copy_values(const struct node *node, const struct operands *operands, size_t to, size_t port,
                 size_t from, size_t count);

/* Walks along one row of any type, decoding a piece at a time. */
struct cursor {
    enum type type;
    const char *row;
    size_t width, start;
    float piece[QUANT_MAX_VALUES];
};

void cursor_open(struct cursor *cursor, const struct tensor *tensor, const void *data, size_t row);
double cursor_at(struct cursor *cursor, size_t index);
double cursor_dot(struct cursor *cursor, size_t start, const float *x, size_t count);
