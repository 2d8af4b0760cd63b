/* General array ops, with NumPy's and ONNX's meanings. As in graph.h, the first error is latched
 * and a NULL tensor is passed on. Axes count from 0. A "plain" type is f32, i32, i64 or bool.
 * A graph that only references will evaluate may also have f64, wherever it may have f32.
 * Every builder here takes empty tensors, and adds no node for an empty result.
 * A builder may return its own input, or an alias of it, where there is nothing to compute. */
#pragma once

#include "graph/graph.h"

/* `data` is copied now and sent with each run, so this is for small tensors that belong to one
 * graph. What every graph of a model shares is better a weight. */
struct tensor *graph_constant(struct graph *graph, enum type type, struct shape shape,
                              const void *data);
/* An f32 constant of rank 0. Like any constant or weight of one value, it costs nothing as an
 * operand of an element-wise function. */
struct tensor *graph_scalar(struct graph *graph, float value);
struct tensor *graph_fill(struct graph *graph, enum type type, struct shape shape, float value);
/* `x` itself if graph_output and graph_keep accept it, or else a copy that they do: of an input,
 * a weight, a state, or a result that is an output already. */
struct tensor *graph_fresh(struct graph *graph, struct tensor *x);

/* Element-wise functions. Operands broadcast and may be of any plain type, but the arithmetic is
 * fp32, which is exact for integers up to 2^24. Tests and logic give bool, FUNCTION_WHERE gives
 * its branches' type if they agree, and the rest give f32. An f64 operand makes all of that f64.
 * A function's place decides its number of operands, whether it is a test, and whether it is rare.
 * kernels/array/map.cl repeats this list. */
enum function {
    /* Of one operand. */
    FUNCTION_IDENTITY,
    FUNCTION_HALF, /* the nearest value that f16 has */
    FUNCTION_NEGATE,
    FUNCTION_ABS,
    FUNCTION_SIGN,
    FUNCTION_FLOOR,
    FUNCTION_CEIL,
    FUNCTION_ROUND, /* halves to even */
    FUNCTION_TRUNCATE,
    FUNCTION_RECIPROCAL,
    FUNCTION_SQRT,
    FUNCTION_EXP,
    FUNCTION_LOG,
    FUNCTION_ERF,
    FUNCTION_TANH,
    FUNCTION_SIGMOID,
    FUNCTION_RELU,
    FUNCTION_SOFTPLUS,
    FUNCTION_SILU,
    FUNCTION_GELU,
    FUNCTION_GELU_TANH,
    FUNCTION_SIN,
    FUNCTION_COS,
    FUNCTION_TAN,
    FUNCTION_ASIN,
    FUNCTION_ACOS,
    FUNCTION_ATAN,
    FUNCTION_SINH,
    FUNCTION_COSH,
    FUNCTION_ASINH,
    FUNCTION_ACOSH,
    FUNCTION_ATANH,
    FUNCTION_IS_NAN,
    FUNCTION_IS_INFINITE,
    FUNCTION_NOT,
    /* Of two. */
    FUNCTION_ADD,
    FUNCTION_SUBTRACT,
    FUNCTION_MULTIPLY,
    FUNCTION_DIVIDE,
    FUNCTION_POWER,
    FUNCTION_REMAINDER, /* C's fmod */
    FUNCTION_MIN,       /* NaN if either is, like the next */
    FUNCTION_MAX,
    FUNCTION_LEAKY_RELU, /* x < 0 ? x * y : x, which is also PRelu */
    FUNCTION_ELU,        /* x < 0 ? y * (e^x - 1) : x */
    FUNCTION_EQUAL,
    FUNCTION_NOT_EQUAL,
    FUNCTION_LESS,
    FUNCTION_LESS_EQUAL,
    FUNCTION_GREATER,
    FUNCTION_GREATER_EQUAL,
    FUNCTION_AND,
    FUNCTION_OR,
    FUNCTION_XOR,
    /* Of three. */
    FUNCTION_WHERE,
    FUNCTION_COUNT,
};

struct tensor *graph_unary(struct graph *graph, enum function function, struct tensor *x);
struct tensor *graph_binary(struct graph *graph, enum function function, struct tensor *x,
                            struct tensor *y);
struct tensor *graph_where(struct graph *graph, struct tensor *condition, struct tensor *chosen,
                           struct tensor *otherwise);
/* Either bound may be NULL. */
struct tensor *graph_clip(struct graph *graph, struct tensor *x, struct tensor *low,
                          struct tensor *high);
/* graph_cast in a form that fuses. Between integer types it is exact. */
struct tensor *graph_convert(struct graph *graph, struct tensor *x, enum type type);

/* Moving data. These are exact for every plain type. */

/* Free: the result is an alias, which any op, graph_output and graph_keep accept. */
struct tensor *graph_reshape(struct graph *graph, struct tensor *x, struct shape shape);
/* Axis i of the result is axis order[i] of `x`. */
struct tensor *graph_transpose(struct graph *graph, struct tensor *x, const size_t *order);

/* `count` positions: start, start + step, ... All must exist. */
struct range {
    size_t start, count;
    ptrdiff_t step;
};

/* With a range for each axis. */
struct tensor *graph_slice(struct graph *graph, struct tensor *x, const struct range *ranges);
/* A slice of one axis; a split is several of these. */
struct tensor *graph_narrow(struct graph *graph, struct tensor *x, size_t axis, size_t start,
                            size_t count);
/* `x` and `shape` broadcast against each other. */
struct tensor *graph_expand(struct graph *graph, struct tensor *x, struct shape shape);
struct tensor *graph_tile(struct graph *graph, struct tensor *x, const size_t *repeats);
struct tensor *graph_concat(struct graph *graph, struct tensor *const *parts, size_t count,
                            size_t axis);

enum pad_mode {
    PAD_CONSTANT,
    PAD_REFLECT,
    PAD_EDGE,
    PAD_WRAP,
};

/* With an amount for each axis; a negative one crops. */
struct tensor *graph_pad(struct graph *graph, struct tensor *x, const ptrdiff_t *before,
                         const ptrdiff_t *after, enum pad_mode mode, float value);

/* ONNX's Gather, GatherElements, GatherND, ScatterElements and ScatterND, for plain types.
 * Indices are i32 or i64, and negative ones count from the end. One that is out of range reads
 * the nearest end and writes nothing. Of updates to one place, any may win. */
struct tensor *graph_take(struct graph *graph, struct tensor *x, struct tensor *indices,
                          size_t axis);
struct tensor *graph_take_elements(struct graph *graph, struct tensor *x, struct tensor *indices,
                                   size_t axis);
struct tensor *graph_take_nd(struct graph *graph, struct tensor *x, struct tensor *indices,
                             size_t batch_axes);
struct tensor *graph_scatter_elements(struct graph *graph, struct tensor *x, struct tensor *indices,
                                      struct tensor *updates, size_t axis);
struct tensor *graph_scatter_nd(struct graph *graph, struct tensor *x, struct tensor *indices,
                                struct tensor *updates);

/* Along axes. These take f32. */

enum reduction {
    REDUCE_SUM,
    REDUCE_MEAN,
    REDUCE_PRODUCT,
    REDUCE_MAX, /* NaN if any value is, like the next */
    REDUCE_MIN,
    /* These take one axis and give i64. NaN beats every number. */
    REDUCE_ARG_MAX,
    REDUCE_ARG_MIN,
    REDUCE_LAST_ARG_MAX,
    REDUCE_LAST_ARG_MIN,
};

/* `axes` has a bit for each axis to reduce, which stays with size 1 if `keep_axes`. */
struct tensor *graph_reduce(struct graph *graph, enum reduction reduction, struct tensor *x,
                            uint32_t axes, bool keep_axes);
struct tensor *graph_softmax(struct graph *graph, struct tensor *x, size_t axis);
struct tensor *graph_log_softmax(struct graph *graph, struct tensor *x, size_t axis);
struct tensor *graph_cumulative_sum(struct graph *graph, struct tensor *x, size_t axis,
                                    bool exclusive, bool reverse);

enum distribution {
    RANDOM_UNIFORM, /* in [0, 1) */
    RANDOM_NORMAL,  /* with mean 0 and variance 1 */
};

/* `seed` is i32 [2], usually an input. Values depend only on it, on `stream` and on their index,
 * so every backend draws the same ones; give each random node of a model its own stream. */
struct tensor *graph_random(struct graph *graph, enum distribution distribution, struct shape shape,
                            struct tensor *seed, uint32_t stream);

/* The fusion pass, which has nothing to do with the fused ops of op.h.
 * Rewrites a finished graph into fewer nodes with the same outputs and states, and drops the
 * nodes that neither needs. Call it last, after graph_output and graph_keep. */
void graph_fuse(struct graph *graph);
