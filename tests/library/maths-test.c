/* The public maths against plain loops in double precision. The argument is the platform; without
 * one, the CPU. On a device, nothing may fall back. */
#include "tests/support/unit.h"

#include <clinfer/clinfer.h>

#include <math.h>
#include <string.h>

#define ROOM 8192
#define ROW CLINFER_ROW_MAJOR
#define AS_IS CLINFER_NO_TRANSPOSE
#define OK(call) require_ok(call, &error)
#define REFUSED(call, cause)                                                                       \
    do {                                                                                           \
        assert_int_not_equal(call, CLINFER_OK);                                                    \
        if (!strstr(error.why, cause))                                                             \
            fail_msg("%s", error.why);                                                             \
    } while (0)

static const char *platform = "cpu";
static clinfer_compute *compute;
static clinfer_error error;
static float a[ROOM], b[ROOM], c[ROOM], got[ROOM];
static double expected[ROOM];
static clinfer_buffer *on_a, *on_b, *on_c;

static void fill(void)
{
    for (size_t i = 0; i < ROOM; i++) {
        a[i] = (float)(3 * sin((double)i * 1.7));
        b[i] = (float)cos((double)i * 0.9);
        expected[i] = got[i] = c[i] = (float)sin((double)i * 2.3 + 1);
    }
}

static void send(void)
{
    OK(clinfer_buffer_write(on_a, 0, a, sizeof a, &error));
    OK(clinfer_buffer_write(on_b, 0, b, sizeof b, &error));
    OK(clinfer_buffer_write(on_c, 0, c, sizeof c, &error));
}

static int set_up(void **state)
{
    (void)state;
    clinfer_device_options options = {
        .size = sizeof options, .platform = platform, .kernels = "portable", .threads = 2};
    OK(clinfer_compute_create(&options, &compute, &error));
    OK(clinfer_buffer_create(compute, sizeof a, NULL, &on_a, &error));
    OK(clinfer_buffer_create(compute, sizeof b, NULL, &on_b, &error));
    OK(clinfer_buffer_create(compute, sizeof c, NULL, &on_c, &error));
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    clinfer_buffer_free(on_a);
    clinfer_buffer_free(on_b);
    clinfer_buffer_free(on_c);
    clinfer_compute_free(compute);
    return 0;
}

/* All of the memory, so that a write outside the result shows. */
static void compare(clinfer_buffer *result)
{
    if (result)
        OK(clinfer_buffer_read(result, 0, got, sizeof got, &error));
    for (size_t i = 0; i < ROOM; i++) {
        if (!(fabs(got[i] - expected[i]) <= 5e-5 * (1 + fabs(expected[i]))))
            fail_msg("value %zu is %g, not %g", i, got[i], expected[i]);
    }
}

struct matrix {
    bool by_rows;
    size_t offset, leading, stride;
};

static struct matrix lay_out(bool by_rows, size_t rows, size_t columns, size_t gap)
{
    size_t leading = (by_rows ? columns : rows) + gap;
    return (struct matrix){by_rows, 2 * gap, leading, leading * (by_rows ? rows : columns) + gap};
}

static size_t at(const struct matrix *matrix, size_t batch, size_t row, size_t column)
{
    return matrix->offset + batch * matrix->stride +
           (matrix->by_rows ? row * matrix->leading + column : column * matrix->leading + row);
}

/* Each bit of `choice` is one choice of arguments. */
static void check_product(size_t m, size_t n, size_t k, unsigned choice)
{
    bool by_rows = choice & 1, turn_a = choice & 2, turn_b = choice & 4, on_host = choice & 8;
    size_t gap = choice & 16 ? 3 : 0, count = choice & 32 ? 3 : 1;
    float alpha = -0.7F, beta = choice & 64 ? 1.3F : 0;
    struct matrix x = lay_out(by_rows != turn_a, m, k, gap),
                  y = lay_out(by_rows != turn_b, k, n, gap);
    struct matrix z = lay_out(by_rows, m, n, gap);
    y.stride = turn_a ? 0 : y.stride;
    fill();
    for (size_t entry = 0; entry < count * m * n; entry++) {
        size_t batch = entry / (m * n), i = entry / n % m, j = entry % n, out = at(&z, batch, i, j);
        double sum = 0;
        for (size_t l = 0; l < k; l++)
            sum += (double)a[at(&x, batch, i, l)] * b[at(&y, batch, l, j)];
        expected[out] = alpha * sum + beta * c[out];
        got[out] = c[out] = beta == 0 ? NAN : c[out];
    }
    clinfer_layout layout = by_rows ? ROW : CLINFER_COLUMN_MAJOR;
    clinfer_transpose of_a = turn_a ? CLINFER_TRANSPOSE : AS_IS;
    clinfer_transpose of_b = turn_b ? CLINFER_CONJUGATE_TRANSPOSE : AS_IS;
    send();
    if (on_host)
        OK(clinfer_sgemm_batched(compute, layout, of_a, of_b, m, n, k, alpha, a + x.offset,
                                 x.leading, x.stride, b + y.offset, y.leading, y.stride, beta,
                                 got + z.offset, z.leading, z.stride, count, &error));
    else
        OK(clinfer_buffer_sgemm_batched(layout, of_a, of_b, m, n, k, alpha, on_a, x.offset,
                                        x.leading, x.stride, on_b, y.offset, y.leading, y.stride,
                                        beta, on_c, z.offset, z.leading, z.stride, count, &error));
    compare(on_host ? NULL : on_c);
}

static void every_form_of_product(void **state)
{
    (void)state;
    for (unsigned choice = 0; choice < 128; choice++) {
        check_product(19, 34, 23, choice);
        check_product(1, 5, 1, choice);
    }
}

static void without_factors_c_is_scaled(void **state)
{
    (void)state;
    for (size_t k = 0; k < 2; k++) {
        float alpha = k ? 0 : 1, beta = k ? 0 : 2;
        fill();
        a[0] = NAN;
        got[0] = c[0] = k ? NAN : c[0];
        send();
        for (size_t i = 0; i < 8; i++)
            expected[i] = i % 4 == 3 ? c[i] : k ? 0 : 2 * c[i];
        OK(clinfer_sgemm(compute, ROW, AS_IS, AS_IS, 2, 3, k, alpha, a, 1, b, 3, beta, got, 4,
                         &error));
        compare(NULL);
        OK(clinfer_buffer_sgemm(ROW, AS_IS, AS_IS, 2, 3, k, alpha, on_a, 0, 1, on_b, 0, 3, beta,
                                on_c, 0, 4, &error));
        compare(on_c);
    }
    OK(clinfer_sgemm(compute, ROW, AS_IS, AS_IS, 0, 3, 1, 1, NULL, 1, NULL, 3, 0, NULL, 3, &error));
}

static void a_matrix_is_squared_in_place_again_and_again(void **state)
{
    (void)state;
    fill();
    const float shear[] = {1, 1, 0, 1}, eighth_power[] = {1, 8, 0, 1};
    memcpy(c, shear, sizeof shear);
    send();
    for (size_t i = 0; i < 4; i++)
        expected[i] = eighth_power[i];
    for (int round = 0; round < 3; round++)
        OK(clinfer_buffer_sgemm(ROW, AS_IS, AS_IS, 2, 2, 2, 1, on_c, 0, 2, on_c, 0, 2, 0, on_c, 0,
                                2, &error));
    compare(on_c);
}

enum {
    WIDTH = 64,
    OUTPUTS = 10,
};

static void check_weights(clinfer_weights *weights, const float *values, size_t rows)
{
    fill();
    send();
    for (size_t entry = 0; entry < rows * OUTPUTS; entry++) {
        expected[entry] = 0;
        for (size_t l = 0; l < WIDTH; l++)
            expected[entry] +=
                (double)a[entry / OUTPUTS * WIDTH + l] * values[entry % OUTPUTS * WIDTH + l];
    }
    OK(clinfer_weights_multiply(weights, on_a, rows, on_c, &error));
    compare(on_c);
    clinfer_weights_free(weights);
}

/* A block of q4_0 is a half, here 0.25, and 16 bytes with values i and i + 16, each plus 8. */
static void quantised_weights(void **state)
{
    (void)state;
    uint8_t blocks[OUTPUTS * WIDTH / 32][18];
    float values[OUTPUTS * WIDTH];
    for (size_t block = 0; block < OUTPUTS * WIDTH / 32; block++) {
        blocks[block][0] = 0x00;
        blocks[block][1] = 0x34;
        for (size_t i = 0; i < 16; i++) {
            size_t low = (block + i * 7) % 16, high = (block * 3 + i * i) % 16;
            blocks[block][2 + i] = (uint8_t)(low | high << 4);
            values[block * 32 + i] = ((float)low - 8) / 4;
            values[block * 32 + i + 16] = ((float)high - 8) / 4;
        }
    }
    clinfer_weights *weights;
    OK(clinfer_weights_create(compute, "Q4_0", OUTPUTS, WIDTH, blocks, sizeof blocks, &weights,
                              &error));
    memset(blocks, 0, sizeof blocks);
    check_weights(weights, values, 1);
    /* Every block holds -2, so rounding finds the same scale and loses nothing. */
    OK(clinfer_weights_quantize(compute, "q4_0", OUTPUTS, WIDTH, values, &weights, &error));
    check_weights(weights, values, 1);
}

enum {
    ROWS = 5,
    LENGTH = 37,
    COUNT = ROWS * LENGTH,
};

static void softmax_in_place(void **state)
{
    (void)state;
    fill();
    for (size_t i = 0; i < COUNT; i++)
        c[i] = a[i] + 500;
    send();
    for (size_t i = 0; i < COUNT; i++) {
        double total = 0;
        for (size_t j = 0; j < LENGTH; j++)
            total += exp((double)c[i / LENGTH * LENGTH + j]);
        expected[i] = exp((double)c[i]) / total;
    }
    OK(clinfer_buffer_softmax(on_c, ROWS, LENGTH, on_c, &error));
    compare(on_c);
}

static void norms(void **state)
{
    (void)state;
    for (int centred = 0; centred < 2; centred++) {
        fill();
        send();
        for (size_t i = 0; i < COUNT; i++) {
            const float *row = a + i / LENGTH * LENGTH;
            double mean = 0, variance = 0;
            for (size_t j = 0; j < LENGTH && centred; j++)
                mean += row[j] / (double)LENGTH;
            for (size_t j = 0; j < LENGTH; j++)
                variance += pow(row[j] - mean, 2) / LENGTH;
            expected[i] = (a[i] - mean) / sqrt(variance + 0.5) * b[i % LENGTH] +
                          (centred ? a[i % LENGTH] : 0);
        }
        OK(centred ? clinfer_buffer_layer_norm(on_a, ROWS, LENGTH, on_b, on_a, 0.5F, on_c, &error)
                   : clinfer_buffer_rms_norm(on_a, ROWS, LENGTH, on_b, 0.5F, on_c, &error));
        compare(on_c);
    }
}

static void activations(void **state)
{
    (void)state;
    fill();
    send();
    for (clinfer_activation kind = CLINFER_RELU; kind <= CLINFER_GELU_TANH; kind++) {
        for (size_t i = 0; i < COUNT; i++) {
            double x = a[i];
            const double values[] = {[CLINFER_RELU] = fmax(x, 0),
                                     [CLINFER_SIGMOID] = 1 / (1 + exp(-x)),
                                     [CLINFER_TANH] = tanh(x),
                                     [CLINFER_SILU] = x / (1 + exp(-x)),
                                     [CLINFER_GELU] = x / 2 * (1 + erf(x / sqrt(2))),
                                     [CLINFER_GELU_TANH] =
                                         x / 2 *
                                         (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)))};
            expected[i] = values[kind];
        }
        OK(clinfer_buffer_activate(kind, on_a, COUNT, on_c, &error));
        compare(on_c);
    }
}

static void bad_arguments_are_named_and_change_nothing(void **state)
{
    (void)state;
    fill();
    send();
    clinfer_compute *other;
    clinfer_buffer *foreign;
    clinfer_weights *weights;
    OK(clinfer_compute_create(
        &(clinfer_device_options){sizeof(clinfer_device_options), .platform = "cpu"}, &other,
        &error));
    OK(clinfer_buffer_create(other, sizeof a, a, &foreign, &error));
    REFUSED(clinfer_buffer_softmax(foreign, 1, 1, on_c, &error), "another compute handle");
    clinfer_buffer_free(foreign);
    clinfer_compute_free(other);

    REFUSED(clinfer_buffer_create(compute, 0, NULL, &foreign, &error), "0 bytes");
    REFUSED(clinfer_buffer_write(on_c, sizeof c - 1, a, 2, &error), "are needed");
    REFUSED(clinfer_buffer_read(on_c, SIZE_MAX, a, 2, &error), "overflows");
    REFUSED(clinfer_buffer_softmax(on_a, SIZE_MAX / 2 + 1, 2, on_c, &error), "are needed");
    REFUSED(clinfer_buffer_rms_norm(on_a, 1, 1, NULL, 0, on_c, &error), "NULL");
    REFUSED(clinfer_buffer_rms_norm(on_a, 1, 1, on_b, NAN, on_c, &error), "epsilon");
    REFUSED(clinfer_buffer_activate(CLINFER_GELU_TANH + 1, on_a, 1, on_c, &error), "activation");
    REFUSED(clinfer_sgemm(compute, ROW - 1, AS_IS, AS_IS, 2, 3, 4, 1, a, 4, b, 3, 0, c, 3, &error),
            "layout");
    REFUSED(clinfer_sgemm(compute, ROW, AS_IS - 1, AS_IS, 2, 3, 4, 1, a, 4, b, 3, 0, c, 3, &error),
            "transpose");
    REFUSED(clinfer_sgemm(compute, CLINFER_COLUMN_MAJOR, AS_IS, AS_IS, 2, 3, 4, 1, a, 2, b, 3, 0, c,
                          2, &error),
            "ldb is 3, and must be at least 4");
    REFUSED(
        clinfer_sgemm(compute, ROW, AS_IS, AS_IS, SIZE_MAX, 3, 4, 1, a, 4, b, 3, 0, c, 3, &error),
        "too large");
    REFUSED(clinfer_sgemm_batched(compute, ROW, AS_IS, AS_IS, 2, 3, 4, 1, a, 4, 0, b, 3, 0, 0, c, 3,
                                  5, 2, &error),
            "overlap");
    REFUSED(clinfer_buffer_sgemm(ROW, AS_IS, AS_IS, 2, 3, 4, 1, on_a, ROOM - 7, 4, on_b, 0, 3, 0,
                                 on_c, 0, 3, &error),
            "are needed");
    REFUSED(clinfer_weights_create(compute, "q9", 1, 32, a, 18, &weights, &error), "no type 'q9'");
    REFUSED(clinfer_weights_create(compute, "q4_0", 1, 33, a, 18, &weights, &error),
            "multiple of 32");
    REFUSED(clinfer_weights_create(compute, "q4_0", 1, 32, a, 17, &weights, &error), "18 bytes");
    REFUSED(clinfer_weights_quantize(compute, "q6_k", 1, 256, a, &weights, &error), "not to q6_k");
    REFUSED(clinfer_array_write(&(clinfer_array){.data = a, .element = 99}, stdout, &error),
            "not supported");
    clinfer_array open_ended = {.data = a, .element = CLINFER_FLOAT32, .rank = 1, .sizes = {-1}};
    REFUSED(clinfer_array_write(&open_ended, stdout, &error), "negative");
    compare(on_c);
}

static void all_of_it_ran_where_it_was_meant_to(void **state)
{
    (void)state;
    const clinfer_report *report = clinfer_compute_report(compute);
    bool on_cpu = strcmp(platform, "cpu") == 0;
    if (report->fallback_count)
        fail_msg("%s: %s", report->fallbacks[0].what, report->fallbacks[0].reason);
    assert_string_equal(report->platform, platform);
    assert_int_equal(on_cpu ? report->device_ops : report->cpu_ops, 0);
    assert_true((on_cpu ? report->cpu_ops : report->device_ops) > 256);
    assert_int_equal(clinfer_compute_native(compute) == NULL, on_cpu);
}

int main(int count, char **arguments)
{
    platform = count > 1 ? arguments[1] : platform;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_form_of_product),
        cmocka_unit_test(without_factors_c_is_scaled),
        cmocka_unit_test(a_matrix_is_squared_in_place_again_and_again),
        cmocka_unit_test(quantised_weights),
        cmocka_unit_test(softmax_in_place),
        cmocka_unit_test(norms),
        cmocka_unit_test(activations),
        cmocka_unit_test(bad_arguments_are_named_and_change_nothing),
        cmocka_unit_test(all_of_it_ran_where_it_was_meant_to),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
