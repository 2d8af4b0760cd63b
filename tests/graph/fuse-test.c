/* graph_fuse leaves the nodes that it should, and every graph's results as they were. */
#include "base/random.h"
#include "tests/graph/values.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define CALL(function, x) graph_unary(GRAPH, FUNCTION_##function, x)
#define PAIR(function, x, y) graph_binary(GRAPH, FUNCTION_##function, x, y)
#define WITH(function, x, value) PAIR(function, x, graph_scalar(GRAPH, value))
#define RESHAPE(x, ...) graph_reshape(GRAPH, x, SHAPE(__VA_ARGS__))
#define TRANSPOSE(x, ...) graph_transpose(GRAPH, x, (size_t[]){__VA_ARGS__})
#define TIMES(a, b) graph_product(GRAPH, a, b, &(struct product_options){.alpha = 1, .beta = 1})

typedef struct tensor *build_fn(struct rig *rig, uint64_t variant);

/* Builds the graph twice and fuses it once. Fills `ops` with the names of the nodes that remain. */
static void compare_fused(struct rig *rig, build_fn *build, uint64_t variant, char *ops,
                          size_t size)
{
    float *results[2], largest = 1;
    size_t count = 0;
    *ops = '\0';
    for (size_t fused = 0; fused < 2; fused++) {
        struct tensor *result = graph_fresh(GRAPH, build(rig, variant));
        require_ok(rig->graph.error.status, &rig->graph.error);
        count = shape_count(&result->shape);
        results[fused] = rig_values(rig, fused, count);
        graph_output(GRAPH, result, results[fused]);
        if (fused)
            graph_fuse(GRAPH);
        for (size_t index = 0; fused && index < rig->graph.node_count; index++)
            snprintf(ops + strlen(ops), size - strlen(ops), "%s%s", index ? " " : "",
                     op_traits(rig->graph.nodes[index].op)->name);
        rig_run(rig, rig_plan(rig));
        rig_free_plans(rig);
    }
    for (size_t i = 0; i < count; i++)
        largest = fmaxf(largest, fabsf(results[0][i]));
    for (size_t i = 0; i < count; i++) {
        if (!(fabsf(results[0][i] - results[1][i]) <= 2e-5F * largest))
            fail_msg("variant %u (%s): value %zu is %g instead of %g", (unsigned)variant, ops, i,
                     results[1][i], results[0][i]);
    }
}

static void check(void **state, build_fn *build, uint64_t variant, const char *expected_ops)
{
    char ops[256];
    compare_fused(*state, build, variant, ops, sizeof ops);
    assert_string_equal(ops, expected_ops);
}

static struct tensor *gate(struct rig *rig, uint64_t variant)
{
    (void)variant;
    CALL(EXP, INPUT(5, 3)); /* nothing reads this */
    struct tensor *x = PAIR(ADD, INPUT(1, 2, 6, 5), graph_fill(GRAPH, TYPE_F32, SHAPE(6, 5), 1));
    struct tensor *y = PAIR(MULTIPLY, CALL(TANH, graph_narrow(GRAPH, x, 1, 0, 3)),
                            CALL(SIGMOID, graph_narrow(GRAPH, x, 1, 3, 3)));
    return TRANSPOSE(graph_where(GRAPH, WITH(LESS, INPUT(2, 5), 0), y, CALL(NEGATE, y)), 2, 0, 1);
}

static struct tensor *long_chain(struct rig *rig, uint64_t length)
{
    struct tensor *x = INPUT(1, 9);
    while (length-- > 0)
        x = WITH(ADD, x, 0.25F);
    return x;
}

static struct tensor *through_integers(struct rig *rig, uint64_t variant)
{
    (void)variant;
    return WITH(MULTIPLY, graph_convert(GRAPH, WITH(MULTIPLY, INPUT(1, 9), 5), TYPE_I32), -1);
}

static void joins_chains_and_views(void **state)
{
    check(state, gate, 0, "map");
    check(state, long_chain, 16, "map");
    check(state, long_chain, 17, "map map");
    check(state, through_integers, 0, "map map");
}

static struct tensor *activated_product(struct rig *rig, uint64_t variant)
{
    struct tensor *x = PAIR(ADD, WEIGHT(3, 5), TIMES(INPUT(1, 2, 3, 4), WEIGHT(2, 4, 5)));
    struct tensor *erf = WITH(ADD, CALL(ERF, WITH(DIVIDE, x, variant == 4 ? 1.4F : 1.4142135F)), 1);
    struct tensor *cube = WITH(MULTIPLY, WITH(POWER, x, 3), 0.044715F);
    struct tensor *tanh = CALL(TANH, WITH(MULTIPLY, PAIR(ADD, x, cube), 0.7978846F));
    struct tensor *y = variant == 1   ? PAIR(MULTIPLY, WITH(MULTIPLY, x, 0.5F), erf)
                       : variant == 2 ? PAIR(MULTIPLY, WITH(MULTIPLY, x, 0.5F), WITH(ADD, tanh, 1))
                       : variant == 3 ? PAIR(MULTIPLY, CALL(SIGMOID, x), x)
                                      : WITH(MULTIPLY, PAIR(MULTIPLY, x, erf), 0.5F);
    return PAIR(ADD, y, INPUT(4, 2, 3, 1));
}

static void products_take_bias_activation_and_residual(void **state)
{
    for (uint64_t spelling = 0; spelling < 4; spelling++)
        check(state, activated_product, spelling, "gemm");
    check(state, activated_product, 4, "gemm map"); /* nearly a GELU */
}

static struct tensor *linear(struct rig *rig, struct tensor *x, size_t seed, size_t outputs)
{
    struct matmul matmul = {.linear = {{WEIGHT(seed, outputs, tensor_width(x))}}};
    return PAIR(ADD, graph_matmul(GRAPH, x, &matmul), WEIGHT(seed + 1, outputs));
}

/* How an exporter spells attention. */
enum {
    BATCHED = 1 << 0,
    SCALED_FACTORS = 1 << 1,
    ADDED_MASK = 1 << 2,
    MASKED_FILL = 1 << 3,
    CAUSAL_WHERE = 1 << 4,
    THREE_AXES = 1 << 5, /* the products have sequences and heads in one */
    SPELLINGS = 1 << 6,
    /* These are something else. */
    SMALL_FILL = SPELLINGS,
    ALONG_QUERIES = SPELLINGS << 1,
    WEIGHTS_READ = SPELLINGS << 2,
    ODD_HEADS = SPELLINGS << 3,
};

static struct tensor *heads(struct rig *rig, struct tensor *x, size_t seed, uint64_t spelling)
{
    size_t batch = x->shape.sizes[0], size = spelling & ODD_HEADS ? 4 : 8;
    x = TRANSPOSE(RESHAPE(linear(rig, x, seed, 3 * size), batch, 5, 3, size), 0, 2, 1, 3);
    return spelling & THREE_AXES ? RESHAPE(x, batch * 3, 5, size) : x;
}

static struct tensor *attention(struct rig *rig, uint64_t spelling)
{
    size_t batch = spelling & BATCHED ? 2 : 1;
    struct tensor *input = INPUT(1, batch, 5, 6);
    struct tensor *x =
        graph_norm(GRAPH, input, &(struct norm){NORM_LAYER, 0.01F, WEIGHT(2, 6), NULL}, NULL);
    struct tensor *queries = heads(rig, x, 3, spelling), *keys = heads(rig, x, 5, spelling);
    struct tensor *values = heads(rig, x, 7, spelling);
    keys = spelling & THREE_AXES ? TRANSPOSE(keys, 0, 2, 1) : TRANSPOSE(keys, 0, 1, 3, 2);
    struct tensor *scores = spelling & SCALED_FACTORS
                                ? TIMES(WITH(MULTIPLY, queries, 0.5F), WITH(DIVIDE, keys, 3))
                                : WITH(DIVIDE, TIMES(queries, keys), 4);
    struct shape own = scores->shape;
    scores = RESHAPE(scores, batch, 3, 5, 5);
    struct tensor *lowest = graph_scalar(GRAPH, spelling & SMALL_FILL ? -2 : -FLT_MAX);
    static const uint8_t causal[25] = {1, 0, 0, 0, 0, 1, 1, 0, 0, 0, 1, 1, 1,
                                       0, 0, 1, 1, 1, 1, 0, 1, 1, 1, 1, 1};
    static const uint8_t padding[10] = {0, 0, 0, 1, 1, 1, 1, 1, 1, 1};
    if (spelling & CAUSAL_WHERE)
        scores =
            graph_where(GRAPH, graph_input(GRAPH, TYPE_BOOL, SHAPE(5, 5), causal), scores, lowest);
    if (spelling & ADDED_MASK)
        scores = PAIR(ADD, INPUT(9, batch, 1, 1, 5), scores);
    if (spelling & MASKED_FILL)
        scores = graph_where(GRAPH, graph_input(GRAPH, TYPE_BOOL, SHAPE(batch, 1, 1, 5), padding),
                             lowest, scores);
    scores = graph_softmax(GRAPH, scores, spelling & ALONG_QUERIES ? 2 : 3);
    x = RESHAPE(TIMES(graph_reshape(GRAPH, scores, own), values), batch, 3, 5,
                tensor_width(values));
    x = linear(rig, RESHAPE(TRANSPOSE(x, 0, 2, 1, 3), batch, 5, 3 * tensor_width(x)), 10, 6);
    return PAIR(ADD, x,
                spelling & WEIGHTS_READ ? graph_reduce(GRAPH, REDUCE_MAX, scores, 15, false)
                                        : input);
}

static void attention_is_one_node_in_every_spelling(void **state)
{
    for (uint64_t spelling = 0; spelling < SPELLINGS; spelling++)
        check(state, attention, spelling,
              spelling & (MASKED_FILL | CAUSAL_WHERE) ? "matmul map attention matmul"
                                                      : "matmul attention matmul");
}

static void what_only_resembles_attention_stays(void **state)
{
    check(state, attention, MASKED_FILL | SMALL_FILL, "matmul gemm map softmax gemm map matmul");
    check(state, attention, ALONG_QUERIES, "matmul gemm softmax gemm map matmul");
    check(state, attention, ODD_HEADS | BATCHED, "matmul gemm softmax gemm map matmul");
    check(state, attention, WEIGHTS_READ, "matmul gemm softmax gemm map matmul reduce map");
}

static struct tensor *feed_forward(struct rig *rig, uint64_t variant)
{
    struct tensor *input = INPUT(1, 2, 3, 6);
    struct tensor *x =
        graph_norm(GRAPH, input, &(struct norm){NORM_RMS, 0.01F, WEIGHT(2, 6), NULL}, NULL);
    struct tensor *gate = linear(rig, x, 3, 7);
    x = PAIR(MULTIPLY, linear(rig, x, 5, 7), PAIR(MULTIPLY, gate, CALL(SIGMOID, gate)));
    x = PAIR(ADD, linear(rig, variant == 1 ? PAIR(ADD, x, WEIGHT(9, 7)) : x, 7, 6), input);
    return variant == 2 ? CALL(RELU, x) : x;
}

static void weight_products_take_norm_gate_and_residual(void **state)
{
    check(state, feed_forward, 0, "matmul matmul");
    check(state, feed_forward, 1, "matmul map matmul"); /* no bias follows a gate */
    check(state, feed_forward, 2, "matmul matmul map"); /* nor an activation a residual */
}

static struct tensor *residual_block(struct rig *rig, uint64_t variant)
{
    struct tensor *x = INPUT(1, 2, 3, 7);
    struct tensor *y = graph_pad(GRAPH, WITH(LEAKY_RELU, x, 0.1F), (ptrdiff_t[]){0, 0, 2},
                                 (ptrdiff_t[]){0, 0, 0}, variant ? PAD_EDGE : PAD_CONSTANT, 0);
    y = graph_conv(GRAPH, y, &(struct convolution){.weight = WEIGHT(2, 3, 3, 3)});
    y = PAIR(ADD, graph_fill(GRAPH, TYPE_F32, y->shape, 0), y);
    return CALL(RELU, PAIR(ADD, x, PAIR(ADD, y, WEIGHT(3, 3, 1))));
}

static void convolutions_take_what_surrounds_them(void **state)
{
    check(state, residual_block, 0, "conv");
    check(state, residual_block, 1, "map pad conv");
}

static struct tensor *spelled_norm(struct rig *rig, uint64_t variant)
{
    struct tensor *x = INPUT(1, 2, 3, 6, 6);
    uint32_t axes = variant == 2 ? 4 : 8;
    if (variant != 1)
        x = PAIR(SUBTRACT, x, graph_reduce(GRAPH, REDUCE_MEAN, x, axes, true));
    struct tensor *variance =
        graph_reduce(GRAPH, REDUCE_MEAN, WITH(POWER, x, 2), axes, variant != 3);
    if (variant == 3)
        variance = RESHAPE(variance, 2, 3, 1, 6);
    x = PAIR(DIVIDE, x, CALL(SQRT, WITH(ADD, variance, 0.01F)));
    return PAIR(ADD, PAIR(ADD, PAIR(MULTIPLY, x, WEIGHT(2, 6)), WEIGHT(3, 1, 6)),
                INPUT(4, 2, 3, 6, 6));
}

static void norms_are_recognised_at_any_rank(void **state)
{
    check(state, spelled_norm, 0, "norm");
    check(state, spelled_norm, 1, "norm");
    check(state, spelled_norm, 2, "reduce map map reduce map map"); /* not along rows */
    check(state, spelled_norm, 3, "reduce map map reduce map map"); /* the variances are turned */
}

/* Reads a state, overwrites it, and only then uses what it read. */
static struct tensor *around_a_write(struct rig *rig, uint64_t variant)
{
    (void)variant;
    struct tensor *kept = rig_state(rig, SHAPE(6));
    graph_keep(GRAPH, CALL(ABS, INPUT(1, 6)), kept);
    struct tensor *old = CALL(NEGATE, kept);
    graph_keep(GRAPH, CALL(EXP, CALL(NEGATE, INPUT(2, 6))), kept);
    return PAIR(SUBTRACT, old, kept);
}

static void reads_of_a_state_stay_before_its_writes(void **state)
{
    check(state, around_a_write, 0, "map map map map");
}

#define RANDOM_GRAPHS 1500
#define RANDOM_STEPS 12

struct dice {
    uint64_t state;
    struct tensor *made[RANDOM_STEPS + 1];
    size_t count;
};

static size_t roll(struct dice *dice, size_t sides)
{
    return random_next(&dice->state) % sides;
}

static struct tensor *random_view(struct rig *rig, struct dice *dice, struct tensor *x)
{
    struct shape shape = x->shape;
    size_t a = roll(dice, 4), b = roll(dice, 4), order[4] = {0, 1, 2, 3};
    struct range ranges[4];
    switch (roll(dice, 4)) {
    case 0:
        order[a] = b;
        order[b] = a;
        return graph_transpose(GRAPH, x, order);
    case 1: {
        size_t moved = shape.sizes[a] % 2 ? shape.sizes[a] : 2;
        shape.sizes[a] /= moved;
        shape.sizes[b] *= moved;
        return graph_reshape(GRAPH, x, shape);
    }
    case 2:
        for (size_t axis = 0; axis < 4; axis++)
            ranges[axis] = (struct range){0, shape.sizes[axis], 1};
        ranges[a] = b == 0 ? (struct range){shape.sizes[a] - 1, shape.sizes[a], -1}
                           : (struct range){(b - 1) % shape.sizes[a], 0, 1 + (ptrdiff_t)b % 2};
        if (b > 0)
            ranges[a].count = divide_up(shape.sizes[a] - ranges[a].start, 1 + b % 2);
        return graph_slice(GRAPH, x, ranges);
    default:
        return graph_tile(GRAPH, x, (size_t[]){1, 1 + (a == 1), 1 + (a == 2), 1 + (a == 3)});
    }
}

/* An earlier tensor of the same size, or a new one that broadcasts. */
static struct tensor *random_partner(struct rig *rig, struct dice *dice, const struct tensor *x)
{
    struct tensor *earlier = dice->made[roll(dice, dice->count)];
    if (shape_count(&earlier->shape) == shape_count(&x->shape) && roll(dice, 2))
        return graph_reshape(GRAPH, earlier, x->shape);
    struct shape shape = x->shape;
    for (size_t axis = 0; axis < 4; axis++)
        shape.sizes[axis] = roll(dice, 2) ? shape.sizes[axis] : 1;
    return rig_weight(rig, roll(dice, 99), shape);
}

static struct tensor *random_step(struct rig *rig, struct dice *dice, struct tensor *x)
{
    const size_t *sizes = x->shape.sizes;
    switch (roll(dice, 10)) {
    case 0:
        return roll(dice, 2) ? CALL(TANH, x) : WITH(LEAKY_RELU, x, 0.25F);
    case 1:
        return graph_binary(GRAPH, (enum function)(FUNCTION_ADD + roll(dice, 3)),
                            graph_fill(GRAPH, TYPE_F32, x->shape, roll(dice, 2) ? 0.5F : 0), x);
    case 2:
    case 3:
        return PAIR(ADD, x, random_partner(rig, dice, x));
    case 4:
        return PAIR(MAX, random_partner(rig, dice, x), x);
    case 5:
        if (roll(dice, 2))
            return linear(rig, x, roll(dice, 99), roll(dice, 2) ? sizes[3] : 4);
        return roll(dice, 2) ? TIMES(x, WEIGHT(7, sizes[3], 4))
                             : TIMES(INPUT(8, sizes[0], sizes[1], 2, sizes[2]), x);
    case 6:
        x = graph_pad(GRAPH, x, (ptrdiff_t[]){0, 0, (ptrdiff_t)roll(dice, 2), 1}, (ptrdiff_t[4]){0},
                      PAD_CONSTANT, 0);
        return graph_conv(GRAPH, x, &(struct convolution){.weight = WEIGHT(9, 2, sizes[1], 1, 2)});
    default:
        return random_view(rig, dice, x);
    }
}

static struct tensor *random_graph(struct rig *rig, uint64_t seed)
{
    struct dice dice = {seed, {INPUT(1, 2, 3, 4, 6)}, 1};
    for (; dice.count <= RANDOM_STEPS; dice.count++)
        dice.made[dice.count] = random_step(rig, &dice, dice.made[dice.count - 1]);
    return dice.made[RANDOM_STEPS];
}

static void random_graphs_keep_their_results(void **state)
{
    char ops[256];
    for (uint64_t seed = 0; seed < RANDOM_GRAPHS; seed++)
        compare_fused(*state, random_graph, seed, ops, sizeof ops);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(joins_chains_and_views),
        TEST(products_take_bias_activation_and_residual),
        TEST(attention_is_one_node_in_every_spelling),
        TEST(what_only_resembles_attention_stays),
        TEST(weight_products_take_norm_gate_and_residual),
        TEST(convolutions_take_what_surrounds_them),
        TEST(norms_are_recognised_at_any_rank),
        TEST(reads_of_a_state_stay_before_its_writes),
        TEST(random_graphs_keep_their_results),
    };
    return check_on_host(tests, COUNT_OF(tests));
}
