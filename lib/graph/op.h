/* The ops. Tensors are fp32 unless stated; [brackets] give shapes and ? marks an optional port. */
#pragma once

#include "graph/dense_params.h"
#include "graph/tensor.h"

enum op {
    /* WEIGHT [n, width] of any type (a temporary too), BATCH -> scale * the rows that `column`
     * of the batch names, [count, width] */
    OP_GATHER,
    /* X, NORM_WEIGHT [span], NORM_BIAS?, RESIDUAL? -> each run of `span` values normalised,
     * weighted and biased, plus the residual */
    OP_NORM,
    /* X [..., k], WEIGHT [n, k] of any type -> [..., n]. That alone is primitive; the rest is
     * fused. Prologue: NORM_WEIGHT?, NORM_BIAS?, as in OP_NORM over whole rows. For up to three i,
     * result i = X (WEIGHT + i)^T + (BIAS? + i). Epilogue, of a single result: `activation`, then
     * plus RESIDUAL?. If `gated`, two weights give one result, activation(first) * second, plus
     * RESIDUAL?. With EXPERTS [rows, used] (i32): X is [rows, k] or [rows, used, k], a weight is
     * [experts, n, k] and has no bias, and a result is [rows, used, n]. */
    OP_MATMUL,
    OP_ADD,      /* X, Y -> their sum, broadcast */
    OP_MULTIPLY, /* X, Y -> their product, broadcast */
    OP_ACTIVATE, /* X -> `activation` of each value */
    OP_CAST,     /* X -> X in the result's type; both are f32, i32, i64 or bool */
    /* X [rows, heads * head_size], ROPE [positions, rotated / 2, 2] (cosine, sine), BATCH -> X with
     * the first `rotated` values of each head turned by the row's position */
    OP_ROPE,
    /* X [rows, width], BATCH -> written to each row's slot of the state
     * [sequences, context, width], which is f32, f16 or q8_0 */
    OP_STORE,
    /* X [rows, heads * head_size], KEYS and VALUES (states as in OP_STORE), BATCH -> causal
     * attention of each row over its own sequence, shaped like X. ANCESTRY? [sequences, context]
     * (i32) names the sequence in whose slot each position lies, so that beams share their past.
     * If `bidirectional` there is no BATCH: KEYS and VALUES, which need not be states, have `span`
     * rows for each sequence, and the sequences have equal shares of the rows of X. A row sees all
     * keys of its sequence, or the first LENGTHS? [sequences] (i32) of them and at least one.
     * MASK? [sequences or 1, heads or 1, queries or 1, span] is added to the scaled and capped
     * scores in fp32. Only a row that is -infinity throughout gives NaN, as in OP_SOFTMAX. */
    OP_ATTENTION,
    /* X [rows, experts] -> 0: the `count` largest as i32 [rows, count], best first;
     * 1: their softmax weights, summing to 1 if `renormalise` */
    OP_ROUTE,
    /* X [rows, used, n], Y [rows, used], RESIDUAL? -> sum over `used` of X * Y, plus residual */
    OP_MIX,
    /* X (A), Y (B), BIAS?, RESIDUAL? -> the products that `gemm` describes. See dense.h. */
    OP_GEMM,
    /* X [images, channels, height?, width], WEIGHT, BIAS?, RESIDUAL? -> the convolution that
     * `sliding` describes, plus the bias; then `activation` and the residual */
    OP_CONV,
    OP_POOL, /* X, as in OP_CONV -> the maximum or average under each window of `sliding` */

    /* Array ops, which node.array describes; op_is_array needs them together. See arrays.h and
     * array_op.h. */

    OP_MAP,     /* views of up to four inputs -> a short program's result for each position */
    OP_CONCAT,  /* up to four inputs -> joined along an axis */
    OP_PAD,     /* X -> X padded along one axis */
    OP_TAKE,    /* X, Y (indices) -> the values that they point at */
    OP_SCATTER, /* X, Y (indices), updates -> X with the updates where the indices point */
    OP_REDUCE,  /* X -> one value or position for each run along an axis */
    OP_SOFTMAX, /* X -> its softmax along an axis, or the logarithm of that */
    OP_SCAN,    /* X -> its cumulative sum along an axis */
    OP_RANDOM,  /* X (the seed) -> random values */

    /* Fused ops. */

    /* X (queries), KEYS, VALUES (this batch's), QUERY_NORM?, KEY_NORM? (RMS, per head), ROPE?,
     * BATCH -> 0: the queries, normed and turned; 1, 2: the key and value states */
    OP_ROPE_STORE,
    /* OP_MATMUL with three weights, then OP_ROPE_STORE, whose results it has */
    OP_QKV,
    OP_COUNT,
};

enum port {
    IN_X,
    IN_Y,
    IN_NORM_WEIGHT,
    IN_NORM_BIAS,
    IN_WEIGHT,
    IN_BIAS = IN_WEIGHT + 3,
    IN_RESIDUAL = IN_BIAS + 3,
    IN_BATCH,
    IN_ROPE,
    IN_KEYS,
    IN_VALUES,
    IN_QUERY_NORM,
    IN_KEY_NORM,
    IN_EXPERTS,
    IN_ANCESTRY,
    IN_LENGTHS,
    IN_MASK,
    PORT_COUNT,
};

#define MAX_RESULTS 3

/* A BATCH is i32 [rows, 4]: all that changes from one token to the next. */
struct batch_row {
    int32_t token, sequence, position;
    int32_t output; /* in row i: which row gives the i-th set of logits */
};

enum batch_column {
    BATCH_TOKEN,
    BATCH_SEQUENCE,
    BATCH_POSITION,
    BATCH_OUTPUT,
    BATCH_COLUMNS,
};

enum norm_kind {
    NORM_RMS,
    NORM_LAYER,
};

/* As in kernels/common/common.cl. */
enum activation {
    ACTIVATION_NONE,
    ACTIVATION_SILU,
    ACTIVATION_GELU,
    ACTIVATION_GELU_TANH,
    ACTIVATION_SOFT_CAP, /* soft_cap * tanh(x / soft_cap) */
    ACTIVATION_RELU,
    ACTIVATION_LEAKY_RELU, /* slope * x below 0 */
    ACTIVATION_TANH,
    ACTIVATION_SIGMOID,
};

enum rope_style {
    ROPE_ADJACENT, /* pairs (2i, 2i + 1) */
    ROPE_HALVES,   /* pairs (i, i + rotated / 2) */
};

/* Every field is four bytes wide, so the struct can be hashed and sent to the probe as it is. */
struct op_params {
    enum norm_kind norm;
    float epsilon;
    enum activation activation;
    float soft_cap; /* in attention, of the scores; 0 for none */
    float scale;    /* of gathered rows, or of attention scores */
    enum batch_column column;
    enum rope_style rope_style;
    uint32_t head_size;
    uint32_t window;       /* a row sees this many positions, its own included; 0 for all */
    uint32_t span;         /* every position in the batch is below this */
    uint32_t one_sequence; /* the rows are consecutive positions of one sequence */
    uint32_t bidirectional;
    uint32_t gated;
    uint32_t count;
    uint32_t renormalise;
    float slope;
    uint32_t residual_first; /* in OP_GEMM and OP_CONV: the residual goes before the activation */
    struct gemm_params gemm;
    struct window_params sliding;
};

/* The one number that an activation takes. */
static inline float activation_constant(const struct op_params *params)
{
    return params->activation == ACTIVATION_LEAKY_RELU ? params->slope : params->soft_cap;
}

struct node {
    enum op op;
    struct op_params params;
    struct tensor *in[PORT_COUNT];
    struct tensor *out[MAX_RESULTS];
    const struct array_op *array; /* in the graph's arena; NULL but in array ops */
    size_t block;                 /* the part of the model that placement moves as one */
};

#define NODE_TENSORS (PORT_COUNT + MAX_RESULTS)

/* A node's inputs and then its results, for `index` below NODE_TENSORS. May be NULL. */
static inline struct tensor *node_tensor(const struct node *node, size_t index)
{
    return index < PORT_COUNT ? node->in[index] : node->out[index - PORT_COUNT];
}

/* A node's tensors in host memory. */
struct operands {
    const void *in[PORT_COUNT];
    void *out[MAX_RESULTS];
};

struct graph;

/* What a node produces. */
struct results {
    enum type types[MAX_RESULTS]; /* TYPE_NONE after the last */
    struct shape shapes[MAX_RESULTS];
};

struct op_traits {
    const char *name;
    uint32_t required; /* a bit for each port that must be connected */
    uint32_t parts;    /* a bit for each op that a fused op may decompose into */
    /* Fills `results` and returns NULL, or says what does not fit. */
    const char *(*infer)(const struct node *node, struct results *results);
    /* Primitive ops: the scalar definition that every backend is checked against. */
    void (*reference)(const struct node *node, const struct operands *operands);
    /* Fused ops: appends simpler nodes that write the same result tensors. */
    void (*decompose)(struct graph *graph, const struct node *node);
};

static inline bool op_is_array(enum op op)
{
    return op >= OP_MAP && op <= OP_RANDOM;
}

static inline bool op_is_dense(enum op op)
{
    return op == OP_GEMM || op == OP_CONV || op == OP_POOL;
}

const struct op_traits *op_traits(enum op op);
/* Whether it has parts, which are asked for in turn if a backend declines it. */
bool node_is_fused(const struct node *node);
/* What the node does, which may say more than its op's name. */
const char *node_name(const struct node *node);
/* OP_COUNT for an unknown name. */
enum op op_from_name(const char *name);
