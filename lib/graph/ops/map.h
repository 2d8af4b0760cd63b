/* Views of up to four inputs -> a short program's result for each position.
 * The builders have NumPy's and ONNX's meanings, for the plain types (f32, i32, i64 and bool) and
 * for f64, which only the CPU computes. They take empty tensors and add no node for an empty
 * result, and may return their input, or an alias of it, where there is nothing to compute. The
 * same holds for concat, pad, take, scatter, reduce, softmax, scan and random. */
#pragma once

#include "graph/functions.h"
#include "graph/walk.h"

struct tensor *graph_fill(struct graph *graph, enum type type, struct shape shape, float value);
/* `x` itself if graph_output and graph_keep accept it, or else a copy that they do: of an input,
 * a weight, a state, or a result that is an output already. */
struct tensor *graph_fresh(struct graph *graph, struct tensor *x);

/* Operands broadcast. Integers stay exact in a function that takes them: see
 * function_takes_integers. Its result has the widest of their types. All other arithmetic is fp32,
 * or f64 with an f64 operand. Tests and logic give bool, and FUNCTION_WHERE gives its branches'
 * type if they agree. */
struct tensor *graph_unary(struct graph *graph, enum function function, struct tensor *x);
struct tensor *graph_binary(struct graph *graph, enum function function, struct tensor *x,
                            struct tensor *y);
struct tensor *graph_where(struct graph *graph, struct tensor *condition, struct tensor *chosen,
                           struct tensor *otherwise);
/* Either bound may be NULL. */
struct tensor *graph_clip(struct graph *graph, struct tensor *x, struct tensor *low,
                          struct tensor *high);
/* `constant` is the soft cap or the slope. */
struct tensor *graph_activate(struct graph *graph, struct tensor *x, enum activation activation,
                              float constant);
/* A cast. Between integer types it is exact, or wraps. */
struct tensor *graph_convert(struct graph *graph, struct tensor *x, enum type type);

static inline struct tensor *graph_add(struct graph *graph, struct tensor *x, struct tensor *y)
{
    return graph_binary(graph, FUNCTION_ADD, x, y);
}

static inline struct tensor *graph_multiply(struct graph *graph, struct tensor *x, struct tensor *y)
{
    return graph_binary(graph, FUNCTION_MULTIPLY, x, y);
}

/* Copies, which are exact for every type. */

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

/* For the fusion pass and the backends. */

#define MAX_INSTRUCTIONS 16
#define MAP_REGISTERS 8

/* An operand is an input's port, ARRAY_INPUTS + i for the result of instruction i, or this for
 * the instruction's own constant. Operands beyond the function's are this too. */
#define OPERAND_CONSTANT 31

struct instruction {
    uint8_t function, operands[3];
    float constant;
};

/* The result is the last instruction's. Without instructions, input 0 is copied exactly. */
struct map_program {
    size_t count;
    struct instruction instructions[MAX_INSTRUCTIONS];
};

struct map_params {
    struct walk walk; /* over the result */
    struct map_program program;
};

/* A program whose operands are registers or OPERAND_CONSTANT. Input i starts in register i. */
struct map_code {
    struct map_program program;
    uint8_t targets[MAX_INSTRUCTIONS];
};

/* False if MAP_REGISTERS are too few. */
bool map_assign_registers(const struct map_program *program, struct map_code *code);

/* The variant of its form. */
enum map_kind {
    MAP_COMMON,
    MAP_RARE,     /* it calls a rare function */
    MAP_INTEGERS, /* one function, of inputs that are not floats, which is computed in 64 bits */
};

enum map_kind map_kind(const struct node *node);
