/* The array ops against PyTorch and NumPy: on the references and the CPU backend, or on the OpenCL
 * platform that the argument names. */
#include "tests/graph/values.h"

#include <math.h>
#include <string.h>

#include "tests/graph/array_expected.inc"

#define X INPUT(1, 2, 3, 4)
#define LONGS(shape, ...) graph_input(GRAPH, TYPE_I64, shape, (int64_t[]){__VA_ARGS__})
#define INTS(shape, ...) graph_input(GRAPH, TYPE_I32, shape, (int32_t[]){__VA_ARGS__})
#define EXPECT_VALUES(result, ...)                                                                 \
    expect(rig, result, (double[]){__VA_ARGS__}, COUNT_OF(((double[]){__VA_ARGS__})))

static const float special[] = {-1.5F, -0.5F, 0, 0.75F, 2.5F, INFINITY, -INFINITY, NAN};
static const float other[] = {2, -0.5F, 0, NAN, -1.25F, 3, 0.5F, 1};

static void functions_treat_nan_and_infinity_as_numpy_does(void **state)
{
    struct rig *rig = *state;
    const size_t count = COUNT_OF(special);
    assert_int_equal(COUNT_OF(expected_unary), FUNCTION_ADD * count);
    assert_int_equal(COUNT_OF(expected_binary), (FUNCTION_WHERE - FUNCTION_ADD) * count);
    for (enum function function = 0; function < FUNCTION_WHERE; function++) {
        struct tensor *x = graph_input(GRAPH, TYPE_F32, SHAPE(count), special);
        struct tensor *y = graph_input(GRAPH, TYPE_F32, SHAPE(count), other);
        bool unary = function < FUNCTION_ADD;
        y = unary ? graph_unary(GRAPH, function, x) : graph_binary(GRAPH, function, x, y);
        expect(rig, graph_convert(GRAPH, y, TYPE_F32),
               unary ? expected_unary + function * count
                     : expected_binary + (function - FUNCTION_ADD) * count,
               count);
    }
}

static void chooses_and_clips(void **state)
{
    struct rig *rig = *state;
    struct tensor *positive =
        graph_binary(GRAPH, FUNCTION_GREATER, INPUT(2, 3, 1), graph_scalar(GRAPH, 0));
    EXPECT(where, graph_clip(GRAPH, graph_where(GRAPH, positive, X, WEIGHT(3, 4)),
                             graph_scalar(GRAPH, -0.5F), graph_scalar(GRAPH, 0.25F)));
}

static void copies_views(void **state)
{
    struct rig *rig = *state;
    EXPECT(transposed, graph_transpose(GRAPH, X, (size_t[]){2, 0, 1}));
    EXPECT(sliced, graph_slice(GRAPH, X, (struct range[]){{1, 1, 1}, {0, 2, 2}, {3, 2, -2}}));
    EXPECT(expanded, graph_expand(GRAPH, INPUT(1, 3, 1), SHAPE(2, 1, 2)));
    EXPECT(tiled, graph_tile(GRAPH, INPUT(1, 2, 2), (size_t[]){2, 3}));
}

static void joins_and_pads(void **state)
{
    struct rig *rig = *state;
    struct tensor *parts[8];
    for (size_t seed = 1; seed <= COUNT_OF(parts); seed++)
        parts[seed - 1] = INPUT(seed, 2, seed % 3);
    EXPECT(joined, graph_concat(GRAPH, parts, COUNT_OF(parts), 1));
    for (enum pad_mode mode = 0; mode <= PAD_WRAP; mode++)
        parts[mode] =
            graph_pad(GRAPH, INPUT(1, 2, 4), (ptrdiff_t[]){1, -1}, (ptrdiff_t[]){0, 5}, mode, 9);
    EXPECT(padded, graph_concat(GRAPH, parts, PAD_WRAP + 1, 0));
}

static void takes_and_scatters(void **state)
{
    struct rig *rig = *state;
    EXPECT(taken, graph_take(GRAPH, WEIGHT(1, 2, 3, 4), INTS(SHAPE(2, 2), 2, -3, 1, 1), 1));
    EXPECT(taken_once,
           graph_take(GRAPH, X, graph_constant(GRAPH, TYPE_I64, SHAPE(1), &(int64_t){-1}), 1));
    EXPECT(taken_elements,
           graph_take_elements(GRAPH, X, LONGS(SHAPE(2, 1, 3), 2, 0, 1, 1, 1, 2), 1));
    EXPECT(taken_rows, graph_take_nd(GRAPH, X, LONGS(SHAPE(2, 2), 1, -1, 0, 1), 0));
    EXPECT(taken_in_batches, graph_take_nd(GRAPH, X, LONGS(SHAPE(2, 1), 1, -1), 1));
    EXPECT(scattered_elements,
           graph_scatter_elements(GRAPH, X, INTS(SHAPE(2, 1, 3), 2, 0, 1, 1, 1, 2),
                                  INPUT(2, 2, 1, 3), 1));
    EXPECT(scattered_rows,
           graph_scatter_nd(GRAPH, X, LONGS(SHAPE(2, 2), 1, -1, 0, 1), INPUT(2, 2, 4)));
}

static void wild_indices_stay_inside(void **state)
{
    struct rig *rig = *state;
    const int64_t wild[] = {INT64_MAX, INT64_MIN, 3, -4, (1LL << 32) + 1, -2};
    EXPECT_VALUES(graph_take(GRAPH, graph_input(GRAPH, TYPE_F32, SHAPE(3), special),
                             graph_input(GRAPH, TYPE_I64, SHAPE(6), wild), 0),
                  0, -1.5, 0, -1.5, 0, -0.5);
    EXPECT_VALUES(graph_scatter_elements(GRAPH, graph_input(GRAPH, TYPE_F32, SHAPE(3), special),
                                         graph_input(GRAPH, TYPE_I64, SHAPE(6), wild),
                                         graph_input(GRAPH, TYPE_F32, SHAPE(6), other), 0),
                  -1.5, 3, 0);
}

static void large_integers_move_exactly(void **state)
{
    struct rig *rig = *state;
    const int64_t values[] = {INT64_MAX, -1, (1LL << 53) + 1, INT64_MIN + 1};
    struct tensor *x = graph_input(GRAPH, TYPE_I64, SHAPE(2, 2), values);
    x = graph_narrow(GRAPH, graph_transpose(GRAPH, x, (size_t[]){1, 0}), 0, 0, 1);
    int64_t out[2];
    compute(rig, x, out, sizeof out);
    assert_true(out[0] == values[0] && out[1] == values[2]);
}

static void reduces(void **state)
{
    struct rig *rig = *state;
    struct tensor *parts[REDUCE_ARG_MAX];
    for (enum reduction reduction = 0; reduction < REDUCE_ARG_MAX; reduction++)
        parts[reduction] = graph_reduce(GRAPH, reduction, X, 1 | 4, false);
    EXPECT(reduced, graph_concat(GRAPH, parts, COUNT_OF(parts), 0));
    const float ties[] = {1, 3, 3, 1, 2, NAN, 0, NAN};
    for (size_t index = 0; index < 4; index++)
        parts[index] = graph_reduce(GRAPH, (enum reduction)(REDUCE_ARG_MAX + index),
                                    graph_input(GRAPH, TYPE_F32, SHAPE(2, 4), ties), 2, false);
    EXPECT(places, graph_convert(GRAPH, graph_concat(GRAPH, parts, 4, 0), TYPE_F32));
}

static void works_along_an_axis(void **state)
{
    struct rig *rig = *state;
    EXPECT(softmax,
           graph_softmax(GRAPH, graph_binary(GRAPH, FUNCTION_MULTIPLY, X, graph_scalar(GRAPH, 30)),
                         1));
    EXPECT(log_softmax, graph_log_softmax(GRAPH, X, 2));
    EXPECT(sums, graph_cumulative_sum(GRAPH, X, 1, false, false));
    EXPECT(sums_after, graph_cumulative_sum(GRAPH, X, 2, true, true));
}

static void draws_from_its_seed(void **state)
{
    struct rig *rig = *state;
    enum {
        COUNT = 40000
    };
    int32_t seed[2] = {0, 0};
    float *uniform = rig_values(rig, 0, COUNT), *normal = rig_values(rig, 0, COUNT);
    struct tensor *input = graph_input(GRAPH, TYPE_I32, SHAPE(2), seed);
    graph_output(GRAPH, graph_random(GRAPH, RANDOM_UNIFORM, SHAPE(COUNT), input, 0), uniform);
    graph_output(GRAPH, graph_random(GRAPH, RANDOM_NORMAL, SHAPE(COUNT), input, 1), normal);
    struct plan *plan = rig_plan(rig);
    rig_run(rig, plan);
    /* Threefry's published answer for a zero key and counter begins with 0x6b200159. */
    assert_true(uniform[0] == 0x6b2001p-24F);
    double mean = 0, variance = 0, within_one = 0, covariance = 0;
    for (size_t i = 0; i < COUNT; i++) {
        assert_true(uniform[i] >= 0 && uniform[i] < 1);
        mean += normal[i] / (double)COUNT;
        variance += normal[i] * normal[i] / (double)COUNT;
        within_one += (fabsf(normal[i]) < 1) / (double)COUNT;
        covariance += (uniform[i] - 0.5) * fabsf(normal[i]) / COUNT;
    }
    /* Four standard errors each. */
    assert_true(fabs(mean) < 0.02 && fabs(variance - 1) < 0.029);
    assert_true(fabs(within_one - 0.6827) < 0.0094 && fabs(covariance) < 0.006);
    seed[1] = 1;
    rig_run(rig, plan);
    assert_true(uniform[0] != 0x6b2001p-24F);
}

static void empty_tensors_need_no_nodes(void **state)
{
    struct rig *rig = *state;
    struct tensor *empty = graph_unary(GRAPH, FUNCTION_EXP, INPUT(1, 2, 0));
    empty = graph_softmax(GRAPH, graph_transpose(GRAPH, empty, (size_t[]){1, 0}), 0);
    empty = graph_take(GRAPH, INPUT(1, 3), graph_convert(GRAPH, empty, TYPE_I64), 0);
    require(empty);
    assert_true(shape_equal(&empty->shape, &SHAPE(0, 2)));
    assert_int_equal(rig->graph.node_count, 0);
    float untouched = 5;
    compute(rig, empty, &untouched, 0);
    assert_true(untouched == 5);
    EXPECT_VALUES(graph_reduce(GRAPH, REDUCE_PRODUCT, INPUT(1, 2, 0), 2, false), 1, 1);
    EXPECT_VALUES(graph_reduce(GRAPH, REDUCE_MAX, INPUT(1, 0, 1), 1, true), -INFINITY);
    EXPECT_VALUES(
        graph_pad(GRAPH, INPUT(1, 0), (ptrdiff_t[]){1}, (ptrdiff_t[]){1}, PAD_CONSTANT, 7), 7, 7);
}

static void aliases_are_output_and_kept(void **state)
{
    struct rig *rig = *state;
    struct tensor *kept = rig_state(rig, SHAPE(4, 6));
    struct tensor *y =
        graph_transpose(GRAPH, graph_reshape(GRAPH, INPUT(1, 24), SHAPE(6, 4)), (size_t[]){1, 0});
    struct tensor *flat = graph_reshape(GRAPH, y, SHAPE(24));
    assert_int_equal(rig->graph.node_count, 1);
    graph_keep(GRAPH, graph_reshape(GRAPH, flat, kept->shape), kept);
    EXPECT(transposed, graph_reshape(GRAPH, graph_fresh(GRAPH, flat), SHAPE(2, 12)));
    EXPECT(transposed, graph_fresh(GRAPH, graph_reshape(GRAPH, kept, SHAPE(4, 2, 3))));
}

static void check_refusal(struct rig *rig, const struct tensor *result, const char *why)
{
    assert_null(result);
    if (!strstr(rig->graph.error.why, why))
        fail_msg("\"%s\" does not say \"%s\"", rig->graph.error.why, why);
    graph_free(GRAPH);
}

static void misfits_are_refused(void **state)
{
    struct rig *rig = *state;
    const ptrdiff_t none[3] = {0};
    check_refusal(rig, graph_binary(GRAPH, FUNCTION_ADD, X, INPUT(2, 3)), "broadcast");
    check_refusal(rig, graph_unary(GRAPH, FUNCTION_ADD, X), "operands");
    check_refusal(rig, graph_unary(GRAPH, FUNCTION_EXP, NULL), "missing");
    check_refusal(rig, graph_reshape(GRAPH, X, SHAPE(25)), "number of values");
    check_refusal(rig, graph_transpose(GRAPH, X, (size_t[]){0, 1, 1}), "each axis once");
    check_refusal(rig, graph_narrow(GRAPH, X, 2, 3, 2), "leaves");
    check_refusal(rig, graph_slice(GRAPH, INPUT(1, 4), &(struct range){3, 3, PTRDIFF_MIN}),
                  "leaves");
    check_refusal(rig, graph_tile(GRAPH, X, (size_t[]){SIZE_MAX / 3, 1, 1}), "too large");
    check_refusal(rig, graph_concat(GRAPH, (struct tensor *[]){X, INPUT(1, 2, 2, 4)}, 2, 0),
                  "differ");
    check_refusal(rig, graph_pad(GRAPH, X, none, (ptrdiff_t[]){-3, 0, 0}, PAD_EDGE, 0), "cropped");
    check_refusal(rig, graph_take(GRAPH, X, X, 0), "not integers");
    check_refusal(rig, graph_take(GRAPH, INPUT(1, 0), INTS(SHAPE(1), 0), 0), "empty");
    check_refusal(rig, graph_take_nd(GRAPH, X, INTS(SHAPE(4), 0, 0, 0, 0), 0), "do not match");
    check_refusal(rig, graph_scatter_nd(GRAPH, X, INTS(SHAPE(1), 0), X), "updates");
    check_refusal(rig, graph_reduce(GRAPH, REDUCE_ARG_MAX, X, 3, true), "one axis");
    check_refusal(rig, graph_softmax(GRAPH, X, 3), "no such axis");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(functions_treat_nan_and_infinity_as_numpy_does),
        TEST(chooses_and_clips),
        TEST(copies_views),
        TEST(joins_and_pads),
        TEST(takes_and_scatters),
        TEST(wild_indices_stay_inside),
        TEST(large_integers_move_exactly),
        TEST(reduces),
        TEST(works_along_an_axis),
        TEST(draws_from_its_seed),
        TEST(empty_tensors_need_no_nodes),
        TEST(aliases_are_output_and_kept),
        TEST(misfits_are_refused),
    };
    return argc > 1 ? check_on_platform(argv[1], tests, COUNT_OF(tests))
                    : check_on_host(tests, COUNT_OF(tests));
}
