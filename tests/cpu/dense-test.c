/* Products, convolutions and pooling of random shapes, at every level, against the references. */
#include "backend/cpu/cpu.h"
#include "base/random.h"
#include "graph/example.h"
#include "tests/support/unit.h"

#include <math.h>
#include <string.h>

#define ROUNDS 120

struct draw {
    struct graph graph;
    uint64_t seed;
};

static uint32_t between(struct draw *draw, uint32_t least, uint32_t most)
{
    return least + (uint32_t)(random_next(&draw->seed) % (most - least + 1));
}

/* In an allocation of its own, so that the sanitizers see any read outside it. */
static struct tensor *random_tensor(struct draw *draw, struct shape shape)
{
    struct tensor *tensor = malloc(sizeof *tensor);
    float *values = malloc(size_max(shape_count(&shape), 1) * sizeof *values);
    require(tensor && values);
    for (size_t i = 0; i < shape_count(&shape); i++)
        values[i] = (float)between(draw, 0, 2000) / 1000 - 1;
    *tensor = tensor_weight(TYPE_F32, shape, values, false);
    if (between(draw, 0, 2) == 0)
        tensor->kind = TENSOR_INPUT;
    return tensor;
}

/* Runs twice, since the second run uses the weights that the first rearranged. */
static void compute(const struct node *node, struct cpu_options options, float *result)
{
    clinfer_error error;
    struct backend *cpu;
    struct binding binding = {0};
    struct step *step;
    size_t size = tensor_bytes(node->out[0]);
    require_ok(cpu_backend_create(&options, &cpu, &error), &error);
    for (size_t port = 0; port < PORT_COUNT; port++)
        if (node->in[port])
            require_ok(cpu->calls->upload(cpu, node->in[port], &binding.in[port], &error), &error);
    require_ok(cpu->calls->allocate(cpu, size, &binding.out[0], &error), &error);
    require_ok(cpu->calls->prepare(cpu, node, &binding, &step, &error), &error);
    for (int run = 0; run < 2; run++) {
        memset(result, 0xff, size);
        require_ok(cpu->calls->write(cpu, binding.out[0], 0, result, size, &error), &error);
        require_ok(cpu->calls->run(cpu, step, &error), &error);
    }
    require_ok(cpu->calls->read(cpu, binding.out[0], 0, result, size, &error), &error);
    cpu->calls->discard(cpu, step);
    for (size_t index = 0; index < NODE_TENSORS; index++)
        backend_release(cpu, *binding_at(&binding, index));
    backend_free(cpu);
}

static void check_last_node(struct draw *draw, int round)
{
    if (draw->graph.error.status != CLINFER_OK)
        fail_msg("round %d: %s", round, draw->graph.error.why);
    const struct node *node = &draw->graph.nodes[draw->graph.node_count - 1];
    size_t count = shape_count(&node->out[0]->shape);
    run_reference(&draw->graph, node);
    const float *expected = node->out[0]->data;
    float *alone = graph_allocate(&draw->graph, 2 * count, sizeof *alone);
    require(expected && alone);
    float *together = alone + count;
    for (enum cpu_level level = CPU_LEVEL_PLAIN; level < CPU_LEVEL_COUNT; level++) {
        if (!cpu_level_available(level))
            continue;
        compute(node, (struct cpu_options){.threads = 1, .level = level}, alone);
        compute(node, (struct cpu_options){.threads = 3, .level = level}, together);
        assert_memory_equal(alone, together, count * sizeof *alone);
        for (size_t i = 0; i < count; i++)
            if (alone[i] != expected[i] && !(fabsf(alone[i] - expected[i]) < 5e-5F))
                fail_msg("round %d, %s: value %zu is %g, not %g", round, cpu_level_name(level), i,
                         (double)alone[i], (double)expected[i]);
    }
    for (size_t port = 0; port < PORT_COUNT; port++) {
        if (node->in[port])
            free((void *)node->in[port]->data);
        free(node->in[port]);
    }
    graph_free(&draw->graph);
}

static struct epilogue random_epilogue(struct draw *draw, size_t biases, struct shape residual)
{
    static const enum activation activations[] = {ACTIVATION_NONE, ACTIVATION_RELU, ACTIVATION_GELU,
                                                  ACTIVATION_LEAKY_RELU};
    struct epilogue epilogue = {.activation = activations[between(draw, 0, 3)], .slope = 0.1F};
    if (between(draw, 0, 1))
        epilogue.bias = random_tensor(draw, SHAPE(biases));
    if (between(draw, 0, 1)) {
        epilogue.residual = random_tensor(draw, residual);
        epilogue.residual_first = between(draw, 0, 1);
    }
    return epilogue;
}

static void products(void **state)
{
    (void)state;
    struct draw draw = {.seed = 1};
    for (int round = 0; round < ROUNDS; round++) {
        size_t m = between(&draw, 1, round % 20 ? 30 : 600), n = between(&draw, 1, 150);
        size_t k = between(&draw, 1, round % 4 == 1 ? 300 : 20), batch = between(&draw, 1, 2);
        size_t b_batch = between(&draw, 1, (uint32_t)batch);
        struct product_options product = {
            .transpose_a = round & 2, .transpose_b = round & 4, .alpha = 0.5F, .beta = -2};
        product.epilogue = random_epilogue(&draw, n, SHAPE(m, round % 3 ? n : 1));
        struct tensor *a =
            random_tensor(&draw, product.transpose_a ? SHAPE(batch, k, m) : SHAPE(batch, m, k));
        struct tensor *b =
            random_tensor(&draw, product.transpose_b ? SHAPE(b_batch, n, k) : SHAPE(b_batch, k, n));
        graph_product(&draw.graph, a, b, &product);
        check_last_node(&draw, round);
    }
}

/* Returns a number of inputs for which the axis has outputs, transposed or not. */
static size_t random_axis(struct draw *draw, uint32_t longest, struct window_axis *axis)
{
    axis->size = between(draw, 1, 5);
    axis->stride = between(draw, 0, 1) ? 1 : between(draw, 2, 4);
    axis->dilation = between(draw, 0, 3) ? 1 : 2;
    axis->before = between(draw, 0, axis->size - 1);
    axis->after = between(draw, 0, 1) ? axis->size - 1 - axis->before : 0;
    return (axis->size - 1) * axis->dilation + between(draw, 1, longest);
}

static size_t outputs_of(const struct window_axis *axis, size_t inputs, bool transposed)
{
    size_t reach = (axis->size - 1) * axis->dilation + 1, pads = axis->before + axis->after;
    return transposed ? (inputs - 1) * axis->stride + reach + axis->extra - pads
                      : (inputs + pads - reach) / axis->stride + 1;
}

static void convolutions(void **state)
{
    (void)state;
    struct draw draw = {.seed = 2};
    for (int round = 0; round < 2 * ROUNDS; round++) {
        struct convolution conv = {.groups = between(&draw, 1, 2),
                                   .transposed = round % 3 == 0,
                                   .rectify_input = round & 2,
                                   .input_slope = 0.2F};
        size_t inputs = between(&draw, 1, round % 10 == 1 ? 90 : 4), images = between(&draw, 1, 2);
        size_t outputs = between(&draw, 1, round % 10 == 2 ? 110 : 7), rank = round % 7 < 3 ? 3 : 4;
        struct shape x = SHAPE(images, conv.groups * inputs),
                     y = SHAPE(images, conv.groups * outputs);
        struct shape weight =
            conv.transposed ? SHAPE(x.sizes[1], outputs) : SHAPE(y.sizes[1], inputs);
        for (size_t i = 2; i < rank; i++) {
            struct window_axis *axis = &conv.axes[i - 2];
            x.sizes[x.rank++] = random_axis(&draw, rank == 3 ? 200 : 12, axis);
            axis->extra = conv.transposed ? between(&draw, 0, axis->stride - 1) : 0;
            weight.sizes[weight.rank++] = axis->size;
            y.sizes[y.rank++] = outputs_of(axis, x.sizes[i], conv.transposed);
        }
        conv.weight = random_tensor(&draw, weight);
        conv.epilogue = random_epilogue(&draw, y.sizes[1], y);
        graph_conv(&draw.graph, random_tensor(&draw, x), &conv);
        check_last_node(&draw, round);
    }
}

/* Large enough for packed filters and Winograd's method, with filters of a trained size. */
static void wide_convolutions(void **state)
{
    (void)state;
    struct draw draw = {.seed = 4};
    for (int round = 0; round < 6; round++) {
        size_t inputs = between(&draw, 32, round == 1 ? 140 : 40), outputs = between(&draw, 32, 70);
        struct shape x = SHAPE(round == 2 ? 6 : 1, inputs, between(&draw, 15, 18),
                               between(&draw, 14, round % 2 ? 16 : 70));
        struct shape y = SHAPE(x.sizes[0], round == 5 ? 64 : outputs, 0, 0);
        struct convolution conv = {.weight = random_tensor(&draw, SHAPE(y.sizes[1], inputs, 3, 3))};
        conv.weight->kind = TENSOR_WEIGHT;
        for (size_t i = 0; i < shape_count(&conv.weight->shape); i++)
            ((float *)conv.weight->data)[i] /= sqrtf((float)inputs * 9);
        for (size_t i = 0; i < 2; i++) {
            conv.axes[i] = (struct window_axis){
                3, 1 + (round == 5), 1, between(&draw, 0, 2), between(&draw, 0, 2), 0};
            y.sizes[2 + i] = outputs_of(&conv.axes[i], x.sizes[2 + i], false);
        }
        conv.epilogue = random_epilogue(&draw, y.sizes[1], y);
        graph_conv(&draw.graph, random_tensor(&draw, x), &conv);
        check_last_node(&draw, round);
    }
}

static void pools(void **state)
{
    (void)state;
    struct draw draw = {.seed = 3};
    for (int round = 0; round < ROUNDS; round++) {
        struct pooling pooling = {.kind = (enum pool_kind)(round % 3), .round_up = round & 1};
        size_t height = random_axis(&draw, 9, &pooling.axes[0]);
        size_t width = random_axis(&draw, 9, &pooling.axes[1]);
        graph_pool(&draw.graph, random_tensor(&draw, SHAPE(2, 3, height, width)), &pooling);
        check_last_node(&draw, round);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products),
        cmocka_unit_test(convolutions),
        cmocka_unit_test(wide_convolutions),
        cmocka_unit_test(pools),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
