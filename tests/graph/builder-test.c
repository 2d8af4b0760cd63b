/* What graphs refuse, and how the first refusal is kept. */
#include "graph/example.h"
#include "runtime/plan.h"
#include "tests/support/unit.h"

#include <string.h>

static struct graph graph;

#define INPUT(type, ...) graph_input(&graph, type, SHAPE(__VA_ARGS__), NULL)
#define REALS(...) INPUT(TYPE_F32, __VA_ARGS__)
#define BATCH(rows) INPUT(TYPE_I32, rows, BATCH_COLUMNS)
#define TENSOR(its_kind, its_type, ...)                                                            \
    (&(struct tensor){.kind = (its_kind), .type = (its_type), .shape = SHAPE(__VA_ARGS__)})
#define WEIGHT(...) TENSOR(TENSOR_WEIGHT, TYPE_F32, __VA_ARGS__)
#define STATE(...) TENSOR(TENSOR_STATE, TYPE_F32, __VA_ARGS__)

static void expect_refusal(const struct tensor *result, const char *what, const char *why)
{
    clinfer_error error = graph.error;
    graph_free(&graph);
    assert_null(result);
    assert_int_equal(error.status, CLINFER_ERROR_INPUT);
    assert_string_equal(error.what, what);
    if (!strstr(error.why, why))
        fail_msg("'%s' does not say '%s'", error.why, why);
}

static void the_first_error_is_latched_until_planning(void **state)
{
    (void)state;
    struct tensor *x = graph_add(&graph, REALS(2, 3), REALS(2, 4));
    assert_null(x);
    assert_null(REALS(2));
    assert_null(graph_matmul(&graph, x, &(struct matmul){.linear = {{WEIGHT(3, 3)}}}));
    assert_null(graph_convert(&graph, x, TYPE_I32));
    assert_null(graph_route(&graph, x, &(struct routing){.used = 1}, NULL, NULL).weights);
    assert_null(graph_self_attention(&graph, x, &(struct self_attention){0}));
    assert_null(graph_keep(&graph, x, STATE(2, 3)));
    graph_output(&graph, x, &graph);
    assert_int_equal(graph.node_count, 0);

    struct scheduler *scheduler;
    struct plan *plan;
    clinfer_error error;
    require_ok(scheduler_create(&(struct scheduler_options){0}, &scheduler, &error), &error);
    assert_int_equal(plan_create(scheduler, &graph, &plan, &error), CLINFER_ERROR_INPUT);
    assert_null(plan);
    assert_string_equal(error.what, "map");
    assert_int_equal(graph.error.status, CLINFER_OK);
    scheduler_free(scheduler);
}

static void impossible_tensors_are_refused(void **state)
{
    (void)state;
    expect_refusal(graph_mix(&graph, REALS(2, 0), (struct route){NULL, REALS(1)}, NULL, NULL),
                   "mix", "empty");
    expect_refusal(REALS(SIZE_MAX / 2, 3), "graph", "too large");
    expect_refusal(graph_add(&graph, REALS(SIZE_MAX / 8, 1), REALS(3)), "graph", "too large");
    expect_refusal(graph_add(&graph, REALS(2), NULL), "map", "missing");
    expect_refusal(graph_convert(&graph, NULL, TYPE_I32), "cast", "missing");
    expect_refusal(graph_mix(&graph, REALS(1), (struct route){NULL, WEIGHT(0)}, NULL, NULL), "mix",
                   "empty");
    expect_refusal(
        graph_matmul(&graph, REALS(1, 48),
                     &(struct matmul){.linear = {{TENSOR(TENSOR_WEIGHT, TYPE_Q4_0, 2, 48)}}}),
        "matmul", "whole number of blocks");
    struct tensor *deep = WEIGHT(1, 1, 1, 1, 1, 1, 1, 1);
    deep->shape.rank++;
    expect_refusal(graph_add(&graph, REALS(1), deep), "map", "too large");
}

static void mismatched_operands_are_refused(void **state)
{
    (void)state;
    expect_refusal(graph_multiply(&graph, REALS(2), INPUT(TYPE_F16, 2)), "map", "not f32");
    expect_refusal(graph_convert(&graph, REALS(2), TYPE_F16), "cast", "only f32");
    expect_refusal(graph_gather(&graph, WEIGHT(4, 4), BATCH(2), BATCH_TOKEN, 3, 1), "gather",
                   "fewer rows");
    expect_refusal(graph_norm(&graph, REALS(2, 8), &(struct norm){.weight = WEIGHT(3)}, NULL),
                   "norm", "multiple");
    expect_refusal(graph_matmul(&graph, REALS(2, 8), &(struct matmul){.linear = {{WEIGHT(4, 7)}}}),
                   "matmul", "differ");
    expect_refusal(
        graph_matmul(&graph, REALS(2, 8), &(struct matmul){.linear = {{INPUT(TYPE_F16, 4, 8)}}}),
        "matmul", "type");
    expect_refusal(graph_matmul(&graph, REALS(2, 8),
                                &(struct matmul){.linear = {{WEIGHT(3, 4, 8)}},
                                                 .experts = INPUT(TYPE_I32, 3, 1)}),
                   "matmul", "experts");
    expect_refusal(
        graph_route(&graph, REALS(2, 4), &(struct routing){.used = 5}, NULL, NULL).experts, "route",
        "more experts");
    expect_refusal(graph_mix(&graph, REALS(2, 3, 8), (struct route){NULL, REALS(2, 2)}, NULL, NULL),
                   "mix", "do not match");
    struct matmul biased = {.linear = {{WEIGHT(4, 8), WEIGHT(5)}}};
    expect_refusal(graph_matmul(&graph, REALS(2, 8), &biased), "matmul", "bias");
    struct matmul joined = {.linear = {{WEIGHT(4, 8)}}, .residual = REALS(1, 4)};
    expect_refusal(graph_matmul(&graph, REALS(2, 8), &joined), "matmul", "residual");
    struct matmul gated = {.linear = {{WEIGHT(4, 8)}, {WEIGHT(5, 8)}}, .gated = true};
    expect_refusal(graph_matmul(&graph, REALS(2, 8), &gated), "matmul", "differ");
}

static struct tensor *attend(struct self_attention attention, size_t batch_rows)
{
    attention.paged.batch = attention.paged.parts[0].batch = BATCH(batch_rows);
    attention.paged.parts[0].pages = INPUT(TYPE_I32, 2, 1);
    return graph_self_attention(&graph, REALS(2, 8), &attention);
}

static void mismatched_attention_is_refused(void **state)
{
    (void)state;
    const struct self_attention good = {.query = {WEIGHT(8, 8)},
                                        .key = {WEIGHT(4, 8)},
                                        .value = {WEIGHT(4, 8)},
                                        .key_cache = STATE(1, 8, 4),
                                        .value_cache = STATE(1, 8, 4),
                                        .head_size = 4,
                                        .paged.parts[0].span = 6};
    assert_non_null(attend(good, 2));
    expect_refusal(attend(good, 3), "qkv", "number of rows");
    struct self_attention bad[] = {good, good, good, good, good};
    bad[0].head_size = 3;
    expect_refusal(attend(bad[0], 2), "qkv", "whole number of heads");
    bad[1].paged.parts[0].span = 9;
    expect_refusal(attend(bad[1], 2), "attention", "span");
    bad[2].rope = WEIGHT(6, 3, 2);
    expect_refusal(attend(bad[2], 2), "qkv", "rotation table");
    bad[3].value_cache = STATE(1, 5, 4);
    expect_refusal(attend(bad[3], 2), "qkv", "caches");
    bad[4].key_cache = TENSOR(TENSOR_STATE, TYPE_Q8_0, 1, 8, 4);
    expect_refusal(attend(bad[4], 2), "qkv", "caches");
}

static struct tensor *sum(void)
{
    return graph_add(&graph, REALS(2), REALS(2));
}

static void impossible_products_are_refused(void **state)
{
    (void)state;
    struct product_options plain = {.alpha = 1, .beta = 1};
    expect_refusal(graph_product(&graph, REALS(2, 3), REALS(4, 2), &plain), "gemm", "do not match");
    struct product_options added = {.alpha = 1, .beta = 1, .epilogue.residual = REALS(3)};
    expect_refusal(graph_product(&graph, REALS(2, 1, 2, 3, 3), REALS(2, 2, 3, 3), &added), "gemm",
                   "more than two ways");
    plain.epilogue.residual = WEIGHT(3);
    expect_refusal(graph_product(&graph, REALS(3, 3), REALS(3, 2), &plain), "gemm", "residual");

    struct matrix_view square = view_of_rows(2, 2);
    const struct gemm sound = {
        .a = WEIGHT(4),
        .b = STATE(4),
        .params = {.m = 2, .n = 2, .k = 2, .a = square, .b = square, .out = square},
        .shape = SHAPE(4)};
    struct gemm gemm = sound;
    gemm.params.a.offset = 1;
    expect_refusal(graph_gemm(&graph, &gemm), "gemm", "beyond its tensor");
    gemm = sound;
    gemm.params.out.row = 1;
    expect_refusal(graph_gemm(&graph, &gemm), "gemm", "overlap");
    gemm = sound;
    gemm.shape = SHAPE(5);
    expect_refusal(graph_gemm(&graph, &gemm), "gemm", "does not fill");
    gemm.into = gemm.b;
    expect_refusal(graph_gemm(&graph, &gemm), "gemm", "also an operand");
}

static void impossible_windows_are_refused(void **state)
{
    (void)state;
    struct convolution convolution = {.weight = WEIGHT(4, 2, 3)};
    expect_refusal(graph_conv(&graph, REALS(1, 3, 9), &convolution), "conv", "channels");
    expect_refusal(graph_conv(&graph, REALS(1, 2, 2), &convolution), "conv", "does not fit");
    expect_refusal(graph_conv(&graph, REALS(2, 9), &convolution), "conv", "axes");
    convolution.epilogue.bias = WEIGHT(2);
    expect_refusal(graph_conv(&graph, REALS(1, 2, 9), &convolution), "conv", "bias");
    struct pooling pooling = {.axes = {{.size = 2, .before = UINT32_MAX}}};
    expect_refusal(graph_pool(&graph, REALS(1, 2, 9), &pooling), "pool", "does not fit");
}

static void outputs_that_would_stay_unwritten_are_refused(void **state)
{
    (void)state;
    float first[2], second[2];
    graph_output(&graph, REALS(2), first);
    expect_refusal(NULL, "graph", "result of an op");
    struct tensor *x = sum();
    graph_output(&graph, x, first);
    graph_output(&graph, x, second);
    expect_refusal(NULL, "graph", "only once");
    x = sum();
    graph_keep(&graph, x, STATE(2));
    graph_output(&graph, x, first);
    expect_refusal(NULL, "graph", "result of an op");
}

static void keeping_that_would_corrupt_values_is_refused(void **state)
{
    (void)state;
    struct tensor *kept = STATE(2);
    expect_refusal(graph_keep(&graph, sum(), STATE(3)), "graph", "a state like it");
    expect_refusal(graph_keep(&graph, graph_add(&graph, kept, kept), kept), "graph", "in use");
    struct tensor *x = sum();
    graph_add(&graph, x, kept);
    expect_refusal(graph_keep(&graph, x, kept), "graph", "in use");
    x = graph_add(&graph, graph_add(&graph, kept, kept), REALS(2));
    assert_ptr_equal(graph_keep(&graph, x, kept), kept);
    expect_refusal(graph_add(&graph, x, x), "map", "missing");
}

static void costs_count_what_is_read(void **state)
{
    (void)state;
    struct tensor *gate = WEIGHT(5, 6, 8), *up = WEIGHT(5, 6, 8);
    graph_matmul(&graph, REALS(1, 8),
                 &(struct matmul){
                     .linear = {{gate}, {up}}, .gated = true, .experts = INPUT(TYPE_I32, 1, 2)});
    require_ok(graph.error.status, &graph.error);
    struct cost product = node_cost(&graph.nodes[0]);
    graph_free(&graph);
    /* Two of the five experts, in each of two weights; then X, the choices and the result. */
    assert_int_equal(product.multiplications, 2 * 2 * 6 * 8);
    assert_int_equal(product.bytes, 4 * (2 * 2 * 6 * 8 + 8 + 2 + 2 * 6));
}

static void every_op_has_a_name_and_a_definition(void **state)
{
    (void)state;
    for (enum op op = 0; op < OP_COUNT; op++) {
        const struct op_traits *traits = op_traits(op);
        assert_int_equal(op_from_name(traits->name), op);
        assert_true(traits->reference || traits->decompose);
        assert_true(traits->example && traits->form_count > 0);
        for (size_t index = 0; index < traits->form_count; index++)
            assert_int_equal(traits->forms[index].op, op);
    }
    assert_int_equal(op_from_name("matmu"), OP_COUNT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_error_is_latched_until_planning),
        cmocka_unit_test(impossible_tensors_are_refused),
        cmocka_unit_test(mismatched_operands_are_refused),
        cmocka_unit_test(mismatched_attention_is_refused),
        cmocka_unit_test(impossible_products_are_refused),
        cmocka_unit_test(impossible_windows_are_refused),
        cmocka_unit_test(outputs_that_would_stay_unwritten_are_refused),
        cmocka_unit_test(keeping_that_would_corrupt_values_is_refused),
        cmocka_unit_test(costs_count_what_is_read),
        cmocka_unit_test(every_op_has_a_name_and_a_definition),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
